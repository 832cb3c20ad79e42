"""Folds, told from the rows' numbers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dask_mom._blocks import derive_key
from dask_mom._optimize.objective import Weighting
from dask_mom._schema.rows import Rows

_MULTIPLIERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)  # SplitMix64's
_TILE_VALUES, _MIN_TILE_ROWS = 2**17, 512  # in the processor's cache, yet enough rows for BLAS


@dataclass(frozen=True)
class Folding:
    """Each run of `n_folds` consecutive rows gives one row to every fold, from a random start.

    So folds are equal, a sorted table is stratified, and a periodic one is not cut by its phase.
    """

    n_folds: int
    seed: int

    @np.errstate(over="ignore")  # the hash is meant to wrap around
    def at(self, positions: np.ndarray) -> np.ndarray:
        """The fold of the rows with these numbers."""
        mixed = (positions // self.n_folds + derive_key(self.seed)).astype(np.uint64)
        for multiplier in _MULTIPLIERS:
            mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(multiplier)
        return (positions + (mixed >> np.uint64(32)).astype(np.int64)) % self.n_folds

    def of(self, rows: Rows) -> np.ndarray:
        return self.at(rows.start + np.arange(len(rows)))

    def tiles(self, rows: Rows, n_outputs: int) -> Iterator[tuple[int, np.ndarray, Rows]]:
        """A chunk in small pieces from one fold each: the fold, the rows' places, and the rows."""
        folds, per_row = self.of(rows), rows.numeric.size // len(rows) + n_outputs
        step = max(_MIN_TILE_ROWS, _TILE_VALUES // per_row)
        for fold in range(self.n_folds):
            places = np.flatnonzero(folds == fold)
            for first in range(0, len(places), step):
                yield fold, places[first : first + step], rows.take(places[first : first + step])

    def count_before(self, positions: np.ndarray, fold: int) -> np.ndarray:
        """How many of the rows before each of these belong to `fold`."""
        runs, places = np.divmod(positions, self.n_folds)
        return runs + ((fold - self.at(runs * self.n_folds)) % self.n_folds < places)


def predict_each(rows: Rows, thetas: np.ndarray) -> np.ndarray:
    """The predictions of a stack of models, (models, n) or (models, n, k), by one product."""
    side_by_side = thetas.swapaxes(0, 1)
    eta = rows.predict(side_by_side.reshape(len(side_by_side), -1))
    return eta.reshape(len(rows), *side_by_side.shape[1:]).swapaxes(0, 1)


@np.errstate(all="ignore")  # a row that is set aside may overflow
def fold_gradients(
    folding: Folding, weighting: Weighting, thetas: np.ndarray, rows: Rows
) -> tuple[np.ndarray, np.ndarray]:
    """Each fold's weight, and its gradient at each model: (folds, models, *theta.shape)."""
    family, weights = weighting(rows)
    weights, gradients = rows.weigh(weights), np.zeros((folding.n_folds, *thetas.shape))
    for fold, places, tile in folding.tiles(rows, thetas[:, 0].size):
        own = family.take(places)
        stacked = np.vstack(
            [own.gradient(tile.target, eta).T for eta in predict_each(tile, thetas)]
        )
        stacked[:, weights[places] == 0] = 0.0
        sums = tile.tdot((stacked * weights[places]).T)
        gradients[fold] += sums.reshape(thetas.shape[1], len(thetas), *thetas.shape[2:]).swapaxes(
            0, 1
        )
    return np.bincount(folding.of(rows), weights, folding.n_folds), gradients
