"""Which class labels are wrong. An unlikely label is no proof; a crowd of them past a valley is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist

import numpy as np

from dask_mom._families import Logistic, probabilities
from dask_mom._families.classes import log_loss
from dask_mom._judge.cells import Cells
from dask_mom._judge.conditional import CLIP, TermLine, line_variance
from dask_mom._judge.marginal import Marginal
from dask_mom._judge.regression import ROWS
from dask_mom._judge.tails import ALPHA, MOST, find_break, find_valleys, tail_limit
from dask_mom._judge.wide import is_wide, trimmed_lasso
from dask_mom._optimize.newton import minimise
from dask_mom._optimize.objective import Objective
from dask_mom._schema.rows import Rows

_FIRM = 1.0  # a ridge that steadies a fit: a prior deviation of 1 in log-odds
_UNLIKELY = -np.log(ALPHA)  # a smaller surprise than this is never in doubt
_RARE = 0.1  # a class below this share is not unlikely merely for being rare
_BOUND = 0.02  # the label noise that bounds the loss of the start


@dataclass(frozen=True)
class Classes:
    """The law of a class label, given the rest of its row."""

    line: np.ndarray  # the `theta` of the logits
    allowance: np.ndarray  # (classes,) added to a rare class's log-probability
    limit: float  # on the score
    terms: TermLine | None = None  # gives the logits, where `line` is only near them

    def logits(self, rows: Rows) -> np.ndarray:
        return self.terms.predict(rows) if self.terms else rows.predict(self.line)

    def surprise(self, cells: Cells, eta: np.ndarray | None = None) -> np.ndarray:
        """Minus each label's log-probability, less its allowance. A new class has no chance."""
        rows, labels = cells.rows, cells.rows.target.astype(np.intp)
        eta = self.logits(rows) if eta is None else eta
        # MacKay's (1992) moderation of uncertain log-odds
        eta = eta / np.sqrt(1 + np.pi / 8 * line_variance(cells, self.line))
        loss = np.fmin(log_loss(rows.target, eta), 1e9)
        return np.where(labels < 0, 1e9, loss) - self.allowance[labels]

    def scores(self, cells: Cells, eta: np.ndarray | None = None) -> np.ndarray:
        """The normal quantile of how unlikely each label is."""
        return normal_quantile(-self.surprise(cells, eta))

    def residuals(self, cells: Cells) -> np.ndarray:
        """For each class, whether it is the label less its probability, in deviations."""
        eta, labels = self.logits(cells.rows), cells.rows.target
        chances = probabilities(eta).reshape(len(eta), -1).T
        classes = np.arange(len(chances)) + (eta.ndim == 1)
        spread = np.sqrt(np.maximum(np.nanmean(chances * (1 - chances), axis=1), _RARE))
        return ((labels == classes[:, None]) - chances) / spread[:, None]


def learn_classes(cells: Cells, weights: np.ndarray, expansion: float) -> Classes:
    """From rows that have no wrong cell. Each stands for its entry of `weights` in the table."""
    rows, k = replace(cells.rows, weights=None), len(cells.rows.schema.classes or ())
    shares = np.bincount(rows.target.astype(np.intp), weights, k) / weights.sum()
    allowance = -np.log(np.clip(shares / min(_RARE, 0.5 / k), 1e-12, 1.0))
    if is_wide(rows):
        theta, eta = trimmed_lasso(rows, Logistic(), np.zeros(len(rows), dtype=bool), [])
        law = Classes(theta, allowance, np.inf)
        return _with_limit(law, cells, law.surprise(cells, eta), expansion)
    few, own_weights = _balanced(rows, shares)
    laws = [Classes(theta, allowance, np.inf) for theta in _candidates(few, own_weights, shares)]
    # Only a fit that has not given way to a contrary crowd shows it.
    cuts = [_crowd_limit(law, cells, law.surprise(cells)) for law in laws]
    law, cut = min(zip(laws, cuts, strict=True), key=lambda found: found[1] == np.inf)
    surprise = law.surprise(cells)
    good = surprise <= min(cut, _break_limit(surprise))
    plain = Objective.in_memory(rows, Logistic(), good * weights / weights.max(), ridge=ALPHA)
    law = replace(law, line=minimise(plain, law.line, 0.01 if expansion == 1 else 1.0, 20).theta)
    return _with_limit(law, cells, law.surprise(cells), expansion)


def steady_fit(rows: Rows, weights: np.ndarray) -> np.ndarray:
    """The logits of rows that have no wrong cell, under a firm prior."""
    if is_wide(rows):
        return trimmed_lasso(rows, Logistic(), np.zeros(len(rows), dtype=bool), [])[0]
    rows, weights = replace(rows, weights=None), weights / weights.mean()
    empty = rows.empty(Logistic().null(rows.target, weights, rows.schema.n_outputs))
    return minimise(
        Objective.in_memory(rows, Logistic(), weights, ridge=_FIRM), empty, 1.0, 12
    ).theta


def _with_limit(law: Classes, cells: Cells, surprise: np.ndarray, expansion: float) -> Classes:
    most = min(_crowd_limit(law, cells, surprise), _break_limit(surprise))
    top = np.unique(surprise[surprise <= most])[::-1]
    most = max(min(most, tail_limit(top, 1.0, expansion)), _UNLIKELY)
    return replace(law, limit=float(normal_quantile(np.array(-most))))


def _crowd_limit(law: Classes, cells: Cells, surprise: np.ndarray) -> float:
    """Where a second mode of labels begins that have almost no chance.

    It must be a minority of each class, and lie deeper in another class than that one's own rows.
    """
    labels = cells.rows.target.astype(np.intp)
    for cut in find_valleys(np.sort(np.log1p(np.maximum(surprise, 0.0))), 0.15):
        crowd = surprise > np.expm1(cut.at)
        if cut.chance > ALPHA or np.median(surprise[crowd]) < _UNLIKELY:
            continue
        low, high = np.quantile(surprise[crowd], [0.25, 0.75])
        if high > 2 * low:  # a long tail of features, along which no straight line holds
            continue
        eta = law.logits(cells.rows)
        margins = np.abs(eta) if eta.ndim == 1 else np.diff(np.sort(eta)[:, -2:])[:, 0]
        is_minority = (2 * np.bincount(labels, crowd) <= np.bincount(labels)).all()
        if is_minority and np.median(margins[crowd]) > np.quantile(margins[~crowd], 0.9):
            return float(np.expm1(cut.at))
    return np.inf


def _break_limit(surprise: np.ndarray) -> float:
    marginal = Marginal(surprise)
    cut = find_break(marginal.distinct[::-1], marginal.counts[::-1], len(marginal), _UNLIKELY / 2)
    return cut.at if cut else np.inf


def _balanced(rows: Rows, shares: np.ndarray) -> tuple[Rows, np.ndarray]:
    """The first rows of each class, with weights that restore the classes' shares."""
    labels, limit = rows.target.astype(np.intp), max(ROWS, 16 * rows.schema.width) // len(shares)
    chosen = np.sort(
        np.concatenate([np.flatnonzero(labels == c)[: max(limit, 50)] for c in range(len(shares))])
    )
    counts = np.bincount(labels[chosen], minlength=len(shares))
    return rows.take(chosen), (len(chosen) * shares / np.maximum(counts, 1))[labels[chosen]]


def _candidates(rows: Rows, weights: np.ndarray, shares: np.ndarray) -> Iterator[np.ndarray]:
    """The fit under a bounded loss; then plain fits to the rows that are central along its own
    direction, and along the longest axis. Choosing rows by their features leaves a fit unbiased."""
    schema = rows.schema
    empty = rows.empty(Logistic().null(rows.target, weights, schema.n_outputs))

    def fitted(loss: Logistic, chosen: np.ndarray | float, start: np.ndarray) -> np.ndarray:
        objective = Objective.in_memory(rows, loss, weights * chosen, ridge=_FIRM)
        return minimise(objective, start, 1.0, 12).theta

    plain = fitted(Logistic(), 1.0, empty)
    yield fitted(Logistic(_BOUND * len(shares) * shares.min()), 1.0, plain)
    if schema.n_numeric:
        z = np.clip((rows.numeric - schema.centre) / schema.spread, -(CLIP**2), CLIP**2)
        slopes = plain[: schema.n_numeric].reshape(schema.n_numeric, -1)[:, -1]
        for axis in (slopes, np.linalg.eigh(z.T @ z)[1][:, -1]):
            along = z @ axis
            ordered, inside = np.sort(along), int((1 - MOST) * len(along))
            first = np.argmin(ordered[inside:] - ordered[: len(along) - inside])
            central = (along >= ordered[first]) & (along <= ordered[first + inside])
            yield fitted(Logistic(), central, empty)


def normal_quantile(log_p: np.ndarray) -> np.ndarray:
    """The size that a standard Gaussian exceeds with probability ``exp(log_p)``."""
    roots = np.sqrt(-2.0 * np.minimum(log_p, 0.0))
    grid, shortfall = _quantile_table()
    return np.maximum(roots - np.interp(roots, grid, shortfall), 0.0)


@cache
def _quantile_table() -> tuple[np.ndarray, np.ndarray]:
    """The quantile's small, smooth gap to ``sqrt(-2 log p)``; spares workers loading SciPy."""
    roots = np.r_[np.linspace(0.0, 6.0, 121), np.linspace(7.0, 37.0, 31)]
    quantiles = [-NormalDist().inv_cdf(p / 2) for p in np.exp(-(roots**2) / 2)]
    return roots, roots - quantiles
