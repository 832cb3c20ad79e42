"""A fit is a composition: a judge of rows, MOM rounds if asked for, then the classical refit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dask_mom._engine.data import Data
from dask_mom._errors import DataError
from dask_mom._events import emit
from dask_mom._families import Family
from dask_mom._fit.diagnostics import diagnose
from dask_mom._fit.geometry import weighted_spreads
from dask_mom._fit.problem import Fit, Problem
from dask_mom._fit.refit import refit
from dask_mom._fit.sieve import Sifted
from dask_mom._judge.judge import Judge
from dask_mom._mom import RoundSettings, run_rounds
from dask_mom._penalties import ElasticNet
from dask_mom._schema.sample import Sample
from dask_mom._schema.schema import Schema
from dask_mom._tuning.alpha import choose_alpha

_ROUNDS_BEFORE_REFINING = 10  # they cost two passes each, and need only find the basin
_LARGEST = 1e140  # a typical target, whose squares still add up

#: From a sample, the family, a seed, and models that compete to be the judge's reference.
JudgeLearner = Callable[[Sample, Family, int, list[np.ndarray]], Judge]


@dataclass(frozen=True)
class Settings:
    """An estimator's parameters, checked and resolved."""

    family: Family
    learner: JudgeLearner
    alpha: float | None  # None lets the data choose
    l1_ratio: float
    standardize: bool
    rounds: RoundSettings | None  # None runs none
    refine: bool
    estimand: str
    max_iter: int | None
    tol: float | None
    seed: int

    def units(self, schema: Schema) -> np.ndarray:
        """The factors from `theta` to the coefficients that are penalised."""
        return np.sign(schema.units) if self.standardize else schema.units

    def weighted_units(self, sample: Sample, judge: Judge) -> np.ndarray:
        """`units` under which a whole weight acts as so many copies of its row."""
        units = self.units(sample.rows.schema)
        if not self.standardize or sample.rows.weights is None:
            return units
        return units * weighted_spreads(sample, judge.kept(sample.rows))

    @np.errstate(all="ignore")  # a bad row may overflow, and then counts as infinitely far
    def judge(self, sample: Sample, *handed: np.ndarray) -> Judge:
        emit("start")
        if np.median(np.abs(sample.rows.target)) > _LARGEST:
            raise DataError(f"Most targets exceed {_LARGEST:g}, too large to square. Rescale them.")
        return self.learner(sample.defined(), self.family, self.seed, list(handed))

    def problem(self, data: Data, sample: Sample, judge: Judge, alpha: float) -> Problem:
        units = self.weighted_units(sample, judge) if alpha else self.units(data.schema)
        penalty = ElasticNet.of(alpha, self.l1_ratio, units)
        limits = self.seed, self.estimand, self.max_iter, self.tol
        return Problem(data, sample, self.family, penalty, judge, *limits)


def fit_table(
    data: Data,
    sample: Sample,
    settings: Settings,
    judge: Judge | None = None,
    sifted: Sifted | None = None,
) -> tuple[Fit, Judge, float]:
    """The fit, the judge of its rows, and the `alpha` that it used."""
    judge, alpha = judge or settings.judge(sample), settings.alpha
    if alpha is None:
        emit("alpha")
        unpenalised = settings.problem(data, sample, judge, 0.0)
        alpha = choose_alpha(unpenalised, settings.l1_ratio, settings.weighted_units(sample, judge))
    problem = settings.problem(data, sample, judge, alpha)
    if settings.rounds is None:
        fit = refit(replace(problem, sifted=sifted))
    elif settings.refine:
        fit = _refined(problem, settings, settings.rounds)
    else:
        fit = run_rounds(problem, settings.rounds)
    if not np.isfinite(fit.theta).all():
        raise DataError(
            "The fit overflowed. Look for values near the limits of floating point, and rescale "
            "their columns."
        )
    if fit.weighting is None:
        return fit, judge, alpha
    return (
        replace(fit, warnings=(*diagnose(problem, fit), *fit.warnings)),
        fit.weighting.judge,
        alpha,
    )


def _refined(problem: Problem, settings: Settings, rounds: RoundSettings) -> Fit:
    """`max_iter` and `tol` are for the rounds. The refit has the last word on warnings.

    Rounds with too few blocks for the bad rows end anywhere, so their result only competes to be
    the judge's reference.
    """
    if problem.max_iter is None and problem.tol is None and rounds.n_blocks != "lepski":
        problem = replace(problem, max_iter=_ROUNDS_BEFORE_REFINING)
    rough = run_rounds(problem, rounds)
    judge = settings.judge(problem.sample, rough.theta)
    fit = refit(replace(problem, judge=judge, max_iter=None, tol=None), rounds.n_blocks == "chunks")
    return replace(
        fit,
        n_iter=rough.n_iter + fit.n_iter,
        history=rough.history + fit.history,
        n_blocks=rough.n_blocks,
        rounds_seed=rough.rounds_seed,
    )
