"""Puts skewed, heavy-tailed and tied values on the scale of a standard normal.

Each side of the median has its own curve, ``distance = scale * (exp(bend * z) - 1) / bend``. A bend
of 0 is a straight line, which suits a normal tail, and a log-normal one has the bend sigma. The
curve is fitted to the values short of any break in the tail, so gross values do not stretch it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

#: Shares of one side that lie beyond each knot: 1/2, then a halving every second knot.
_BEYOND = 0.5 * 2 ** (-np.arange(19) / 2)
_NORMAL = np.array([NormalDist().inv_cdf(1 - share / 2) for share in _BEYOND])
_BENDS = np.linspace(1e-9, 4.0, 201)
#: A knot needs this many values beyond it.
_KNOT_SUPPORT = 4
#: From one halving of the tail to the next, the step grows twofold in a tail too heavy to have a
#: mean, and shrinks in a normal one. More than this is a break.
_BREAK = 3.0
#: A value this many times farther out than all before it is beyond a break, however few they are.
_GULF = 10.0
#: A smaller ratio is enough if many values follow. In a tail with a mean, k values lie beyond an
#: empty stretch with a chance below ratio ** -k. The column must not be a few discrete values.
_GAP, _GAP_EVIDENCE, _GAP_DISTINCT = 1.5, 12.0, 20
#: The largest share of a column that can lie beyond a break.
_MOST_GROSS = 0.35
#: A bend counts once it exceeds this many standard errors. It is low because a needless bend only
#: costs a little power, and a missed one flags clean rows.
_LIKELY = 1.0
#: The same for a difference between the sides.
CERTAIN = 3.0
#: A tail that is longer than a normal one by less than this share stays straight.
_NEGLIGIBLE = 0.07
#: The spread of a constant column, relative to its size: any change beyond rounding stands out.
_CONSTANT_SPREAD = 1e-6
#: Scores stop here, so that their squares stay finite.
LARGEST = 1e100


@dataclass(frozen=True)
class Tails:
    """One pair of curves per column."""

    centre: np.ndarray  # (p,)
    scale: np.ndarray  # (2, p) below the centre, then above
    bend: np.ndarray  # (2, p)
    ties: np.ndarray  # (p,) the share of values that equal the centre

    @classmethod
    def fit(cls, columns: Iterable[tuple[np.ndarray, np.ndarray]]) -> Tails:
        """Each column comes as its values, and how many rows each of them stands for."""
        found = np.array([_fit_column(*column) for column in columns]).reshape(-1, 6).T.copy()
        return cls(found[0], found[1:3], found[3:5], found[5])

    @classmethod
    def straight(cls, centre: np.ndarray, scale: np.ndarray) -> Tails:
        return cls(
            centre, np.array([scale, scale]), np.zeros((2, len(scale))), np.zeros(len(scale))
        )

    @cached_property
    def curved(self) -> np.ndarray:
        """The columns that are more than shifted and scaled."""
        return np.flatnonzero(self.bend.any(axis=0) | (self.scale[0] != self.scale[1]))

    def normal(self, values: np.ndarray) -> np.ndarray:
        """`values` of shape (n, p) in robust standard deviations.

        The result is stored by column: sums and maxima along a row then run over many rows at once.
        """
        z = np.array(values, dtype=np.float64, order="F")
        with np.errstate(over="ignore"):
            z -= self.centre
            z *= 1 / self.scale[1]
        np.clip(z, -LARGEST, LARGEST, out=z)
        if len(self.curved):
            every = len(self.curved) == len(self.centre)
            bent = self._bend(z if every else z.T[self.curved].T)
            if every:
                return bent
            z.T[self.curved] = bent.T
        return z

    def original(self, z: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The inverse of `normal`, for one value from each of `columns`."""
        side = (z > 0).astype(np.intp)
        bend = np.maximum(self.bend[side, columns], _BENDS[0])
        with np.errstate(over="ignore"):
            distance = self.scale[side, columns] * np.expm1(bend * np.abs(z)) / bend
        return self.centre[columns] + np.copysign(distance, z)

    def _bend(self, part: np.ndarray) -> np.ndarray:
        """Invert the curves, by arithmetic alone: choosing by the sign is several times slower."""
        bend = np.maximum(self.bend[:, self.curved], _BENDS[0])
        rate = bend * self.scale[1, self.curved] / self.scale[:, self.curved]
        logs = part * rate[1]
        np.maximum(logs, part * -rate[0], out=logs)
        np.log1p(logs, out=logs)
        np.copysign(logs, part, out=logs)
        np.maximum(logs, 0.0, out=part)
        logs -= part
        logs *= 1 / bend[0]
        part *= 1 / bend[1]
        part += logs
        return part


def trim(values: np.ndarray) -> tuple[float, np.ndarray]:
    """The median of the values that lie short of any break in either tail, and those, sorted."""
    values = np.sort(values)
    least = (1 - _MOST_GROSS) * len(values)
    while True:
        centre = values[(len(values) - 1) // 2]
        below, above = _sides(values, centre)
        gulf = _gulf(np.sort(np.r_[below, above]), len(values))
        low, high = (min(gulf, _gap(side), _break(side)) for side in (below, above))
        kept = values[(centre - values <= low) & (values - centre <= high)]
        if len(kept) == len(values) or len(kept) < least:
            return float(centre), values
        values = kept


def fit_side(distances: np.ndarray) -> tuple[float, float]:
    """The scale and the bend for sorted positive distances from the centre."""
    knots = _knots(distances)
    normal = _NORMAL[: len(knots)]
    bend = 0.0
    if len(knots) > 2:
        # The two outermost knots and the side's median fix the bend: the far tail is what counts.
        curves = np.expm1(_BENDS[:, None] * normal[[0, -2, -1]])
        growth = np.log(curves[:, 1:] / curves[:, :1]).mean(axis=1)
        seen = np.log(knots[-2:] / knots[0]).mean()
        if seen - growth[0] > _margin(len(distances), _LIKELY):
            bend = float(np.interp(seen, growth, _BENDS))
    curve = np.expm1(bend * normal) / bend if bend else normal
    # With a bend, a tail that is heavy early and then light must not be undercut on the way.
    ratios = knots / curve
    return float(np.quantile(ratios, 0.75) if bend else knots.sum() / curve.sum()), bend


def upper_curve(values: np.ndarray) -> tuple[float, float, float]:
    """The centre, and the scale and bend of the values above it, short of any break."""
    centre, kept = trim(values)
    above = kept[kept > centre] - centre
    return centre, *(fit_side(above) if len(above) else (0.0, 0.0))


def reach(scale: float, bend: float, z: float) -> float:
    """The distance from the centre that counts as `z` deviations."""
    return float(scale * (np.expm1(bend * z) / bend if bend else z))


def _margin(count: int, evidence: float) -> float:
    """What the log of a ratio of knots must exceed. 1.1 is its error for one half-normal value."""
    return float(np.hypot(evidence * 1.1 / np.sqrt(count), _NEGLIGIBLE))


def _fit_column(values: np.ndarray, expansion: np.ndarray) -> tuple[float, ...]:
    centre, kept = trim(values)
    below, above = _sides(kept, centre)
    ties = float(expansion[values == centre].sum() / expansion.sum())
    if not len(below) + len(above):
        scale = _CONSTANT_SPREAD * (abs(centre) or 1.0)
        return centre, scale, scale, 0.0, 0.0, 1.0
    both = fit_side(np.sort(np.r_[below, above]))
    low, high = (fit_side(side) if len(side) >= _KNOT_SUPPORT else both for side in (below, above))
    margin = _margin(max(1, min(len(below), len(above))), CERTAIN)
    if not (low[1] or high[1]) and abs(np.log(low[0] / high[0])) < margin:
        low = high = both  # a straight line keeps linear relations between columns exact
    return centre, low[0], high[0], low[1], high[1], ties


def _sides(ordered: np.ndarray, centre: float) -> tuple[np.ndarray, np.ndarray]:
    first, last = np.searchsorted(ordered, centre), np.searchsorted(ordered, centre, "right")
    return centre - ordered[:first][::-1], ordered[last:] - centre


def _knots(distances: np.ndarray) -> np.ndarray:
    beyond = _BEYOND * len(distances)
    beyond = beyond[: max(1, np.count_nonzero(beyond >= _KNOT_SUPPORT))]
    return distances[(len(distances) - beyond).astype(np.intp)]


def _gulf(distances: np.ndarray, n_values: int) -> float:
    """The last distance before a gulf, on either side: this also serves a column of mostly ties."""
    first = max(2 * _KNOT_SUPPORT, len(distances) - int(_MOST_GROSS * n_values)) - 1
    jumps = np.flatnonzero(distances[first + 1 :] > _GULF * distances[first:-1])
    return float(distances[first + jumps[0]]) if len(jumps) else np.inf


def _gap(distances: np.ndarray) -> float:
    """The last distance before an empty stretch that too many values lie beyond."""
    ratios = distances[1:] / distances[:-1]
    beyond = np.arange(len(ratios), 0, -1)
    wide = (ratios > _GAP) & (beyond * np.log(ratios) > _GAP_EVIDENCE)
    wide &= np.cumsum(ratios > 1) > _GAP_DISTINCT
    wide &= beyond < 0.8 * len(distances)
    return float(distances[wide.argmax()]) if wide.any() else np.inf


def _break(distances: np.ndarray) -> float:
    """How far one side goes before a break."""
    if len(distances) < 4 * _KNOT_SUPPORT:
        return np.inf
    knots = _knots(distances)
    count = len(knots) - 2
    inner = np.r_[0.0, distances[int(0.293 * len(distances))], knots][:count]
    halvings = -np.log2(_BEYOND[:count])
    # Ties can make a step 0, so it counts as at least the mean step so far.
    step = np.maximum(knots[:count] - inner, knots[:count] / halvings)
    noise = 1 + 2 / np.sqrt(_BEYOND[2 : count + 2] * len(distances))
    sudden = knots[2:] - knots[:count] > _BREAK * noise * step
    # A power of a normal value has fast-growing steps too, but its ratios only shrink.
    inner[0] = distances[len(distances) // 5]
    breaks = np.flatnonzero(sudden & (knots[2:] / knots[:count] > knots[:count] / inner))
    if not len(breaks):
        return np.inf
    return float(knots[breaks[0]] + _BREAK * step[breaks[0]])
