"""An Arrow table in this process, or an Arrow dataset whose files the workers read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import pyarrow as pa

from dask_mom._io.paths.location import Location, public
from dask_mom._io.plan import Request, is_unnamed_index, refuse_repeats
from dask_mom._io.sides import is_a
from dask_mom._io.storage import Batch, Storage, Types, Unit

_REMOTE_THREADS = 16


class _ArrowStorage(Storage):
    named = True

    def __init__(self, schema: pa.Schema, title: str) -> None:
        refuse_repeats(schema.names, title.lower())
        self._schema, self.title = schema, title
        index = (schema.pandas_metadata or {}).get("index_columns", ())
        self.hidden = [name for name in schema.names if name in index or is_unnamed_index(name)]
        self.names = [name for name in schema.names if name not in self.hidden]

    def types(self, names: Sequence[str], request: Request) -> dict[str, pa.DataType]:
        return {name: self._schema.field(name).type for name in names}


class TableStorage(_ArrowStorage):
    def __init__(self, table: pa.Table) -> None:
        super().__init__(table.schema, "The table")
        self._table = table

    def units(self, types: Types, numeric: Sequence[str], step: int) -> Sequence[Unit]:
        """Nearly equal slices, whatever the table's own chunks are, so that results repeat."""
        n_rows = len(self._table)
        n_slices = max(1, round(n_rows / step))
        edges = [n_rows * i // n_slices for i in range(n_slices + 1)]
        return [
            _Slice(self._table[start:stop], f"chunk {number}", start, stop - start)
            for number, (start, stop) in enumerate(pairwise(edges))
        ]


@dataclass(frozen=True, repr=False)
class _Slice:
    rows: pa.Table
    source: str
    first_row: int
    n_rows: int

    def batches(self) -> Iterator[Batch]:
        yield Batch(self.n_rows, self.rows.column)


def stored_fragments(X: Any) -> list[Any] | None:
    """A dataset's files, if each can be read on its own."""
    if not is_a(X, "pyarrow.dataset", "FileSystemDataset"):
        return None
    try:
        return list(X.get_fragments())
    except ValueError:  # it has a filter, which Arrow applies only to a scan of the whole
        return None


class DatasetStorage(_ArrowStorage):
    def __init__(self, schema: pa.Schema, fragments: Sequence[Any]) -> None:
        super().__init__(schema, "The dataset")
        with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
            self._pieces = list(pool.map(_pieces, fragments))

    def units(self, types: Types, numeric: Sequence[str], step: int) -> Sequence[Unit]:
        units, names = [], list(types)
        for pieces in self._pieces:
            starts = accumulate((n_rows or 0 for _, n_rows in pieces), initial=0)
            units += [
                _Fragment(piece, self._schema, names, step, start, n_rows)
                for (piece, n_rows), start in zip(pieces, starts, strict=False)
                if n_rows != 0
            ]
        return units


def _location(fragment: Any) -> Location:
    return Location(None, fragment.path, public(fragment.path))


def _pieces(fragment: Any) -> list[tuple[Any, int | None]]:
    """A parquet file's row groups and their sizes; a file of any other format whole."""
    if not is_a(fragment, "pyarrow.dataset", "ParquetFileFragment"):
        return [(fragment, None)]
    with _location(fragment).reading(pa.ArrowException):
        return [(piece, piece.row_groups[0].num_rows) for piece in fragment.split_by_row_group()]


@dataclass(frozen=True, repr=False)
class _Fragment:
    fragment: Any
    schema: pa.Schema  # the dataset's, which has the partition keys too
    names: list[str]
    step: int
    first_row: int
    n_rows: int | None

    @property
    def source(self) -> str:
        return _location(self.fragment).name

    def batches(self) -> Iterator[Batch]:
        options = {"batch_size": self.step, "batch_readahead": 1, "use_threads": False}
        location, n_read = _location(self.fragment), 0
        with location.reading(pa.ArrowException):
            read = self.fragment.to_batches(schema=self.schema, columns=self.names, **options)
            for rows in _gathered(read, self.step):
                n_read += len(rows)
                yield Batch(len(rows), rows.column)
        if self.n_rows not in (None, n_read):
            raise location.changed()


def _gathered(batches: Iterable[pa.RecordBatch], step: int) -> Iterator[pa.Table]:
    """Tables of at least `step` rows, but for the last, as a file may have tiny batches."""
    held, n_rows = [], 0
    for batch in batches:
        held.append(batch)
        n_rows += len(batch)
        if n_rows >= step:
            yield pa.Table.from_batches(held)
            held, n_rows = [], 0
    if n_rows:
        yield pa.Table.from_batches(held)
