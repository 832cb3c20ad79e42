"""The Median-of-Means of each model's loss on its own fold, in one pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dask_mom._blocks import derive_key, random_labels
from dask_mom._engine.data import Data
from dask_mom._fit.reference import Reference
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample
from dask_mom._tuning.folding import Folding, predict_each

_MIN_BLOCKS = 5  # so that a stray bad row that the sample missed cannot be the median
_CLEAN_BLOCKS = 0.7  # the share of blocks that should hold no bad row
_MAX_GATHERED = 2_048  # blocks per fold; with more, only each chunk's median leaves the chunk


@dataclass(frozen=True)
class Test:
    """The `thetas`, of shape (folds, candidates, *theta.shape), and how they are scored."""

    thetas: np.ndarray
    folding: Folding
    loss: Callable[[np.ndarray, np.ndarray], np.ndarray]
    class_weighted: bool = True  # False where the candidates disagree on the class weights

    def count_blocks(self, sample: Sample, reference: Reference) -> int:
        """As few blocks as leave most of them without a row that the judge sets aside."""
        rows, n_test = sample.uniform(), sample.n_rows // self.folding.n_folds
        share = (np.sum(~reference.kept(rows)) + 1) / (len(rows) + 2)
        size = max(int(np.log(_CLEAN_BLOCKS) / np.log1p(-share)), 1)
        return min(max(n_test // size, _MIN_BLOCKS), n_test)

    def medians(self, data: Data, n_blocks: int) -> np.ndarray:
        """The median of the blocks' mean losses, of shape (folds, candidates)."""
        n_runs = -(-int(data.counts.sum()) // self.folding.n_folds)
        if n_blocks <= _MAX_GATHERED:
            sums = data.reduce(partial(self._global_sums, n_runs, n_blocks), stage="score")
            return np.array([_median_of_means(fold) for fold in sums])
        found = data.reduce(partial(self._chunk_medians, n_blocks / n_runs), stage="score")
        by_fold = np.array(found).transpose(1, 2, 0)
        return np.array([_weighted_median(fold[:-1], fold[-1]) for fold in by_fold])

    def _losses(self, fold: int, rows: Rows) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            losses = [self.loss(rows.target, eta) for eta in predict_each(rows, self.thetas[fold])]
        stacked = np.array(losses)
        stacked[np.isnan(stacked)] = np.inf
        return stacked

    def _weights(self, rows: Rows) -> np.ndarray:
        weights, by_class = rows.weigh(np.ones(len(rows))), rows.schema.class_weights
        if self.class_weighted or by_class is None:
            return weights
        return weights / np.where(by_class > 0, by_class, 1.0)[rows.target.astype(np.intp)]

    def _runs(self, rows: Rows) -> np.ndarray:
        """A run holds one row of each fold, so a block of runs is a block in every fold."""
        return (rows.start + np.arange(len(rows))) // self.folding.n_folds

    def _sums(self, rows: Rows, labels: np.ndarray, n_blocks: int) -> np.ndarray:
        """Per fold and block, each candidate's weighted loss and, last, the weight."""
        n_folds, n_candidates = self.thetas.shape[:2]
        values = np.ones((n_candidates + 1, len(rows)))
        cells, done = np.empty(len(rows), dtype=np.intp), 0
        for fold, places, tile in self.folding.tiles(rows, self.thetas[0, :, 0].size):
            span = slice(done, done := done + len(places))
            values[:-1, span] = self._losses(fold, tile)
            values[:, span] *= self._weights(tile)
            cells[span] = fold * n_blocks + labels[places]
        sums = np.array([np.bincount(cells, value, n_folds * n_blocks) for value in values])
        return sums.reshape(-1, n_folds, n_blocks).swapaxes(0, 1)

    def _global_sums(self, n_runs: int, n_blocks: int, rows: Rows) -> np.ndarray:
        runs, key = self._runs(rows), derive_key(self.folding.seed, 1)
        labels = random_labels(n_runs, n_blocks, key, int(runs[0]), int(runs[-1] - runs[0]) + 1)
        return self._sums(rows, labels[runs - runs[0]], n_blocks)

    def _chunk_medians(self, blocks_per_run: float, rows: Rows) -> list[np.ndarray]:
        runs = self._runs(rows) - rows.start // self.folding.n_folds
        n_runs, key = int(runs[-1]) + 1, derive_key(self.folding.seed, 2, rows.chunk)
        n_blocks = max(round(blocks_per_run * n_runs), 1)
        sums = self._sums(rows, random_labels(n_runs, n_blocks, key)[runs], n_blocks)
        return [np.array([[*_median_of_means(fold), np.sum(fold[-1] > 0)] for fold in sums])]


def _median_of_means(sums: np.ndarray) -> np.ndarray:
    filled = sums[-1] > 0
    if not filled.any():
        return np.zeros(len(sums) - 1)
    return np.median(sums[:-1, filled] / sums[-1, filled], axis=1)


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    spread = np.broadcast_to(weights, values.shape)
    return np.quantile(values, 0.5, axis=1, weights=spread, method="inverted_cdf")
