"""Penalised fits to several weightings of the same rows in memory, by coordinate descent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_mom._families import Family
from dask_mom._kernels.coordinates import Columns, sweep_columns
from dask_mom._penalties import ElasticNet
from dask_mom._schema.chunk import Matrix, is_dense
from dask_mom._schema.rows import Rows

N_FOLDS = 5
_PRECISION = 1e-3  # a sweep that gains this share of the sampling error in the loss is the last
_MAX_SWEEPS, _MAX_ROUNDS = 100, 20
_APPROACH, _MAX_APPROACH = 0.7, 30  # the ratio of steps towards a penalty, and the most steps
_NEWCOMERS = 50  # columns that may join a small working set in one round


@dataclass(frozen=True)
class ByColumn:
    """The design matrix of some rows, stored by column. It is sparse if any part of it is."""

    rows: Rows
    matrix: Matrix
    columns: Columns
    offsets: np.ndarray  # (width,) taken off the columns that a sparse matrix mostly fills

    @classmethod
    def of(cls, rows: Rows) -> ByColumn:
        n, width = len(rows), rows.schema.width
        if is_dense(rows.numeric) and not len(rows.slots):
            matrix, offsets = np.asfortranarray(rows.dense()), np.zeros(width)
            parts = matrix.ravel(order="F"), np.empty(0), n * np.arange(width + 1)
        else:
            matrix, offsets = _sparse_design(rows)
            parts = matrix.data, matrix.indices, matrix.indptr
        columns = Columns(parts[0], parts[1].astype(np.uint32), parts[2].astype(np.int64))
        return cls(rows, matrix, columns, offsets)


def _sparse_design(rows: Rows) -> tuple[Matrix, np.ndarray]:
    from scipy import sparse

    schema, n, p = rows.schema, len(rows), rows.schema.n_numeric
    numeric = sparse.csc_array(rows.numeric, dtype=np.float64)
    # Coordinate descent crawls on a column that is close to the intercept, so those are centred.
    filled = (np.diff(numeric.indptr) > n / 2) | (schema.shift != 0)
    means = schema.one * filled * numeric.mean(axis=0)
    ones = sparse.csc_array(np.ones((n, 1)))
    numeric = (numeric - ones @ sparse.csc_array(means[None])) @ sparse.diags_array(
        1 / schema.spread
    )
    offsets = np.r_[(means - schema.shift) / schema.spread, np.zeros(schema.width - p)]
    return sparse.hstack([numeric, rows.indicators(), schema.one * ones], format="csc"), offsets


def deal(rows: Rows) -> np.ndarray:
    """A fold for each row, whatever the rows' order. Targets are spread evenly."""
    probe = np.random.default_rng(0).standard_normal(rows.schema.width)
    order = np.lexsort((rows.dot(probe), rows.target))
    folds = np.empty(len(rows), dtype=np.intp)
    folds[order] = np.arange(len(rows)) % N_FOLDS
    return folds


class FoldFits:
    """One model per fold, which never sees that fold's rows. Each fit warm-starts the next.

    Rows in fold -1 train every model, so ``folds = -1`` everywhere gives one fit to all the rows.
    """

    def __init__(
        self, design: ByColumn, loss: Family, folds: np.ndarray, weights: np.ndarray
    ) -> None:
        """The models start empty, with the intercept of the rows under these `weights`."""
        self._design, self.loss, self._folds = design, loss, folds
        self.target = design.rows.target
        schema = design.rows.schema
        n_models = max(int(folds.max()) + 1, 1)
        self._training = folds != np.arange(n_models)[:, None]
        self._coef = np.zeros((n_models, schema.n_outputs, schema.width))
        weights = weights if weights.any() else np.ones(len(folds))
        self._coef[:, :, -1] = design.rows.empty(loss.null(self.target, weights, schema.n_outputs))[
            -1
        ]
        self._offset = design.rows.with_offset(np.zeros(len(folds)))
        self._eta = self._coef[:, None, :, -1] + self._offset[:, None]

    @property
    def thetas(self) -> np.ndarray:
        """The models, of shape (folds, width) or (folds, width, k)."""
        coef = self._coef.copy()
        coef[:, :, -1] -= coef @ self._design.offsets
        return _squeeze(coef.transpose(0, 2, 1))

    @property
    def held_out(self) -> np.ndarray:
        """Each row's prediction by the model that did not see it."""
        return _squeeze(self._eta[self._folds, np.arange(len(self._folds))])

    def steepest(self, weights: np.ndarray) -> np.ndarray:
        """The size of each column's gradient, at its largest over the models."""
        return self._gradients(self._shares(weights)).max(axis=(0, 1))

    def fit(self, weights: np.ndarray, penalty: ElasticNet, max_rounds: int) -> None:
        """A round checks every column's gradient, then descends on those that can move."""
        shares = self._shares(weights)
        unsettled = list(range(len(shares)))
        for _ in range(max_rounds):
            gradients = self._gradients(shares)
            unsettled = [
                model
                for model in unsettled
                if self._descend(model, shares[model], penalty, gradients[model])
            ]
            if not unsettled:
                break

    def path(self, weights: np.ndarray, penalties: Sequence[ElasticNet]) -> np.ndarray:
        """The models under each penalty, of shape (folds, penalties, *theta.shape).

        The strongest comes first, and each is approached by small steps: from far away, coordinate
        descent takes in many columns only to drop them again.
        """
        thetas, reached = {}, self.steepest(weights)
        for i in np.argsort([-(penalty.l1 + penalty.l2).sum() for penalty in penalties]):
            l1, l2 = penalties[i].l1, penalties[i].l2
            gap = np.max(reached[l1 > 0] / l1[l1 > 0], initial=1.0)
            n_steps = min(int(-np.log(gap) / np.log(_APPROACH)), _MAX_APPROACH)
            for factor in np.geomspace(gap, 1.0, n_steps + 2)[1:-1]:
                self.fit(weights, ElasticNet(factor * l1, l2), max_rounds=2)
            self.fit(weights, penalties[i], _MAX_ROUNDS)
            thetas[i], reached = self.thetas, np.minimum(reached, l1)
        return np.stack([thetas[i] for i in range(len(penalties))], axis=1)

    def _shares(self, weights: np.ndarray) -> np.ndarray:
        shares = self._training * weights
        return shares / np.maximum(shares.sum(axis=1, keepdims=True), np.finfo(float).tiny)

    def _gradients(self, shares: np.ndarray) -> np.ndarray:
        slopes = [
            self.loss.gradient(self.target, _squeeze(eta)).T * share
            for eta, share in zip(self._eta, shares, strict=True)
        ]
        return np.abs(np.vstack(slopes) @ self._design.matrix).reshape(self._coef.shape)

    def _descend(
        self, model: int, share: np.ndarray, penalty: ElasticNet, steep: np.ndarray
    ) -> bool:
        """One reweighted least-squares step per output. Returns whether the model still moved."""
        design, y, eta = self._design, self.target, self._eta[model]
        moved = False
        for k, coef in enumerate(self._coef[model]):
            chosen = _working_set(coef, steep[k] - penalty.l1)
            now = _squeeze(eta)
            gradient = self.loss.gradient(y, now).reshape(eta.shape)[:, k]
            hessian = self.loss.step_hessian(y, now).reshape(eta.shape)[:, k]
            slope, bend = share * gradient, share * hessian
            tol = _PRECISION * (share @ self.loss.value(y, now)) * min(1.0, len(chosen) / len(y))
            n_sweeps = sweep_columns(
                design.columns, chosen, bend, penalty.l1, penalty.l2, coef, slope, tol, _MAX_SWEEPS
            )
            few = 2 * len(chosen) < len(coef)
            eta[:, k] = design.matrix[:, chosen] @ coef[chosen] if few else design.matrix @ coef
            eta[:, k] += self._offset
            moved |= n_sweeps > 1
        return moved


def _working_set(coef: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """The support, and the columns whose gradient exceeds the penalty by the most."""
    active = coef != 0
    newcomers = np.flatnonzero(~active & (excess > 0))
    room = _NEWCOMERS + 2 * int(active.sum())
    if len(newcomers) > room:
        newcomers = newcomers[np.argpartition(-excess[newcomers], room)[:room]]
    active[newcomers] = True
    return np.flatnonzero(active)


def _squeeze(values: np.ndarray) -> np.ndarray:
    return values[..., 0] if values.shape[-1] == 1 else values
