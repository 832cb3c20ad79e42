"""Coordinates in which one step size suits every direction."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_mom._errors import DataError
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
    classes: np.ndarray  # (n,)
    weights: np.ndarray  # (n,)
    trust: np.ndarray  # (n,) 1, or less for a far row, so that no row's gradient is unbounded

    def take(self, rows: np.ndarray) -> Points:
        return Points(*(field[rows] for field in self))


class Basis(NamedTuple):
    theta: np.ndarray  # (width, k); the median row has about the length 1 in it

    def points(self, rows: Rows) -> Points:
        # The clip keeps squares finite, whatever a bad row holds.
        places = np.clip(rows.dot(self.theta), -1e100, 1e100)
        lengths = np.einsum("ij,ij->i", places, places)
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        return Points(places, rows.target, weights, _FAR / np.maximum(lengths, _FAR))


def find_basis(sample: Sample) -> Basis:
    """Whiten the sample, without its far rows."""
    width = sample.rows.schema.width
    if width > _MAX_WIDTH:
        raise DataError(f"A metric takes at most {_MAX_WIDTH - 1:,} columns, not {width - 1:,}.")
    design = sample.uniform(min(_MAX_ROWS, _MAX_VALUES // width)).dense()[:, :-1]
    centre = np.median(design, axis=0)
    design = np.clip(design - centre, -1e100, 1e100)
    lengths = np.einsum("ij,ij->i", design, design)
    near = design[lengths <= _FAR * _typical(lengths)]
    _, singular, axes = np.linalg.svd(near - near.mean(axis=0), full_matrices=False)
    variances = singular[:MAX_RANK] ** 2 / len(near)
    # With few rows per column, the short axes are noise, and must not be magnified.
    ridge = max(_RIDGE, near.shape[1] / len(near)) * variances.mean()
    slopes = axes[:MAX_RANK].T / np.sqrt(variances + (ridge or 1.0))
    slopes /= np.sqrt(_typical(((near @ slopes) ** 2).sum(axis=1)))
    return Basis(np.vstack([slopes, -centre @ slopes]))


def _typical(lengths: np.ndarray) -> float:
    """The median without the zeros, which are most rows of a sparse table."""
    return float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
