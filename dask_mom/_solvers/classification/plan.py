"""Every choice of a refinement, made on the sample: fences, flips, ridge and rule."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_mom._schema.fences import Fences
from dask_mom._solvers.classification import guard
from dask_mom._solvers.classification.descent import best_start
from dask_mom._solvers.classification.flips import with_flips
from dask_mom._solvers.classification.losses import Bounded, LogLoss, convex_loss
from dask_mom._solvers.classification.newton import Minimum, Objective, minimise
from dask_mom._solvers.classification.rules import BoundedRule, JudgedRule
from dask_mom._solvers.classification.sampled import FAINT, FIRM, Voters
from dask_mom._solvers.problem import Problem

#: A label is set aside below this multiple of its class's share: 1 in 500 for two equal classes.
DEPTH = 0.004
#: The hinge's corner is narrowed step by step. Passes stop at the width at which the sample still
#: has enough rows in the corner to give a Hessian.
ROUNDINGS, PASS_ROUNDINGS = (2.0, 0.5, 0.1, 0.02), (2.0, 0.5)
#: Weights whose mean differs more than this between classes change what the model predicts.
_EVEN_WEIGHTS = 1.5
_EXACT = 1e-9
_MAX_STEPS = 200


@dataclass(frozen=True)
class Plan:
    """The final objective on the sample, its minimum, and the rule that extends it to all rows."""

    voters: Voters
    objective: Objective
    minimum: Minimum
    rule: BoundedRule | JudgedRule
    separable: bool

    def rule_at(self, x: np.ndarray) -> BoundedRule | JudgedRule:
        loss = self.objective.loss_at(x)
        return replace(self.rule, loss=loss) if isinstance(loss, Bounded) else self.rule


def make_plan(problem: Problem, voters: Voters, theta: np.ndarray) -> Plan:
    fences, robust, x = _robust_fit(voters, theta, problem.seed)
    loss = robust.loss_at(x)
    assert isinstance(loss, Bounded)
    complete = problem.sample.complete
    rows = voters.rows.take(voters.inside(fences)) if voters.rows.weights is not None else None
    weights = robust.weights if rows is None else rows.weigh(robust.weights)
    rule: BoundedRule | JudgedRule = BoundedRule(fences, loss)
    final = replace(robust, weights=weights)
    roundings = (ROUNDINGS if complete else PASS_ROUNDINGS) if problem.loss == "hinge" else (0.0,)
    judged = JudgedRule(fences, loss, robust.theta(x), problem.loss, roundings[-1])
    trust = judged.trust(voters.rows)[0][voters.inside(fences)]
    separable = not problem.penalty and _separable(robust, x, trust)
    if _needs_judge(problem, voters) or (complete and not loss.flips.any()):
        rule, x = judged, x[: robust.size]
        final = replace(final, weights=weights * trust, patterns=np.empty((0, 0)))
    final = replace(
        final, ridge=_ridge(robust, separable), penalty=problem.penalty * final.weights.sum()
    )
    tolerance = _EXACT if complete else 0.5
    for rounding in roundings:
        if rule is judged:
            final = replace(final, loss=convex_loss(problem.loss, rounding))
        steps = (problem.max_iter or _MAX_STEPS) if complete else _MAX_STEPS
        minimum = minimise(final, x, tolerance, steps)
        x = minimum.x
    return Plan(voters, final, minimum, rule, separable)


def _robust_fit(
    voters: Voters, theta: np.ndarray, seed: int
) -> tuple[Fences, Objective, np.ndarray]:
    """The final fences, and the bounded fit inside them with no weights and no penalty."""
    fences = guard.typical_of_some_class(voters.rows)
    loss, inside = Bounded.at(DEPTH, voters.priors), voters.inside(fences)
    objective = voters.objective(inside, loss)
    x = minimise(objective, best_start(voters, fences, seed, theta)).x
    fences = guard.adjust(fences, voters.rows, objective, objective.theta(x), voters.priors)
    if not np.array_equal(inside, moved := voters.inside(fences)):
        objective = voters.objective(moved, loss)
        x = minimise(objective, x).x
    return fences, *with_flips(objective, x)


def _needs_judge(problem: Problem, voters: Voters) -> bool:
    """Whether the fit's own predictions would be a poor guide to how likely a label is."""
    if problem.loss != "logistic" or problem.penalty:
        return True
    if voters.rows.weights is None:
        return False
    counts = np.bincount(voters.labels, voters.votes)
    means = (
        np.bincount(voters.labels, voters.rows.weigh(voters.votes))[counts > 0] / counts[counts > 0]
    )
    return bool(means.max() > _EVEN_WEIGHTS * means.min())


def _separable(robust: Objective, x: np.ndarray, trust: np.ndarray) -> bool:
    """Whether the plain fit leaves less log loss than it has parameters: too little to fix them."""
    plain = replace(
        robust,
        loss=LogLoss(),
        weights=robust.weights * trust,
        ridge=_ridge(robust, False),
        patterns=np.empty((0, 0)),
    )
    x, free = x[: robust.size], len(robust.ridge) * (robust.n_classes - 1)
    if plain.weights @ plain.values(x) > 20 * free:
        return False
    return bool(plain.weights @ plain.values(minimise(plain, x).x) < free)


def _ridge(robust: Objective, separable: bool) -> np.ndarray:
    if separable:
        return robust.ridge
    return np.r_[robust.ridge[:-1] * (FAINT / FIRM), robust.ridge[-1]]
