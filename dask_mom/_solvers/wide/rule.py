"""Which rows a wide fit keeps, given a prediction for each."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from dask_mom import _losses
from dask_mom._schema.fences import Fences
from dask_mom._schema.rows import Rows
from dask_mom._schema.scaling import NORMAL_MAD
from dask_mom._solvers.problem import Problem, Terms
from dask_mom._solvers.wide.columns import count_present, touches
from dask_mom._solvers.wide.guard import Guard, build_guard, log_fence
from dask_mom._solvers.wide.smooth import smooth
from dask_mom._stored import stored

CUT = 3.5  # residual scales; one Gaussian row in 2,000 is beyond it
_INNER, _INNER_VARIANCE = 2.5, 0.9113  # a standard normal's variance within 2.5 of zero
_SURPRISE = np.log(200.0)  # a label is gross if the model finds it 200 times rarer than it is
_TIED = 0.2  # a target with this share of rows on one value is discrete or zero-inflated
_TAIL_DEVIATIONS, _TAIL_FACTOR = 4.0, 10.0  # what is gross for the mean, on the log scale
_RESOLUTION = 1e-6  # of the target's size: the floor under the scale of an exact fit
_WORSE = 2.0  # a clump whose typical misfit is this many times the others' stays out


@stored("wide_rule")
@dataclass(frozen=True)
class WideRule:
    """A row is kept, with its leverage weight, if its misfit is at most 1.

    A rare column with a large effect makes all its rows misfit until the model has learnt it, which
    it never would without them. So the misfit rows of these `orphans` keep a bounded pull.
    """

    loss: str
    guard: Guard
    priors: np.ndarray | None = None  # each class's share; None for regression
    scale: float = 1.0  # of the residuals on rows that a model has not seen
    least_scale: float = 0.0
    tail: float = 0.0  # no smaller residual is gross; 0 unless the estimand is the mean
    orphans: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    sharpness: float = 1.0  # log-odds per unit of the prediction

    @property
    def fences(self) -> Fences:
        return self.guard.fences

    @property
    def limit(self) -> float:
        """The largest residual that is kept."""
        return max(CUT * self.scale, self.tail)

    def scales(self, rows: Rows) -> np.ndarray:
        return np.full(len(rows), self.scale)

    def label_probability(self, rows: Rows, theta: np.ndarray) -> np.ndarray:
        return np.exp(-_losses.Logistic().value(rows.target, self.sharpness * rows.dot(theta)))

    def misfit(self, rows: Rows, eta: np.ndarray, leverage: np.ndarray) -> np.ndarray:
        """Each row's error over the largest that is kept. A far row's label must be no surprise."""
        if self.priors is None:
            return np.abs(rows.target - eta) / self.limit
        expected = -np.log(self.priors)[rows.target.astype(np.intp)] + _RESOLUTION
        found = _losses.Logistic().value(rows.target, self.sharpness * eta)
        return found / (expected + _SURPRISE * (leverage == 1))

    def weights(self, rows: Rows, misfit: np.ndarray, leverage: np.ndarray) -> np.ndarray:
        """What multiplies each row's loss, besides the user's weight."""
        weights = leverage * (misfit <= 1)
        if len(self.orphans) and len(out := np.flatnonzero(misfit > 1)):
            weights[out] = touches(rows.take(out), self.orphans) * leverage[out] / misfit[out]
        return weights

    def kept(self, rows: Rows, theta: np.ndarray) -> np.ndarray:
        return self.weights_at(rows, theta) > 0

    def weights_at(self, rows: Rows, theta: np.ndarray) -> np.ndarray:
        leverage = self.guard.weights(rows)
        return self.weights(rows, self.misfit(rows, rows.dot(theta), leverage), leverage)

    def terms(self, rows: Rows, theta: np.ndarray) -> Terms:
        eta, loss = rows.dot(theta), smooth(self.loss, self.scale)
        weights = self.weights_at(rows, theta)
        bend = loss.bend(rows.target, eta)
        if eta.ndim == 2:
            bend = bend[:, :, None] * np.eye(eta.shape[1])
        scaled = rows.weigh(weights)
        return Terms((loss.slope(rows.target, eta).T * scaled).T, (bend.T * scaled).T, weights > 0)

    def rescaled(self, residuals: np.ndarray, factor: float = 1.0) -> WideRule:
        """With the scale of these residuals, times `factor`. Classes have no scale."""
        if self.priors is not None:
            return self
        scale = factor * _scale(np.abs(residuals), self.tail)
        return replace(self, scale=max(scale, self.least_scale))

    def following(
        self, rows: Rows, before: np.ndarray, eta: np.ndarray, factor: float = 1.0
    ) -> WideRule:
        """The rule for the predictions `eta` on these uniform rows, in place of `before`."""
        inside = self.guard.weights(rows) == 1
        if not inside.any():
            return self
        if self.priors is None:
            return self.rescaled((rows.target - eta)[inside], factor)
        if self.loss == "logistic" or not eta[inside].std():
            return self
        ratio = float(before[inside].std() / eta[inside].std())  # a hinge gives no log-odds
        return replace(self, sharpness=self.sharpness * ratio or 1.0)

    def adopting(self, present: np.ndarray, misfits: np.ndarray, share: float) -> WideRule:
        """With the columns as orphans on which most rows misfit, too many to be chance.

        Both arrays count rows by column, and `share` of all rows misfit.
        """
        most = np.flatnonzero((2 * misfits > present) & (misfits > share * present))
        bad, good = misfits[most], present[most] - misfits[most]
        evidence = bad * np.log(bad / (share * present[most]))  # Chernoff's bound on the binomial
        evidence += good * np.log(np.maximum(good, 1) / (max(1 - share, 1e-9) * present[most]))
        return replace(self, orphans=most[(bad > 1) & (evidence > np.log(len(present)))])

    def relaxed(self, rows: Rows, eta: np.ndarray) -> WideRule:
        """Without the directions whose far rows fit as well as the rest: they are a cluster."""
        clumps = self.guard.clumps(rows)
        if not clumps.any():
            return self
        misfit = self.misfit(rows, eta, np.ones(len(rows)))
        typical = np.median if self.priors is None else np.mean
        usual = typical(misfit[~clumps.any(axis=1)])
        bad = [far.any() and typical(misfit[far]) > _WORSE * usual for far in clumps.T]
        return replace(self, guard=self.guard.keeping(np.array(bad, dtype=bool)))


def count_misfits(rows: Rows, misfit: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    """By column, how many rows inside the fences misfit."""
    out = np.flatnonzero((misfit > 1) & (leverage == 1))
    if not len(out):
        return np.zeros(rows.schema.width)
    return count_present(rows.take(out), np.ones(len(out)))


def first_rule(problem: Problem, weights: np.ndarray) -> WideRule:
    """The rule before any fit, from the sample, whose rows have these `weights`."""
    rows, uniform = problem.sample.rows, problem.sample.uniform()
    rule = WideRule(problem.loss, build_guard(rows, problem.seed))
    if rows.schema.classes:
        totals = np.bincount(rows.target.astype(np.intp), weights, len(rows.schema.classes))
        return replace(rule, priors=np.maximum(totals / totals.sum(), _RESOLUTION))
    sizes = np.abs(rows.target - np.median(uniform.target))
    size = log_fence(sizes, 0.0, 1.0) or abs(rows.target[0]) or 1.0
    ties = np.unique(uniform.target, return_counts=True)[1].max()
    tied = ties > max(_TIED * len(uniform), 1)
    if problem.estimand == "mean" or (problem.estimand == "auto" and tied and _has_tail(uniform)):
        rule = replace(rule, tail=log_fence(sizes, _TAIL_DEVIATIONS, _TAIL_FACTOR))
    return replace(rule, least_scale=_RESOLUTION * float(size))


def _has_tail(rows: Rows) -> bool:
    """Whether the commonest target is an ordinary one, and not a code for a missing value."""
    values, counts = np.unique(rows.target, return_counts=True)
    others = rows.target[rows.target != values[counts.argmax()]]
    if not len(others):
        return False
    centre = np.median(others)
    fence = log_fence(np.abs(others - centre), 0.0, _TAIL_FACTOR)
    return bool(2 * counts.max() > len(rows) or abs(values[counts.argmax()] - centre) <= fence)


def _scale(sizes: np.ndarray, tail: float) -> float:
    """The standard deviation of the bulk or, for the mean, of all but the gross residuals."""
    if tail:
        return float(np.sqrt(np.mean(sizes[sizes <= max(tail, sizes.min())] ** 2)))
    scale = np.median(sizes) / NORMAL_MAD
    for _ in range(5):
        scale = np.sqrt(np.mean(sizes[sizes <= _INNER * scale] ** 2) / _INNER_VARIANCE)
    return float(scale)
