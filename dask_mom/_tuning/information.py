"""The penalty of a tall table, by Takeuchi's (1976) information criterion.

That is the training loss plus the gain that comes from fitting noise, and estimates the loss of
leaving out one row at a time (Stone, 1977). It draws no folds, so no seed sways it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_mom._families import Squared
from dask_mom._fit.problem import Problem
from dask_mom._fit.refit import make_plan
from dask_mom._optimize.hessians import factorise
from dask_mom._optimize.objective import Sums, Terms
from dask_mom._optimize.path import largest_alpha
from dask_mom._optimize.quadratic import newton_step
from dask_mom._penalties import ElasticNet

_COARSE, _FINE = 4.0, 2**0.25  # ratios between the alphas that are tried
_SMALLEST = 1e-10  # of the alpha that empties the model
_MAX_PASSES = 5
_NEAR = 0.2  # a change of the predictions, in typical errors, up to which a loss is quadratic


@dataclass(frozen=True)
class _Criterion:
    """With the table's summed loss taken as quadratic around `theta`."""

    theta: np.ndarray
    sums: Sums
    scores: np.ndarray  # the summed outer products of the rows' gradients
    l1_ratio: float
    units: np.ndarray

    def best(self) -> tuple[float, np.ndarray]:
        """The alpha, and its model."""
        slopes = (self.theta.T * (self.units > 0)).T.ravel()
        steepest = np.abs(self.sums.hessian @ slopes).reshape(len(self.theta), -1).max(axis=1)
        steepest += np.abs(self.sums.gradient).reshape(len(self.theta), -1).max(axis=1)
        top = largest_alpha(steepest / self.sums.weight, self.l1_ratio, self.units)
        highest = np.ceil(np.log(top) / np.log(_COARSE))
        coarse = _COARSE ** np.arange(highest, highest + np.log(_SMALLEST) / np.log(_COARSE), -1)
        middle = min(coarse, key=lambda alpha: self.at(alpha)[0])
        alpha = min(middle * _FINE ** np.arange(7, -8, -1), key=lambda alpha: self.at(alpha)[0])
        return float(alpha), self.at(alpha)[1]

    def at(self, alpha: float) -> tuple[float, np.ndarray]:
        """The criterion, but for a constant, and the model."""
        hessian, gradient = self.sums.hessian, self.sums.gradient
        penalty = ElasticNet.of(alpha, self.l1_ratio, self.units) * self.sums.weight
        model = newton_step(hessian, gradient, self.theta, penalty)
        step = (model - self.theta).ravel()
        free = ((model.T != 0) | (penalty.l1 == 0)).T.ravel()
        own, ridge = np.ix_(free, free), penalty.l2.repeat(model[0].size)[free]
        optimism = np.trace(factorise(hessian[own], ridge)(self.scores[own])) if free.any() else 0.0
        return float(step @ (gradient.ravel() + hessian @ step / 2) + optimism), model


def by_information(problem: Problem, l1_ratio: float, units: np.ndarray) -> float:
    """`problem` has no penalty. One pass serves, unless the model moves far from the sample's."""
    sample, plan = problem.sample, make_plan(problem)
    objective = problem.on_table(plan.weighting, 0.0)
    theta, alpha = plan.minimum.theta, np.nan
    quadratic = plan.weighting.family == Squared()
    if not quadratic and plan.ridge:  # a rare level's own fit may lie far out, where all is flat
        firm = ElasticNet.of(1 / len(sample.rows), 0.0, np.sign(units))
        theta = make_plan(replace(problem, penalty=firm)).minimum.theta
    for _ in range(_MAX_PASSES):
        terms = Terms.of(plan.weighting, theta, objective.sample)
        scores = terms.gradient.reshape(len(terms.rows), -1)
        scores = terms.rows.outer_gram(scores / np.sqrt(sample.expansion[terms.kept, None]))
        criterion = _Criterion(theta, objective.evaluate(theta, True), scores, l1_ratio, units)
        before, (alpha, model) = alpha, criterion.best()
        moved = np.quantile(np.abs(terms.rows.dot(model - theta)), 0.99)
        moved /= problem.family.scale(terms.rows.target, terms.eta)
        if quadratic or moved < _NEAR or abs(np.log(alpha / before)) < 2 * np.log(_FINE):
            break
        theta = model
    return alpha
