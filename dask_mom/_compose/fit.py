"""A fit is a composition: a judge of rows, MOM rounds if asked for, then the classical refit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dask_mom._compose.vote import hold_vote, outvoted_files
from dask_mom._engine.data import Data
from dask_mom._errors import DataError
from dask_mom._events import emit
from dask_mom._families import Family
from dask_mom._fit.diagnostics import diagnose
from dask_mom._fit.geometry import weighted_spreads
from dask_mom._fit.problem import Fit, Problem
from dask_mom._fit.reference import Reference, fit_reference
from dask_mom._fit.refit import refit
from dask_mom._fit.sieve import Sifted
from dask_mom._fit.views import Mended
from dask_mom._judge.causes import File
from dask_mom._judge.judge import Judge
from dask_mom._judge.learn import Trust, learn_judge, trusted_columns
from dask_mom._judge.verdicts import with_files
from dask_mom._mom import RoundSettings, run_rounds
from dask_mom._penalties import ElasticNet
from dask_mom._schema.sample import Sample
from dask_mom._schema.schema import Schema
from dask_mom._tuning.alpha import choose_alpha

_ROUNDS_BEFORE_REFINING = 10  # they cost two passes each, and need only find the basin
_LARGEST = 1e140  # a typical target, whose squares still add up


class Judged(NamedTuple):
    """A table as its judge leaves it: without the outvoted chunks, and with stand-ins."""

    data: Data
    sample: Sample
    reference: Reference
    outvoted: tuple[int, ...] = ()  # the chunks' numbers
    files: tuple[File, ...] = ()  # what they are known by


@dataclass(frozen=True)
class Settings:
    """An estimator's parameters, checked and resolved."""

    family: Family
    trust: Trust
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

    def weighted_units(self, sample: Sample, reference: Reference) -> np.ndarray:
        """`units` under which a whole weight acts as so many copies of its row."""
        units = self.units(sample.rows.schema)
        if not self.standardize or sample.rows.weights is None:
            return units
        return units * weighted_spreads(sample, reference.kept(sample.rows))

    def judge(self, sample: Sample, *handed: np.ndarray) -> Judge:
        emit("start")
        if np.median(np.abs(sample.rows.target)) > _LARGEST:
            raise DataError(f"Most targets exceed {_LARGEST:g}, too large to square. Rescale them.")
        trusted = trusted_columns(self.trust, sample.rows.schema.raw)
        return learn_judge(sample, self.seed, trusted, handed=handed)

    def problem(self, data: Data, sample: Sample, reference: Reference, alpha: float) -> Problem:
        units = self.weighted_units(sample, reference) if alpha else self.units(data.schema)
        penalty = ElasticNet.of(alpha, self.l1_ratio, units)
        limits = self.seed, self.estimand, self.max_iter, self.tol
        return Problem(data, sample, self.family, penalty, reference, *limits)


@np.errstate(all="ignore")  # a bad row may overflow, and then counts as infinitely far
def judge_table(
    data: Data, sample: Sample, settings: Settings, vote: bool = False, may_read: bool = True
) -> Judged:
    """With `vote`, the chunks are MOM blocks. Unless `may_read`, the sample speaks for them."""
    judge, rest = settings.judge(sample), sample
    outvoted: tuple[int, ...] = ()
    if vote:
        judge, rest, outvoted = hold_vote(data, sample, judge, settings.judge, may_read)
    files = outvoted_files(data, sample, judge.schema, outvoted) if outvoted else []
    schema = replace(sample.rows.schema, stand_ins=judge.stand_ins)
    rest = replace(rest, rows=rest.rows.mended(schema))
    reference = fit_reference(rest, settings.family, judge, settings.seed)
    # Where rows with codes are set aside anyway, passes need not mend them.
    seen = schema if judge.uses_stand_ins or not settings.refine else data.schema
    return Judged(Mended(data, seen, outvoted), rest, reference, outvoted, tuple(files))


def fit_table(
    judged: Judged,
    settings: Settings,
    sifted: Sifted | None = None,
    drawn: tuple[Data, Any] | None = None,
) -> tuple[Fit, Reference, float]:
    """The fit, the reference that knows its bad rows, and the `alpha` that it used. `sifted` and
    `drawn` are what a scan's sieve has left."""
    (data, sample, reference, outvoted, files), alpha = judged, settings.alpha
    if alpha is None:
        emit("alpha")
        unpenalised = settings.problem(data, sample, reference, 0.0)
        units = settings.weighted_units(sample, reference)
        alpha = choose_alpha(unpenalised, settings.l1_ratio, units)
    problem = settings.problem(data, sample, reference, alpha)
    if settings.rounds is None:
        rest = sifted and not outvoted and replace(sifted, rest=Mended(sifted.rest, data.schema))
        fit = refit(replace(problem, sifted=rest or None))
    else:
        # The rounds draw their blocks from all chunks, and outvote the bad ones by themselves.
        whole = replace(problem, data=data.whole()) if isinstance(data, Mended) else problem
        whole = replace(whole, drawn=drawn and (Mended(drawn[0], data.schema), drawn[1]))
        fit = (
            _refined(whole, problem, settings)
            if settings.refine
            else run_rounds(whole, settings.rounds)
        )
    if not np.isfinite(fit.theta).all():
        raise DataError(
            "The fit overflowed. Look for values near the limits of floating point, and rescale "
            "their columns."
        )
    if fit.weighting is None:
        return fit, reference, alpha
    reference = fit.weighting.reference
    reference = replace(reference, judge=with_files(reference.judge, files))
    fit = replace(
        fit,
        warnings=(*diagnose(problem, fit), *fit.warnings),
        weighting=replace(fit.weighting, reference=reference),
        rejected_chunks=outvoted,
        n_set_aside=fit.n_set_aside + sum(file.n_rows for file in files),
    )
    return fit, reference, alpha


@np.errstate(all="ignore")
def _refined(whole: Problem, problem: Problem, settings: Settings) -> Fit:
    """`max_iter` and `tol` are for the rounds. The refit has the last word on warnings.

    Rounds with too few blocks for the bad rows end anywhere, so their result only competes to be
    the start of the judge's line.
    """
    rounds, reference, sample = settings.rounds, problem.reference, problem.sample
    assert rounds is not None
    if whole.max_iter is None and whole.tol is None and rounds.n_blocks != "lepski":
        whole = replace(whole, max_iter=_ROUNDS_BEFORE_REFINING)
    rough, schema = run_rounds(whole, rounds), reference.schema
    if schema.design is None and schema.fit_intercept and not schema.classes:
        judge = replace(settings.judge(sample, rough.theta), stand_ins=schema.stand_ins)
        reference = fit_reference(sample, settings.family, judge, settings.seed)
    fit = refit(replace(problem, reference=reference, max_iter=None, tol=None))
    return replace(
        fit,
        n_iter=rough.n_iter + fit.n_iter,
        history=rough.history + fit.history,
        n_blocks=rough.n_blocks,
        rounds_seed=rough.rounds_seed,
    )
