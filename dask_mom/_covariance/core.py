"""Finds a clean core of the rows by Median-of-Means descent on the Gaussian likelihood."""

from __future__ import annotations

import numpy as np

from dask_mom._blocks import derive_key, random_labels
from dask_mom._covariance.shape import Shape
from dask_mom._covariance.tails import span

#: Most blocks of two rows are clean while under 29% of the rows are bad.
_BLOCK_ROWS = 2
_ROUNDS = 8
_CLUMPS = 4
_CLUMP_STEPS = 12
#: A clump smaller than this share of the rows cannot hide itself from the rounds.
_CLUMP_SHARE = 0.01
#: With fewer rows per axis, some direction sets a few rows apart by chance.
_CLUMP_ROWS_PER_AXIS = 10


def core_shape(z: np.ndarray, ties: np.ndarray, seed: int) -> Shape:
    """The shape of the central rows of `z`, too small by a factor that the caller calibrates.

    A round draws random blocks, scores each by its rows' squared distances, and refits on the
    median block and those below it.
    """
    z = _without_clumps(z, ties)
    n_blocks = max(1, len(z) // _BLOCK_ROWS)
    # Rows scaled to one length give a start that no single row can pull far.
    centre = np.median(z, axis=0)
    lengths = np.linalg.norm(z - centre, axis=1, keepdims=True)
    limit = max(np.median(lengths), np.finfo(float).tiny)
    shape = Shape.fit(centre + (z - centre) * (limit / np.maximum(lengths, limit)), ties)
    for number in range(_ROUNDS):
        blocks = random_labels(len(z), n_blocks, derive_key(seed, number))
        scores = np.bincount(blocks, shape.squared_distances(z)) / np.bincount(blocks)
        shape = Shape.fit(z[(scores <= np.median(scores))[blocks]], ties)
    return shape


def _without_clumps(z: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """Drop groups that lie beyond a break along some direction.

    A large, tight group stretches the scatter towards itself until it looks central, so that the
    rounds would keep it. It cannot hide the skew that it causes along that direction.
    """
    least = len(z) / 2
    for _ in range(_CLUMPS):
        white = Shape.fit(z, ties).whiten(z, len(z) // _CLUMP_ROWS_PER_AXIS)
        if not white.size:
            break
        inside = min((_inside(white @ way) for way in _skewed_ways(white).T), key=np.sum)
        if not least <= inside.sum() < (1 - _CLUMP_SHARE) * len(z):
            break
        z = z[inside]
    return z


def _skewed_ways(white: np.ndarray) -> np.ndarray:
    """Directions of locally greatest skew, as columns, reached from three starts.

    The starts are the skew of the rows' lengths, and the axes of least and greatest kurtosis.
    """
    squares = np.einsum("ij,ij->i", white, white)
    axes = np.linalg.eigh((white.T * squares) @ white)[1]
    ways = np.column_stack([white.T @ squares, axes[:, 0], axes[:, -1]])
    for _ in range(_CLUMP_STEPS):
        ways /= np.maximum(np.linalg.norm(ways, axis=0), np.finfo(float).tiny)
        ways = white.T @ (white @ ways) ** 2
    return ways


def _inside(values: np.ndarray) -> np.ndarray:
    least, most = span(values)
    return (least <= values) & (values <= most)
