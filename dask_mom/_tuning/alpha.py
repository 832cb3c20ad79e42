"""``alpha="auto"``: the penalty with the least held-out loss on the rows that the judge keeps."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from dask_mom._families import Family
from dask_mom._fit.problem import Problem
from dask_mom._fit.weighting import Weighting
from dask_mom._optimize.coordinates import N_FOLDS, ByColumn, FoldFits, deal
from dask_mom._optimize.newton import minimise
from dask_mom._optimize.objective import is_affordable
from dask_mom._optimize.path import Step, cross_validate
from dask_mom._penalties import ElasticNet
from dask_mom._schema.rows import Rows
from dask_mom._tuning.folding import Folding
from dask_mom._tuning.information import by_information

_RATIO = 0.85  # between neighbouring alphas; the held-out loss is flat on this scale
_TABLE_RATIO, _MAX_STEPS = _RATIO**3, 20  # where each alpha costs some passes
_ROWS_PER_COEFFICIENT = 50  # from which a large-sample formula can stand in for the folds


def choose_alpha(problem: Problem, l1_ratio: float, units: np.ndarray) -> float:
    """`problem` has no penalty."""
    sample, reference = problem.sample, problem.reference
    if is_affordable(sample.rows) and sample.n_rows >= _ROWS_PER_COEFFICIENT * reference.theta.size:
        return by_information(problem, l1_ratio, units)
    family = problem.family.stages(reference.scale, 1.0)[-1]
    weighting = Weighting(family, reference, problem.estimand == "bulk")
    rows = problem.on_sample(weighting, 0.0).sample
    weights = rows.weigh(np.ones(len(rows)))
    fits = FoldFits(ByColumn.of(rows), family, deal(rows), weights)
    step = cross_validate(fits, weights, l1_ratio, units, _RATIO)
    return (
        step.alpha if sample.complete else _on_the_table(problem, weighting, step, l1_ratio, units)
    )


def _on_the_table(
    problem: Problem, weighting: Weighting, step: Step, l1_ratio: float, units: np.ndarray
) -> float:
    """Move alpha from the sample's best `step`, until the loss on one row in five stops falling.

    More rows call for a smaller alpha, and bring to light effects that the sample cannot see. The
    held-out rows and the alphas that can be tried are the same under any seed.
    """
    folding, objective = Folding(N_FOLDS, 0), problem.on_table(weighting, 0.0)
    training, held_out = (
        replace(objective, weighting=partial(_part, weighting, folding, held))
        for held in (False, True)
    )
    start = step.alpha * min(1.0, 2 * np.sqrt(len(problem.sample.rows) / problem.sample.n_rows))
    first = best = round(np.log(start) / np.log(_TABLE_RATIO))
    best_theta, least = step.theta, np.inf
    for powers in (range(first, first + _MAX_STEPS), range(first - 1, first - _MAX_STEPS, -1)):
        theta = best_theta
        for power in powers:
            penalty = ElasticNet.of(_TABLE_RATIO**power, l1_ratio, units)
            theta = minimise(replace(training, penalty=penalty), theta, 0.5, 30).theta
            loss = held_out.evaluate(theta).value
            if loss >= least and (theta[:-1].any() or power < first):
                break
            best, best_theta, least = power, theta, loss
        if best != first:
            break
    return float(_TABLE_RATIO**best)


def _part(
    weighting: Weighting, folding: Folding, held: bool, rows: Rows
) -> tuple[Family, np.ndarray]:
    family, weights = weighting(rows)
    return family, weights * ((folding.of(rows) == 0) == held)
