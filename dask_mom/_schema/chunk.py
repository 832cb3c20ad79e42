"""A run of rows as the readers deliver it: raw values and chunk-local codes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dask_mom._schema.census import Census

Label = str | int | float | bool
#: A float32 or float64 array in either memory order, or a SciPy CSR array.
Matrix = Any


@dataclass(frozen=True)
class Layout:
    """The columns that a model uses, and how each is read."""

    features: tuple[str, ...]  # in the user's order; x0, x1, ... where the input has no names
    coded: tuple[str, ...] = ()  # the features that hold levels, in the same order
    timestamps: tuple[str, ...] = ()  # the features that were dates, times or durations
    named: bool = False  # whether the input had column names
    target: str | None = None  # the target's column name, where it has one
    offset: str | None = None  # the offset's column name; empty where it was given as values
    numbered: tuple[str, ...] = ()  # the coded features that were stored as numbers
    width: int = 0  # about how many numbers a formula makes of each row
    weights: str | None = None  # the weights' column name; empty where they were given as values
    flags: tuple[str, ...] = ()  # those of a formula's columns that were stored as booleans

    @property
    def row_size(self) -> int:
        """What the readers choose a chunk's number of rows by."""
        return len(self.features) + self.width

    @property
    def numeric(self) -> tuple[str, ...]:
        coded = set(self.coded)
        return tuple(name for name in self.features if name not in coded)


@dataclass(frozen=True)
class Coded:
    """A column of labels: `codes` (int32) index `labels`, and -1 is a missing value.

    Labels are distinct plain Python values, and strings for a feature. Some may be unused.
    """

    codes: np.ndarray
    labels: tuple[Label, ...]

    def __getitem__(self, rows: Any) -> Coded:
        return Coded(self.codes[rows], self.labels)

    def is_new(self, known: Iterable[Label]) -> np.ndarray:
        """Where a row has a label, and it is none of the `known` ones."""
        return (self.recode(dict.fromkeys(known, 0), 1) == 1) & (self.codes >= 0)

    def recode(self, numbers: Mapping[Any, int], unknown: int) -> np.ndarray:
        """Each row's entry in `numbers`; `unknown` for any other label, and for a missing one."""
        table = [numbers.get(label, unknown) for label in self.labels]
        return np.array([*table, unknown], dtype=np.int32)[self.codes]


class Swallowed(NamedTuple):
    """A quoted CSV cell that holds lines which look like rows of its file."""

    row: int  # counted from 0 in the file
    column: str
    n_lines: int


@dataclass(frozen=True)
class Chunk:
    """Rows in their stored order, missing values included (NaN, or the code -1)."""

    numeric: Matrix  # (n, len(layout.numeric))
    coded: tuple[Coded, ...] = ()  # one per name in layout.coded
    target: np.ndarray | Coded | None = None  # float64, or Coded for classes
    weights: np.ndarray | None = None  # float64
    source: str = ""  # the file or chunk, as shown to users: never holds credentials
    first_row: int = 0  # the number that users know the first row by
    index: Any = None  # a pandas Index, where the input has one and the caller asked for it
    ids: Any = None  # the ID column as a pandas array, where the caller asked for one
    carried: Any = None  # every column of the input, if asked for; `take` leaves it behind
    offset: np.ndarray | None = None  # float64, added to the linear prediction
    cluster: np.ndarray | None = None  # int64, equal within a cluster
    swallowed: tuple[Swallowed, ...] = ()
    _census: list[Census] = field(default_factory=list, init=False, repr=False, compare=False)

    @property
    def census(self) -> Census:
        """Of dense numbers. Before Python 3.12, a cached property would make threads take turns."""
        if not self._census:
            self._census.append(Census.of(self.numeric))
        return self._census[0]

    @property
    def is_finite(self) -> bool:
        """Whether the numeric features have no gap and no infinity."""
        x = self.numeric
        return not self.census.gaps.any() if is_dense(x) else bool(np.isfinite(x.data).all())

    def __len__(self) -> int:
        return int(self.numeric.shape[0])

    def take(self, rows: np.ndarray) -> Chunk:
        """The rows at these positions."""

        def pick(column: Any) -> Any:
            return None if column is None else column[rows]

        return replace(
            self,
            numeric=self.numeric[rows],
            coded=tuple(column[rows] for column in self.coded),
            target=pick(self.target),
            weights=pick(self.weights),
            index=pick(self.index),
            ids=pick(self.ids),
            carried=None,
            offset=pick(self.offset),
            cluster=pick(self.cluster),
        )

    @property
    def nbytes(self) -> int:
        x = self.numeric
        arrays = [x] if is_dense(x) else [x.data, x.indices, x.indptr]
        for column in (*self.coded, self.target, self.weights, self.offset, self.cluster):
            if column is not None:
                arrays.append(column.codes if isinstance(column, Coded) else column)
        return sum(array.nbytes for array in arrays)


def is_dense(matrix: Matrix) -> bool:
    return isinstance(matrix, np.ndarray)
