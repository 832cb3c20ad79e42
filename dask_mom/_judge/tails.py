"""Where a tail ends, and what shows that the values beyond it are no part of it.

The usual laws, from the normal to Pareto's, thin out at least as fast as a power. So a long tail
is no evidence by itself. Evidence is a break that no power leaves, a crowd that no power holds, or
a core that is so plainly normal that nothing far belongs to it.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from dask_mom._families.base import NORMAL_MAD
from dask_mom._judge.marginal import RESOLUTION, Marginal

#: The error rate of the judge: the chance that a test finds a cause in a column that has none.
ALPHA = 1e-3
#: The chance that a good value of the table lies beyond a limit.
RISK = 0.01
#: Normal deviations within which no value is in doubt; one in 400 is beyond them.
CORE = 3.0
#: Robust deviations that normal values never reach. A value beyond them has leverage.
LEVERAGE = 2 * CORE
#: Errors are a minority: no cause holds a larger share of a column, unless it is a known code.
MOST = 0.45
#: Times the size of good values, from which on a value is gross.
GROSS = 30.0
#: Values that make a group.
FEWEST = 8
_HILL_VALUES = 32


class Cut(NamedTuple):
    at: float  # the values beyond it are in doubt
    chance: float  # that a good tail looks like this
    ratio: float  # of those values to the good ones


def hill(top: np.ndarray, floor: float) -> tuple[float, int]:
    """Hill's (1975) index of a tail, from its distinct values in falling order; and their count.

    Two values with an index of a third steady the estimate where there are few.
    """
    top = top[:_HILL_VALUES]
    top = top[top >= floor]
    logs = np.log(top[:-1] / top[-1:])
    return float((logs.sum() + 2 / 3) / (len(logs) + 2)), len(logs) + 2


def find_break(top: np.ndarray, counts: np.ndarray, n: int, floor: float) -> Cut | None:
    """The innermost break that a power tail does not leave.

    `top` holds one side's distinct distances from the centre in falling order, with their `counts`
    among `n` values. `floor` is a typical distance. Under a power tail, the i-th log spacing times
    i is exponential (Rényi, 1953).
    """
    inner = np.maximum(np.append(top[1:], 0.0), floor)
    for i in np.flatnonzero(top > 2 * inner)[::-1]:
        if counts[: i + 1].sum() >= MOST * n:
            continue
        index, count = hill(top[i + 1 :], floor)
        ratio = float(top[i] / inner[i])
        spacing = min(i + 1, 4) * math.log(ratio) / max(index, 0.25)  # real values come in groups
        chance = (1 + spacing / (4 * count)) ** -(4 * count)
        if chance < ALPHA:
            return Cut(float(inner[i] * min(math.sqrt(ratio), GROSS)), chance, ratio)
    return None


def find_crowd(logs: np.ndarray, reference: float) -> Cut | None:
    """Where a crowd of gross values begins that has ten times what the tail before it allows, or
    twice that in a hump.

    `logs` holds the logarithms of sizes in rising order, and `reference` that of an ordinary one.
    """
    n = len(logs)
    if n < 2 * FEWEST or logs[-FEWEST // 2] < reference + math.log(GROSS):
        return None
    first = np.arange(int((1 - MOST) * n) + 1, n - FEWEST + 1)
    first = first[logs[(first + n) // 2] > reference + math.log(GROSS)]
    low, high = (logs[(share * first).astype(np.intp)] for share in (0.65, 0.9))
    rate = math.log(0.35 / 0.1) / np.maximum(high - low, 0.05)
    allowed = 0.1 * first * np.exp(-rate * (logs[first] - high))
    # A power tail leaves exponential excesses, whose deviation equals their mean. A hump has less.
    counts, sums = n - first, (np.cumsum(logs[::-1] ** power)[::-1][first] for power in (1, 2))
    mean, squares = (total / counts for total in sums)
    deviation = np.sqrt(np.maximum(squares - mean**2, 0.0))
    is_hump = deviation < (mean - logs[first]) * (1 - CORE / np.sqrt(counts))
    is_crowd = counts > allowed * np.where(is_hump, 2, 10)
    found = np.flatnonzero(is_crowd & (logs[first] > reference + math.log(4)))
    if not len(found):
        return None
    best = found[np.argmax((counts - 2 * allowed)[found])]  # the crowd is densest from there on
    start, chance = first[best], poisson_tail(n - first[best], allowed[best])
    middle = logs[(start + n) // 2] - reference
    return Cut(float(logs[start - 1 : start + 1].mean()), chance, math.exp(min(middle, 700)))


def find_valleys(ordered: np.ndarray, width: float, n: int = 0) -> list[Cut]:
    """The thinnest place before each further mode of the sorted values above 0, going outward.

    The values are counted within `width` of each point, which should be about a mode's deviation.
    The modes are a minority of `n` values, where there are more than these.
    """
    grid = np.arange(0.0, min(ordered[-1], 25.0) + width, width / 4)
    counts = np.searchsorted(ordered, grid + width) - np.searchsorted(ordered, grid - width)
    found, start = [], 0
    while start < len(grid):
        lowest = np.minimum.accumulate(rest := counts[start:])
        depth = (rest - lowest) / np.sqrt(rest + lowest + 1.0)
        if not len(rising := np.flatnonzero((depth > CORE) & (lowest < 0.7 * rest))):
            break
        at = float(grid[start:][: rising[0]][rest[: rising[0]] == lowest[rising[0]]].mean())
        peak = rising[0] + int(rest[rising[0] :][:12].argmax())
        if at > 0 and len(ordered) - np.searchsorted(ordered, at) < MOST * (n or len(ordered)):
            found.append(Cut(at, normal_tail(depth[peak]), float(grid[start + peak] / at)))
        start += peak + 1
    return found


class NormalCore(NamedTuple):
    centre: float
    deviation: float
    cuts: np.ndarray  # (2,) in deviations: where a value is too likely to be wrong


def normal_core(ordered: np.ndarray, n_table: float) -> NormalCore | None:
    """The normal law that the sorted values follow, but for errors that are spread thinly and far.

    None if a test of fit rejects that. The cuts hold for a table of `n_table` values.
    """
    n = len(ordered)
    if n < 2 * FEWEST:
        return None
    centre = float(ordered[n // 2])
    half = n // 2 + 1
    widths = ordered[half - 1 :] - ordered[: n - half + 1]  # of each half of the values
    centre, deviation = float(ordered[widths.argmin() + half // 2]), widths.min() / 2 / NORMAL_MAD
    if not 0 < deviation < np.inf:
        return None
    for _ in range(8):  # moments of the core, less a flat share of errors
        counts = np.diff(np.searchsorted(ordered, centre + deviation * _EDGES))
        flat = _flat(counts)
        core = (counts - flat)[_INSIDE]
        if core.sum() < (1 - MOST) * n:
            return None
        mean = core @ _MIDDLES / core.sum()
        variance = core @ (_MIDDLES - mean) ** 2 / core.sum() / _CORE_VARIANCE
        centre, deviation = centre + mean * deviation, deviation * math.sqrt(max(variance, 0.25))
        if abs(mean) + abs(variance - 1) < 0.01:
            break
    counts = np.diff(np.searchsorted(ordered, centre + deviation * _EDGES))
    flat = _flat(counts)
    total = (counts - flat)[_INSIDE].sum() / _MASSES[_INSIDE].sum()
    expected = np.maximum(total * _MASSES + flat, 1e-9)
    deviance = 2 * (counts @ np.log(np.maximum(counts, 1) / expected) + (expected - counts).sum())
    n_bins = np.count_nonzero(expected > 0.5)
    if total <= 0 or deviance > n_bins + 2 * math.sqrt(2 * n_bins) + n / 250:  # no law fits exactly
        return None
    reach = -NormalDist().inv_cdf(min(CORE / total, 0.25)) * deviation
    if ordered[0] > centre - reach or ordered[-1] < centre + reach:
        return None  # a skewed law, with its core against a bound
    height = total * (_EDGES[1] - _EDGES[0]) / math.sqrt(2 * math.pi)
    # A kept error harms a fit more than the loss of a good value, so cut at odds of 1 to 2.
    even = np.sqrt(2 * np.log(np.maximum(height / np.maximum(2 * flat[[0, -1]], 1e-9), 20.0)))
    even[flat[[0, -1]] * 3 < FEWEST] = np.inf  # too few to place a cut by
    return NormalCore(centre, deviation, np.minimum(even, normal_limit(n_table)))


def thins_out(ordered: np.ndarray, core: NormalCore) -> bool:
    """Whether the values outside the core grow rarer as they go, as those of a tail do."""
    sides = (
        np.searchsorted(ordered, core.centre + side * core.deviation * _SHOULDER)
        for side in (1, -1)
    )
    near, far = np.abs(np.diff(list(sides))).sum(axis=0)
    return bool(near > 2 * FEWEST and 2 * far < near)


def _flat(counts: np.ndarray) -> np.ndarray:
    """For each bin, the mean count of its side's bins that a normal law leaves empty."""
    return np.repeat([counts[:3].mean(), counts[-3:].mean()], len(counts) // 2)


_EDGES = np.arange(-5.5, 5.6, 0.5)
_SHOULDER = np.array([4.5, 6.0, 9.0])  # the outer stretch is twice as long
_MASSES = np.diff([NormalDist().cdf(edge) for edge in _EDGES])
_INSIDE = np.abs(_EDGES[:-1] + 0.25) < CORE
_MIDDLES = (_EDGES[:-1] + 0.25)[_INSIDE]
_CORE_VARIANCE = _MASSES[_INSIDE] @ _MIDDLES**2 / _MASSES[_INSIDE].sum()


def normal_limit(n_table: float) -> float:
    """The size that some of so many normal values exceeds with the chance `RISK`, or less."""
    return -NormalDist().inv_cdf(RISK / 2 / max(n_table, 2000))


def tail_limit(top: np.ndarray, floor: float, expansion: float) -> float:
    """How far a tail goes on past its distinct values `top`, which come in falling order, in a
    table that has `expansion` values for each of them."""
    index = min(hill(top[: FEWEST + math.isqrt(len(top))], floor)[0], 1.0)
    return float(max(top[:1].sum(), floor) * (expansion / RISK) ** index)


def poisson_tail(count: float, mean: float) -> float:
    """Chernoff's bound on the chance of this count or more."""
    if count <= mean:
        return 1.0
    return math.exp(count - mean - count * math.log(count / max(mean, 1e-300)))


def normal_tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


def ends(marginal: Marginal, expansion: float) -> np.ndarray:
    """The least and the greatest value that the tails of a column promise, in a table that has
    `expansion` values for each of these."""
    floor, middle = marginal.typical, marginal.median
    if not floor:
        return middle + np.array([-1.0, 1.0]) * RESOLUTION * (abs(middle) or 1.0)
    below, above = (tail_limit(marginal.side(side)[0], floor, expansion) for side in (-1, 1))
    limits, n_table = np.array([middle - below, middle + above]), len(marginal) * expansion
    if len(marginal) > FEWEST**3 and (core := normal_core(marginal.ordered, n_table)):
        reach = core.deviation * normal_limit(n_table)
        if np.abs(marginal.ordered[[0, -1]] - core.centre).max() < reach:
            return core.centre + np.array([-reach, reach])
    return limits


def student_tail(t: float, degrees: float) -> float:
    """By Wallace's (1959) approximation."""
    z = math.sqrt(degrees * math.log1p(min(t, 1e100) ** 2 / degrees))
    return normal_tail(z * (8 * degrees + 1) / (8 * degrees + 3))
