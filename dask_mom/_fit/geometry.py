"""The columns as a penalty, a prior and the solver should see them: those of the kept rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dask_mom._families import Logistic
from dask_mom._fit.problem import Problem
from dask_mom._schema.conditioning import conditioning
from dask_mom._schema.sample import Sample
from dask_mom._schema.scaling import column_scales

_COPIES = 4096  # as many rows as a column's spread is learnt from


def conditioned(problem: Problem) -> Problem:
    """`problem`, with a prior and a basis that suit nearly collinear columns."""
    sample = problem.sample
    if problem.penalty and sample.rows.weights is None:
        return problem
    kept = problem.reference.kept(sample.rows)
    if problem.penalty:
        return replace(problem, spreads=weighted_spreads(sample, kept))
    weakest, rotation = conditioning(sample.rows if kept.all() else sample.rows.take(kept))
    # Collinear columns need large coefficients, which a vague prior must not hold back.
    vague = min(1.0, 10 * weakest)
    if rotation is not None:
        return replace(problem, rotation=rotation, sifted=None)
    return replace(problem, spreads=weighted_spreads(sample, kept), vague=vague)


def centred(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """Adding one number to every class's score changes no probability. So the intercepts that
    users see are made to sum to 0, as scikit-learn's do."""
    if theta.ndim == 1 or not isinstance(problem.family, Logistic):
        return theta
    theta = theta.copy()
    theta[-1] -= problem.sample.rows.schema.to_user(theta)[1].mean()
    return theta


def weighted_spreads(sample: Sample, kept: np.ndarray) -> np.ndarray:
    """(width,) each column's spread if the `kept` rows were repeated by their weights, over its
    spread in the schema. Class weights do not count."""
    rows, schema, ratios = sample.rows, sample.rows.schema, np.ones(sample.rows.schema.width)
    if rows.weights is None or not (schema.n_numeric and kept.any()):
        return ratios
    weights = rows.weights / schema.weight_scale
    if schema.class_weights is not None:
        by_class = schema.class_weights[rows.target.astype(np.intp)]
        weights = np.divide(weights, by_class, out=np.zeros(len(rows)), where=by_class > 0)
        weights = np.where(by_class > 0, weights, weights.max())
    if np.allclose(weights, weights[0], atol=0.0):
        return ratios
    weights = weights * sample.expansion * kept
    total = weights.sum()
    whole = total <= _COPIES and np.allclose(weights, weights.round(), atol=0.0)
    n_copies = round(total) if whole else _COPIES
    copies = np.searchsorted(np.cumsum(weights), (np.arange(n_copies) + 0.5) * total / n_copies)
    own = column_scales(rows.numeric[copies], n_copies)[1] / schema.spread
    unscaled = schema.indicator | (rows.has_terms & (schema.spread == 1))  # a basis is not scaled
    ratios[: schema.n_numeric] = np.where(unscaled, 1.0, own)
    return ratios
