"""Learning a judge from a table's sample."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dask_mom._judge.causes import CAUSES, Cause, Code, Far
from dask_mom._judge.cells import Cells, off_centre
from dask_mom._judge.classes import Classes, learn_classes
from dask_mom._judge.conditional import CLIP, Conditionals
from dask_mom._judge.evidence import Evidence
from dask_mom._judge.judge import Judge
from dask_mom._judge.marginal import Marginal, Scale
from dask_mom._judge.regression import ROWS
from dask_mom._judge.relations import learn_features, learn_target
from dask_mom._judge.tails import CORE, FEWEST, GROSS, ends
from dask_mom._judge.verdicts import column_names, distance_limit, with_findings
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.draw import MAX_VALUES
from dask_mom._schema.sample import Sample
from dask_mom._schema.schema import Schema
from dask_mom._schema.stand_ins import StandIns

#: "all", or columns by name or by place.
Trust = str | tuple[str | int, ...]
_ALL_EXAMINED = 512  # columns; of more, only those that have far values are examined one by one
#: Relations that were learnt in one season may miss by this many times more in the next, and by
#: this many of their column's deviations.
_SEASONS, _LEAST_MISS = 2.0, 2.0
_ROUNDS = 3  # kinds of error mix, and each that is found shows the next more clearly


@np.errstate(all="ignore")  # a bad row may overflow, and then counts as infinitely far
def learn_judge(
    sample: Sample,
    seed: int = 0,
    trusted: Collection[int] = (),
    ignored: Collection[int] = (),
    novelty: Mapping[int, float] | None = None,
    handed: Sequence[np.ndarray] = (),
    growing: Collection[int] = (),
    drifting: Collection[int] = (),
) -> Judge:
    """The cells of the `trusted` columns are never wrong. The `ignored` ones predict nothing.

    `novelty` holds the share of rare labels in each coded column whose labels are judged. The
    `handed` lines compete to be the start of a numeric target's. The `growing` columns
    follow a trend, and the `drifting` ones the seasons.
    """
    schema = cell_schema(sample.rows.schema)
    labels = sample.raw.coded if novelty and sample.raw else ()
    given = Cells.of(sample.rows, schema, labels)
    columns, reach = _examined(given, ignored)
    evidence = Evidence(given, columns, sample.n_rows, ignored, novelty or {}, sample.chunks)
    as_numbers = {*trusted, given.target} if schema.classes else trusted  # a class only predicts
    numbers = [j for j in columns.tolist() if len(evidence.marginal(j))]
    judged = [j for j in (*evidence.novelty, *numbers) if j not in as_numbers]
    find_causes(evidence, judged)
    # A break in the tail of a column that moves is no bound on its later values.
    moving = {*growing, *drifting}
    evidence.causes[:] = [
        c for c in evidence.causes if not (c.name == Far.name and c.column in moving)
    ]
    has_target = len(given.rows.target) > 0
    lenient = has_target and _rows_hit(evidence, given).mean() > 0.5
    if lenient:
        evidence.wrong = (
            np.isnan(evidence.values(given.target))
            if given.target in columns
            else evidence.wrong & False
        )
    evidence.forget_wrong_rows()
    evidence.refresh()
    judge = Judge(schema, *_limits(evidence, reach, as_numbers, has_target), tuple(evidence.causes))
    if not has_target:
        # Later values lie past the range of these, and past any relation that holds today.
        own = [column for column in growing if column in judged]
        judge.limits[:, own] += GROSS * np.diff(judge.limits[:, own], axis=0) * [[0], [1]]
        evidence.columns = np.setdiff1d(columns, own)
        judge = replace(judge, features=learn_features(evidence, np.array(judged)))
        if not drifting:
            judge = replace(judge, distance=distance_limit(judge, evidence))
        elif (laws := judge.features) is not None:
            # Even an exact relation bends where the next season leaves the history's range. Few
            # files do not show every column that drifts, so all relations are given room.
            sizes = np.maximum(_SEASONS * np.abs(laws.limits), _LEAST_MISS / laws.deviation)
            judge = replace(judge, features=replace(laws, limits=np.copysign(sizes, laws.limits)))
        return with_findings(judge, sample, given)
    features = learn_features(evidence, np.zeros(0))
    target: Conditionals | Classes | None
    if given.target in trusted:
        target = None
    elif schema.classes is None:
        rare = sample.expansion < sample.expansion.max() * (1 - 1e-9)
        target = learn_target(evidence, rare, seed, list(handed))
    else:
        rows = np.flatnonzero(evidence.trusted)
        cells = evidence.cells.take(rows).filled()
        target = learn_classes(cells, sample.expansion[rows], evidence.expansion)
    stand_ins = _stand_ins(evidence, given, lenient)
    judge = replace(judge, target=target, features=features, stand_ins=stand_ins, lenient=lenient)
    return with_findings(judge, sample, given)


@np.errstate(all="ignore")
def ordinary_cells(sample: Sample) -> np.ndarray:
    """A mask of the numeric features' cells for which no cause is found, of shape (n, p)."""
    cells = Cells.of(sample.rows, cell_schema(sample.rows.schema))
    evidence = Evidence(cells, _examined(cells, ())[0], sample.n_rows)
    find_causes(evidence, [j for j in evidence.columns.tolist() if j < cells.target])
    return ~np.isnan(evidence.cells.numbers(np.arange(cells.target)).T)


def trusted_columns(trust: Trust, schema: Schema) -> set[int]:
    """The judge's numbers for the columns that a user names, or gives by their places."""
    names, features = column_names(schema), schema.layout.features
    if trust == "all":
        return set(range(len(names)))
    given = [features[c] if isinstance(c, int) and 0 <= c < len(features) else c for c in trust]
    if unknown := [column for column in given if column not in names]:
        raise ValueError(f"trust names {unknown[0]!r}, which is no column of the model.")
    return {names.index(str(column)) for column in given}


def cell_schema(schema: Schema) -> Schema:
    """The input's own columns, with nothing of the user's model."""
    plain = {"fit_intercept": True, "class_weights": None, "weight_scale": 1.0, "stand_ins": None}
    return replace(schema.raw, **plain)  # type: ignore[arg-type]


def find_causes(evidence: Evidence, columns: list[int]) -> None:
    """Let every cause make its proposals for these columns, and accept those that pass."""
    for _ in range(_ROUNDS):
        before = evidence.wrong.sum()
        for kind in CAUSES:
            own = [j for j in columns if kind.coded == (j > evidence.cells.target + 1)]
            known = len(evidence.causes)
            for column in kind.in_order(evidence, own):
                for proposal in kind.propose(evidence, column):
                    if evidence.passes(proposal):
                        evidence.accept(proposal.cause, proposal.rows)
            if len(evidence.causes) > known:
                evidence.refresh()
        columns = [j for j in columns if j <= evidence.cells.target + 1]
        if evidence.wrong.sum() == before:
            break


def _examined(cells: Cells, ignored: Collection[int]) -> tuple[np.ndarray, np.ndarray]:
    """The numeric columns to examine, and each feature's largest distance in its deviations."""
    rows, p, schema = cells.rows, cells.target, cells.rows.schema
    columns, reach = np.setdiff1d(np.arange(p), list(ignored)), np.zeros(p)
    if len(columns) > _ALL_EXAMINED or not is_dense(rows.numeric):
        box = schema.centre + np.outer([-1, 1], schema.spread)
        _, owners, distances = off_centre(rows.numeric, schema.centre, box)
        np.maximum.at(reach, owners, np.abs(distances) / schema.spread[owners])
        columns = columns[np.argsort(-reach[columns], kind="stable")]
        columns = np.sort(columns[reach[columns] > 2 * CORE][: max(2 * MAX_VALUES // len(rows), 1)])
    others = [p] * (len(rows.target) > 0) + [p + 1] * (rows.offset is not None)
    return np.r_[columns, others].astype(np.intp), reach


def _limits(
    evidence: Evidence, reach: np.ndarray, trusted: Collection[int], has_target: bool
) -> tuple[Scale, np.ndarray]:
    """Every column's scale, and how far its good values go: as far as its tails promise, both as
    they are and as normal scores."""
    schema = evidence.cells.rows.schema
    scale = Scale.straight(np.r_[schema.centre, 0.0, 0.0], np.r_[schema.spread, 1.0, 1.0])
    room = np.r_[CLIP * np.maximum(reach, CORE) * schema.spread, np.inf, np.inf]
    limits = scale.origin + np.outer([-1, 1], room)
    free = [j for j in (*evidence.columns, *evidence.ignored, *trusted) if j < len(room)]
    limits[:, free] = [[-np.inf], [np.inf]]
    for column in evidence.columns:
        marginal = evidence.marginal(column)
        if not len(marginal):
            continue
        scale.origin[column], scale.unit[column], scale.centre[column], scale.spread[column] = (
            marginal.curve
        )
        if column not in trusted and (marginal.typical or not has_target):
            low, high = ends(marginal, evidence.expansion)
            if scale.unit[column] and len(marginal.distinct) > FEWEST:
                own = scale[[column]]
                scores = Marginal(own.scores(marginal.ordered[None])[0])
                least, most = own.values(ends(scores, evidence.expansion)[None])[0]
                low, high = max(low, least), min(high, most)
            limits[:, column] = low, high
    return scale, limits


def _mendable(evidence: Evidence) -> list[Cause]:
    return [c for c in evidence.causes if c.spared and c.column < evidence.cells.target]


def _rows_hit(evidence: Evidence, given: Cells) -> np.ndarray:
    """The rows that have a wrong feature which a stand-in could replace."""
    masks = [
        cause.cells(given)
        for cause in _mendable(evidence)
        if not (cause.is_doubtful or cause.value == 0)
    ]
    return np.logical_or.reduce([np.zeros(len(given), dtype=bool), *masks])


def _stand_ins(evidence: Evidence, given: Cells, lenient: bool) -> StandIns | None:
    """For each code, the value of its column that gives its rows their targets.

    That is as good as a term of the code's own, so it is right whether or not the code is true.
    """
    causes = [cause for cause in _mendable(evidence) if lenient or isinstance(cause, Code)]
    offsets = [c for c in evidence.causes if isinstance(c, Code) and c.column == given.target + 1]
    if not causes + offsets:
        return None
    entries: list[tuple[float, ...]] = [
        (c.column, c.code, c.code, evidence.marginal(c.column).median) for c in offsets
    ]
    for cause, value in zip(causes, _fitted_values(evidence, given, causes), strict=True):
        entries += [(cause.column, *span, value) for span in cause.spans]
    columns, *others = np.array(entries).T.copy()
    return StandIns(columns.astype(np.intp), *others)


def _fitted_values(evidence: Evidence, given: Cells, causes: list[Cause]) -> list[float]:
    """From least squares with an indicator for each cause. Where the column says little of the
    target, its mean serves."""
    cells, predictors, p = evidence.cells, evidence.predictors, evidence.cells.target
    means = [float(evidence.marginal(cause.column).ordered.mean()) for cause in causes]
    y = cells.column(p)
    rows = np.flatnonzero(~np.isnan(y))[: 4 * ROWS]
    columns = [j for j in predictors.columns.tolist() if j != p]
    own = [i for i, cause in enumerate(causes) if cause.column in columns]
    if len(cells.rows.schema.classes or ()) > 2 or not own or len(rows) < 2 * predictors.width:
        return means
    x = np.array([evidence.values(j)[rows] for j in columns])
    x = np.nan_to_num(
        (x - np.nanmean(x, axis=1, keepdims=True)) / (spread := np.nanstd(x, axis=1, keepdims=True))
    )
    marks = [causes[i].cells(given)[rows] for i in own]
    design = np.vstack([marks, x, evidence.design[predictors.n_numbers :, rows]])
    inverse = np.linalg.inv(design @ design.T + 0.01 * np.eye(len(design)))
    slopes = inverse @ (design @ y[rows])
    errors = np.diag(inverse) * np.var(y[rows] - slopes @ design)
    for place, i in enumerate(own):
        j = columns.index(causes[i].column)
        slope = slopes[len(own) + j]
        shift = np.nan_to_num(slopes[place] * slope / (slope**2 + errors[place]))
        means[i] += float(np.clip(shift, -CLIP, CLIP) * spread[j, 0])
    return means
