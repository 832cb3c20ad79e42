"""A code for "unknown" that is stored as a number: -9999, 99, or a 0 that is no measurement."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from dask_mom._judge.causes.base import Cause
from dask_mom._judge.evidence import Evidence, Proposal, Strength
from dask_mom._judge.marginal import Marginal
from dask_mom._judge.tails import CORE, FEWEST, GROSS, MOST, RISK, poisson_tail

_FEW = 0.05  # of the rows: more zeros than this may well mean "none"
_FAMILY = 4  # codes at one end of a column
_NINES = re.compile(r"-?(9|9+[6-9]|9{3,}0|8{3,})(\.9+)?")


@dataclass(frozen=True)
class Code(Cause):
    code: float
    above: bool  # whether it is the column's upper end
    doubtful: bool = False

    name: ClassVar[str] = "code"

    @classmethod
    def propose(cls, evidence: Evidence, column: int) -> Iterator[Proposal]:
        """One value at an end of the column, which is cut off from the others or is a spike."""
        for above in (False, True):
            # Another code, or a stray value, may lie beyond it.
            for stray in range(_FAMILY):
                for _ in range(_FAMILY):
                    marginal, found = evidence.marginal(column), len(evidence.causes)
                    if _may_be_code(marginal, above, stray):
                        yield from cls._at_end(evidence, column, above, stray)
                    if len(evidence.causes) == found:
                        break

    @classmethod
    def _at_end(
        cls, evidence: Evidence, column: int, above: bool, stray: int
    ) -> Iterator[Proposal]:
        end = _End.of(evidence.marginal(column), 1 if above else -1, stray)
        value, share = end.values[-1], end.n_rows / len(evidence.marginal(column))
        known = any(cause.name == cls.name and cause.value == value for cause in evidence.causes)
        negative = value < 0 <= end.neighbour and end.n_rows > 2
        marked = negative or (known and abs(value) > 1) or _is_nines(value)
        chance, is_target = 0.0, column == evidence.cells.target
        if value == 1 and 0 <= end.neighbour < 1:
            return  # the whole, in a column of shares
        if share > MOST and not (end.is_measured and (marked or (value == 0 and share < 1 - MOST))):
            return
        is_set_off = end.is_spike or (end.is_measured and end.n_rows > 2 and end.apart > 1 / 2)
        # Among a few states, such as loan terms, any number may be one more.
        is_cut_off = end.apart > FEWEST and share < (MOST if end.is_measured else 2 * RISK)
        is_lone_zero = value == 0 and end.keeps_away and share < _FEW
        if marked and (end.apart > (2 if end.n_rows > 2 else 4) or (end.has_gap and is_set_off)):
            may_be_price = value > 0 and not end.is_measured and end.apart < GROSS
            strength = Strength.STRONG if may_be_price else Strength.CERTAIN
        elif end.n_rows > 2 and (is_cut_off or is_lone_zero):
            strength = Strength.STRONG
        elif end.is_spike and (marked or value == 0):
            strength, chance = Strength.WEAK, poisson_tail(end.n_rows, 1 + end.crowding)
        else:
            return
        for code in end.values:
            cause, rows = cls(column, code, above), evidence.values(column) == code
            if strength is not Strength.WEAK:
                yield Proposal(cause, rows, chance, strength)
                continue
            # The data may not say whether a 0 is true. Only one that strikes at random costs rows.
            unlike = _is_unlike_neighbours(evidence, column, rows, 1 if above else -1)
            if end.keeps_away and unlike and share < 1 / CORE:
                yield Proposal(cause, rows, chance, Strength.STRONG)
            elif (end.has_gap and end.apart > 1 / 5) or (unlike and is_target):
                yield Proposal(cause, rows, chance, strength)
            if cause not in evidence.causes and column < evidence.cells.target and unlike:
                yield Proposal(replace(cause, doubtful=True), rows, chance, Strength.CERTAIN)

    def describe(self, names: list[str]) -> str:
        start = f"{names[self.column]!r} is {self.code:g}, which "
        if self.doubtful:
            return start + "may be true or a code for a missing value. The rows are kept."
        return start + "is a code for a missing value."

    @property
    def value(self) -> float:
        return self.code

    @property
    def spared(self) -> tuple[float, float]:
        inside = self.code + (-1 if self.above else 1) * (1e-6 * abs(self.code) + 1e-30)
        return (-np.inf, inside) if self.above else (inside, np.inf)

    @property
    def spans(self) -> list[tuple[float, float]]:
        """A file may hold the code in single precision."""
        with np.errstate(over="ignore"):
            single = float(np.float32(self.code))
        single = single if np.isfinite(single) else self.code
        return [(min(self.code, single), max(self.code, single))]

    @property
    def is_doubtful(self) -> bool:
        return self.doubtful


class _End(NamedTuple):
    """The last value of a column, or a family such as 97, 98 and 99 that is cut off together."""

    values: list[float]  # the outermost first
    n_rows: int
    neighbour: float  # the next value inward
    apart: float  # the distance to it, over its own distance from the median
    has_gap: bool  # whether that is several of the steps between the values before it
    crowding: int  # how many values lie near
    is_measured: bool  # whether the other values are many, and so no list of states
    keeps_away: (
        bool  # whether all but a few of them are many steps, and a third of the way, from it
    )

    @classmethod
    def of(cls, marginal: Marginal, sign: int, stray: int) -> _End:
        inward, counts = sign * marginal.distinct[::-sign][stray:], marginal.counts[::-sign][stray:]
        size = 1
        while size < min(_FAMILY, len(inward) - 2) and (
            _is_nines(sign * inward[size]) or (sign < 0 < inward[size] and counts[size] > 2)
        ):
            size += 1
        size = int(np.argmax(-np.diff(inward[: size + 1]))) + 1
        last, others, n_others = inward[size - 1], inward[size:], counts[size:]
        near, middle = others[
            np.searchsorted(np.cumsum(n_others), n_others.sum() * np.array([0.02, 0.5]))
        ]
        distance, reach = last - others[0], others[0] - middle or others[0] - others[-1]
        step = -np.median(np.diff(others[: FEWEST + 1]))
        return cls(
            (sign * inward[:size]).tolist(),
            int(counts[:size].sum()),
            sign * others[0],
            distance / reach,
            distance > CORE * step,
            int(n_others[others >= last - max(distance + step, reach / FEWEST)].sum()),
            len(others) > FEWEST,
            len(others) > FEWEST
            and last - near > max((last - middle) / CORE, FEWEST * marginal.step),
        )

    @property
    def is_spike(self) -> bool:
        return self.is_measured and self.n_rows >= max(FEWEST, CORE * self.crowding)


def _may_be_code(marginal: Marginal, above: bool, stray: int) -> bool:
    """A quick look at the value that follows so many `stray` single ones."""
    if len(marginal.distinct) <= stray + 2:
        return False
    step = -1 if above else 1
    value, counts = float(marginal.distinct[::step][stray]), marginal.counts[::step][: stray + 1]
    if stray:
        return bool(counts[:-1].max() == 1 and counts[-1] > 2 and _is_nines(value))
    return bool(counts[0] > 1 or value.is_integer() or _is_nines(value))


def _is_nines(value: float) -> bool:
    return bool(_NINES.fullmatch(f"{value:.12g}"))


def _is_unlike_neighbours(evidence: Evidence, column: int, rows: np.ndarray, sign: int) -> bool:
    """A true value at the end of a column has rows like those of the values next to it. These rows
    are nearer to ordinary ones."""
    values = evidence.values(column)
    others = ~rows & ~np.isnan(values)
    guesses = sign * evidence.guesses((column,), others)
    next_to = others & (sign * values >= Marginal(sign * values[others]).quantile(0.9))
    usual, own, neighbours = (guesses[each].mean() for each in (others, rows, next_to))
    error = guesses[others].std() * np.sqrt(1 / rows.sum() + 1 / next_to.sum())
    return bool(neighbours - own > max(CORE * error, (neighbours - usual) / 2))
