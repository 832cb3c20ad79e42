"""The records of the current format version. docs/model-files.md says what they mean.

The tags and the fields' names are the format. If a class renames a field, the record keeps its
name, and maps it in `attributes`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import dask_mom
from dask_mom import _families as families
from dask_mom._covariance.groups import Group
from dask_mom._covariance.measures import Gauge
from dask_mom._covariance.model import Scatter
from dask_mom._covariance.shape import Shape
from dask_mom._covariance.tails import Tails
from dask_mom._findings.baseline import Baseline
from dask_mom._fit.problem import Fit
from dask_mom._fit.weighting import Weighting
from dask_mom._inference.sandwich import Errors
from dask_mom._judge.cells import Cells
from dask_mom._judge.judge import Judge
from dask_mom._judge.labels import Labels
from dask_mom._judge.residuals import Residuals
from dask_mom._judge.spread import Curve, Spread
from dask_mom._model_files.kinds import (
    COUNTS,
    DICT,
    FLAG,
    INTEGER,
    LABEL,
    NULL,
    NUMBER,
    TEXT,
    Array,
    Each,
    Either,
    Estimator,
    Record,
    Sizes,
)
from dask_mom._pairwise.descent import Metric
from dask_mom._schema.chunk import Chunk, Coded, Layout
from dask_mom._schema.draw import Drawn
from dask_mom._schema.schema import Schema
from dask_mom._schema.tally import Tally
from dask_mom._screening.detection import ScatterJudge
from dask_mom._screening.linear import LinearJudge
from dask_mom._screening.profile import Profile
from dask_mom._stream.pool import Pool
from dask_mom._stream.quadratic import Quadratic
from dask_mom._stream.reservoir import Reservoir
from dask_mom._stream.state import Stream


def _sizes(schema: Schema) -> Sizes:
    """The names that every shape after a model's schema may use."""
    sizes = {
        "features": len(schema.layout.features),
        "numeric": len(schema.layout.numeric),
        "coded": len(schema.levels),
        "p": schema.n_numeric,
        "width": schema.width,
        "slopes": schema.width - 1,
        "classes": len(schema.classes or ()),
        "outputs": schema.n_outputs,
        "size": schema.width * schema.n_outputs,
    }
    several = (schema.n_outputs,) if schema.n_outputs > 1 else ()
    return {name: (size,) for name, size in sizes.items()} | {"several": several}


def _covers_levels(arrays: tuple[np.ndarray, ...], schema: Schema, more: int = 0) -> bool:
    """Whether each array that is not empty has an entry for each level, and `more`."""
    pairs = zip(arrays, schema.levels, strict=False)
    return all(len(array) in (0, len(levels) + more) for array, levels in pairs)


def _judge_holds(judge: Judge) -> bool:
    spread, schema = getattr(judge.target, "spread", Spread(1.0)), judge.schema
    return (
        len(spread.levels) in (0, len(schema.levels))
        and _covers_levels(spread.levels, schema)
        and all(-1 <= curve.column < schema.n_numeric for curve in spread.curves)
    )


def _scatter_holds(scatter: Scatter) -> bool:
    columns = np.arange(scatter.schema.n_numeric)
    scored = columns if scatter.scored is None else scatter.scored
    lines = [scatter.tails.centre, *(group.scale.centre for group in scatter.groups)]
    lines += [part.gauge.damping for part in (scatter, *scatter.groups) if part.gauge]
    return (
        bool(np.isin(scored, columns).all())
        and all(len(line) == len(scored) for line in lines)
        and _covers_levels(scatter.rarity, scatter.schema, 1)
    )


NAMES, LABELS = Each(TEXT), Each(LABEL)
THETA, HISTORY = Array("width several"), Each(DICT, container=list)

# Columns

LAYOUT = Record(
    "layout",
    Layout,
    features=NAMES,
    coded=NAMES,
    timestamps=NAMES,
    named=FLAG,
    target=TEXT | NULL,
    holds=lambda layout: {*layout.coded, *layout.timestamps} <= {*layout.features},
)
SCHEMA = Record(
    "schema",
    Schema,
    layout=LAYOUT,
    centre=Array("p"),
    spread=Array("p"),
    indicator=Array("p", "b"),
    levels=Each(LABELS),
    classes=Each(LABEL, "classes") | NULL,
    fit_intercept=FLAG,
    class_weights=Array("classes") | NULL,
    weight_scale=NUMBER,
    gives=_sizes,
    holds=lambda schema: len(schema.names) == schema.width - 1 and (schema.spread > 0).all(),
)
PROFILE = Record(
    "profile", Profile, quartiles=Array("3 m"), step=Array("m"), steady=Array("m", "b")
)
BASELINE = Record(
    "baseline",
    Baseline,
    columns=Each(TEXT, "columns"),
    input_columns=NAMES,
    roles=Each(TEXT, container=dict),
    by_file=FLAG,
    n_empty=INTEGER,
    rows=Array("files", "iuf"),
    duplicates=Array("files"),
    checksums=Array("files 2", "iu"),
    nulls=Array("files columns"),
    stuck=Array("files columns"),
    centre=Array("files columns"),
    spread=Array("files columns"),
    ordinary=Array("2 columns"),
    familiar=Each(LABELS, container=dict),
    new_levels=Each(Array("files"), container=dict),
    residual=Array("m") | NULL,
    residual_range=NUMBER,
    holds=lambda baseline: baseline.familiar.keys() == baseline.new_levels.keys(),
)

# Linear models

FAMILY = Either(
    Record("squared", families.Squared),
    Record("huber", families.Huber, threshold=NUMBER),
    Record("biweight", families.Biweight, threshold=NUMBER),
    Record("quantile", families.Quantile, quantile=NUMBER, width=NUMBER),
    Record("absolute", families.Absolute, quantile=NUMBER, width=NUMBER),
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
TARGET = Either(
    Record(
        "residuals",
        Residuals,
        spread=SPREAD,
        limits=Each(NUMBER, "2"),
        tie=NUMBER,
        span=Each(NUMBER, "2"),
    ),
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
)
ERRORS = Record(
    "errors", Errors, values=Array("several width") | NULL, degrees=NUMBER, why_none=TEXT
)

# Streams

CODED = Record(
    "coded",
    Coded,
    codes=Array("n", "iu"),
    labels=LABELS,
    holds=lambda coded: ((coded.codes >= -1) & (coded.codes < len(coded.labels))).all(),
)
ROWS = Record(
    "rows",
    Chunk,
    numeric=Array("n numeric", csr=True),
    coded=Each(CODED, "coded"),
    target=Array("n") | CODED,
    weights=Array("n") | NULL,
    omitted=("source", "first_row", "index", "ids", "carried"),
    gives=lambda rows: {"n": (len(rows),)},
)
SAMPLE = Record(
    "sample",
    Drawn,
    rows=ROWS,
    keys=Array("n", "iuf"),
    origins=Array("n 3", "iu"),
    attributes={"rows": "chunk"},
)
COLUMN_COUNTS = Record(
    "counts",
    Tally,
    n_rows=INTEGER,
    n_dropped=INTEGER,
    missing=COUNTS,
    unusual=Array("numeric", "iuf"),
    first=Array("numeric"),
    varied=Array("numeric", "b"),
    levels=Each(COUNTS, "coded"),
    classes=COUNTS,
    class_totals=COUNTS,
    nonzero_targets=INTEGER,
    total_weight=NUMBER,
    gaps=COUNTS,
    crowded=Each(INTEGER),
)
RESERVOIR = Record(
    "reservoir",
    Reservoir,
    layout=LAYOUT,
    counts=COLUMN_COUNTS,
    sample=SAMPLE,
    attributes={"counts": "tally", "sample": "drawn"},
)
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
SHAPE = Record(
    "shape",
    Shape,
    centre=Array("m"),
    axes=Array("m k"),
    along=Array("k"),
    rest=NUMBER,
    gives=lambda shape: {"m": shape.centre.shape},
)
GAUGE = Record(
    "gauge",
    Gauge,
    shape=SHAPE,
    allowance=NUMBER,
    damping=Array("m"),
    calibration=TAILS,
    discount=NUMBER,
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

# Estimators


def _estimator(name: str, **fields: Any) -> Estimator:
    """A field that does not end in an underscore is a private attribute."""
    fields |= {
        "n_features_in_": INTEGER,
        "feature_names_in_": Array("features", "O") | NULL,
        "n_passes_": INTEGER,
    }
    unset = ("feature_names_in_", "classes_", "best_estimator_", "baseline", "stream", "output")
    private = {key: f"_{key}" for key in fields if not key.endswith("_")}
    private["output"] = "_sklearn_output_config"  # where `set_output` leaves its choice
    return Estimator(getattr(dask_mom, name), unset, attributes=private, **fields)


_CLASSES = Array("classes", "biufUO")
_TABLE = {"schema": SCHEMA, "baseline": BASELINE | NULL, "n_rows_": INTEGER, "n_dropped_": INTEGER}
_LINEAR = _TABLE | {
    "fit": FIT,
    "judge": SCREENING,
    "errors": ERRORS,
    "stream": STREAM | NULL,
    "coef_names_": Each(TEXT, "slopes", list),
    "alpha_": NUMBER,
    "scale_": NUMBER,
    "n_iter_": INTEGER,
    "converged_": FLAG,
    "history_": HISTORY,
    "rejected_chunks_": Each(INTEGER, container=list),
    "n_set_aside_": INTEGER,
    "n_blocks_": INTEGER | NULL,
}
_REGRESSION = _LINEAR | {"coef_": Array("slopes"), "intercept_": NUMBER, "estimand_": TEXT | NULL}
LINEAR_MODEL = Either(
    _estimator("MOMRegressor", **_REGRESSION),
    _estimator("MOMLasso", **_REGRESSION),
    _estimator(
        "MOMClassifier",
        **_LINEAR,
        coef_=Array("outputs slopes"),
        intercept_=Array("outputs"),
        classes_=_CLASSES,
    ),
)
MODEL = Either(
    *LINEAR_MODEL.kinds,
    _estimator(
        "MOMSearchCV",
        best_estimator_=LINEAR_MODEL | NULL,
        cv_results_=DICT,
        best_params_=DICT,
        best_index_=INTEGER,
        best_score_=NUMBER,
        n_splits_=INTEGER,
        n_test_blocks_=INTEGER,
        classes_=_CLASSES | NULL,
    ),
    _estimator(
        "MOMOutlierDetector",
        **_TABLE,
        judge=DETECTION,
        threshold_=NUMBER,
        offset_=NUMBER,
        location_=Array("p"),
    ),
    _estimator(
        "MOMMetricLearner",
        **_TABLE,
        metric=METRIC,
        output=Each(TEXT, container=dict) | NULL,
        classes_=_CLASSES,
        components_=Array("k slopes"),
        coef_names_=Array("slopes", "O"),
        n_blocks_=INTEGER,
        n_iter_=INTEGER,
        history_=HISTORY,
    ),
)
