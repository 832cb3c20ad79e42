"""The one Newton loop: damped, proximal, and with a Hessian that the sample provides."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dask_mom._optimize.hessians import Matrix, model_hessian, needs_raking
from dask_mom._optimize.objective import Objective, Sums, Terms
from dask_mom._optimize.rotated import Rotated

#: If a step is over this share of the last, the Hessian is poor, and the next pass measures it.
_SLOW = 0.3
_LEAST_CLASS_NOISE = 0.5
_SUFFICIENT = 1e-4  # Armijo's share of the promised decrease
_ROUNDING = 1e-13  # relative: a smaller decrease, or a smaller step, cannot be seen


class Minimum(NamedTuple):
    theta: np.ndarray
    converged: bool
    n_set_aside: int
    history: list[dict[str, Any]]  # a record for each pass


@np.errstate(all="ignore")
def minimise(
    objective: Objective,
    theta: np.ndarray,
    tol: float,
    max_passes: int,
    measured: bool = False,
    until: Callable[[np.ndarray], bool] | None = None,
    quadratic: bool = False,
) -> Minimum:
    """Descend until the error that is left is `tol` standard errors, as a root mean square.

    Each step minimises a quadratic model plus the penalty (Lee, Sun and Saunders, 2014), and is
    shortened until it descends. A pass sums the gradient, and corrects the model by its change.
    Where the sample's Hessian proves poor, or is `measured` from the start, passes sum it too.
    It ends early at a point that passes the test `until`. A `quadratic` objective is measured, and
    its first step is its last.
    """
    measured |= quadratic
    if (rotation := objective.rotation) is not None:
        inner = until and (lambda point: until(rotation.back(point)))
        start = rotation.forth(theta)
        found = minimise(Rotated.of(objective), start, tol, max_passes, measured, inner, quadratic)
        return found._replace(theta=rotation.back(found.theta))
    raked = needs_raking(objective)
    here = objective.evaluate(theta, measured or raked)
    if not (here.weight and np.isfinite(here.value)):
        return Minimum(theta, not here.weight, here.n_set_aside, [])
    penalty = objective.summed_penalty(here.weight)
    terms = Terms.of(objective.curved or objective.weighting, theta, objective.sample)
    hessian = (
        Matrix(here.hessian) if measured else model_hessian(terms, theta, penalty, here.hessian)
    )
    if objective.curved:  # near a kink, a short step does not show that little is left
        hessian.least_rate = max(hessian.least_rate, 0.5)
    history: list[dict[str, Any]] = []
    last, length, first, dispersion = np.inf, 1.0, here.value or 1.0, terms.dispersion
    # Labels are never less noisy than their likelihood says, however well they are separated.
    least_noise = _LEAST_CLASS_NOISE * (objective.sample.schema.classes is not None)

    def cost(point: np.ndarray, found: Sums) -> float:
        return found.value + penalty.value(point)

    while True:
        if length == 1.0:
            step = hessian.step(theta, here.gradient, penalty)
            target = hessian.move(theta, step, 1.0, penalty)
            promise = hessian.promise(theta, step, here.gradient, penalty)
            noise = dispersion * min(abs(here.value / first), 1.0)  # it falls as the fit nears
            noise = max(noise, least_noise)
            size = float(np.sqrt(max(promise, 0.0) / max(noise, 1e-300) / theta.size))
            rate = (
                max(size / last, hessian.least_rate)
                if last < np.inf
                else max(0.5, hessian.least_rate)
            )
        record = {"stage": "refine", "step": length * size, "n_set_aside": int(here.n_set_aside)}
        history.append(record)
        unseen = length * promise <= _ROUNDING * abs(cost(theta, here))
        unseen |= length * np.abs(step).max() <= _ROUNDING * np.abs(theta).max()
        # Steps shrink geometrically, so the last two tell how much is left after this one.
        if unseen or quadratic or size * min(rate / max(1 - rate, 0.1), 10.0) <= tol:
            return Minimum(target if length == 1.0 else theta, True, here.n_set_aside, history)
        if len(history) >= max_passes or (until and until(theta)):
            return Minimum(theta, False, here.n_set_aside, history)
        trial = hessian.move(theta, step, length, penalty)
        measure = hessian.measurable and (
            measured or raked or length < 1.0 or (last < np.inf and rate > _SLOW)
        )
        measure &= objective.curved is None
        there = objective.evaluate(trial, measure)
        gain = cost(theta, here) - cost(trial, there)
        if gain >= _SUFFICIENT * length * promise:
            hessian.update(
                trial - theta, there.gradient - here.gradient, there.hessian if measure else None
            )
            theta, here, last, length = trial, there, np.inf if length < 1.0 else size, 1.0
        else:  # to the bottom of the parabola through both points
            length *= float(np.fmin(np.fmax(0.5 / (1 - gain / (length * promise)), 0.02), 0.5))
