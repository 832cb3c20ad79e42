"""The start of a wide fit: LASSO paths on the sample that learn which rows to trust.

A model with as many coefficients as rows can absorb any row that it is shown. So each row is judged
by a model that never saw it, and the penalty is lowered slowly, so that a bad row stands out
before the model is free enough to fit it. One path drops only the rows that stand out. Many bad
rows hide each other, so two more run MOM descent: each step fits the better random blocks alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_mom._blocks import derive_key, random_labels
from dask_mom._events import emit
from dask_mom._penalties import ElasticNet
from dask_mom._solvers.problem import Problem
from dask_mom._solvers.wide.columns import count_present
from dask_mom._solvers.wide.crossfit import Step, alphas, best_step, cross_validate
from dask_mom._solvers.wide.folds import Design, FoldFits, deal
from dask_mom._solvers.wide.rule import WideRule, count_misfits, first_rule
from dask_mom._solvers.wide.smooth import smooth

_RATIO = 0.75  # between neighbouring alphas
_ROUNDS = 2  # of choosing rows and refitting, at each alpha
_BAND = 0.75  # the share of blocks in a step; on half, a wide model only confirms itself
_MAX_SETTLING, _SETTLED = 3, 0.01  # refits, and the share of rows that may still change sides


class _Blocks(NamedTuple):
    size: int
    minmax: bool  # rank by the gain over the empty model, which finds rows that follow a rival


_DESCENTS = (_Blocks(2, minmax=True), _Blocks(1, minmax=False))


@dataclass(frozen=True)
class Pilot:
    """What the sample says about the table."""

    design: Design  # of the sample
    step: Step  # the best LASSO
    rule: WideRule
    theta: np.ndarray  # the model that `rule` goes with
    kept: np.ndarray  # the sample's rows that pass, by their held-out predictions
    weights: np.ndarray  # theirs under the rule, times the user's and the sample's


def start(problem: Problem, candidate: np.ndarray | None = None) -> Pilot:
    """`candidate` is a model from elsewhere, whose opinion of the rows competes with the paths'."""
    emit("start")
    search = _Search(problem)
    steps = [search.follow(None)]
    if search.rule.priors is None and not search.rule.tail:
        steps += [search.follow(blocks) for blocks in _DESCENTS]
    if candidate is not None:
        steps.append(search.tune(search.judge(search.rows.dot(candidate))[1]))
    best = steps[0]
    for step in steps[1:]:
        best = step if search.worse(step, best) < 1 else best
    return search.settle(best)


class _Search:
    """The state that the paths on one sample share."""

    def __init__(self, problem: Problem) -> None:
        sample = self.sample = problem.sample
        self.rows, self.seed = sample.rows, problem.seed
        self.base = self.rows.weigh(sample.expansion / sample.expansion.mean())
        self.design, self.folds = Design.of(self.rows), deal(self.rows)
        self.loss = smooth("logistic" if self.rows.schema.classes else "squared")
        self.units = (self.rows.schema.units > 0).astype(np.float64)
        self._adopt(first_rule(problem, self.base))
        self.first_weights = self.base * self.leverage
        if self.rule.priors is None:
            median = np.full(len(self.rows), np.median(sample.uniform().target))
            self.first_weights = self.base * self.judge(median)[1]

    def _adopt(self, rule: WideRule) -> None:
        self.rule, self.leverage = rule, rule.guard.weights(self.rows)
        self.present = count_present(self.rows, (self.leverage == 1).astype(np.float64))
        self.voters = self.leverage > 0
        self.voters[max(self.sample.n_uniform, np.argmax(self.voters) + 1) :] = False

    def _rescaled(self, eta: np.ndarray) -> WideRule:
        if self.rule.priors is not None:
            return self.rule
        return self.rule.rescaled((self.rows.target - eta)[self.voters])

    def judge(self, eta: np.ndarray) -> tuple[WideRule, np.ndarray]:
        """The rule that suits these predictions, and the rows' weights under it."""
        rule = self._rescaled(eta)
        misfit = rule.misfit(self.rows, eta, self.leverage)
        misfits = count_misfits(self.rows, misfit, self.leverage)
        rule = rule.adopting(self.present, misfits, float(np.mean(misfit > 1)))
        return rule, rule.weights(self.rows, misfit, self.leverage)

    def worse(self, step: Step, best: Step) -> float:
        """The ratio of two steps' held-out losses, capped where the tighter one sets rows aside."""
        rule = min(map(self._rescaled, (step.held_out, best.held_out)), key=lambda r: r.scale)
        power, weights = 2 if rule.priors is None else 1, self.leverage * self.base
        new, old = (
            weights @ np.minimum(rule.misfit(self.rows, eta, self.leverage), 1.0) ** power + 1e-12
            for eta in (step.held_out, best.held_out)
        )
        return float(new / old)

    def follow(self, blocks: _Blocks | None) -> Step:
        """The best step of a path on the rows that pass, or on the central blocks of them."""
        return best_step(self._steps(blocks), self.worse)

    def _steps(self, blocks: _Blocks | None) -> Iterator[Step]:
        fits = FoldFits(self.design, self.folds, self.first_weights)
        empty = fits.held_out
        steepest = fits.steepest(self.loss, self.base * self.judge(empty)[1])
        for i, alpha in enumerate(alphas(steepest, 1.0, self.units, _RATIO)):
            for j in range(_ROUNDS):
                weights = self.base * self.judge(fits.held_out)[1]
                if blocks:
                    key = derive_key(self.seed, i, j)
                    weights = weights * self._central(fits.held_out, empty, blocks, key)
                fits.fit(self.loss, weights, ElasticNet.of(alpha, 1.0, self.units), max_rounds=1)
            yield Step(float(alpha), fits.held_out, fits.thetas.mean(axis=0))

    def _central(self, eta: np.ndarray, empty: np.ndarray, blocks: _Blocks, key: int) -> np.ndarray:
        """Which rows lie in a random block whose mean score is not far above the median block's."""
        scores = self.loss.value(self.rows.target, eta)
        if blocks.minmax:
            scores = scores - self.loss.value(self.rows.target, empty)
        labels = random_labels(len(eta), max(len(eta) // blocks.size, 1), key)
        means = np.bincount(labels, scores) / np.bincount(labels)
        return (means <= np.quantile(means, _BAND))[labels]

    def tune(self, weights: np.ndarray) -> Step:
        weights = self.base * weights
        fits = FoldFits(self.design, self.folds, weights)
        return cross_validate(fits, self.loss, weights, 1.0, self.units, _RATIO)

    def settle(self, step: Step) -> Pilot:
        """Refit on the rows that pass, until they stay the same."""
        trusted = None
        for round_ in range(_MAX_SETTLING + 1):
            if self.sample.complete and self.rule.guard.directions.size:
                self._adopt(self._rescaled(step.held_out).relaxed(self.rows, step.held_out))
            rule, weights = self.judge(step.held_out)
            changed = 1.0 if trusted is None else np.mean(trusted != (weights > 0))
            if changed <= _SETTLED or round_ == _MAX_SETTLING:
                break
            trusted, step = weights > 0, self.tune(weights)
        return Pilot(self.design, step, rule, step.theta, weights > 0, self.base * weights)
