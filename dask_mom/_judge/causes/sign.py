"""A minus sign on an amount that has none."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dask_mom._judge.causes.base import Cause
from dask_mom._judge.cells import Cells
from dask_mom._judge.evidence import Evidence, Proposal, Strength
from dask_mom._judge.marginal import Marginal
from dask_mom._judge.tails import ALPHA, FEWEST, MOST, normal_tail


@dataclass(frozen=True)
class Sign(Cause):
    name: ClassVar[str] = "sign"

    @classmethod
    def propose(cls, evidence: Evidence, column: int) -> Iterator[Proposal]:
        """A minority of negative values that mirror the positive ones."""
        marginal, values = evidence.marginal(column), evidence.values(column)
        n_negative = np.searchsorted(marginal.ordered, 0.0)
        if (
            2 < n_negative < MOST * len(marginal)
            and marginal.distinct[:3].max() < 0 < marginal.median
        ):
            chance = mirror_chance(-marginal.ordered[:n_negative], Marginal(values[values > 0]))
            whole = chance < ALPHA and evidence.fills_files(column, values < 0)
            yield Proposal(
                cls(column), values < 0, chance, Strength.STRONG if whole else Strength.WEAK
            )

    def describe(self, names: list[str]) -> str:
        return (
            f"{names[self.column]!r} is negative, and mirrors the other values. That is a wrong "
            "sign, unless they are refunds."
        )

    def undo(self, cells: Cells, column: int) -> np.ndarray:
        return -cells.column(column)

    @property
    def value(self) -> float:
        return -1.0

    @property
    def spared(self) -> tuple[float, float]:
        return 0.0, np.inf


def mirror_chance(mirrored: np.ndarray, positive: Marginal) -> float:
    """The chance that a tail which runs on through 0 gives these `mirrored` values.

    Such a tail is densest at 0, so its values are smaller than the positive ones, and those reach
    down to 0 too. A mirror image is like the positive values, which keep away from 0.
    """
    (low, middle), half = positive.quantile([0.05, 0.5]), float(np.median(mirrored))
    error = 1 / np.sqrt(12 * len(mirrored))  # of the mean of uniform ranks
    if low < middle / FEWEST or abs(positive.rank(mirrored).mean() - 0.5) > 0.05 + 3 * error:
        return 1.0
    near, count = np.sum(mirrored < half / 2), len(mirrored) / 2
    empty = (1 - min(mirrored.min(), low) / half) ** len(mirrored)
    fewer = normal_tail((len(positive) - len(mirrored)) / np.sqrt(len(positive) + len(mirrored)))
    return max(min(normal_tail((count - 2 * near) / np.sqrt(count)), float(empty)), fewer)
