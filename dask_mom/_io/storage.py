"""What a file format provides, so that `Table` can treat all formats alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from dask_mom._io.columns import Column
from dask_mom._io.plan import Request
from dask_mom._io.source import CHUNK_VALUES
from dask_mom._schema.chunk import Swallowed

#: A unit of storage is cut up only if it is this many times a usual chunk.
OVERSIZE = 3
Types = Mapping[str, pa.DataType]


@dataclass(frozen=True)
class Batch:
    """Consecutive rows. A column may be read only when it is asked for, so ask once."""

    n_rows: int
    read: Callable[[str], Column]
    matrix: np.ndarray | None = None  # the numeric features, where they are stored side by side
    carried: Any = None  # every column, where the caller asked for them
    swallowed: tuple[Swallowed, ...] = ()

    def __getitem__(self, name: str) -> Column:
        return self.read(name)


class Unit(Protocol):
    """A piece of a table that can be read on its own, on any worker."""

    @property
    def source(self) -> str: ...

    @property
    def first_row(self) -> int: ...

    @property
    def n_rows(self) -> int | None: ...

    def batches(self) -> Iterator[Batch]: ...


class Storage(Protocol):
    """A table's files, once their metadata has been read."""

    names: list[str]
    hidden: list[str]  # such as stored indexes: columns only for those who ask for them
    named: bool
    title: str = "The table"  # for messages, where no file has a name

    def types(self, names: Sequence[str], request: Request) -> dict[str, pa.DataType]:
        """For each column, a type that holds its values in every file."""

    def units(self, types: Types, numeric: Sequence[str], step: int) -> Sequence[Unit]:
        """Units that give these columns, in batches of about `step` rows where there is a choice.

        `numeric` are the columns that the caller will put side by side.
        """

    def check_order(self, side: str) -> None:
        """Raise if the rows have no evident order by which to pair `side` with them."""
        return None


def chunk_rows(n_features: int) -> int:
    return max(1, CHUNK_VALUES // (n_features + 1))


def row_edges(n_rows: int, height: int, split_columns: bool, step: int) -> list[int]:
    """Edges of parts that follow stored chunks of `height` rows.

    A tall band of narrow chunks may not fit in memory. It is read in several parts, although each
    must decode all of the band's chunks.
    """
    pieces = -(-height // (OVERSIZE * step)) if split_columns else 1
    starts = range(0, n_rows, height)
    edges = {start + height * i // pieces for start in starts for i in range(pieces)}
    return [*sorted(edge for edge in edges if edge < n_rows), n_rows] if n_rows else [0, 0]
