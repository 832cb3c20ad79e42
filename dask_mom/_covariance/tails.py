"""Puts skewed, heavy-tailed and tied values on the scale of a standard normal.

Each side of the median has its own curve, ``distance = scale * (exp(bend * z) - 1) / bend``, which
is Tukey's g transformation. A bend of 0 is a straight line, which suits a normal tail, and a
log-normal one has the bend sigma. The judge's model of tails says where a side ends.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from dask_mom._families.base import NORMAL_MAD
from dask_mom._judge.tails import CORE, fit_tails
from dask_mom._kernels.compile import strided
from dask_mom._kernels.distances import standardise

_BENDS = np.linspace(1e-9, 4.0, 201)
#: A side with fewer values than this takes the other side's too.
_FEWEST = 8
#: Limits hold for at least this many rows for each column, which leaves about one new row in a
#: thousand beyond one of them.
_ROWS = 40
#: A crowd is a mode of its column up to this times its share, in lengths of the tail before it. For
#: a sixth of the values that is the judge's fourfold gap.
_MODE_GAP, _MAX_MODES = 24.0, 4
#: The largest share of a column that can lie beyond its tails.
_MOST_GROSS = 0.35
#: A curve goes through the quantile that leaves this share of a side beyond it, or a few values.
_FARTHEST = 0.002
#: A tail that is longer than a normal one by less than this share stays straight.
_NEGLIGIBLE = 0.07
#: A measure of normal scores has no power's tail, so it ends at most this times its last value.
_HEADROOM = 1.5
#: Standard errors that make a difference sure.
CERTAIN = 3.0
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
    def fit(
        cls, columns: Iterable[tuple[np.ndarray, np.ndarray]], p: int
    ) -> tuple[Tails, np.ndarray]:
        """Each of the `p` columns comes as its values, and how many rows each of them stands for.

        Also returns how far below and above 0 their tails go on the normal scale, shape (2, p).
        """
        found = np.array([_fit_column(*column, p) for column in columns]).reshape(-1, 8).T.copy()
        tails = cls(found[0], found[1:3], found[3:5], found[5])
        return tails, np.abs(tails.normal(found[6:]))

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
        z = standardise(strided(values), self.centre.astype(float), 1 / self.scale[1], LARGEST).T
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


def span(values: np.ndarray, p: int = 1, modes: bool = False) -> tuple[float, float]:
    """Where the lower and the upper tail end, in one of a row's `p` values.

    With `modes`, a tail goes on through a crowd, unless the gap before it is wide for its size.
    """
    centre = _median(values)
    gaps = values[values != centre] - centre
    if not len(gaps):
        return centre, centre
    # However many values tie with the centre, the one of this rank is not gross.
    rank = max(len(gaps) - int(_MOST_GROSS * len(values)), len(gaps) // 2) // 2
    unit = np.partition(np.abs(gaps), rank)[rank] / NORMAL_MAD
    with np.errstate(over="ignore"):
        sides, sizes, floors = 1 * (gaps > 0), np.abs(gaps) / unit, np.full(2, CORE)
    for _ in range(_MAX_MODES):
        limits, last = fit_tails(sides, sizes, floors, max(_ROWS * p / len(values), 1.0))
        for side in (0, 1) if modes else ():
            crowd = sizes[(sides == side) & (sizes > limits[side])]
            near = crowd[crowd <= _MODE_GAP * len(crowd) / len(values) * last[side]]
            if len(near) > len(crowd) / 2:
                floors[side] = 1.01 * near.max()
        if (floors <= limits).all():
            break
    return centre - unit * limits[0], centre + unit * limits[1]


def upper_curve(values: np.ndarray, cut: float) -> tuple[float, float, float]:
    """The centre, scale and bend that put the end of the upper tail at `cut`."""
    centre, most = _median(values), span(values)[1]
    above = values[(centre < values) & (values <= most)] - centre
    if not len(above):
        return centre, 0.0, 0.0
    scale, bend = _fit_side(above)
    end = min(most - centre, _HEADROOM * above.max())
    return centre, *(_through(np.median(above), end, cut) if bend else (scale, bend))


def reach(scale: float, bend: float, z: float) -> float:
    """The distance from the centre that counts as `z` deviations."""
    return float(scale * (np.expm1(bend * z) / bend if bend else z))


def _median(values: np.ndarray) -> float:
    """One of the values, so that ties with it show."""
    return float(np.quantile(values, 0.5, method="lower"))


def _fit_column(values: np.ndarray, expansion: np.ndarray, p: int) -> tuple[float, ...]:
    least, most = span(values, p, modes=True)
    kept = values[(least <= values) & (values <= most)]
    centre = _median(kept)
    below, above = centre - kept[kept < centre], kept[kept > centre] - centre
    ties = float(expansion[values == centre].sum() / expansion.sum())
    if not len(below) + len(above):
        scale = _CONSTANT_SPREAD * (abs(centre) or 1.0)
        return centre, scale, scale, 0.0, 0.0, 1.0, centre, centre
    both = _fit_side(np.r_[below, above])
    low, high = (_fit_side(side) if len(side) >= _FEWEST else both for side in (below, above))
    margin = _margin(max(1, min(len(below), len(above))), CERTAIN)
    if not (low[1] or high[1]) and abs(np.log(low[0] / high[0])) < margin:
        low = high = both  # a straight line keeps linear relations between columns exact
    return centre, low[0], high[0], low[1], high[1], ties, least, most


def _fit_side(distances: np.ndarray) -> tuple[float, float]:
    """The scale and the bend for positive distances from the centre."""
    beyond = float(np.clip(_FEWEST / 2 / len(distances), _FARTHEST, 0.5))
    middle, far = np.quantile(distances, [0.5, 1 - beyond])
    z = NormalDist().inv_cdf(1 - beyond / 2)
    if np.log(far / middle * NORMAL_MAD / z) > _margin(len(distances), 1.0):
        return _through(middle, far, z)
    # A scale from few values may be far too low.
    return (middle + far) / (NORMAL_MAD + z) * (1 + _FEWEST / len(distances)), 0.0


def _through(middle: float, far: float, z: float) -> tuple[float, float]:
    """The curve with a side's median at `middle`, that reaches `far` at `z`."""
    curves = np.expm1(_BENDS[:, None] * [NORMAL_MAD, z])
    bend = float(np.interp(far / middle, curves[:, 1] / curves[:, 0], _BENDS))
    return far / reach(1.0, bend, z), bend


def _margin(count: int, evidence: float) -> float:
    """What the log of a ratio of quantiles must exceed. 1.1 is its error for one normal value."""
    return float(np.hypot(evidence * 1.1 / np.sqrt(count), _NEGLIGIBLE))
