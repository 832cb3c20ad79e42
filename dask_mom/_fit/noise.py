"""Where the sample shows that another loss estimates the same model, and does so better."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from dask_mom._families import Family, Huber, Logistic, Squared, probabilities
from dask_mom._families.classes import log_loss
from dask_mom._optimize.newton import minimise
from dask_mom._optimize.objective import Objective, Terms, evenly
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.rows import Rows

_CLIPPED = 0.01  # the share of the residuals that a symmetric heavy tail may have clipped
_FEWEST = 100  # rows in the tails, or contrary labels, for their pattern to be known
_CHANCE = 3.0  # standard errors
_SURE = 0.03  # a label is contrary if the model gives it less than this probability


def with_heavy_tails(objective: Objective, theta: np.ndarray) -> Family | None:
    """Huber's loss, if the noise is symmetric, and its farthest rows hold much of its variance."""
    terms = Terms.of(objective.weighting, theta, objective.sample)
    residuals, weights = terms.rows.target - terms.eta, terms.weights
    if len(residuals) * _CLIPPED < _FEWEST:
        return None
    threshold = float(np.quantile(np.abs(residuals), 1 - _CLIPPED))
    clipped = np.clip(residuals, -threshold, threshold)
    if not 0 < weights @ clipped**2 < 0.75 * weights @ residuals**2:
        return None
    # Symmetric at every prediction: the far rows must pull on no coefficient, beyond chance.
    far = terms.rows.take(np.abs(residuals) > threshold)
    signs = np.sign(residuals[np.abs(residuals) > threshold])
    pulls = far.tdot(signs) ** 2 / np.maximum(far.squares(np.ones(len(far))), 1e-300)
    even = pulls[-1] < _CHANCE**2 / 2 and pulls.max() < _CHANCE**2 + 2 * np.log(len(pulls))
    return Huber(threshold) if even else None


def with_label_noise(objective: Objective, theta: np.ndarray) -> Family | None:
    """The logistic loss with labels drawn at random, if the surest rows show such a floor.

    Where a model merely fits poorly, contrary labels grow rarer the surer it is, and differ between
    the classes or along some column. Random ones are as common everywhere.
    """
    from scipy.optimize import minimize_scalar

    rows = objective.sample
    eta = rows.predict(theta)
    chances = _every_class(eta)
    # Much noise flattens the fit, until it is sure of no row. The surest ones then serve.
    least = max(_SURE, float(np.quantile(chances.min(axis=1), 0.1)))
    expected = chances[chances < least].sum()
    contrary = np.sum(log_loss(rows.target, eta) > -np.log(least))
    if contrary < expected + _CHANCE * np.sqrt(expected + 1):
        return None
    fits: dict[float, np.ndarray] = {}

    def profile(log_noise: float) -> float:
        noisy = replace(objective, weighting=partial(evenly, Logistic(np.exp(log_noise))))
        fits[log_noise] = minimise(noisy, [theta, *fits.values()][-1], 0.3, 20).theta
        return noisy.evaluate(fits[log_noise]).value

    best = minimize_scalar(profile, bounds=np.log([0.002, 0.6]), options={"xatol": 0.02}).x
    noise, chances = float(np.exp(best)), _every_class(rows.predict(fits[best]))
    k, likeliest, doubt = chances.shape[1], chances.argmax(axis=1), 1 - chances.max(axis=1)
    sure = np.flatnonzero(doubt < min(noise / 2, 2 * _SURE))
    contrary = (likeliest != rows.target)[sure]
    if contrary.sum() < _FEWEST:
        return None
    # The sample holds the rare classes more densely, so rates are weighted and counts are not.
    weights = rows.weigh(np.ones(len(rows)))[sure]
    rates = noise * (1 - 1 / k) + (1 - noise) * doubt[sure]
    misses = weights * (contrary - rates)
    cells = 2 * likeliest[sure] + (doubt[sure] < np.median(doubt[sure]))
    some = rows.take(sure)
    gaps = np.r_[np.bincount(cells, misses), some.tdot(misses)]
    variances = weights**2 * rates * (1 - rates)
    variances = np.r_[np.bincount(cells, variances), some.squares(variances)]
    flat = (gaps**2 <= (_CHANCE**2 + 2 * np.log(len(gaps))) * variances).all()
    if not flat or len(np.unique(likeliest[sure][contrary])) < 2:
        return None
    plain = objective.evaluate(theta)
    saved = (plain.value - profile(best)) / plain.weight
    return Logistic(noise) if saved > 2 * _saved_by_bends(rows, eta) else None


def _saved_by_bends(rows: Rows, eta: np.ndarray) -> float:
    """How much of the mean loss a bend in each column would save, by one Newton step.

    An effect that levels off leaves contrary labels among the surest rows too. A bend at the median
    is a rough copy of such a curve, so a floor must save far more.
    """
    if not is_dense(rows.numeric):
        return 0.0
    x = rows.numeric - np.median(rows.numeric, axis=0)
    design = np.column_stack([x / rows.schema.spread, np.ones(len(x))])
    design = np.column_stack([np.abs(design[:, :-1]), design])
    chances, weights = _every_class(eta).T, rows.weigh(np.ones(len(rows)))
    total = 0.0
    for label, chance in enumerate(chances):
        gradient = weights * ((rows.target == label) - chance) @ design
        hessian = design.T * (weights * chance * (1 - chance)) @ design
        total += gradient @ np.linalg.pinv(hessian, hermitian=True) @ gradient / 2
    return float(total * (1 - 1 / len(chances)) / weights.sum())


def _every_class(eta: np.ndarray) -> np.ndarray:
    return probabilities(np.column_stack([np.zeros(len(eta)), eta]) if eta.ndim == 1 else eta)


ALTERNATIVES: dict[Family, Callable[[Objective, np.ndarray], Family | None]] = {
    Squared(): with_heavy_tails,
    Logistic(): with_label_noise,
}
