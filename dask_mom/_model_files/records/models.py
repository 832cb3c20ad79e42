"""The records of what a fit has learnt."""

from __future__ import annotations

import numpy as np

from dask_mom import _families as families
from dask_mom._covariance.groups import Group
from dask_mom._covariance.measures import Gauge
from dask_mom._covariance.model import Scatter
from dask_mom._covariance.shape import Shape
from dask_mom._covariance.tails import Tails
from dask_mom._fit.problem import Fit
from dask_mom._fit.weighting import Weighting
from dask_mom._inference.errors import Errors
from dask_mom._inference.noise import SCORES, RowNoise
from dask_mom._judge.amounts import Amounts
from dask_mom._judge.cells import Cells
from dask_mom._judge.judge import Judge
from dask_mom._judge.labels import Labels
from dask_mom._judge.residuals import Residuals
from dask_mom._judge.spread import Curve, Spread
from dask_mom._model_files.kinds import (
    DICT,
    FLAG,
    INTEGER,
    NULL,
    NUMBER,
    TEXT,
    Array,
    Each,
    Either,
    Record,
)
from dask_mom._model_files.records.columns import LABELS, PROFILE, RESERVOIR, SCHEMA
from dask_mom._pairwise.descent import Metric
from dask_mom._schema.schema import Schema
from dask_mom._screening.detection import ScatterJudge
from dask_mom._screening.linear import LinearJudge
from dask_mom._stream.pool import Pool
from dask_mom._stream.quadratic import Quadratic
from dask_mom._stream.state import Stream


def _covers_levels(arrays: tuple[np.ndarray, ...], schema: Schema, more: int = 0) -> bool:
    """Whether each array that is not empty has an entry for each level, and `more`."""
    pairs = zip(arrays, schema.levels, strict=False)
    return all(len(array) in (0, len(levels) + more) for array, levels in pairs)


def _judge_holds(judge: Judge) -> bool:
    target = getattr(judge.target, "logs", judge.target)
    spread, schema = getattr(target, "spread", Spread(1.0)), judge.schema
    return (
        len(spread.levels) in (0, len(schema.levels))
        and _covers_levels(spread.levels, schema)
        and all(-1 <= curve.column < schema.n_numeric for curve in spread.curves)
    )


def _scatter_holds(scatter: Scatter) -> bool:
    columns = np.arange(scatter.schema.n_numeric)
    scored = columns if scatter.scored is None else scatter.scored
    lines = [scatter.tails.centre, *(group.scale.centre for group in scatter.groups)]
    gauges = [scatter.gauge, *(group.gauge for group in scatter.groups)]
    lines += [gauge.damping for gauge in gauges if gauge]
    return (
        bool(np.isin(scored, columns).all())
        and all(len(line) == len(scored) for line in lines)
        and _covers_levels(scatter.rarity, scatter.schema, 1)
    )


THETA, HISTORY = Array("width several"), Each(DICT, container=list)

SHAPE = Record(
    "shape",
    Shape,
    centre=Array("m"),
    axes=Array("m k"),
    along=Array("k"),
    rest=NUMBER,
    gives=lambda shape: {"m": shape.centre.shape},
)

# Linear models

FAMILY = Either(
    Record("squared", families.Squared),
    Record("huber", families.Huber, threshold=NUMBER),
    Record("biweight", families.Biweight, threshold=NUMBER),
    Record("quantile", families.Quantile, quantile=NUMBER, width=NUMBER),
    Record("absolute", families.Absolute, quantile=NUMBER, width=NUMBER),
    Record("tweedie", families.Tweedie, power=NUMBER),
    Record("poisson", families.Poisson, power=NUMBER),
    Record("gamma", families.Gamma, power=NUMBER),
    Record("binomial", families.Binomial),
    Record("logistic", families.Logistic, noise=NUMBER),
    Record("hinge", families.Hinge, width=NUMBER),
    Record("perceptron", families.Perceptron, width=NUMBER),
)
CELLS = Record(
    "cells",
    Cells,
    centre=Array("p"),
    spread=Array("p"),
    straight=Array("2 p"),
    edge=Array("2 p"),
    limit=Array("2 p"),
)
CURVE = Record("curve", Curve, column=INTEGER, knots=Array("m"), factors=Array("m"))
SPREAD = Record("spread", Spread, scale=NUMBER, levels=Each(Array("m")), curves=Each(CURVE))
RESIDUALS = Record(
    "residuals",
    Residuals,
    spread=SPREAD,
    limits=Each(NUMBER, "2"),
    tie=NUMBER,
    span=Each(NUMBER, "2"),
    middle=NUMBER,
)
TARGET = Either(
    RESIDUALS,
    Record("amounts", Amounts, logs=RESIDUALS, zeros=FLAG, share=NUMBER, offsets=Each(NUMBER, "2")),
    Record(
        "labels",
        Labels,
        threshold=NUMBER,
        allowance=Array("classes"),
        gain=NUMBER,
        offsets=Array("classes") | NUMBER,
    ),
)
JUDGE = Record(
    "judge",
    Judge,
    schema=SCHEMA,
    theta=THETA,
    cells=CELLS,
    target=TARGET,
    known=Array("p"),
    vouches=FLAG,
    margin=NUMBER,
    codes=Each(NUMBER),
    holds=_judge_holds,
)
WEIGHTING = Record("weighting", Weighting, family=FAMILY, judge=JUDGE, bulk=FLAG)
FIT = Record(
    "fit",
    Fit,
    theta=THETA,
    converged=FLAG,
    n_iter=INTEGER,
    scale=NUMBER,
    history=HISTORY,
    weighting=WEIGHTING | NULL,
    n_set_aside=INTEGER,
    estimand=TEXT | NULL,
    rejected_chunks=Each(INTEGER),
    warnings=Each(TEXT),
    n_blocks=INTEGER | NULL,
    rounds_seed=INTEGER | NULL,
    escape=THETA | NULL,
    holds=lambda fit: np.isfinite(fit.theta).all(),
)
SCREENING = Record(
    "screening",
    LinearJudge,
    judge=JUDGE,
    family=FAMILY,
    theta=THETA,
    weighting=WEIGHTING | NULL,
    profile=PROFILE,
    shape=SHAPE | NULL,
)
ROW_NOISE = Record(
    "row_noise",
    RowNoise,
    slopes=Array("width"),
    span=Each(NUMBER, "2"),
    power=NUMBER,
    ends=Each(NUMBER, "2"),
    knots=Array("bands"),
    quantiles=Array(f"bands {len(SCORES)}"),
    at_ends=Array("2 bands"),
)
ERRORS = Record(
    "errors",
    Errors,
    values=Array("several width") | NULL,
    degrees=NUMBER,
    why_none=TEXT,
    final=FLAG,
    weighted=FLAG,
    deviance=NUMBER,
    dispersion=NUMBER,
    target_set_aside=NUMBER,
    own_degrees=Array("several width") | NULL,
    root=Array("reported rank") | NULL,
    notes=Each(TEXT),
    noise=ROW_NOISE | NULL,
    omitted=("widening",),
)

# Streams

QUADRATIC = Record(
    "quadratic",
    Quadratic,
    hessian=Array("size size"),
    linear=Array("size"),
    counts=Array("5"),
    classes=Array("classes"),
    attributes={"linear": "pull"},
)
POOL = Record(
    "pool",
    Pool,
    settled=QUADRATIC,
    recent=Each(QUADRATIC, "window"),
    runs=Each(Each(INTEGER, "2"), "window"),
    n_rejected=NUMBER,
)
STREAM = Record(
    "stream",
    Stream,
    classes=LABELS | NULL,
    schema=SCHEMA,
    fit=FIT,
    alpha=NUMBER,
    reservoir=RESERVOIR | NULL,
    pool=POOL | NULL,
    refitted_at=INTEGER,
    n_batches=INTEGER,
    earlier_theta=THETA | NULL,
    earlier_rows=INTEGER,
    n_dropped=INTEGER,
    holds=lambda stream: stream.fit.weighting is not None,
)

# The detector and the metric learner

TAILS = Record(
    "tails", Tails, centre=Array("q"), scale=Array("2 q"), bend=Array("2 q"), ties=Array("q")
)
GAUGE = Record(
    "gauge",
    Gauge,
    shape=SHAPE,
    allowance=NUMBER,
    damping=Array("m"),
    calibration=TAILS,
    discount=NUMBER,
    stretch=Array("2 m") | NULL,
)
SCATTER = Record(
    "scatter",
    Scatter,
    schema=SCHEMA,
    tails=TAILS,
    gauge=GAUGE | NULL,
    rarity=Each(Array("levels"), "coded"),
    scored=Array("m", "iu") | NULL,
    positive=Array("m", "b") | NULL,
    groups=Each(Record("group", Group, scale=TAILS, gauge=GAUGE)),
    holds=_scatter_holds,
)
DETECTION = Record("detection", ScatterJudge, scatter=SCATTER, profile=PROFILE, threshold=NUMBER)
METRIC = Record(
    "metric",
    Metric,
    theta=Array("width k"),
    n_blocks=INTEGER,
    n_iter=INTEGER,
    set_aside=NUMBER,
    history=HISTORY,
)
