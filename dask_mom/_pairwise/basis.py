"""Coordinates in which one step size suits every direction."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_mom._errors import DataError
from dask_mom._pairwise.guard import Ball, typical
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample

#: The metric is learnt within at most this many principal directions.
MAX_RANK = 256
_MAX_WIDTH = 2**15
_MAX_VALUES = 2**23
_MAX_ROWS = 4096
#: A row is far if its squared length is this many times the median row's.
_FAR = 9.0
_RIDGE = 1e-3


class Points(NamedTuple):
    """Rows in the basis."""

    places: np.ndarray  # (n, k)
    classes: np.ndarray  # (n,) integers
    weights: np.ndarray  # (n,)
    trust: np.ndarray  # (n,) from 1 down to 0, so that no row's gradient is unbounded

    def take(self, rows: np.ndarray) -> Points:
        return Points(*(field[rows] for field in self))


class Basis(NamedTuple):
    theta: np.ndarray  # (width, k); the median row has about the length 1 in it
    #: Rows outside any of these get no trust. Until they are known, trust falls with the length.
    guards: tuple[Ball, ...] = ()

    def points(self, rows: Rows) -> Points:
        # The clip keeps squares finite, whatever a bad row holds.
        places = np.clip(rows.dot(self.theta), -1e100, 1e100)
        classes = rows.target.astype(np.intp)
        if self.guards:
            trust = np.prod([ball.holds(places, classes) for ball in self.guards], axis=0)
        else:
            trust = _FAR / np.maximum(np.einsum("ij,ij->i", places, places), _FAR)
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        return Points(places, classes, weights, trust)

    def guarded(self, rows: Rows, factor: np.ndarray) -> Basis:
        """A wrong value shows in the basis itself, and a wrong label in the metric of `factor`."""
        places, classes, _, _ = self.points(rows)
        metrics = np.eye(len(factor)), factor
        return Basis(self.theta, tuple(Ball.fit(places, classes, each) for each in metrics))


def find_basis(sample: Sample) -> Basis:
    """Whiten the sample, without its far rows."""
    width = sample.rows.schema.width
    if width > _MAX_WIDTH:
        raise DataError(f"A metric takes at most {_MAX_WIDTH - 1:,} columns, not {width - 1:,}.")
    design = sample.uniform(min(_MAX_ROWS, _MAX_VALUES // width)).dense()[:, :-1]
    centre = np.median(design, axis=0)
    design = np.clip(design - centre, -1e100, 1e100)
    lengths = np.einsum("ij,ij->i", design, design)
    near = design[lengths <= _FAR * typical(lengths)]
    _, singular, axes = np.linalg.svd(near - near.mean(axis=0), full_matrices=False)
    variances = singular[:MAX_RANK] ** 2 / len(near)
    # With few rows per column, the short axes are noise, and must not be magnified.
    ridge = max(_RIDGE, near.shape[1] / len(near)) * variances.mean()
    slopes = axes[:MAX_RANK].T / np.sqrt(variances + (ridge or 1.0))
    slopes /= np.sqrt(typical(((near @ slopes) ** 2).sum(axis=1)))
    return Basis(np.vstack([slopes, -centre @ slopes]))
