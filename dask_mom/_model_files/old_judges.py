"""Turns the judges of format versions 1 and 2 into today's record.

Their limits and their lines carry over as they are. Their curves have another form today, so those
are fitted anew, to rows that are drawn from the old record. The old records come as namespaces.
"""

from __future__ import annotations

from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np

from dask_mom._families import Gamma, Logistic, Poisson, Squared
from dask_mom._fit.reference import Reference
from dask_mom._judge.causes import Cause, Code, Far, Spelling
from dask_mom._judge.cells import Cells
from dask_mom._judge.classes import Classes
from dask_mom._judge.conditional import Conditionals, Predictors, TermLine
from dask_mom._judge.evidence import Evidence
from dask_mom._judge.judge import THRESHOLD, Judge
from dask_mom._judge.learn import cell_schema
from dask_mom._judge.marginal import Marginal, Scale, scale_of
from dask_mom._judge.regression import ROWS
from dask_mom._judge.relations import on_scores
from dask_mom._judge.verdicts import joint_scores
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema

_LOG = Scale(np.zeros(1), np.array([2e-30]), np.array([np.log(1e30)]), np.ones(1))
_MAX_DRAWN = 512  # columns; a wider judge keeps its limits on single columns alone


def reference_of(old: Any) -> Reference:
    """Of a linear model's judge."""
    schema, cells, target = cell_schema(old.schema), old.cells, old.target
    p, residuals = schema.n_numeric, getattr(target, "logs", target)
    scale = Scale.straight(np.r_[cells.centre, 0.0, 0.0], np.r_[cells.spread, 1.0, 1.0])
    limits = np.outer([-1, 1], np.full(p + 2, np.inf))
    limits[:, :p] = cells.centre + cells.limit * [[-1], [1]]
    if schema.classes is not None:
        offsets = np.broadcast_to(target.offsets, len(schema.classes))
        shift = offsets if old.theta.ndim > 1 else offsets[1] - offsets[0]
        line, terms = _line(old.schema, target.gain * old.theta, shift)
        judge = Judge(
            schema, scale, limits, (), Classes(line, target.allowance, target.threshold, terms)
        )
        return Reference(judge, old.schema, Logistic(), old.theta, 1.0)
    is_log = residuals is not target
    # Positive targets followed a share of the offset, where today's line has all of it.
    shift = (
        (target.share - 1) * np.nan_to_num(np.mean(target.offsets))
        if is_log and target.share < 1
        else 0.0
    )
    law = _law(schema, old, residuals, *_line(old.schema, old.theta, shift))
    if is_log:
        law = replace(law, response=_LOG, masses=np.zeros(1))
    scale.origin[p] = law.response.values(np.array([[residuals.middle]]))[0, 0]
    causes: list[Cause] = [Code(p, code, bool(code > scale.origin[p])) for code in old.codes]
    if not old.vouches:
        causes += [Far(j, *limits[:, j].tolist()) for j in range(p)]
    family = Squared() if not is_log else Poisson() if target.zeros else Gamma()
    judge = Judge(schema, scale, limits, tuple(causes), law)
    return Reference(judge, old.schema, family, old.theta, residuals.spread.scale)


def _line(model: Schema, theta: np.ndarray, shift: Any) -> tuple[np.ndarray, TermLine | None]:
    """The model's `theta`, plus `shift`, as a line in the cells. Under a formula that is the secant
    at the centre, and the terms come with it."""
    schema, p = cell_schema(model), model.raw.n_numeric
    line, theta = schema.empty(), np.array(theta, dtype=np.float64)
    theta[-1] = model.one * theta[-1] + shift
    if model.design is None or not getattr(model.design, "formula", None):
        line[:-1] = theta[: len(line) - 1]
        line[-1] = theta[-1] + (schema.centre - model.shift) / model.spread @ theta[:p]
        return line, None
    terms = TermLine(model, theta)
    probes = schema.centre + np.eye(p + 1, p) * schema.spread
    slots = np.full((len(schema.levels), p + 1), -1, dtype=np.int32)
    eta = terms.predict(Rows(schema, probes, slots, np.empty(0)))
    line[:p], line[-1] = eta[:p] - eta[p], eta[p]
    return line, terms


def _law(
    schema: Schema, old: Any, residuals: Any, line: np.ndarray, terms: TermLine | None
) -> Conditionals:
    spread, p = residuals.spread, schema.n_numeric
    columns = np.arange(p if spread.curves and p <= _MAX_DRAWN else 0)
    scale = Scale.straight(old.cells.centre[columns], old.cells.spread[columns])
    # Under a formula, the stored levels and columns were those of its terms.
    factors = spread.levels[: len(schema.levels)] if terms is None else ()
    levels = [
        tuple(np.array(own, object)[f != 1]) for own, f in zip(schema.levels, factors, strict=False)
    ]
    predictors = Predictors(columns, scale, True, tuple(levels) or ((),) * len(schema.levels))
    widening, slack = np.zeros(predictors.width), 1.0
    widening[predictors.n_numbers : -1] = np.log(
        np.concatenate([[], *(f[f != 1] for f in factors)])
    )
    if len(columns):
        rng = np.random.default_rng(0)
        x = old.cells.centre + old.cells.spread * rng.standard_normal((ROWS, p))
        x[:, schema.indicator] = rng.integers(2, size=(ROWS, schema.indicator.sum()))
        cells = _cells(schema, x)
        rows = cells.rows if terms is None else terms.expanded(cells.rows)
        eta, built = rows.predict(line if terms is None else terms.theta), rows.densified().numeric
        drivers = (eta if curve.column < 0 else built[:, curve.column] for curve in spread.curves)
        logs = sum(
            np.log(np.interp(own, c.knots, c.factors))
            for own, c in zip(drivers, spread.curves, strict=True)
        )
        design = np.vstack([predictors.terms(cells).numbers, np.ones(ROWS)])
        slopes = np.linalg.lstsq(design.T, logs)[0]
        widening[: predictors.n_numbers], widening[-1] = slopes[:-1], slopes[-1]
        slack = float(np.exp(np.std(logs - slopes @ design)))
    return Conditionals(
        np.array([p]),
        Scale.straight(np.zeros(1), np.ones(1)),
        predictors,
        np.zeros((1, predictors.width)),
        np.array([spread.scale]),
        widening[None],
        slack * np.array(residuals.limits)[:, None],
        np.full((2, 1), np.nan),
        np.array([residuals.tie]),
        line,
        old.known,
        terms=terms,
    )


def _cells(schema: Schema, x: np.ndarray) -> Cells:
    return Cells(Rows(schema, x, np.full((len(schema.levels), len(x)), -1, np.int32), np.empty(0)))


def detector_of(old: Any) -> Judge:
    """Of a detector's scatter."""
    schema, gauge = cell_schema(old.schema), old.gauge
    p = schema.n_numeric
    scored = np.arange(p) if old.scored is None else old.scored
    scale = Scale.straight(np.r_[schema.centre, 0.0, 0.0], np.r_[schema.spread, 1.0, 1.0])
    limits = np.outer([-1, 1], np.full(p + 2, np.inf))
    closed = [
        j for j, scores in enumerate(old.rarity, p + 2) if len(scores) and scores[-1] > THRESHOLD
    ]
    judge = Judge(schema, scale, limits, tuple(Spelling(j, (), True) for j in closed))
    if gauge is None:
        return judge
    stretch = np.ones((2, len(scored))) if gauge.stretch is None else gauge.stretch
    limits[:, scored] = _original(old.tails, (THRESHOLD + gauge.allowance) * stretch * [[-1], [1]])
    shares = (np.arange(200) + 0.5) / 200
    points = _original(old.tails, np.array([[NormalDist().inv_cdf(share)] for share in shares]))
    own = scale_of([Marginal(column) for column in points.T])
    scale.origin[scored], scale.unit[scored] = own.origin, own.unit
    scale.centre[scored], scale.spread[scored] = own.centre, own.spread
    return _with_relations(judge, old, scored) if 1 < len(scored) <= _MAX_DRAWN else judge


def _with_relations(judge: Judge, old: Any, scored: np.ndarray) -> Judge:
    """Their limits are the old ones, or as much wider as the drawn rows need."""
    rng, gauge, schema = np.random.default_rng(0), old.gauge, judge.schema
    groups = [_original(g.scale, _drawn(g.gauge.shape, ROWS // 16, rng)) for g in old.groups]
    z = np.vstack([_drawn(gauge.shape, ROWS, rng), *groups])
    x = np.tile(schema.centre, (len(z), 1))
    x[:, scored] = _original(old.tails, z)
    if groups:
        judge.limits[0, scored] = np.minimum(judge.limits[0, scored], x[ROWS:, scored].min(axis=0))
        judge.limits[1, scored] = np.maximum(judge.limits[1, scored], x[ROWS:, scored].max(axis=0))
    coded = range(schema.n_numeric + 2, schema.n_numeric + 2 + len(schema.levels))
    evidence = Evidence(_cells(schema, x[:ROWS]), scored, ROWS, coded)
    laws, cells = on_scores(evidence, evidence.regression, scored), _cells(schema, x)
    given, distance, _ = np.maximum(
        _original(gauge.calibration, np.full((1, 3), THRESHOLD))[0], THRESHOLD
    )
    drawn = np.nanmax(np.abs(laws.residuals(cells)), axis=1)
    limits = np.fmax((given + gauge.allowance) / np.maximum(gauge.damping, 1e-6), drawn)
    judge = replace(judge, features=replace(laws, limits=np.array([limits, limits])))
    return replace(judge, distance=float(max(distance, joint_scores(judge, cells).max())))


def _drawn(shape: Any, n: int, rng: np.random.Generator) -> np.ndarray:
    """From the normal law that has the variances `along` on its `axes`, and `rest` across them."""
    noise, rest = rng.standard_normal((n, len(shape.centre))), np.sqrt(shape.rest)
    along = noise @ shape.axes * (np.sqrt(shape.along) - rest)
    return np.asarray(shape.centre + rest * noise + along @ shape.axes.T)


@np.errstate(over="ignore")
def _original(tails: Any, z: np.ndarray) -> np.ndarray:
    """The values that have these normal scores. Each side had Tukey's g curve."""
    bend, scale = (np.where(z > 0, sides[1], sides[0]) for sides in (tails.bend, tails.scale))
    bend = np.maximum(bend, 1e-9)
    return np.asarray(tails.centre + np.copysign(scale * np.expm1(bend * np.abs(z)) / bend, z))
