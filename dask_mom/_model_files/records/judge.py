"""The records of the judge. They hold numbers, bounds and common labels, and no rule."""

from __future__ import annotations

import numpy as np

from dask_mom._judge import causes
from dask_mom._judge.classes import Classes
from dask_mom._judge.conditional import Conditionals, Predictors, Ratio, TermLine
from dask_mom._judge.judge import Found, Judge
from dask_mom._judge.marginal import Scale
from dask_mom._model_files.kinds import (
    FLAG,
    INTEGER,
    NULL,
    NUMBER,
    TEXT,
    Apart,
    Array,
    Each,
    Either,
    Record,
)
from dask_mom._model_files.records.columns import LABELS, NAMES, STAND_INS


def _laws_hold(laws: Conditionals) -> bool:
    return (
        len(laws.response.origin) == len(laws.columns)
        and laws.slopes.shape[1] == laws.predictors.width
    )


def _judge_holds(judge: Judge) -> bool:
    """Whether its parts fit its columns."""
    schema, p = judge.schema, judge.schema.n_numeric
    numbers = [np.r_[law.columns, law.predictors.columns] for law in judge.laws]
    numbers += [np.array(cause.columns) for cause in judge.causes if not cause.coded]
    line = None if judge.target is None else judge.target.line
    return (
        judge.limits.shape[1] == len(judge.scale.origin) == p + 2
        and all(((own >= 0) & (own < p + 2)).all() for own in numbers)
        and all(0 <= c.column - p - 2 < len(schema.levels) for c in judge.causes if c.coded)
        and (line is None or line.shape == schema.empty().shape)
    )


SCALE = Record(
    "scale", Scale, origin=Array("q"), unit=Array("q"), centre=Array("q"), spread=Array("q")
)
PREDICTORS = Record(
    "predictors",
    Predictors,
    columns=Array("inputs", "iu"),
    scale=SCALE,
    curved=FLAG,
    levels=Each(LABELS, "coded"),
    holds=lambda predictors: len(predictors.scale.origin) == len(predictors.columns),
)
LINE = Array("line several")
TERM_LINE = Record(
    "term_line",
    TermLine,
    schema=Apart("schema"),
    theta=Array("width several"),
)
CONDITIONALS = Record(
    "conditionals",
    Conditionals,
    columns=Array("laws", "iu"),
    response=SCALE,
    predictors=PREDICTORS,
    slopes=Array("laws terms"),
    deviation=Array("laws"),
    widening=Array("laws terms"),
    limits=Array("2 laws"),
    bands=Array("2 laws"),
    masses=Array("laws"),
    line=LINE | NULL,
    known=Array("p") | NULL,
    weight=NUMBER,
    terms=TERM_LINE | NULL,
    precision=Array("inputs inputs") | NULL,
    holds=_laws_hold,
)
CLASSES = Record(
    "classes", Classes, line=LINE, allowance=Array("classes"), limit=NUMBER, terms=TERM_LINE | NULL
)
RATIO = Record("ratio", Ratio, sizes=CONDITIONALS, cut=NUMBER, bound=NUMBER)
FILE = Record(
    "file",
    causes.File,
    column=INTEGER,
    source=TEXT,
    n_rows=INTEGER,
    first=INTEGER,
    checksum=INTEGER,
)
CAUSE = Either(
    Record("code", causes.Code, column=INTEGER, code=NUMBER, above=FLAG, doubtful=FLAG),
    Record("factor", causes.Factor, column=INTEGER, factor=NUMBER, ratio=RATIO),
    Record("sign", causes.Sign, column=INTEGER),
    Record("swap", causes.Swap, column=INTEGER, smaller=INTEGER),
    Record("spelling", causes.Spelling, column=INTEGER, usual=NAMES, closed=FLAG, others=NAMES),
    Record(
        "dependency",
        causes.Dependency,
        column=INTEGER,
        given=INTEGER,
        keys=Each(TEXT, "keys"),
        labels=Each(TEXT, "keys"),
    ),
    Record("far", causes.Far, column=INTEGER, low=NUMBER, high=NUMBER, ratio=RATIO | NULL),
    FILE,
)
FOUND = Record("found", Found, column=TEXT, cause=TEXT, value=NUMBER, n_rows=INTEGER, message=TEXT)
JUDGE = Record(
    "judge",
    Judge,
    schema=Apart("schema"),
    scale=SCALE,
    limits=Array("2 numbers"),
    causes=Each(CAUSE),
    target=CONDITIONALS | CLASSES | NULL,
    features=CONDITIONALS | NULL,
    stand_ins=STAND_INS | NULL,
    lenient=FLAG,
    distance=NUMBER,
    found=Each(FOUND),
    holds=_judge_holds,
)
