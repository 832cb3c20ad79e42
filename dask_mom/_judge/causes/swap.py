"""Two cells that have changed places."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dask_mom._judge.causes.base import Cause
from dask_mom._judge.causes.sign import mirror_chance
from dask_mom._judge.cells import Cells
from dask_mom._judge.evidence import Evidence, Proposal, Strength
from dask_mom._judge.marginal import Marginal
from dask_mom._judge.tails import FEWEST, MOST


@dataclass(frozen=True)
class Swap(Cause):
    smaller: int  # the column that is below `column` in every good row

    name: ClassVar[str] = "swap"

    @classmethod
    def propose(cls, evidence: Evidence, column: int) -> Iterator[Proposal]:
        """A swap turns the sign of the two columns' difference, and leaves each cell ordinary in
        the other's column."""
        own, columns = evidence.marginal(column), evidence.predictors.columns
        if len(own.distinct) < FEWEST or column not in columns:
            return
        for other in columns.tolist():
            theirs = evidence.marginal(other)
            if len(theirs.distinct) < FEWEST or own.landmarks[1] <= theirs.landmarks[2]:
                continue
            if own.ordered[2] > theirs.landmarks[3] or theirs.ordered[-3] < own.landmarks[0]:
                continue
            larger, smaller = evidence.values(column), evidence.values(other)
            rows, rest = larger < smaller, larger > smaller
            if not 2 < rows.sum() < MOST * rest.sum():
                continue
            ranks = own.rank(smaller[rows]), theirs.rank(larger[rows])
            if all(abs(np.median(rank) - 0.5) < 0.3 for rank in ranks):
                chance = mirror_chance((smaller - larger)[rows], Marginal((larger - smaller)[rest]))
                yield Proposal(cls(column, other), rows, chance, Strength.WEAK)

    def cells(self, cells: Cells) -> np.ndarray:
        larger, smaller = cells.numbers(self.columns)
        return np.asarray(larger < smaller)

    def describe(self, names: list[str]) -> str:
        return f"{names[self.column]!r} and {names[self.smaller]!r} have changed places."

    def undo(self, cells: Cells, column: int) -> np.ndarray:
        return cells.column(self.smaller if column == self.column else self.column)

    @property
    def columns(self) -> tuple[int, ...]:
        return self.column, self.smaller
