"""The judge of a class label."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from dask_mom._schema.rows import Rows
from dask_mom._screening.errors import Errors
from dask_mom._screening.limits import Measures, learn_limits
from dask_mom._screening.linear import LinearJudge, Misfit
from dask_mom._screening.pool import Pool
from dask_mom._screening.tails import best_cut
from dask_mom._stored import stored

_GROSS_REACH = 3.0  # a label agrees by luck so often that it vouches for no feature value
_UNLIKELY = 3.3  # a label with one chance in a thousand
_LOWEST_CUT = 2.0  # one in twenty
_CUTS = np.linspace(_LOWEST_CUT, 6.0, 41)
_FALSE_RATE = 5e-4  # the share of right labels that may be flagged where none is wrong
_RARE = 0.1  # a class below this share is not unlikely merely for being rare
_UNKNOWN_CLASS = -800.0  # the log of a probability that rounds to 0
_SHARPNESS = np.geomspace(0.25, 64.0, 13)  # candidates for the logits' spread
_CALIBRATION_VALUES = 8192


@stored("class_judge")
@dataclass(frozen=True)
class ClassJudge(LinearJudge):
    """Takes ``gain * logits + offsets`` for the log-probabilities of clean labels."""

    gain: float
    offsets: np.ndarray  # (classes,)
    allowance: np.ndarray  # (classes,) added to a rare class's log-probability

    def misfit(self, rows: Rows, measures: Measures) -> Misfit:
        labels = rows.target.astype(np.intp)
        own = _log_probability(measures.eta, labels, self.gain, self.offsets)
        own[labels < 0] = _UNKNOWN_CLASS
        score = normal_quantile(own + self.allowance[labels])
        unusual = score > _UNLIKELY
        return Misfit(-np.expm1(own), score, unusual, measures.reach / _GROSS_REACH)

    def explains(self, rows: Rows, columns: np.ndarray, residual: np.ndarray) -> np.ndarray:
        effects = (self.theta[columns].T * self.gaps(rows, columns) / self.schema.spread[columns]).T
        labels = rows.target.astype(np.intp)
        without = _log_probability(rows.dot(self.theta) - effects, labels, self.gain, self.offsets)
        return (labels >= 0) & (normal_quantile(without + self.allowance[labels]) < _LOWEST_CUT)


def judge_classes(
    pool: Pool, theta: np.ndarray, errors: Errors, kept: np.ndarray, calibrated: bool
) -> ClassJudge:
    """`kept` marks the rows of `pool.few` that the fit used; `calibrated` says that `theta` gives
    probabilities as it is."""
    rows, schema = pool.rows, pool.rows.schema
    limits = learn_limits(pool.few, kept)
    eta, _, reach = limits.measure(rows, theta)
    eta, labels = np.nan_to_num(eta), rows.target.astype(np.intp)
    n_classes = len(schema.classes or ())
    shares = np.bincount(labels, pool.expansion, n_classes) / pool.expansion.sum()
    allowance = -np.log(np.clip(shares / min(_RARE, 0.5 / n_classes), 1e-12, 1.0))
    inside = (reach <= 1) | (reach > 1).all()
    gain, offsets = 1.0, np.zeros(n_classes)
    if not calibrated:
        weights = np.zeros(len(rows))
        weights[pool.in_few] = pool.few_expansion
        few = pool.in_few[inside[pool.in_few]] if inside[pool.in_few].any() else pool.in_few
        few = few[:: -(-len(few) * n_classes // _CALIBRATION_VALUES)]
        gain, offsets = _recalibrate(_logits(eta[few]), labels[few], weights[few])
    uniform = np.flatnonzero(inside[: pool.n_uniform])[: 8 * _CALIBRATION_VALUES // n_classes]
    log_p = _log_softmax(gain * _logits(eta[uniform]) + offsets[:, None])
    threshold = _threshold(log_p, labels[uniform], allowance)
    profile = pool.profile(inside)
    return ClassJudge(schema, theta, limits, threshold, profile, errors, gain, offsets, allowance)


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


def _logits(eta: np.ndarray) -> np.ndarray:
    """One line per class."""
    return np.array([np.zeros(len(eta)), eta]) if eta.ndim == 1 else np.ascontiguousarray(eta.T)


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    logits = logits - logits.max(axis=0)
    return logits - np.log(np.exp(logits).sum(axis=0))


def _log_probability(
    eta: np.ndarray, labels: np.ndarray, gain: float, offsets: np.ndarray
) -> np.ndarray:
    return _log_softmax(gain * _logits(eta) + offsets[:, None])[labels, np.arange(len(labels))]


def _recalibrate(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The gain and offsets with the least Brier score, which wrong labels can sway but little."""
    truth = labels == np.arange(len(logits))[:, None]
    totals = np.maximum(truth @ weights, 1e-12)
    spread = np.median(np.ptp(logits, axis=0)) or 1.0
    candidates, offsets = [], np.zeros(len(logits))
    for gain in _SHARPNESS / spread:
        for _ in range(4):  # matches the classes' shares, from the last gain's offsets on
            p = np.exp(_log_softmax(gain * logits + offsets[:, None]))
            step = (totals - p @ weights) / np.maximum((p * (1 - p)) @ weights, 1e-12)
            offsets = offsets + np.clip(step * (1 - 1 / len(logits)), -2.0, 2.0)
        candidates.append((((p - truth) ** 2).sum(axis=0) @ weights, float(gain), offsets))
    return min(candidates, key=lambda candidate: candidate[0])[1:]


def _threshold(log_p: np.ndarray, labels: np.ndarray, allowance: np.ndarray) -> float:
    """High enough to spare right labels, and lower where far more are unlikely than should be."""
    scores = normal_quantile(log_p + allowance[:, None])
    passed = np.searchsorted(_CUTS, scores.ravel())
    mass = np.bincount(passed, np.exp(log_p).ravel(), len(_CUTS) + 1)
    expected = np.cumsum(mass[::-1])[::-1][1:]
    enough = (_CUTS >= _UNLIKELY - 1e-9) & (expected <= _FALSE_RATE * len(labels))
    stop = int(enough.argmax()) + 1 if enough.any() else len(_CUTS)
    return best_cut(_CUTS[:stop], scores[labels, np.arange(len(labels))], expected[:stop])
