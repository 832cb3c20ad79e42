"""Fits the bulk of rows that are on the normal scale, and calibrates their scores."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_mom._covariance.core import core_shape
from dask_mom._covariance.gaps import fill, impute
from dask_mom._covariance.measures import LENGTH, THRESHOLD, Gauge, chi_to_normal
from dask_mom._covariance.shape import Shape
from dask_mom._covariance.tails import Tails, reach, upper_curve

_CORE_ROWS, _CORE_ROWS_PER_COLUMN = 4096, 20
_REFITS = 4
#: Rows that score above this take no part in the scatter. It trims 0.1% of normal rows.
_TRUSTED = 3.3
_FOLDS = 5
#: With more rows per column than this, a row's own part in the fit barely lowers its score.
_AMPLE_ROWS_PER_COLUMN = 200
#: The normal quantile at 0.1 is -1.28. Bad rows that blend in move it to about this.
_NORMAL_DECILE = -1.5
_DISCOUNT = 0.5


@dataclass(frozen=True)
class Bulk:
    z: np.ndarray  # (n, p) with NaN for a gap
    filled: np.ndarray  # the same with a random value, true to the rest of its row, in each gap
    ties: np.ndarray  # (p,)
    shape: Shape
    plausible: np.ndarray  # (n,) no single value is gross
    trusted: np.ndarray  # (n,) the rows that `shape` is fitted on

    @classmethod
    def fit(cls, z: np.ndarray, ties: np.ndarray, seed: int) -> Bulk:
        """A core from MOM rounds, then refits on all the rows that are near enough to it."""
        n, p = z.shape
        alone = Gauge.plain(Shape.round(p), n).measure(z).alone
        plausible = alone <= max(_TRUSTED, np.median(alone))
        rng, complete = np.random.default_rng(seed), not np.isnan(z).any()
        filled = impute(Shape.round(p), z, rng)
        head = filled[np.flatnonzero(plausible)[: max(_CORE_ROWS, _CORE_ROWS_PER_COLUMN * p)]]
        bulk = cls(z, filled, ties, core_shape(head, ties, seed), plausible, plausible)
        for number in range(_REFITS):
            trusted = plausible & (bulk._distances() <= _TRUSTED)
            if number and complete and (trusted == bulk.trusted).all():
                break
            filled = impute(bulk.shape, z, rng) if number else filled
            shape = Shape.fit(filled[trusted], ties)
            bulk = replace(bulk, filled=filled, shape=shape, trusted=trusted)
        return bulk

    def has_normal_core(self) -> bool:
        """Whether the inner half of the distances spreads no more than for normal rows."""
        distances = self._distances()[self.trusted]
        low, middle = np.quantile(distances, [0.1, 0.5])
        return bool(low - middle > _NORMAL_DECILE - 3 / np.sqrt(len(distances)))

    def normal_gauge(self) -> Gauge:
        """Holds the rows to a normal law's tail, so that even a smooth excess is flagged."""
        gauge = Gauge.plain(self.shape, len(self.z))
        joint = self._joint(gauge)
        # Correlations stretch the lengths of normal rows too, which the trusted rows show.
        curves = [_upper_tail(values) for values in joint[self.trusted].T]
        if self.trusted.sum() >= _AMPLE_ROWS_PER_COLUMN * self.z.shape[1]:
            curves[:LENGTH] = [(0.0, 1.0, 0.0)] * LENGTH
        return replace(gauge, calibration=_as_tails(curves))

    def fitted_gauge(self, ends: np.ndarray | None = None) -> Gauge:
        """Follows each measure's own tail to its end. `ends` are those of the columns."""
        gauge = Gauge.plain(self.shape, len(self.z))
        misfits = abs(gauge.misfits(self.z[self.plausible]))
        cut = THRESHOLD + gauge.allowance
        damping = np.array([cut / max(_reach_of(column, cut), cut) for column in misfits.T])
        ends = None if ends is None else np.maximum(ends / cut, 1.0)
        gauge = replace(gauge, damping=damping, discount=_DISCOUNT, stretch=ends)
        curves = [_upper_tail(values) for values in self._joint(gauge)[self.plausible].T]
        return replace(gauge, calibration=_as_tails(curves))

    def _distances(self) -> np.ndarray:
        """On a normal scale. A scatter from central rows is too small, which the median shows."""
        centred = self.z - self.shape.centre
        p = np.maximum(np.count_nonzero(~np.isnan(centred), axis=1), 1)
        if np.isnan(centred).any():
            fill(self.shape, centred)
        squared = np.maximum(np.einsum("ij,ij->i", centred, self.shape.solve(centred)), 0.0)
        excess = np.median((squared / (p * (1 - 2 / (9 * p)) ** 3))[self.trusted])
        return chi_to_normal(squared / max(excess, 1.0), p)

    def _joint(self, gauge: Gauge) -> np.ndarray:
        """Each row's joint measures under a fit without it, as new rows will be measured."""
        joint = gauge.measure(self.z).joint
        rows = np.flatnonzero(self.trusted)
        if _FOLDS <= len(rows) < _AMPLE_ROWS_PER_COLUMN * self.z.shape[1]:
            for fold in range(_FOLDS):
                held = rows[fold::_FOLDS]
                shape = Shape.fit(self.filled[np.setdiff1d(rows, held)], self.ties)
                joint[held] = replace(gauge, shape=shape).measure(self.z[held]).joint
        return joint


def _reach_of(sizes: np.ndarray, z: float) -> float:
    if not len(sizes := sizes[sizes > 0]):  # a gap has the size 0
        return 0.0
    return reach(*upper_curve(np.r_[-sizes, 0.0, sizes], z)[1:], z)


def _upper_tail(values: np.ndarray) -> tuple[float, float, float]:
    """Centre, scale and bend; those of a standard normal if the tail is no heavier."""
    centre, scale, bend = upper_curve(values, THRESHOLD)
    scale = scale or 1.0
    heavier = centre + reach(scale, bend, THRESHOLD) > THRESHOLD
    return (centre, scale, bend) if heavier else (0.0, 1.0, 0.0)


def _as_tails(curves: list[tuple[float, float, float]]) -> Tails:
    centre, scale, bend = np.array(curves).T.copy()
    return replace(Tails.straight(centre, scale), bend=np.array([np.zeros_like(bend), bend]))
