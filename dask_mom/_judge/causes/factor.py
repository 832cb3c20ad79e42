"""Values in another unit: cents for euros, pounds for kilograms, a slip of the decimal point."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dask_mom._judge.causes.base import Cause
from dask_mom._judge.cells import Cells
from dask_mom._judge.conditional import Ratio
from dask_mom._judge.evidence import Evidence, Proposal, Strength
from dask_mom._judge.marginal import Marginal
from dask_mom._judge.tails import CORE, FEWEST, find_crowd, find_valleys

#: Miles, pounds, inches, feet, dozens, hours, minutes, and powers of ten.
_UNITS = np.array([1.609, 2.205, 2.54, 3.281, 12, 24, 60, 3600, *10.0 ** np.arange(1, 10)])
FACTORS = np.r_[_UNITS, 1 / _UNITS]


@dataclass(frozen=True)
class Factor(Cause):
    factor: float
    ratio: Ratio

    name: ClassVar[str] = "factor"

    @classmethod
    def in_order(cls, evidence: Evidence, columns: list[int]) -> list[int]:
        """A wrong cell also shifts what it predicts for others, but those lie less far out."""

        def farness(column: int) -> float:
            if not list(_cuts(*_ordered(evidence, column))):
                return 0.0
            marginal = evidence.marginal(column)
            low, first, third, high = np.abs(marginal.quantile([0.02, 0.25, 0.75, 0.98]))
            return float(np.nan_to_num(np.log(high / low) / np.log(third / first), nan=1.0))

        found = {j: farness(j) for j in columns if j in evidence.sizes}
        return sorted((j for j in found if found[j]), key=lambda j: -abs(found[j]))

    @classmethod
    def propose(cls, evidence: Evidence, column: int) -> Iterator[Proposal]:
        """A second mode of the log ratios, a round factor away from the first."""
        if (sizes := evidence.sizes.get(column)) is None:
            return
        ratios = evidence.log_ratios(column)
        (ordered, deviation), values = _ordered(evidence, column), evidence.values(column)
        for cut, chance in _cuts(ordered, deviation):
            rows = _beyond(ratios, cut) & ~np.isnan(values)
            if rows.sum() < FEWEST / 2 or len(np.unique(values[rows])) < FEWEST / 2:
                continue
            shift = _mode(ratios[rows], deviation) - _mode(
                ordered[~_beyond(ordered, cut)], deviation
            )
            misses = np.abs(np.log(FACTORS) - shift)
            # Flat fees shrink the deviation, so a factor must be large in two ways, one doubly so.
            bars = FEWEST * deviation, np.log(FEWEST)
            plain = abs(shift) > max(*bars, 2 * min(bars))
            slack = deviation * (0.25 + CORE / np.sqrt(rows.sum())) + plain * abs(shift) / 16
            # Undoing the factor must leave the values as close to their rows as the others are.
            cured = np.median(np.abs(ratios[rows] - shift)) < 2 * deviation
            if cured and _is_copy(values, rows) and len(near := np.flatnonzero(misses < slack)):
                # Among factors that the data cannot tell apart, a power of ten is the likeliest.
                best = near[np.argmin(misses[near] - 0.18 * (near % len(_UNITS) >= 8))]
                if _misses_states(values, rows, FACTORS[best]):
                    continue
                cause = cls(column, float(FACTORS[best]), Ratio.of(sizes, cut, values, ratios))
                # Rows may foretell a high value, but none that is so many times the column's.
                rest = np.log(np.abs(values[~rows & (np.abs(values) > 0)]))
                alone = plain and abs(shift) > FEWEST * np.subtract(*np.quantile(rest, [0.84, 0.5]))
                plain = plain or evidence.fills_files(column, rows)
                strength = Strength.STRONG if plain else Strength.WEAK
                yield Proposal(cause, rows, chance, Strength.GROSS if alone else strength)

    def cells(self, cells: Cells) -> np.ndarray:
        return self.ratio.cells(cells)

    def describe(self, names: list[str]) -> str:
        size = f"{self.factor:g} times too large" if self.factor > 1 else ""
        return f"{names[self.column]!r} is {size or f'{1 / self.factor:g} times too small'}."

    def undo(self, cells: Cells, column: int) -> np.ndarray:
        values = cells.column(column)
        return values / self.factor if self.factor > 1 else values * round(1 / self.factor, 3)

    @property
    def value(self) -> float:
        return self.factor

    @property
    def sure(self) -> tuple[float, float]:
        return self.ratio.sure


def _is_copy(values: np.ndarray, rows: np.ndarray) -> bool:
    """Whether these values have the others' signs, and vary and repeat as they do."""
    own, rest = (values[each & (np.abs(values) > 0)] for each in (rows, ~rows))
    spreads = [np.subtract(*np.quantile(np.log(np.abs(each)), [0.9, 0.1])) for each in (own, rest)]
    same_signs = abs(np.mean(own > 0) - np.mean(rest > 0)) < 0.1 + 1 / np.sqrt(len(own))
    as_varied = 2 * len(np.unique(own[: len(rest)])) > len(np.unique(rest[: len(own)]))
    return bool(same_signs and as_varied and CORE * spreads[0] >= spreads[1])


def _misses_states(values: np.ndarray, rows: np.ndarray, factor: float) -> bool:
    """Whether the column is a list of states, such as size classes, and undoing makes new ones."""
    if not (rest := Marginal(values[~rows])).is_states:
        return False
    return bool(np.isclose(values[rows, None] / factor, rest.distinct, 0.1).any(1).mean() < 0.9)


def _mode(values: np.ndarray, width: float) -> float:
    """By mean shift from the median. Unlike that, it stays where it is when a tail is cut off."""
    at = float(np.median(values))
    for _ in range(FEWEST):
        at = float(np.average(values, weights=np.exp(-np.square((values - at) / width)) + 1e-300))
    return at


def _beyond(ratios: np.ndarray, cut: float) -> np.ndarray:
    return ratios > cut if cut > 0 else ratios < cut


def _ordered(evidence: Evidence, column: int) -> tuple[np.ndarray, float]:
    """The sorted log ratios of the rows that have no wrong cell so far, and their deviation."""
    ratios = evidence.log_ratios(column)[evidence.trusted]
    return np.sort(ratios[~np.isnan(ratios)]), float(evidence.sizes[column].deviation[0])


def _cuts(ordered: np.ndarray, deviation: float) -> Iterator[tuple[float, float]]:
    """Where other modes begin, the outermost first on each side, with their chances."""
    for side in (1, -1) if len(ordered) >= FEWEST**2 else ():
        logs = side * ordered[::side]
        found = find_valleys(logs, deviation)
        if not found and side > 0 and (crowd := find_crowd(logs, 0.0)):
            found = [crowd]
        yield from ((side * cut.at, cut.chance) for cut in reversed(found))
