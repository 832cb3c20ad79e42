"""Finite estimates where the classical ones are infinite.

The rows that are not separated determine some coefficients, and those stay classical. The other
directions move the separated rows alone, which get the predictions of a fit with a firm prior.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dask_mom._families import Family
from dask_mom._fit.problem import Fit, Problem
from dask_mom._optimize.newton import minimise
from dask_mom._optimize.objective import Objective, Terms, Weighting, evenly
from dask_mom._optimize.separation import Margins, closest_move, escaping, free_of
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema

FIRM = 1.0  # the precision of a prior with a deviation of 1, in log-odds or in a log mean
_UNSURE = 0.1  # a row that misses by more is not separated, as the fit would have moved it
_TOLERANCE, _MAX_STEPS = 1e-4, 40
_REWEIGHTINGS, _ROUGH = 3, 0.01
_NAMED = 5


def separates(problem: Problem, rows: Rows, theta: np.ndarray) -> bool:
    """Whether `theta` shows that the classes are separated in every row."""
    if problem.penalty or rows.schema.classes is None:
        return False
    return problem.family.separates(rows.target, rows.predict(theta))


def wholly_separated(fit: Fit) -> Fit:
    """`fit` was made with the firm prior."""
    warning = (
        "The features separate the classes perfectly, so no finite fit is best. A prior keeps "
        "the coefficients finite, and they get no standard errors. Look for a column that "
        "gives the label away, or set alpha."
    )
    return replace(fit, escape=fit.theta, warnings=(*fit.warnings, warning))


@np.errstate(all="ignore")
def with_finite_estimates(problem: Problem, fit: Fit, sampled: np.ndarray) -> Fit:
    """`fit`, with any separated rows brought in. `sampled` is the same fit to the sample."""
    family, sample, weighting = problem.family, problem.sample, fit.weighting
    if problem.penalty or not np.isin(sample.rows.target, family.support).any():
        return fit
    assert weighting is not None
    objective = problem.on_sample(weighting, family.ridge * sample.rows.schema.weight_scale)
    if (separated := _suspects(objective, family, sampled)) is None:
        return fit
    margins = Margins(objective.sample, family.classical)
    unsure = margins.gram(np.zeros(separated.shape))
    if not sample.complete:  # the table may hold the events that the sample lacks
        task = partial(_unsure_gram, weighting, family, fit.theta)
        unsure = problem.data.reduce(task, stage="refine")
        separated &= free_of(margins, margins.gram(1.0 * (margins.exist & ~separated)) + unsure)
        if not separated.any():
            return fit
    counts = sample.expansion[sample.rows.weigh(weighting(sample.rows)[1]) > 0]
    firm = _firm_predictions(objective, family, _firm_precision(objective, fit.theta, counts))
    move = _move_in(margins, separated, unsure, fit.theta, firm)
    move = move - move.mean(axis=1, keepdims=True) if margins.several else move
    warning = _describe(margins, separated, move)
    return replace(fit, theta=fit.theta + move, escape=-move, warnings=(*fit.warnings, warning))


def _firm_precision(objective: Objective, theta: np.ndarray, counts: np.ndarray | float) -> float:
    """`FIRM` against a sum of losses that is a log-likelihood times the dispersion. Each row of
    the objective stands for `counts` rows."""
    terms = Terms.of(objective.weighting, theta, objective.sample)
    if terms.rows.schema.classes is not None:
        return FIRM * terms.rows.schema.weight_scale
    dispersion = np.sum(terms.gradient**2 / counts) / terms.diagonal.sum()
    least = 1e-3 * terms.rows.schema.weight_scale  # the other rows may be fitted exactly
    return FIRM * float(np.fmax(dispersion, least))


def _suspects(objective: Objective, family: Family, theta: np.ndarray) -> np.ndarray | None:
    """The margins that are separated among the rows of `objective`, whose minimum is `theta`."""
    rows, classical = objective.sample, family.classical
    margins = Margins(rows, classical)
    if not (margins.one_sided.any() and Margins.affordable(rows)):
        return None
    if classical != family:
        smooth = replace(objective, weighting=partial(evenly, classical))
        theta = minimise(smooth, theta, _TOLERANCE, _MAX_STEPS).theta
    found = escaping(margins, theta)
    if found.any():
        found &= free_of(margins, margins.gram(1.0 * (margins.exist & ~found)))
    return found if found.any() else None


def _unsure_gram(weighting: Weighting, family: Family, theta: np.ndarray, rows: Rows) -> Any:
    """That of the margins which the table's fit `theta` shows not to be separated."""
    margins = Margins(rows.take(weighting(rows)[1] > 0), family.classical)
    unsure = ~margins.one_sided
    if np.isfinite(family.support[1]):  # among counts, any that is above 0 will do
        unsure |= margins.misses(margins.rows.predict(theta)) > _UNSURE
    return margins.gram(1.0 * (unsure & margins.exist))


def _move_in(
    margins: Margins, separated: np.ndarray, unsure: Any, limit: np.ndarray, firm: np.ndarray
) -> np.ndarray:
    """The change of `limit` that takes the separated margins near the `firm` predictions."""
    fixed = margins.gram(1.0 * (margins.exist & ~separated)) + unsure
    far = margins.rows.predict(limit)
    misses = margins.rows.weigh(margins.misses(firm)) * separated
    weights = separated * (0.01 + misses / max(misses.max(), 1e-300))
    move = closest_move(margins, fixed, weights, margins.of(firm - far))
    change = margins.rows.dot(move)
    # The classical coefficients may not suit the firm predictions, so go only as far as is safe.
    for share in np.linspace(1.0, 0.05, 20):
        ours = margins.rows.weigh(margins.misses(far + share * change))
        if ours[separated].sum() <= 2 * misses.sum():
            break
    return share * move


def _firm_predictions(objective: Objective, family: Family, precision: float) -> np.ndarray:
    """Under a logistic prior, log-F(1, 1) in Greenland and Mansournia (2015), by reweighting.

    It adds at most half an event to a level, as Firth's does. Each level has a coefficient here,
    the first too, so all shrink to their common mean.
    """
    rows, schema = objective.sample, objective.sample.schema
    every = replace(schema, levels=tuple(("", *levels) for levels in schema.levels), design=None)
    slots = [start + rows.level_numbers(j) for j, start in enumerate(every.level_starts[:-1])]
    rows = replace(rows, schema=every, slots=np.array(slots, np.int32).reshape(-1, len(rows)))
    weights = rows.weigh(np.ones(len(rows)))
    smooth = objective.weighting(rows)[0]
    firm = Objective.in_memory(rows, smooth, weights)
    theta = rows.empty(family.null(rows.target, weights, every.n_outputs))
    for _ in range(_REWEIGHTINGS):
        sizes = np.abs(theta).reshape(len(theta), -1).max(axis=1) + 1e-6
        ridge = precision * np.tanh(sizes / 2) / (2 * sizes)
        theta = minimise(replace(firm, ridge=ridge), theta, _ROUGH, _MAX_STEPS).theta
    return rows.predict(theta)


def moved(schema: Schema, move: np.ndarray) -> np.ndarray:
    """The coefficients that change with `move`, the intercept as users see it."""
    move = move - move.mean(axis=1, keepdims=True) if move.ndim > 1 else move.copy()
    move[-1] = schema.one * move[-1] - (schema.shift / schema.spread) @ move[: schema.n_numeric]
    return np.abs(move) > 1e-5 * np.abs(move).max()


def _describe(margins: Margins, separated: np.ndarray, move: np.ndarray) -> str:
    """Names the levels that are separated in every row, and the columns that separate the rest."""
    rows, schema, names = margins.rows.raw, margins.rows.schema, []
    unexplained = separated.reshape(len(rows), -1).copy()
    against = (margins.exist & ~separated).reshape(unexplained.shape)
    for j, (column, labels) in enumerate(
        zip(rows.schema.layout.coded, rows.schema.levels, strict=True)
    ):
        numbers = rows.level_numbers(j)
        holds = np.array([np.bincount(numbers, own, len(labels)) == 0 for own in against.T]).T
        explained = holds[numbers] & separated.reshape(unexplained.shape)
        names += [f"{column}={labels[i]}" for i in np.unique(numbers[explained.any(axis=1)])]
        unexplained &= ~explained
    if unexplained.any():
        mask = moved(schema, move).reshape(schema.width, -1).any(axis=1)
        names += [name for name, own in zip(schema.names, np.ravel(mask), strict=False) if own]
    names = list(dict.fromkeys(map(repr, names))) or ["the intercept"]
    more = f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
    return (
        f"The data is separated by {', '.join(names[:_NAMED])}{more}: the rows that they single "
        "out have no event, or lack a class, so no finite effect is best. A prior keeps such "
        "coefficients finite, and they get no standard errors. The others are unaffected."
    )
