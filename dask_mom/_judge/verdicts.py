"""From a judge's findings to a score for each row, and the one cell to blame."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dask_mom._judge.bounds import BEYOND_LIMITS, Wrong
from dask_mom._judge.causes import Cause, Far, File
from dask_mom._judge.causes.far import breaks, modes
from dask_mom._judge.cells import Cells
from dask_mom._judge.classes import Classes
from dask_mom._judge.conditional import CLIP, Conditionals
from dask_mom._judge.evidence import Evidence
from dask_mom._judge.judge import (
    THRESHOLD,
    Examined,
    Found,
    Judge,
    Swept,
    largest_calibrated,
)
from dask_mom._judge.marginal import Marginal
from dask_mom._judge.tails import ALPHA, CORE, FEWEST, ends, normal_core
from dask_mom._kernels.scores import mahalanobis
from dask_mom._kernels.sweep import worst_cells
from dask_mom._schema.sample import Sample
from dask_mom._schema.schema import Schema

OUTVOTED = -2  # in place of a cause's number
#: By which a feature must explain a misfit better than the target does, in squared deviations.
_MARGIN = 6.0


class Scores(NamedTuple):
    score: np.ndarray  # the row has a wrong cell if this is above the judge's threshold
    distance: np.ndarray  # Mahalanobis; empty where the rows have a target
    examined: Examined
    worst: np.ndarray  # each row's entry to blame among the wrong cells, or -1


class Blame(NamedTuple):
    column: np.ndarray
    cause: np.ndarray  # a place among the judge's causes, BEYOND_LIMITS or OUTVOTED
    expected: np.ndarray  # what the cell should be; NaN for a label


def column_names(schema: Schema) -> list[str]:
    """In the judge's order of columns."""
    layout = schema.layout
    target = layout.target or "y"
    while target in layout.features:
        target += "_"
    return [*layout.numeric, target, layout.offset or "offset", *layout.coded]


@np.errstate(all="ignore")
def score_rows(judge: Judge, cells: Cells, swept: Swept | None = None) -> Scores:
    """A row with a target is scored by that; one without, by its oddest cell."""
    examined, threshold, distance = judge.examine(cells, swept), judge.threshold, np.empty(0)
    wrong, score = examined.wrong, examined.misfit
    worst, reach = worst_cells(wrong[:3], wrong.reach, judge.is_named, cells.target, len(cells))
    if not len(cells.rows.target):
        # Rows that have a wrong cell are flagged anyway, and filling their blanks is slow.
        good = worst[examined.doubted] < 0
        blank = {j: own for j, mask in examined.closer.blank.items() if (own := mask & good).any()}
        spared = examined._replace(closer=replace(examined.closer, blank=blank))
        seen = spared.cells() if len(examined.doubted) < len(cells) else cells.without_all(blank)
        score, squares, joint = _feature_scores(judge, seen)
        distance = np.sqrt(squares)
        if np.isfinite(judge.distance):
            limits = np.full((2, 1), judge.distance)
            score = np.maximum(score, largest_calibrated(joint.clip(0)[None], limits, threshold))
    score = np.maximum(score, threshold * reach)
    score[examined.outvoted] = np.maximum(score[examined.outvoted], 2 * threshold)
    return Scores(score, distance, examined, worst)


def _checked(judge: Judge) -> Conditionals | None:
    if judge.features is None:
        return None
    lines = np.flatnonzero(np.isfinite(judge.features.limits).any(axis=0))
    return judge.features[lines] if len(lines) else None


def _feature_scores(judge: Judge, cells: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's score by its single cells; its squared Mahalanobis distance; and that distance as
    a normal score. A column with a mass is far from normal, and has no part."""
    threshold, laws = judge.threshold, _checked(judge)
    columns = np.flatnonzero(np.isfinite(judge.box[:, : cells.target]).any(axis=0))
    scale, (score, squares, counts) = judge.scale[columns], np.zeros((3, len(cells)))
    limits = np.abs(scale.scores(judge.box[:, columns].T).T)
    limits = np.maximum(limits, CORE + 1e-6)  # what lies between is the causes' to score
    joint, lines, rates = np.zeros(0, np.intp), np.full(len(columns), -1), np.zeros(0)
    if judge.features is not None:
        normal = judge.features.columns[np.isnan(judge.features.masses)]
        joint = np.flatnonzero(np.isin(columns, normal))
    if laws is not None:
        lines[np.searchsorted(columns, laws.columns)] = np.arange(len(laws.columns))
        rates = 1 / laws.deviation
    for span, tile in cells.tiles(len(columns)) if len(columns) else ():
        residuals = z = tile.scores(columns, scale)
        score[span] = np.minimum(largest_calibrated(z, limits, threshold), threshold)
        if laws is not None:
            residuals = laws.residuals(tile)
            given_others = largest_calibrated(residuals, laws.limits, threshold)
            score[span] = np.maximum(score[span], given_others)
        squares[span], counts[span] = mahalanobis(z, joint, residuals, lines, rates)
    return score, squares, chi_to_normal(squares, counts)


def chi_to_normal(squares: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The signed root of the deviance: near normal for chi-square values, and the distance itself
    far out."""
    counts = np.maximum(counts, 1)
    ratio = np.maximum(squares / counts, 1e-12)
    return np.copysign(np.sqrt(np.abs(counts * (ratio - 1 - np.log(ratio)))), ratio - 1)


def joint_scores(judge: Judge, cells: Cells) -> np.ndarray:
    """The rows' Mahalanobis distances as normal scores."""
    return _feature_scores(judge, cells)[2]


def distance_limit(judge: Judge, evidence: Evidence) -> float:
    """Rows from elsewhere may be far in no single cell. That shows where the good rows' distances
    are as normal ones have them."""
    cells = evidence.cells.take(np.flatnonzero(evidence.trusted))
    if (
        judge.features is None
        or np.isnan(judge.features.masses).sum() < CORE
        or len(cells) < FEWEST**2
    ):
        return np.inf
    marginal = Marginal(joint_scores(judge, cells))
    limit = ends(marginal, evidence.expansion)[1]
    if len(marginal) > FEWEST**3 and normal_core(marginal.ordered, 0):
        finders = breaks, modes
        found = [own for find in finders for own in find(lambda: marginal, evidence.expansion)]
        limit = min([limit, *(high for _, high, chance, _ in found if chance < ALPHA)])
    return float(max(limit, THRESHOLD))


@np.errstate(all="ignore")
def blame(judge: Judge, cells: Cells, scores: Scores, rows: np.ndarray) -> Blame:
    """For each of these rows, the cell that is wrong for a cause or lies farthest; failing that,
    the one whose replacement best explains the row."""
    examined, worst, named = scores.examined, scores.worst[rows], judge.is_named
    blanked, own = examined.cells(rows), worst >= 0
    column, cause = np.full(len(rows), -1), np.full(len(rows), BEYOND_LIMITS)
    column[own], cause[own] = examined.wrong.columns[worst[own]], examined.wrong.causes[worst[own]]
    unnamed = examined.outvoted[rows] & ~named[cause]
    column[unnamed], cause[unnamed] = cells.target, OUTVOTED
    if len(rest := np.flatnonzero(column < 0)):
        column[rest] = _likeliest(judge, blanked.take(rest))
    # A level that the fit never saw explains any target that no cause is named for.
    for j, read in enumerate(blanked.labels if len(cells.rows.target) else (), cells.target + 2):
        if j in blanked.blank:
            column[
                blanked.blank[j]
                & (read.codes >= 0)
                & (column == cells.target)
                & (cause == BEYOND_LIMITS)
            ] = j
    expected = _expected(judge, blanked, column)
    for number in np.unique(cause[named[np.maximum(cause, BEYOND_LIMITS)]]):
        for j in judge.causes[number].columns:
            own = np.flatnonzero((cause == number) & (column == j))
            if (
                j <= cells.target
                and (undone := judge.causes[number].undo(cells.take(rows[own]), j)) is not None
            ):
                expected[own] = undone
    return Blame(column, cause, expected)


def wrong_cells(judge: Judge, cells: Cells) -> Wrong:
    """Every wrong cell: those that are wrong by themselves, and the one to blame in each row that
    does not fit without them."""
    scores = score_rows(judge, cells)
    rows = np.flatnonzero((scores.score > judge.threshold) & (scores.worst < 0))
    found = blame(judge, cells, scores, rows)
    more = Wrong(rows, found.column, found.cause, scores.score[rows] / judge.threshold)
    return Wrong.joined([scores.examined.wrong, more])


def _features(judge: Judge, cells: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Numeric features, and for each cell its expected normal score and that score's deviation."""
    judged = np.isfinite(judge.box[:, : cells.target]).any(axis=0)
    if (laws := judge.features) is not None and judged[laws.columns].any():
        laws = laws[np.flatnonzero(judged[laws.columns])]
        laws = replace(laws, widening=0 * laws.widening)  # a wrong cell would widen the others
        mean, deviation = np.broadcast_arrays(*laws.expect(cells))
        return laws.columns, mean, deviation
    columns = np.flatnonzero(judged)
    return columns, np.zeros((len(columns), 1)), np.ones((len(columns), 1))


def _likeliest(judge: Judge, cells: Cells) -> np.ndarray:
    found = np.full(len(cells), cells.target)
    for span, tile in cells.tiles(cells.target) if cells.target else ():
        columns, mean, deviation = _features(judge, tile)
        if not len(columns):
            break
        scale, values = judge.scale[columns], tile.numbers(columns)
        z = scale.scores(values)
        oddness = np.nan_to_num((z - mean) / deviation)
        if not len(tile.rows.target):
            gains = oddness**2 + np.minimum(np.nan_to_num(z) ** 2, CLIP**2) / 10
            found[span] = columns[gains.argmax(axis=0)]
        elif judge.target is not None:
            misfit, effects = _mended_misfit(judge, tile, columns, mean, deviation)
            gains = np.nan_to_num(oddness**2 - misfit**2 / (1 + effects**2), nan=-np.inf)
            found[span] = np.where(
                gains.max(axis=0) > _MARGIN, columns[gains.argmax(axis=0)], cells.target
            )
    return found


def _mended_misfit(
    judge: Judge, cells: Cells, columns: np.ndarray, mean: np.ndarray, deviation: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The target's residual with each of these features in turn at its expected value, and what one
    deviation of that feature adds to the prediction; both in the residual's deviations."""
    law, scale, values = judge.target, judge.scale[columns], cells.numbers(columns)
    assert law is not None
    if law.line is None:
        assert isinstance(law, Conditionals)
        slopes = np.zeros(cells.target + 2)
        slopes[law.predictors.columns] = law.slopes[0, : len(law.predictors.columns)]
        steps, unit = scale.scores(values).clip(-CLIP, CLIP) - mean, deviation
        slopes = slopes[columns, None]
    else:
        expected = scale.values(mean + 0 * values)
        steps, unit = values - expected, scale.values(mean + deviation + 0 * values) - expected
        slopes = (law.line[columns].T / judge.schema.spread[columns]).T.reshape(len(columns), -1)
    if isinstance(law, Classes):
        eta = law.logits(cells.rows)
        mended = (
            eta - np.outer(step, slope).reshape(eta.shape)
            for step, slope in zip(steps, slopes, strict=True)
        )
        surprise = np.array([law.surprise(cells, own) for own in mended])
        return np.sqrt(2 * np.maximum(surprise, 0.0)), np.zeros(1)
    predicted, noise = law.expect(cells)
    if law.line is None and law.predictors.curved:  # the slope leaves out how the effect bends
        bends, inputs = np.zeros(cells.target + 2), law.predictors.columns
        bends[inputs] = law.slopes[0, len(inputs) : 2 * len(inputs)]
        noise = np.hypot(noise, bends[columns, None] * deviation)
    residual = law.response.scores(cells.numbers(law.columns)) - predicted
    return (residual + slopes * steps) / noise, slopes * unit / noise


def _expected(judge: Judge, cells: Cells, blamed: np.ndarray) -> np.ndarray:
    """What the rest of its row, the target included, suggests for each row's blamed number."""
    out, law, p = np.full(len(cells), np.nan), judge.target, cells.target
    numeric_target = isinstance(law, Conditionals) and len(cells.rows.target) > 0
    if isinstance(law, Conditionals) and len(own := np.flatnonzero(blamed == p)):
        out[own] = law.response.values(law.expect(cells.take(own).filled()).mean)[0]
    if not len(rows := np.flatnonzero(blamed < p)):
        return out
    means, deviations = np.zeros(len(cells)), np.ones(len(cells))
    n_blank = sum(cells.blank.values(), np.zeros(len(cells), dtype=np.intp))
    if (laws := judge.features) is not None:
        # With most of its cells blank, a row suggests only the column's centre.
        own = rows[np.isin(blamed[rows], laws.columns) & (n_blank[rows] <= max(p / 2, FEWEST))]
        used, lines = np.unique(np.searchsorted(laws.columns, blamed[own]), return_inverse=True)
        for span, tile in cells.take(own).tiles(p):
            found = np.broadcast_arrays(*laws[used].expect(tile))
            places = lines[span], np.arange(len(tile))
            means[own[span]], deviations[own[span]] = found[0][places], found[1][places]
    # The target tells of a wrong cell only if the rest of its row is right.
    telling = rows[n_blank[rows] <= 2] if numeric_target else rows[:0]
    for column in np.unique(blamed[telling]).tolist():
        some = cells.take(told := telling[blamed[telling] == column])
        ordinary = some.without(column, np.ones(len(told), dtype=bool)).filled()
        ordinary = replace(ordinary, blank={j: m for j, m in some.blank.items() if j != column})
        law_of_cell = np.array([column]), means[None, told], deviations[None, told]
        misfit, effect = _mended_misfit(judge, ordinary, *law_of_cell)
        step = np.nan_to_num(misfit * effect / (1 + effect**2))[0]
        means[told] += deviations[told] * np.where(np.abs(step) < 2 * CORE, step, 0.0)
    values = judge.scale[blamed[rows]].values(means[rows, None])[:, 0]
    out[rows] = np.clip(values, *judge.box[:, blamed[rows]])
    return out


def cause_names(judge: Judge) -> list[str]:
    """The name for each number of a cause, OUTVOTED and BEYOND_LIMITS among them."""
    return [*(cause.name for cause in judge.causes), File.name, Far.name]


def with_findings(judge: Judge, sample: Sample, cells: Cells) -> Judge:
    """The judge with its account of the sample's wrong `cells`, scaled to the table."""
    names, wrong, found = column_names(judge.schema), wrong_cells(judge, cells), []
    weights = sample.expansion[wrong.rows]
    counts = np.bincount(wrong.causes - OUTVOTED, weights, len(judge.causes) + 2)[2:]
    rest = np.bincount(wrong.columns, weights * (wrong.causes == BEYOND_LIMITS))
    listed = [(c, n / len(c.columns)) for c, n in zip(judge.causes, counts, strict=True)]
    listed += [(Far(j, -np.inf, np.inf), rest[j]) for j in np.flatnonzero(rest).tolist()]
    for cause, count in listed:
        n_rows = round(sample.expansion[cause.cells(cells)].sum() if cause.is_doubtful else count)
        if n_rows:
            found.append(finding(cause, names, n_rows, exact=sample.complete))
    return replace(judge, found=tuple(found))


def finding(cause: Cause, names: list[str], n_rows: int, exact: bool = True) -> Found:
    rows = f"{'' if exact else 'about '}{n_rows:,} row{'s' * (n_rows != 1)}"
    return Found(
        names[cause.column], cause.name, cause.value, n_rows, f"In {rows}, {cause.describe(names)}"
    )


def with_files(judge: Judge, files: tuple[File, ...]) -> Judge:
    """The judge that knows these outvoted files too."""
    names, counts = column_names(judge.schema), Counter[str]()
    for file in files:  # a large one has several chunks
        counts[file.source] += file.n_rows
    found = [
        finding(file, names, counts[file.source]) for file in {f.source: f for f in files}.values()
    ]
    return replace(judge, causes=(*judge.causes, *files), found=(*judge.found, *found))
