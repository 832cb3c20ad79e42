"""The ways for a row to be far from the bulk, and the one score that they make."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_mom._covariance.gaps import fill_with_deviations
from dask_mom._covariance.shape import Shape
from dask_mom._covariance.tails import Tails
from dask_mom._kernels.distances import largest_scaled, row_products

#: A normal value exceeds it once in 30,000 times. That leaves room, under one row in a thousand,
#: for the several ways to be far and for the error of the fit.
THRESHOLD = 4.0
#: The columns of `Measures.joint`: the value that fits the others worst, the Mahalanobis distance,
#: and the distance that ignores correlations.
GIVEN, DISTANCE, LENGTH = range(3)


class Measures(NamedTuple):
    """On normal data, `alone` and `joint` have about the upper tail of a standard normal."""

    alone: np.ndarray  # (n,) the row's most extreme value
    joint: np.ndarray  # (n, 3)
    distance: np.ndarray  # (n,) Mahalanobis


@dataclass(frozen=True)
class Gauge:
    """Scores rows whose columns are on the normal scale."""

    shape: Shape
    allowance: float  # taken off the largest of a row's values, as it is the largest of many
    damping: np.ndarray  # (p,) at most 1: how much a column's misfit counts
    calibration: Tails  # from each joint measure to a normal scale
    #: Below the threshold, every measure but the length loses this share of its shortfall. Where
    #: rows are not normal, a mild misfit says more about the model than about the row.
    discount: float = 0.0
    #: (2, p) how many times farther than a normal one each column's tails go, below 0 and above.
    stretch: np.ndarray | None = None

    @classmethod
    def plain(cls, shape: Shape, n_rows: int) -> Gauge:
        """The gauge for normal rows, with scales that were estimated from `n_rows`."""
        p = len(shape.centre)
        # The largest of p values passes this as often as a single value passes the threshold.
        cut = math.sqrt(THRESHOLD**2 + 2 * math.log(2 * p))
        student = cut**3 / (3 * n_rows)  # the first-order cost of not knowing the scale
        unchanged = Tails.straight(np.zeros(3), np.ones(3))
        return cls(shape, cut - THRESHOLD + min(student, 1.0), np.ones(p), unchanged)

    def measure(self, z: np.ndarray) -> Measures:
        return self.measures(self.sizes(z))

    def sizes(self, z: np.ndarray) -> np.ndarray:
        """Five lines: each row's largest value and largest misfit, its squared distance and length,
        and its number of cells. A row with gaps, which are NaN, is measured by its other cells."""
        p, lines, centred = z.shape[1], np.ascontiguousarray(z.T), z - self.shape.centre
        length, counts = row_products(lines, lines), np.full(len(z), p)
        units, gapped = self.shape.conditional_deviation * self.damping, np.isnan(length).any()
        if gapped:
            deviation, gaps = fill_with_deviations(self.shape, centred), np.isnan(lines)
            lines, counts = np.where(gaps, 0.0, lines), p - gaps.sum(axis=0)
            length, units = row_products(lines, lines), self.damping.astype(float)
        misfit = np.ascontiguousarray(self.shape.solve(centred).T)
        squared = row_products(np.ascontiguousarray(centred.T), misfit)
        if gapped:
            misfit *= deviation.T
        down, up = (
            np.ones((2, p)) if self.stretch is None else 1 / np.array(self.stretch, order="C")
        )
        largest = largest_scaled(lines, down, up), largest_scaled(misfit, units, units)
        return np.array([*largest, np.maximum(squared, 0.0), length, counts])

    def measures(self, sizes: np.ndarray) -> Measures:
        (alone, given), squares, p = sizes[:2] - self.allowance, sizes[2:4], sizes[4].clip(1)
        return Measures(alone, np.vstack([given, chi_to_normal(squares, p)]).T, np.sqrt(sizes[2]))

    def alone(self, z: np.ndarray) -> np.ndarray:
        """Each cell's score by itself."""
        down, up = (1.0, 1.0) if self.stretch is None else 1 / self.stretch
        sizes = z * up
        return np.subtract(np.maximum(sizes, z * -down, out=sizes), self.allowance, out=sizes)

    def misfits(self, z: np.ndarray) -> np.ndarray:
        """Each cell's residual given the rest of its row, in deviations; 0 for a gap."""
        centred = z - self.shape.centre
        deviation = fill_with_deviations(self.shape, centred)
        return self.shape.solve(centred) * deviation

    def score(self, measures: Measures) -> np.ndarray:
        joint = np.minimum(measures.joint, self.calibration.normal(measures.joint))
        sharp = np.maximum(measures.alone, np.maximum(joint[:, GIVEN], joint[:, DISTANCE]))
        sharp -= self.discount * np.maximum(THRESHOLD - sharp, 0.0)
        return np.maximum(sharp, joint[:, LENGTH])


def chi_to_normal(squared: np.ndarray, p: int | np.ndarray) -> np.ndarray:
    """The signed root of the deviance: near normal for chi-square values, and the distance itself
    far out. The last term removes its bias."""
    ratio = np.maximum(squared / p, 1e-12)
    deviance = np.maximum(p * (ratio - 1 - np.log(ratio)), 0.0)
    return np.copysign(np.sqrt(deviance), ratio - 1) + np.sqrt(2 / (9 * p))
