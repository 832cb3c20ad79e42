"""Learning each column's law given the rest of its row, and where its residuals end."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from dask_mom._families.base import NORMAL_MAD
from dask_mom._judge.causes.far import breaks, crowds, modes, outside_normal
from dask_mom._judge.cells import Cells
from dask_mom._judge.conditional import CLIP, Conditionals
from dask_mom._judge.evidence import Evidence, Strength
from dask_mom._judge.line import fit_line, least_scale
from dask_mom._judge.marginal import RESOLUTION, Marginal, Scale
from dask_mom._judge.regression import ROWS, Regression
from dask_mom._judge.tails import (
    ALPHA,
    CORE,
    FEWEST,
    GROSS,
    LEVERAGE,
    MOST,
    ends,
    normal_core,
    normal_limit,
    thins_out,
)
from dask_mom._judge.wide import is_wide

_NEAREST = 0.8 * CORE  # no cut lies nearer, however many errors reach into the core
_INFORMATIVE = 0.8  # the most that a relation leaves of a column's spread, to be worth checking


def learn_features(evidence: Evidence, checked: np.ndarray) -> Conditionals | None:
    """Of the numeric features, given the other features. Those among `checked` that the others say
    much of get limits."""
    columns = np.array([j for j in evidence.columns if j < evidence.cells.target], np.intp)
    columns = columns[[len(evidence.marginal(j).distinct) > 2 for j in columns]]
    if not len(columns) or len(evidence.cells) < 2 * FEWEST:
        return None
    predictors = evidence.predictors
    own = np.flatnonzero(predictors.columns < evidence.cells.target)
    regression = evidence.regression
    if len(own) < len(predictors.columns):
        features = replace(predictors, columns=predictors.columns[own], scale=predictors.scale[own])
        regression = evidence.regression_on(features)
    if len(checked):
        regression = Regression(regression.predictors, _without_clumps(regression))
    m = len(regression.predictors.columns)
    moments = regression.gram[:m, :m] / len(regression.cells) + RESOLUTION * np.eye(m)
    found = replace(on_scores(evidence, regression, columns), precision=np.linalg.inv(moments))
    measured = [len(evidence.marginal(j).distinct) >= FEWEST for j in columns]
    lines = np.flatnonzero(np.isin(columns, checked) & (found.deviation < _INFORMATIVE) & measured)
    if len(lines):
        laws = found[lines]
        residuals = laws.residuals(evidence.cells)
        # The closest relations come first: a wrong cell shows in them, and then in no other.
        for line in np.argsort(laws.deviation, kind="stable"):
            reach = _limits(evidence, laws.columns[line], residuals[line], laws)
            found.limits[:, lines[line]], found.bands[:, lines[line]] = reach
    return found


def _without_clumps(regression: Regression) -> Cells:
    """Its rows, less those that are very far from the central half by Mahalanobis's distance. A
    clump would pull the relations to itself."""
    z = regression.design[: len(regression.predictors.columns)]
    z = z[[len(np.unique(line[:256])) > 2 * FEWEST for line in z]] if len(z) else z
    if not 1 < len(z) < z.shape[1] / (4 * FEWEST):
        return regression.cells
    squares = np.square(z).sum(axis=0)
    for _ in range(3):  # concentration steps (Rousseeuw and Van Driessen, 1999)
        near = z[:, squares <= np.median(squares)]
        centred, covariance = z - near.mean(axis=1, keepdims=True), np.cov(near)
        squares = np.sum(np.linalg.inv(covariance + ALPHA * np.eye(len(z))) @ centred * centred, 0)
    return regression.cells.take(squares <= (FEWEST + GROSS / len(z)) * np.median(squares))


def learn_target(
    evidence: Evidence, rare: np.ndarray, seed: int, handed: list[np.ndarray]
) -> Conditionals | None:
    """The likelier of two laws of a numeric target: a straight line in the cells as they are, or a
    curve in their normal scores. `rare` marks the rows that the line must see, and the `handed`
    lines compete to be its start."""
    cells, column = evidence.cells, evidence.cells.target
    marginal = Marginal(evidence.values(column)[evidence.trusted])
    values = evidence.values(column)
    usable = (
        evidence.trusted & ~np.isnan(values) & (values != marginal.mass if len(marginal) else True)
    )
    if len(marginal.distinct) < CORE or usable.sum() < CORE:
        return None
    weights = cells.rows.weights
    weight = 0.0 if weights is None else float(np.median(weights))
    line, residuals = _on_line(evidence, usable, rare, seed, handed, weight)
    law = line
    # No curve betters a line that leaves normal noise, though one may bend to a clump of errors.
    if usable.sum() > FEWEST**3 and (core := normal_core(Marginal(residuals[usable]).ordered, 0)):
        if core.deviation > 1 / 2:  # errors inflate a robust scale, but not this one
            law = replace(law, deviation=law.deviation * core.deviation)
            residuals = residuals / core.deviation
    elif usable.sum() > FEWEST * evidence.predictors.width:
        curve = replace(on_scores(evidence, evidence.regression, np.array([column])), weight=weight)
        some = cells.take(np.flatnonzero(usable)[:ROWS]).filled()
        gain = _log_likelihood(curve, some) - _log_likelihood(line, some)
        if gain > 0.02 + evidence.predictors.width / len(some):
            law, residuals = curve, curve.residuals(cells)[0]
    limits, band = _limits(evidence, column, residuals, is_even=not law.widening.any())
    return replace(law, limits=limits[:, None], bands=band[:, None])


def on_scores(evidence: Evidence, regression: Regression, columns: np.ndarray) -> Conditionals:
    marginals, scale = [evidence.marginal(j) for j in columns], evidence.scale(columns)
    lines, masses = regression.cells.numbers(columns), np.array([m.mass for m in marginals])
    lines[lines == masses[:, None]] = np.nan
    middles = np.array([[m.median, m.median + m.step / 2] for m in marginals])
    floors = np.maximum(np.diff(scale.scores(middles))[:, 0], ALPHA)
    return replace(regression.conditionals(columns, scale, lines, floors), masses=masses)


def _on_line(
    evidence: Evidence,
    usable: np.ndarray,
    rare: np.ndarray,
    seed: int,
    handed: list[np.ndarray],
    weight: float,
) -> tuple[Conditionals, np.ndarray]:
    """The straight law, and the residuals under it as new rows would have them."""
    cells, column, schema = evidence.cells, evidence.cells.target, evidence.cells.rows.schema
    marginal = Marginal(evidence.values(column)[usable])
    enough = max(2 * ROWS, 16 * schema.width)
    chosen = np.flatnonzero(usable & (rare | (np.cumsum(usable) <= enough)))
    some = cells.take(chosen).filled()
    reach = some.reach(schema.spread)
    suspect = reach > max(LEVERAGE, np.quantile(reach, 0.9))
    floor = least_scale(marginal)
    theta, eta, scale, fitted = fit_line(some.rows, suspect, floor, seed, handed)
    squares = some.rows.take(fitted > 0).squares(fitted[fitted > 0])[: schema.n_numeric]
    regression, zeros = evidence.regression, np.zeros((1, evidence.predictors.width))
    law = Conditionals(
        np.array([column]),
        Scale.straight(np.zeros(1), np.ones(1)),
        evidence.predictors,
        zeros,
        np.array([scale]),
        zeros,
        np.full((2, 1), np.inf),
        np.full((2, 1), np.nan),
        np.array([Marginal(evidence.values(column)[evidence.trusted]).mass]),
        theta,
        schema.spread * np.sqrt(squares + 1),
        weight,
    )
    if not is_wide(some.rows) and len(regression.cells) > FEWEST * evidence.predictors.width:
        lines = scale * law.residuals(regression.cells.filled())
        deviation, widening = regression.deviations(law.columns, lines, np.array([floor]))
        law = replace(law, deviation=deviation, widening=widening)
    residuals = law.residuals(cells.filled())[0]
    own = some.rows.target - some.rows.predict(theta)
    residuals[chosen] *= np.where(own != 0, (some.rows.target - eta) / own, 1.0)
    return law, residuals


def _log_likelihood(law: Conditionals, cells: Cells) -> float:
    """A row's mean, under Student's law with 4 degrees of freedom and a floor for errors."""
    values, (mean, deviation) = cells.numbers(law.columns), law.expect(cells)
    residuals = (law.response.scores(values) - mean) / deviation
    stretch = law.response.spread * (
        np.hypot(law.response.unit, values - law.response.origin) if law.response.unit[0] else 1.0
    )
    logs = -2.5 * np.log1p(np.minimum(residuals**2, GROSS**2) / 4) - np.log(deviation * stretch)
    return float(np.nanmean(logs))


def _limits(
    evidence: Evidence,
    column: int,
    residuals: np.ndarray,
    peers: Conditionals | None = None,
    is_even: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """How far the good residuals go, below and above; and the band of a real group beyond that. The
    other rows beyond are marked as wrong. `peers` are the laws of the features, for one of them."""
    residuals = np.where(evidence.trusted, residuals, np.nan).clip(-1e100, 1e100)
    cuts, band, marginal = np.full(2, np.inf), np.full(2, np.nan), Marginal(residuals, NORMAL_MAD)
    if len(marginal) < CORE:
        return cuts, band
    # A feature's relations have no fit to protect, so they give good rows more room.
    nearest = normal_limit(evidence.n_rows) if peers else _NEAREST
    core = normal_core(marginal.ordered, 0)
    is_sharp = core is not None
    if core and peers:
        is_sharp = len(marginal) > FEWEST**3 and not thins_out(marginal.ordered, core)
    is_plain = is_even and len(marginal) > ROWS  # so many rows would show any other law
    # A fit loses nothing with the ends of an even tail, so its core is taken more at its word.
    normal = partial(outside_normal, degrees=CORE if peers else FEWEST)
    for find in (modes, normal, breaks, crowds) if peers else (normal, breaks, crowds, modes):
        for low, high, chance, strength in find(lambda: marginal, evidence.expansion):  # noqa: B023
            rows = (residuals < min(low, -nearest)) | (residuals > max(high, nearest))
            if chance > ALPHA or not rows.any() or (find in (modes, normal) and not is_sharp):
                continue
            size = np.median(np.abs(residuals[rows]))
            if not is_even and rows.sum() <= 2 * FEWEST and size < GROSS * CORE:
                continue  # no model of uneven noise is right in every row
            is_far = is_sharp and size > 2 * LEVERAGE
            if peers and rows.sum() > 2 * FEWEST:  # features go together in many ways
                strength = Strength.CLEAR if is_far else Strength.WEAK
                if is_sharp and _is_clump(peers, evidence.cells.take(rows)):
                    strength = Strength.GROSS
            elif (
                is_far or size > CLIP * GROSS or (find is normal and (size > LEVERAGE or is_plain))
            ):
                strength = Strength.GROSS
            if not peers and strength is not Strength.WEAK and _is_regime(evidence, rows):
                strength = Strength.CLEAR
            if not evidence.is_real_group((column,), rows, strength):
                cuts = np.minimum(cuts, np.maximum([-low, high], nearest))
                evidence.wrong |= rows & (rows.mean() < MOST)
            elif peers and find is modes and np.isnan(band[0]):
                band = np.sort(
                    [low if np.isfinite(low) else high, 2 * max(residuals[rows], key=abs)]
                )
            else:
                continue
            residuals[rows], marginal = np.nan, Marginal(residuals[~rows], NORMAL_MAD)
    # A fit's own rows lie closer to it than new ones.
    optimism = 1 + min(evidence.predictors.width / min(len(marginal), ROWS), 1.0)
    reach = optimism * np.abs(ends(marginal, evidence.expansion))
    return np.minimum(cuts, np.maximum(reach, normal_limit(evidence.n_rows))), band


def _is_regime(evidence: Evidence, rows: np.ndarray) -> bool:
    """Whether these rows may follow a law of their own: their features vary within the usual range,
    and their targets lie at one end. If the features differ much too, no one cell explains both."""
    target = evidence.cells.target
    ranks = evidence.marginal(target).rank(evidence.values(target)[rows])
    if rows.sum() <= FEWEST or abs(np.median(ranks) - 1 / 2) <= 1 / 4:
        return False
    scores = evidence.design[: len(evidence.predictors.columns), rows]
    return _varies(scores) and not evidence.far_features(np.flatnonzero(rows)).any()


def _varies(scores: np.ndarray) -> bool:
    """Whether the middle half of any line of normal scores is wider than a clump's."""
    return bool((np.diff(np.nanquantile(scores, [0.25, 0.75], axis=1), axis=0) >= 1 / 2).any())


def _is_clump(laws: Conditionals, cells: Cells) -> bool:
    """Whether these rows are all alike, and odd in half of their cells. A real group varies."""
    cells = cells.take(slice(ROWS))
    odd = np.median(np.nan_to_num(np.abs(laws.residuals(cells))), axis=1) > CLIP
    return odd.mean() > MOST and not _varies(laws.response.scores(cells.numbers(laws.columns)))
