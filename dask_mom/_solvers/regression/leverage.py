"""Where the fences stand. Far values are judged by the fit to the rows inside, never by their own.

A fence moves out while the rows beyond it fit as well as those inside, and in where wrong values
reach up to it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dask_mom._schema.fences import FAR, Fences
from dask_mom._schema.rows import Rows
from dask_mom._solvers.quadratic import pseudo_inverse

#: A fence moves outwards by this factor at a time, so it never crosses a wider gap in the data.
_SHELL, _MAX_SHELLS = 4.0, 12
#: A tail is long once its fence has moved by this factor, and may then go on for so many shells.
_LONG, _UNSEEN = 15.0, 3
#: By how much a shell's mean misfit may exceed that inside. Gaussian noise has 0.11, and junk 1.
_MARGIN = 0.15
#: Where a fence stands that wrong values reach, in robust deviations or as a share of the rows.
_TIGHT, _TIGHT_SHARE = 1.5, 0.07
_EVIDENCE = 3.0  # rows' worth of misfit by which "these values are wrong" must win
_CLUSTER_SHARE, _CLUSTER_ROWS, _CLUSTER_TESTED = 0.003, 5, 64


def first_fences(rows: Rows) -> Fences:
    """FAR deviations out, or as much further as it takes to hold most of the rows."""
    fences = Fences.around(rows.schema)
    enough = min((len(rows) + rows.schema.width) // 2, len(rows) - 1)
    stretch = 1.001 * float(np.partition(fences.reach(rows.numeric), enough)[enough])
    return Fences.around(rows.schema, FAR * max(stretch, 1.0))


def chance_bound(n_coefficients: int) -> float:
    """A squared distance in standard errors that chance all but never reaches."""
    return n_coefficients + 4.0 * float(np.sqrt(2.0 * n_coefficients)) + 6.0


@dataclass(frozen=True)
class Survey:
    """Rows under the fit `theta` to those inside `fences`."""

    rows: Rows
    fences: Fences
    theta: np.ndarray
    scales: np.ndarray  # each row's

    @cached_property
    def reach(self) -> np.ndarray:
        return self.fences.reach(self.rows.numeric)

    @cached_property
    def residuals(self) -> np.ndarray:
        return (self.rows.target - self.rows.dot(self.theta)) / self.scales

    @cached_property
    def allowed(self) -> float:
        return min(float(_misfit(self.residuals[self.reach <= 1]).mean()) + _MARGIN, 0.8)

    def shells(self, fewest: int) -> tuple[np.ndarray, np.ndarray]:
        """For each fence, shape (2, p): how many shells fit, and whether wrong values reach it.

        A shell with under `fewest` rows ends the count.
        """
        schema, far = self.rows.schema, np.flatnonzero(self.reach > 1)
        centre, down, up = self.fences.boxes[0]
        gaps = self.rows.numeric[far] - centre
        reaches = np.maximum(gaps * up, -gaps * down)
        row, column = np.nonzero(reaches > 1)
        gaps, shape = gaps[row, column], (2, schema.n_numeric, _MAX_SHELLS + 1)
        shell = np.minimum(np.log(reaches[row, column]) / np.log(_SHELL), _MAX_SHELLS).astype(int)
        cells = np.ravel_multi_index(((gaps > 0).astype(int), column, shell), shape)
        residuals = self.residuals[far[row]]
        effects = gaps * (self.theta[: len(centre)] / schema.spread)[column] / self.scales[far[row]]
        counts, real, wrong = (
            np.bincount(cells, values, int(np.prod(shape))).reshape(shape)
            for values in (None, _misfit(residuals), _misfit(residuals + effects))
        )
        blamed = real - wrong > _EVIDENCE + _MARGIN * counts / 3
        fits = (counts >= fewest) & (real <= self.allowed * counts + 0.5) & ~blamed
        fits[:, :, -1] = False
        return fits.argmin(axis=2), blamed[:, :, 0]

    def widened(self, fewest: int) -> Fences | None:
        """None if no fence moves."""
        factors = _SHELL ** self.shells(fewest)[0]
        fences = self.fences
        if (factors == 1).all():
            return None
        return Fences(fences.centre, fences.below * factors[0], fences.above * factors[1])

    def extended(self, first: Fences, covariance: np.ndarray) -> Fences:
        """A tail that has fitted far past the `first` fences goes on in rows that were not drawn.

        Its few far rows are allowed the error that the fit's `covariance` gives their predictions.
        """
        far, scales = self.reach > 1, self.scales.copy()
        design = self.rows.take(far).dense()
        scales[far] = np.hypot(scales[far], np.abs(((design @ covariance) * design).sum(1)) ** 0.5)
        shells = np.minimum(replace(self, scales=scales).shells(0)[0], _UNSEEN)
        long = _sides(self.fences) >= _LONG * _sides(first)
        sides = _sides(self.fences) * _SHELL ** (long * shells)
        return Fences(self.fences.centre, sides[:1], sides[1:])

    def tightened(self, first: Fences) -> Fences:
        """Values in another unit come from small ones too, so some of them are inside a fence.

        A fence that has moved out from `first` stays, as the rows inside it have proved right.
        """
        fences, schema = self.fences, self.rows.schema
        sides = _sides(fences)
        for side, j in zip(*np.nonzero(self.shells(1)[1] & (sides <= _sides(first))), strict=True):
            gaps = (2 * side - 1) * (self.rows.numeric[self.reach <= 1, j] - fences.centre[0, j])
            tight = max(_TIGHT * schema.spread[j], np.quantile(gaps, 1 - _TIGHT_SHARE))
            sides[side, j] = min(sides[side, j], tight)
        return Fences(fences.centre, sides[:1], sides[1:])

    def with_clusters(self, covariance: np.ndarray) -> tuple[Fences, np.ndarray] | None:
        """Fences and a theta that take in a cluster beyond a gap, or None if there is none.

        A fit says little about rows far from its own, so they may misfit and yet be real. They are
        taken in if a change within the fit's `covariance` makes them fit. One repeated value that
        has no effect is a code for a missing value, and stays out.
        """
        far = self.rows.take(self.reach > 1)
        residuals, scales = self.residuals[self.reach > 1], self.scales[self.reach > 1]
        column, centre = self.fences.worst(far.numeric)[1], self.fences.centre[0]
        gaps = far.numeric[np.arange(len(far)), column] - centre[column]
        fence = 2 * column + (gaps > 0)
        fewest = max(_CLUSTER_ROWS, _CLUSTER_SHARE * len(self.rows))
        for number in np.flatnonzero(np.bincount(fence) >= fewest):
            own = np.flatnonzero(fence == number)
            few, j = own[:_CLUSTER_TESTED], number // 2
            effects = gaps[few] * self.theta[j] / far.schema.spread[j] / scales[few]
            repeated = np.mean(gaps[few] == np.median(gaps[few])) > 0.5
            if repeated and _misfit(residuals[few] + effects).mean() <= 0.8:
                continue
            design = far.take(few).dense() / scales[few, None]
            change = _least_change(design, residuals[few], covariance)
            if change is None:
                continue
            after = residuals[own] - far.take(own).dot(change) / scales[own]
            if _misfit(after).mean() <= self.allowed:
                members = far.numeric[own[np.abs(after) < 3]] - centre
                below = np.maximum(self.fences.below, -1.5 * members.min(axis=0))
                above = np.maximum(self.fences.above, 1.5 * members.max(axis=0))
                return Fences(self.fences.centre, below, above), self.theta + change
        return None


def _least_change(
    design: np.ndarray, residuals: np.ndarray, covariance: np.ndarray
) -> np.ndarray | None:
    """The change of theta that these rows ask for, under Student noise; None if it is unlikely."""
    towards = covariance @ design.T
    shared = design @ towards
    if np.median(np.abs(residuals) / np.sqrt(1 + np.abs(np.diag(shared)))) > 4:
        return None
    variances = 1 + (residuals.clip(-1e100, 1e100) ** 2 / (1 + np.abs(np.diag(shared)))) ** 2 / 100
    for _ in range(8):
        dual = pseudo_inverse(shared + np.diag(variances)) @ residuals
        variances = 1 + (residuals - shared @ dual).clip(-1e100, 1e100) ** 2 / 4
    likely = dual @ shared @ dual <= chance_bound(min(design.shape) // 4 + 1)
    return towards @ dual if likely else None


def _sides(fences: Fences) -> np.ndarray:
    return np.array([fences.below[0], fences.above[0]])


def _misfit(residuals: np.ndarray) -> np.ndarray:
    return np.fmin(np.abs(residuals) / 3.0, 1.0) ** 2
