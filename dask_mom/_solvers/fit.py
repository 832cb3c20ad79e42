"""A fit is a composition: a start or MOM rounds, then a refinement."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_mom._engine.data import Data
from dask_mom._errors import DataError
from dask_mom._events import emit
from dask_mom._penalties import ElasticNet
from dask_mom._schema.sample import Sample
from dask_mom._schema.schema import Schema
from dask_mom._solvers import path, rounds
from dask_mom._solvers.doubts import doubted
from dask_mom._solvers.methods import method_for
from dask_mom._solvers.problem import Fit, Problem
from dask_mom._solvers.rounds import RoundSettings

_ROUNDS_BEFORE_REFINING = 10  # they cost two passes each, and need only find the basin


@dataclass(frozen=True)
class Settings:
    """An estimator's parameters, checked and resolved."""

    loss: str
    alpha: float | None  # None lets the data choose
    l1_ratio: float
    standardize: bool
    rounds: RoundSettings | None  # None starts on the sample instead
    refine: bool
    estimand: str
    max_iter: int | None
    tol: float | None
    seed: int

    def units(self, schema: Schema) -> np.ndarray:
        """The factors from `theta` to the coefficients that are penalised."""
        return np.sign(schema.units) if self.standardize else schema.units

    def problem(self, data: Data, sample: Sample, alpha: float) -> Problem:
        penalty = ElasticNet.of(alpha, self.l1_ratio, self.units(data.schema))
        return Problem(
            data, sample, self.loss, penalty, self.seed, self.estimand, self.max_iter, self.tol
        )


def fit_table(data: Data, sample: Sample, settings: Settings) -> tuple[Fit, float]:
    """The fit, and the `alpha` that it used."""
    alpha, start = settings.alpha, None
    if alpha is None:
        emit("alpha")
        unpenalised = settings.problem(data, sample, 0.0)
        alpha, start = path.choose_alpha(
            unpenalised, settings.l1_ratio, settings.units(data.schema)
        )
    problem = settings.problem(data, sample, alpha)
    if settings.rounds is None:
        emit("start")
        method = method_for(problem)
        fit = method.refine(problem, method.start(problem) if start is None else start)
    elif settings.refine:
        fit = _refined(problem, settings.rounds)
    else:
        fit = rounds.run(problem, settings.rounds)
    if settings.refine:
        fit = doubted(fit, sample.n_rows)
    if not np.isfinite(fit.theta).all():
        raise DataError(
            "The fit overflowed. Look for values near the limits of floating point, and rescale "
            "their columns."
        )
    return fit, alpha


def _refined(problem: Problem, settings: RoundSettings) -> Fit:
    """`max_iter` and `tol` are for the rounds. The refinement has the last word on doubts.

    Rounds with too few blocks for the bad rows end anywhere, so their result only competes with
    the start from the sample.
    """
    if problem.max_iter is None and problem.tol is None and settings.n_blocks != "lepski":
        problem = replace(problem, max_iter=_ROUNDS_BEFORE_REFINING)
    rough, by_chunk = rounds.run(problem, settings), settings.n_blocks == "chunks"
    problem = replace(problem, max_iter=None, tol=None)
    method = method_for(problem)
    emit("start")
    fit: Fit = method.refine(problem, method.start(problem, rough.theta), by_chunk)
    return replace(
        fit,
        n_iter=rough.n_iter + fit.n_iter,
        history=rough.history + fit.history,
        n_blocks=rough.n_blocks,
        rounds_seed=rough.rounds_seed,
    )
