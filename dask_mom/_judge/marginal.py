"""One column by itself: its summary, and its map to normal scores."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from dask_mom._schema.scaling import blurred

_SHARES = np.linspace(0.04, 0.96, 24)
_NORMAL = np.array([NormalDist().inv_cdf(share) for share in _SHARES])
_STATES = 16
RESOLUTION = 1e-6  # the least spread, beside a column's size: float32 keeps no more


@dataclass(frozen=True)
class Scale:
    """Maps columns to ``(asinh((x - origin) / unit) - centre) / spread``: Johnson's SU curve.

    A small unit makes that a logarithm that is defined at 0. A unit of 0 stands for a straight
    line, ``(x - origin) / spread``.
    """

    origin: np.ndarray  # (m,)
    unit: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def straight(cls, centre: np.ndarray, spread: np.ndarray) -> Scale:
        zeros = np.zeros(len(centre))
        return cls(np.array(centre, float), zeros, zeros.copy(), np.array(spread, float))

    def __getitem__(self, columns: np.ndarray | list[int]) -> Scale:
        parts = self.origin, self.unit, self.centre, self.spread
        return Scale(*(part[columns] for part in parts))

    def scores(self, lines: np.ndarray, in_place: bool = False) -> np.ndarray:
        """Of values with one column to a line."""
        z = np.subtract(lines, self.origin[:, None], out=lines if in_place else None)
        if len(bent := np.flatnonzero(self.unit)):
            z[bent] = _arcsinh(z[bent] / self.unit[bent, None]) - self.centre[bent, None]
        z *= 1 / self.spread[:, None]
        return z

    def values(self, z: np.ndarray) -> np.ndarray:
        """The inverse of `scores`."""
        lines = z * self.spread[:, None]
        bent = np.flatnonzero(self.unit)
        lines[bent] = np.sinh(lines[bent] + self.centre[bent, None]) * self.unit[bent, None]
        return lines + self.origin[:, None]


def _arcsinh(x: np.ndarray) -> np.ndarray:
    """Several times faster than NumPy's own, which does not vectorise."""
    size = np.minimum(np.abs(x), 1e150)
    return np.asarray(np.copysign(np.log(size + np.sqrt(size * size + 1)), x))


class Marginal:
    """The summary of a column's values, less its gaps."""

    def __init__(self, values: np.ndarray, floor: float = 0.0) -> None:
        """No `typical` distance is below `floor`."""
        self.floor = floor
        ordered = np.sort(values)
        self.ordered = ordered[: np.searchsorted(ordered, np.inf)]
        self.distinct, self.counts = self.ordered, np.broadcast_to(1, len(self.ordered))
        if not (new := self.ordered[1:] != self.ordered[:-1]).all():
            first = np.flatnonzero(np.append(True, new))
            self.distinct, self.counts = self.ordered[first], np.diff(first, append=len(self))

    def __len__(self) -> int:
        return len(self.ordered)

    def quantile(self, shares: np.ndarray | list[float] | float) -> np.ndarray:
        """Values of the column itself, so that ties show."""
        return self.ordered[np.rint(np.multiply(shares, len(self) - 1)).astype(np.intp)]

    def rank(self, values: np.ndarray) -> np.ndarray:
        """The share of the column below each value, with half of its ties."""
        ends = (np.searchsorted(self.ordered, values, side) for side in ("left", "right"))
        return sum(ends, np.zeros(len(values))) / (2 * len(self))

    def side(self, side: int) -> tuple[np.ndarray, np.ndarray]:
        """The distinct distances above the median, or with `side` -1 below it, the largest first;
        and their counts."""
        middle = int(np.searchsorted(self.distinct, self.median))
        own = slice(None, middle, -1) if side > 0 else slice(middle)
        return np.abs(self.distinct[own] - self.median), self.counts[own]

    @cached_property
    def median(self) -> float:
        return float(self.quantile(0.5)) if len(self) else np.nan

    @property
    def is_states(self) -> bool:
        """Whether it has so few values that they may be a list of classes, with any numbers."""
        return len(self.distinct) <= _STATES

    @cached_property
    def landmarks(self) -> list[float]:
        """The first decile, the quartiles and the last decile."""
        return [float(value) for value in self.quantile([0.1, 0.25, 0.75, 0.9])]

    @cached_property
    def typical(self) -> float:
        """The median distance from the median, among the values that are not equal to it."""
        distances = np.abs(self.ordered[:: 1 + len(self) // 2048] - self.median)
        distances = distances if np.count_nonzero(distances) > 64 else self.ordered - self.median
        distances = np.abs(distances[distances != 0])
        return max(float(np.median(distances)) if len(distances) else 0.0, self.floor)

    @cached_property
    def step(self) -> float:
        """The usual distance between neighbouring values: the column's rounding, if it has any."""
        middle = np.searchsorted(self.distinct, self.median)
        steps = np.diff(self.distinct[max(middle - 8, 0) : middle + 9])
        return float(np.median(steps)) if len(steps) else 0.0

    @cached_property
    def mass(self) -> float:
        """The commonest value, such as "no claim", if a tenth of the column holds it; else NaN."""
        most = self.counts.argmax()
        return float(self.distinct[most]) if self.counts[most] > max(len(self) / 10, 2) else np.nan

    @cached_property
    def curve(self) -> tuple[float, float, float, float]:
        """The entry of a `Scale` under which the quantiles are nearest to normal ones.

        The spread comes from wide quantiles, as flat fees and ties shrink a median deviation.
        """
        points = self.quantile(_SHARES)
        if len(self.distinct) <= 2:
            return self.median, 0.0, 0.0, self.typical or RESOLUTION * (abs(self.median) or 1.0)
        if points[0] == points[-1]:  # almost constant
            return self.median, self.typical, 0.0, 1.0
        sizes = np.abs(points[points != 0])
        units = np.r_[sizes.min() / 2, np.median(sizes) * np.array([0.3, 1.0])]
        origins = np.r_[np.zeros(3), points[0], self.median]
        if np.isnan(self.mass) and (points == np.rint(points)).all():
            origins = blurred(origins, self.typical)
        units = np.r_[units, self.typical, self.typical]
        bent = np.arcsinh((points - origins[:, None]) / units[:, None])
        lines = np.vstack([points - self.median, bent])
        centred = lines - lines.mean(axis=1, keepdims=True)
        spreads = centred @ _NORMAL / (_NORMAL @ _NORMAL)
        misfits = np.square(centred / spreads[:, None] - _NORMAL).mean(axis=1)
        # A straight line keeps linear relations exact, so a curve must be better beyond chance.
        misfits[0] -= 0.005 + 3 / len(self)
        best = int(np.nan_to_num(misfits, nan=np.inf).argmin())
        if best == 0:
            return self.median + lines[0].mean(), 0.0, 0.0, float(spreads[0])
        return origins[best - 1], units[best - 1], lines[best].mean(), float(spreads[best])


def scale_of(marginals: list[Marginal]) -> Scale:
    curves = [marginal.curve if len(marginal) else (0, 0, 0, 1) for marginal in marginals]
    return Scale(*np.array(curves, dtype=np.float64).reshape(-1, 4).T.copy())
