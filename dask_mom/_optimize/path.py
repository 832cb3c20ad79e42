"""Cross-validated penalty paths on rows in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dask_mom._optimize.coordinates import FoldFits
from dask_mom._penalties import ElasticNet

_SHORTEST = 1e-4  # the smallest alpha, as a share of the one that leaves the model empty
_MIN_L1_RATIO = 1e-3  # no ridge penalty empties a model, so its path starts as if it had this
_PATIENCE = 0.4  # a path ends where alpha is this share of the best one, if the score has risen
_RISE = 1.02


class Step(NamedTuple):
    """A point on a path."""

    alpha: float
    held_out: np.ndarray  # each row's prediction by the model that did not see it
    theta: np.ndarray  # the mean of the folds' models


def largest_alpha(steepest: np.ndarray, l1_ratio: float, units: np.ndarray) -> float:
    """The alpha that just empties the model; `steepest` is the empty model's gradient, in size."""
    penalised = units > 0
    top = np.max(steepest[penalised] / units[penalised], initial=0.0)
    return float(top or 1.0) / max(l1_ratio, _MIN_L1_RATIO)


def alphas(steepest: np.ndarray, l1_ratio: float, units: np.ndarray, ratio: float) -> np.ndarray:
    """A path's alphas, falling by `ratio` from the largest."""
    shortest = _SHORTEST * max(l1_ratio, _MIN_L1_RATIO)
    n_steps = int(np.log(shortest) / np.log(ratio)) + 1
    return largest_alpha(steepest, l1_ratio, units) * ratio ** np.arange(n_steps)


def best_step(steps: Iterator[Step], worse: Callable[[Step, Step], float]) -> Step:
    """Follow a path until it is past its best. `worse` is the ratio of two steps' scores."""
    best = next(steps)
    for step in steps:
        ratio = worse(step, best)
        if ratio < 1:
            best = step
        elif ratio > _RISE and step.alpha < _PATIENCE * best.alpha:
            break
    return best


def cross_validate(
    fits: FoldFits,
    weights: np.ndarray,
    l1_ratio: float,
    units: np.ndarray,
    ratio: float,
) -> Step:
    """The step with the least weighted held-out loss. `fits` starts as the empty models."""

    def steps() -> Iterator[Step]:
        for alpha in alphas(fits.steepest(weights), l1_ratio, units, ratio):
            fits.fit(weights, ElasticNet.of(alpha, l1_ratio, units), max_rounds=3)
            yield Step(float(alpha), fits.held_out, fits.thetas.mean(axis=0))

    def score(step: Step) -> float:
        return float(weights @ fits.loss.value(fits.target, step.held_out)) + np.finfo(float).tiny

    return best_step(steps(), lambda step, best: score(step) / score(best))
