"""The records of what a fit has learnt."""

from __future__ import annotations

import numpy as np

from dask_mom import _families as families
from dask_mom._fit.problem import Fit
from dask_mom._fit.reference import Reference
from dask_mom._fit.weighting import Weighting
from dask_mom._inference.errors import Errors
from dask_mom._inference.noise import SCORES, RowNoise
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
from dask_mom._model_files.records.columns import LABELS, RESERVOIR, SCHEMA
from dask_mom._model_files.records.judge import FILE, JUDGE
from dask_mom._pairwise.descent import Metric
from dask_mom._screening.detection import Detection
from dask_mom._screening.linear import LinearJudge
from dask_mom._stream.pool import Pool
from dask_mom._stream.quadratic import Quadratic
from dask_mom._stream.state import Stream

THETA, HISTORY = Array("width several"), Each(DICT, container=list)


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
REFERENCE = Record(
    "reference",
    Reference,
    schema=SCHEMA,
    judge=JUDGE,
    family=FAMILY,
    theta=THETA,
    scale=NUMBER,
    omitted=("token",),
    holds=lambda reference: reference.judge.schema.layout == reference.schema.raw.layout,
)
WEIGHTING = Record("weighting", Weighting, family=FAMILY, reference=REFERENCE, bulk=FLAG)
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
    reference=REFERENCE,
    family=FAMILY,
    theta=THETA,
    weighting=WEIGHTING | NULL,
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
    recent=Each(FILE, "batches"),
    numbers=Each(INTEGER, "batches"),
    lost=Each(FILE),
    holds=lambda stream: stream.fit.weighting is not None,
)

# The detector and the metric learner

DETECTION = Record("detection", Detection, judge=JUDGE, threshold=NUMBER)
METRIC = Record(
    "metric",
    Metric,
    theta=Array("width k"),
    n_blocks=INTEGER,
    n_iter=INTEGER,
    set_aside=NUMBER,
    history=HISTORY,
)
