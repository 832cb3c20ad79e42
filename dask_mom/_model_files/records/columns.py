"""The records of a table's columns, and of the rows that a stream has sampled."""

from __future__ import annotations

import numpy as np

from dask_mom._design.design import Design
from dask_mom._findings.baseline import Baseline
from dask_mom._model_files.kinds import (
    COUNTS,
    FLAG,
    INTEGER,
    LABEL,
    NULL,
    NUMBER,
    TEXT,
    Apart,
    Array,
    Each,
    Kind,
    Record,
    Sizes,
)
from dask_mom._schema.chunk import Chunk, Coded, Layout
from dask_mom._schema.draw import Drawn
from dask_mom._schema.schema import Schema
from dask_mom._schema.stand_ins import StandIns
from dask_mom._schema.tally import Tally
from dask_mom._stream.reservoir import Reservoir


def _sizes(schema: Schema) -> Sizes:
    """The names that every shape after a model's schema may use."""
    sizes = {
        "features": len(schema.raw.layout.features),
        "numeric": len(schema.raw.layout.numeric),
        "coded": len(schema.raw.levels),
        "p": schema.raw.n_numeric,
        "width": schema.width,
        "slopes": schema.width - 1,
        "classes": len(schema.classes or ()),
        "outputs": schema.n_outputs,
        "size": schema.width * schema.n_outputs,
    }
    several = (schema.n_outputs,) if schema.n_outputs > 1 else ()
    return {name: (size,) for name, size in sizes.items()} | {"several": several}


def _schema_holds(schema: Schema) -> bool:
    if isinstance(design := schema.design, Design) and (
        design.raw.design is not None or design.layout() != (schema.layout, schema.levels)
    ):
        return False
    if (
        schema.stand_ins
        and not np.isin(schema.stand_ins.columns, range(schema.raw.n_numeric + 2)).all()
    ):
        return False
    return len(schema.names) == schema.width - 1 and bool((schema.spread > 0).all())


def _baseline_holds(baseline: Baseline) -> bool:
    named = {*baseline.dates, *baseline.repeats, *baseline.common, *baseline.familiar}
    return (
        named <= {*baseline.columns}
        and baseline.depth > 0
        and baseline.familiar.keys() == baseline.new_levels.keys()
        and {name: shares.shape[1] for name, shares in baseline.shares.items()}
        == {name: len(levels) for name, levels in baseline.common.items()}
    )


NAMES, LABELS = Each(TEXT), Each(LABEL)

LAYOUT = Record(
    "layout",
    Layout,
    features=NAMES,
    coded=NAMES,
    timestamps=NAMES,
    named=FLAG,
    target=TEXT | NULL,
    offset=TEXT | NULL,
    numbered=NAMES,
    width=INTEGER,
    weights=TEXT | NULL,
    flags=NAMES,
    holds=lambda layout: {*layout.coded, *layout.timestamps} <= {*layout.features},
)
DESIGN = Record(
    "design",
    Design,
    raw=Apart("schema"),
    formula=TEXT | NULL,
    bases=Each(Kind("an array", lambda value: isinstance(value, np.ndarray))),
    gaps=Each(INTEGER),
    holds=Design.is_whole,
)
STAND_INS = Record(
    "stand_ins",
    StandIns,
    columns=Array("codes", "iu"),
    low=Array("codes"),
    high=Array("codes"),
    values=Array("codes"),
)
SCHEMA = Record(
    "schema",
    Schema,
    layout=LAYOUT,
    centre=Array("built"),
    spread=Array("built"),
    indicator=Array("built", "b"),
    levels=Each(LABELS),
    classes=Each(LABEL, "classes") | NULL,
    fit_intercept=FLAG,
    class_weights=Array("classes") | NULL,
    weight_scale=NUMBER,
    design=DESIGN | NULL,
    stand_ins=STAND_INS | NULL,
    gives=_sizes,
    holds=_schema_holds,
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
    nulls=Array("files columns"),
    stuck=Array("files columns"),
    centre=Array("files columns"),
    spread=Array("files columns"),
    ordinary=Array("2 columns"),
    receipts=Array("receipts 3", "iu"),
    depth=INTEGER,
    places=Array("files", "iu"),
    path_dates=Array("files"),
    dates=Each(Array("files 2"), container=dict),
    repeats=Each(Array("files"), container=dict),
    common=Each(LABELS, container=dict),
    shares=Each(Array("files levels"), container=dict),
    familiar=Each(LABELS, container=dict),
    new_levels=Each(Array("files"), container=dict),
    residual=Array("m") | NULL,
    residual_range=NUMBER,
    holds=_baseline_holds,
)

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
    offset=Array("n") | NULL,
    omitted=("source", "first_row", "index", "ids", "carried", "cluster", "swallowed", "_census"),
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
