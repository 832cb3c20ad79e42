"""Values that a break, a crowd or a sharp model shows to be wrong, with no cause to name."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from dask_mom._judge.causes.base import Cause
from dask_mom._judge.cells import Cells
from dask_mom._judge.conditional import Ratio
from dask_mom._judge.evidence import Evidence, Proposal, Strength
from dask_mom._judge.marginal import Marginal
from dask_mom._judge.tails import (
    ALPHA,
    CORE,
    FEWEST,
    GROSS,
    LEVERAGE,
    MOST,
    RISK,
    ends,
    find_break,
    find_crowd,
    find_valleys,
    normal_core,
    normal_tail,
    poisson_tail,
    student_tail,
)

#: Bounds on the good values, the chance of the evidence, and its strength.
Bounds = tuple[float, float, float, Strength]
_NARROW = 7.0  # deviations of the logarithm


@dataclass(frozen=True)
class Far(Cause):
    low: float
    high: float
    ratio: Ratio | None = None  # takes the place of the bounds

    name: ClassVar[str] = "far"

    @classmethod
    def propose(cls, evidence: Evidence, column: int) -> Iterator[Proposal]:
        values = evidence.values(column)
        own = evidence.marginal(column)
        if not len(own) or np.abs(own.distinct[[0, -1]] - own.median).max() <= 2 * own.typical:
            return
        has_tail = np.abs(own.distinct[[0, -1]] - own.median).max() > _NARROW * own.typical
        finders = [breaks, crowds, _outside_narrow]
        if column == evidence.cells.target:  # normal features may hide a long tail of its noise
            finders.append(_clumps)
        elif has_tail or column in evidence.scaled:
            finders.insert(0, outside_normal)
        for find in finders:
            summary = partial(evidence.marginal, column)
            if find is outside_normal and evidence.wrong.any():  # those rows are lost anyway
                # But the values that have a factor show how many more hide in the core.
                scaled = evidence.scaled.get(column, ())
                summary = partial(Marginal, np.append(values[evidence.trusted], scaled))
            for low, high, chance, strength in find(summary, evidence.expansion):
                rows = (values < low) | (values > high)
                if chance > ALPHA or not rows.any() or _is_second_mode(evidence, values, rows):
                    continue
                if find is _outside_narrow and rows.sum() > max(RISK * len(rows), 2 * FEWEST):
                    strength = Strength.WEAK
                if len(own.distinct) < FEWEST and rows.sum() > max(2 * RISK * len(rows), 2):
                    strength = Strength.FAINT  # a few states, which may have any numbers
                yield Proposal(cls(column, float(low), float(high)), rows, chance, strength)
        if column in evidence.sizes and not own.is_states:
            yield from cls._crowds_of_ratios(evidence, column)

    @classmethod
    def _crowds_of_ratios(cls, evidence: Evidence, column: int) -> Iterator[Proposal]:
        """A real tail may run into the crowd, so its thinnest place gives a second proposal."""
        values, sizes = evidence.values(column), evidence.sizes[column]
        ratios = np.where(np.isnan(values), np.nan, evidence.log_ratios(column))
        ordered = np.sort(ratios[~np.isnan(ratios)])
        if (crowd := find_crowd(ordered, 0.0)) is None:
            return
        inner = ordered[ordered > crowd.at]
        inner = inner[: 3 * len(inner) // 4]
        step = 1 + len(inner) // FEWEST
        thinnest = np.argmax(inner[step:] - inner[:-step])
        for cut in (crowd.at, inner[[thinnest, thinnest + step]].mean()):
            if len(np.unique(values[rows := (ratios > cut) & ~np.isnan(values)])) > FEWEST / 2:
                cause = cls(column, -np.inf, np.inf, Ratio.of(sizes, cut, values, ratios))
                yield Proposal(cause, rows, crowd.chance, Strength.WEAK)

    def cells(self, cells: Cells) -> np.ndarray:
        return super().cells(cells) if self.ratio is None else self.ratio.cells(cells)

    def describe(self, names: list[str]) -> str:
        name = repr(names[self.column])
        if np.isinf([self.low, self.high]).all():
            return f"{name} is far from what the rest of the row suggests."
        sides = [f"below {self.low:.6g}"] * (self.low > -np.inf)
        sides += [f"above {self.high:.6g}"] * (self.high < np.inf)
        return f"{name} is {' or '.join(sides)}, cut off from the column's other values."

    @property
    def spared(self) -> tuple[float, float] | None:
        return (self.low, self.high) if self.ratio is None else None

    @property
    def sure(self) -> tuple[float, float]:
        return (self.low, self.high) if self.ratio is None else self.ratio.sure


def good_range(values: np.ndarray) -> np.ndarray:
    """The least and the greatest good value, for numbers that have no row to bear them out."""
    for find in (outside_normal, breaks, crowds):
        for low, high, chance, _ in find(lambda: Marginal(values), 1.0):  # noqa: B023
            values = values[(values >= low) & (values <= high)] if chance < ALPHA else values
    return ends(Marginal(values), 1.0)


def _is_second_mode(evidence: Evidence, values: np.ndarray, rows: np.ndarray) -> bool:
    """Whether these are a large group with a narrow range of its own, and not grossly far."""
    if rows.mean() < MOST / FEWEST:
        return False
    if rows.mean() < MOST / 2 and evidence.n_columns_apart(rows) > 1:
        return False  # rows from elsewhere
    rest = Marginal(values[~rows])
    near, far = np.quantile(values[rows] - rest.median, [0.1, 0.9])
    return bool(near * far > 0 and abs(far - near) < abs(far + near) / 4 < GROSS * rest.typical)


def modes(summary: Callable[[], Marginal], expansion: float) -> Iterator[Bounds]:
    """On each side of residuals in deviations, each far mode past a valley, the outermost first."""
    for side in (1, -1):
        sizes = np.log1p(np.maximum(side * summary().ordered[::side], 0.0))
        for cut in reversed(
            find_valleys(sizes[sizes > 0], 0.12, len(sizes)) if sizes[-1] > 2 else []
        ):
            if np.expm1(cut.at * cut.ratio) > LEVERAGE and np.expm1(cut.at) > CORE:
                yield _one_side(side, side * float(np.expm1(cut.at)), cut.chance, Strength.WEAK)


def _clumps(summary: Callable[[], Marginal], expansion: float) -> Iterator[Bounds]:
    """Far modes of a target. Those are real, unless their rows predict the other end."""
    marginal = summary()
    if not marginal.is_states:
        centre, unit = marginal.median, marginal.typical
        scores = Marginal((marginal.ordered - centre) / unit)
        for low, high, chance, _ in modes(lambda: scores, expansion):
            yield centre + unit * low, centre + unit * high, chance, Strength.FAINT


def _one_side(side: int, end: float, chance: float, strength: Strength) -> Bounds:
    return (-np.inf, end, chance, strength) if side > 0 else (end, np.inf, chance, strength)


def breaks(summary: Callable[[], Marginal], expansion: float) -> Iterator[Bounds]:
    """On each side, the values past a break. `summary` gives the values that are still there."""
    for side in (1, -1):
        marginal = summary()
        if len(marginal.distinct) > 2 and len(marginal) > CORE:
            top, counts = marginal.side(side)
            if cut := find_break(top, counts, len(marginal), marginal.typical):
                if len(marginal.distinct) < FEWEST and cut.ratio < FEWEST:
                    continue  # a few states, which may have any numbers
                strength = Strength.STRONG if cut.ratio > CORE else Strength.WEAK
                yield _one_side(side, marginal.median + side * cut.at, cut.chance, strength)


def crowds(summary: Callable[[], Marginal], expansion: float) -> Iterator[Bounds]:
    """On each side, a crowd of gross distances from the centre."""
    for side in (1, -1):
        marginal = summary()
        if (
            not marginal.is_states
            and side * (marginal.ordered[-(side > 0)] - marginal.median)
            > GROSS * marginal.typical
            > 0
        ):
            distances = side * (marginal.ordered[::side] - marginal.median)
            logs = np.log(
                np.sort(
                    np.abs(distances[(distances != 0) & (distances > -GROSS * marginal.typical)])
                )
            )
            if not (cut := find_crowd(logs, np.log(marginal.typical))):
                continue
            # Flat fees shrink the typical distance, so an amount must be gross by its size too.
            if marginal.ordered[0] < 0 or cut.ratio * marginal.typical > FEWEST * marginal.median:
                end = marginal.median + side * np.exp(cut.at)
                yield _one_side(side, end, cut.chance, Strength.WEAK)


def outside_normal(
    summary: Callable[[], Marginal], expansion: float, degrees: float = 3.0
) -> Iterator[Bounds]:
    """The values outside a normal core, if they lie farther than Student's law would put them.

    A short column may hide such a tail, of so many `degrees`, behind a core that looks normal.
    """
    marginal = summary()
    if (core := normal_core(marginal.ordered, len(marginal) * expansion)) is None:
        return
    if core.deviation < marginal.floor / 2:  # ties that a fit has blurred, and no law of noise
        return
    sizes = (marginal.ordered - core.centre) / core.deviation
    sizes = np.abs(sizes[(sizes < -core.cuts[0]) | (sizes > core.cuts[1])])
    if len(sizes):
        top, degrees = np.sort(sizes)[::-1], degrees + len(marginal) / 1000
        counts = np.unique(np.geomspace(1, len(top), FEWEST).astype(int))
        tails = (2 * len(marginal) * student_tail(top[count - 1], degrees) for count in counts)
        chance = len(counts) * min(map(poisson_tail, counts, tails))
        low, high = core.centre + core.deviation * core.cuts * [-1, 1]
        yield low, high, chance, Strength.STRONG if np.median(top) > LEVERAGE else Strength.WEAK


def _outside_narrow(summary: Callable[[], Marginal], expansion: float) -> Iterator[Bounds]:
    """The values far outside a column that keeps away from 0, and is narrow in its logarithms."""
    marginal = summary()
    positive = marginal.ordered[np.searchsorted(marginal.ordered, 0.0, "right") :]
    if len(positive) < 0.9 * len(marginal) or len(marginal.distinct) < 2 * FEWEST:
        return
    least, low, middle, high = positive[
        (len(positive) * np.array([0.01, 0.1, 0.5, 0.9])).astype(int)
    ]
    if least > max(middle / FEWEST, CORE * marginal.step):
        reach = max(_NARROW * np.log(max(high / middle, middle / low)) / 1.28, 0.5)
        chance = min(len(marginal) * normal_tail(_NARROW), ALPHA)
        for side in (1, -1):
            yield _one_side(side, float(middle * np.exp(side * reach)), chance, Strength.STRONG)
