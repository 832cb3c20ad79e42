"""Which class labels are wrong. An unlikely label is no proof; a crowd of them past a gap is."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist
from typing import ClassVar

import numpy as np

from dask_mom._families import Family, Logistic
from dask_mom._families.classes import log_loss
from dask_mom._judge.cells import learn_cells
from dask_mom._judge.judge import Doubt, Judge, doubt_of, without_luck
from dask_mom._judge.tails import CORE, fit_tails
from dask_mom._judge.wide import is_wide, trimmed_lasso
from dask_mom._optimize.newton import minimise
from dask_mom._optimize.objective import Objective
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample

_UNLIKELY = 3.3  # the score of a label with one chance in a thousand
_UNIT = 2.3  # of log loss, which then leaves the tails' core at that same chance
_RARE = 0.1  # a class below this share is not unlikely merely for being rare
_BOUND = 0.02  # the label noise that bounds the loss of the start
_ROWS, _ROWS_PER_COLUMN = 3000, 15  # for the start, which need only find the right basin
FIRM = 1.0  # a ridge that steadies a fit: a prior deviation of 1 in log-odds


@dataclass(frozen=True)
class Labels:
    """Implements `Target`. It takes ``gain * logits + offsets`` for the log-probabilities."""

    threshold: float
    allowance: np.ndarray  # (classes,) added to a rare class's log-probability
    gain: float = 1.0
    offsets: np.ndarray | float = 0.0  # (classes,)

    scale: ClassVar[float] = 1.0

    def scales(self, rows: Rows, eta: np.ndarray) -> np.ndarray:
        return np.ones(len(rows))

    def surprise(self, rows: Rows, eta: np.ndarray, doubt: Doubt) -> np.ndarray:
        """Minus each label's log-probability, less its allowance. A new class has no chance."""
        labels, offsets = (
            rows.target.astype(np.intp),
            np.broadcast_to(self.offsets, self.allowance.shape),
        )
        if np.ndim(doubt.gaps):  # MacKay's (1992) moderation of uncertain log-odds
            eta = eta / np.sqrt(1 + np.pi / 8 * doubt.gaps**2)
        shift = offsets[1] - offsets[0] if eta.ndim == 1 else offsets
        loss = log_loss(rows.target, self.gain * eta + shift)
        if np.any(doubt.bend):
            loss = np.minimum(loss, log_loss(rows.target, self.gain * (eta - doubt.bend) + shift))
        return np.where(labels < 0, 1e9, loss) - self.allowance[labels]

    def score(self, rows: Rows, eta: np.ndarray, doubt: Doubt) -> np.ndarray:
        return normal_quantile(-self.surprise(rows, eta, doubt))

    def sure(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """For two classes. A score is below the root of twice the surprise, and a loss is below
        the margin on the wrong side plus log 2."""
        room, labels = self.threshold**2 / 2 - np.log(2), rows.target.astype(np.intp)
        shift = np.diff(np.broadcast_to(self.offsets, 2))[0]
        least, most = (np.array([-room, room]) - shift) / self.gain if room > 0 else [np.nan] * 2
        return np.array([-np.inf, least, np.nan])[labels], np.array([most, np.inf, np.nan])[labels]

    def is_unusual(self, score: np.ndarray) -> np.ndarray:
        return score > _UNLIKELY

    def tells(self, rows: Rows, eta: np.ndarray, effect: np.ndarray) -> np.ndarray:
        return np.zeros(len(rows), dtype=bool)  # a label agrees by luck far too often

    def explains(self, rows: Rows, eta: np.ndarray, effect: np.ndarray) -> np.ndarray:
        return self.score(rows, eta - effect, Doubt()) < 2.0  # one in twenty

    def expected(self, rows: Rows, eta: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return np.zeros(len(rows))


def judge_labels(sample: Sample, family: Family, seed: int, handed: list[np.ndarray]) -> Judge:
    """Learn the judge of a class label. The `handed` models compete to be its reference."""
    rows, schema = replace(sample.rows, weights=None), sample.rows.schema
    labels, k = rows.target.astype(np.intp), len(schema.classes or ())
    cells = learn_cells(sample, 1.0 * (labels[:, None] == np.arange(1, min(k, 20))), [labels])
    suspect, wrong = (cells.reach(rows.raw.numeric, box) > 1 for box in (cells.edge, cells.limit))
    if len(np.unique(labels[~suspect])) < 2:
        suspect = wrong = np.zeros(len(rows), dtype=bool)
    shares = np.bincount(labels, sample.expansion, k) / sample.expansion.sum()
    target = Labels(np.inf, -np.log(np.clip(shares / min(_RARE, 0.5 / k), 1e-12, 1.0)))
    known, wide = np.full(len(cells.centre), np.inf), is_wide(rows.take(~suspect))
    if not wide:
        theta = _start(rows.take(~suspect), shares, handed)
        if suspect.any():  # far cells that most of their labels contradict are wrong
            strict = replace(target, threshold=_UNLIKELY)
            straight = replace(cells, straight=np.full_like(cells.straight, np.inf))
            found = without_luck(Judge(schema, theta, straight, strict, known, False), rows)
            cells = replace(cells, limit=found.cells.limit)
            wrong = cells.reach(rows.raw.numeric, cells.limit) > 1
    some, weights = rows.take(~wrong), (sample.expansion / sample.expansion.max())[~wrong]

    def limit(theta: np.ndarray, eta: np.ndarray) -> tuple[float, np.ndarray]:
        """The most surprise that good labels have, and the rows within it."""
        surprise = np.fmin(target.surprise(some, eta, doubt_of(some, theta, cells, known)), 1e9)
        lines, floors = np.zeros(len(some), np.intp), np.array([CORE])
        most = _UNIT * fit_tails(lines, surprise / _UNIT, floors, sample.expansion.max()).limit[0]
        return most, surprise <= most

    if wide:
        theta, eta = trimmed_lasso(some, Logistic(), suspect[~wrong], handed)
        most = limit(theta, eta)[0]
    else:
        most, good = limit(theta, some.predict(theta))
        plain = Objective.in_memory(some, Logistic(), weights * good)
        theta = minimise(plain, theta, 0.01 if sample.complete else 0.5, 30).theta
        most = limit(theta, some.predict(theta))[0]
    target = replace(target, threshold=float(normal_quantile(np.array(-most))))
    return Judge(schema, theta, cells, target, known, vouches=False)


def _start(rows: Rows, shares: np.ndarray, handed: list[np.ndarray]) -> np.ndarray:
    """The fit under a bounded loss, from plain fits to all rows and to each class's centre."""
    schema, labels = rows.schema, rows.target.astype(np.intp)
    limit = max(max(_ROWS, _ROWS_PER_COLUMN * schema.width) // len(shares), 50)
    members = [own[:limit] for c in range(len(shares)) if len(own := np.flatnonzero(labels == c))]
    weights, central = np.zeros(len(rows)), np.zeros(len(rows))
    for own in members:
        weights[own] = shares[labels[own[0]]] / len(own) * sum(map(len, members))
        values = rows.numeric[own] / schema.spread
        distance = np.square(values - np.median(values, axis=0)).sum(axis=1)
        central[own[distance <= np.median(distance)]] = 1.0
    empty = rows.empty(Logistic().null(rows.target, weights, schema.n_outputs))
    plain = (
        Objective.in_memory(rows, Logistic(), w, ridge=FIRM) for w in (weights, weights * central)
    )
    points = [minimise(objective, empty, 1.0, 6).theta for objective in plain]
    bounded = Objective.in_memory(
        rows, Logistic(_BOUND * len(shares) * shares.min()), weights, ridge=FIRM
    )
    finalists = [minimise(bounded, point, 0.3, 20).theta for point in points + handed]
    return min(finalists, key=lambda theta: bounded.evaluate(theta).value)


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
