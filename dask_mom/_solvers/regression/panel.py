"""The sample as the regressor works on it, and the fit of a rule to it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dask_mom._penalties import ElasticNet
from dask_mom._schema.fences import Fences
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample
from dask_mom._solvers.quadratic import newton_step
from dask_mom._solvers.regression.rule import RegressionRule

_OVERFLOW = 1e50  # a reach whose square could overflow a sum
_ROUGH = 2.0  # standard errors; the next step would be a small share of that


class Settled(NamedTuple):
    theta: np.ndarray
    gram: np.ndarray  # under the weights of the last step
    n_steps: int
    converged: bool


@dataclass(frozen=True)
class Panel:
    """A row's vote is its share of the table, and 1 for most rows. Sample weights are no votes."""

    rows: Rows
    votes: np.ndarray
    uniform: np.ndarray  # True on the rows that were drawn uniformly
    unit: float  # how many of the table's rows a vote of 1 stands for
    rounding: float = 0.0  # the size of a residual that is rounding error

    @classmethod
    def of(cls, sample: Sample) -> Panel:
        rows, unit = sample.rows, float(sample.expansion.max())
        uniform = np.arange(len(rows)) < sample.n_uniform
        usable = Fences.around(rows.schema).reach(rows.numeric) < _OVERFLOW
        if usable.all():
            return cls(rows, sample.expansion / unit, uniform, unit)
        return cls(rows.take(usable), sample.expansion[usable] / unit, uniform[usable], unit)

    def unweighted(self) -> Panel:
        return replace(self, rows=replace(self.rows, weights=None))

    def residuals(self, theta: np.ndarray) -> np.ndarray:
        return self.rows.target - self.rows.dot(theta)

    def settle(
        self,
        rule: RegressionRule,
        theta: np.ndarray,
        *,
        max_steps: int = 8,
        tolerance: float = _ROUGH,
        penalty: ElasticNet | None = None,
        leak: float = 0.0,
    ) -> Settled:
        """Reweighted least squares, until a step is under `tolerance` standard errors.

        With a `leak`, rows outside the window keep that share of the absolute loss, so that they
        decide whatever no other row does.
        """
        rows, window = self.rows, rule.window
        guard, stretch = rule.guard(rows)
        guard = rows.weigh(guard * self.votes)
        penalty = penalty or ElasticNet(np.zeros(len(theta)), np.zeros(len(theta)))
        judged = None if rule.judge is None else self.residuals(rule.judge) / stretch
        for count in range(1, max_steps + 1):
            residuals = self.residuals(theta)
            relative = residuals / stretch
            shares = window.weights(relative if judged is None else judged)
            if leak:
                shares += leak * window.above / np.maximum(np.abs(relative), window.above)
            total = float(guard @ shares)
            weights = guard * shares * rule.damping(relative)
            pulls = weights * residuals
            gram = rows.gram(weights)
            new = newton_step(gram, -rows.tdot(pulls), theta, penalty * (total / rule.gain))
            move, theta = new - theta, new
            variance = np.square(pulls / self.votes**0.5).sum() / max(weights.sum(), 1e-300)
            least = max(tolerance**2 * len(theta) * variance, total * self.rounding**2)
            if move @ gram @ move <= least:
                return Settled(theta, gram, count, True)
        return Settled(theta, gram, max_steps, False)
