"""How far a file's statistic may lie from its median over the history's files.

A limit is the wider of two: a multiple of the distance from the median to the decile on that side,
and a floor of practical size. Deciles, like the median, do not move for a few bad files.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_mom._findings.baseline import MIN_FILES, TRIM, quantiles

#: Times the distance to the decile. For a normal statistic that is 4.5 deviations, so that one of
#: a hundred checks fails by chance about once in 1,500 files.
_DECILES = 3.5
#: A share that is all of the rows is past its limit if even the upper decile makes it so rare.
_CHANCE = 1e-3
#: A share's limit lies at least this many standard errors from the usual share.
_ERRORS = 3.5
#: However much sizes vary, an order of magnitude beyond the decile is past the limit.
_MAGNITUDE = 10.0


class Limits(NamedTuple):
    usual: float
    low: float
    high: float


def linear_limits(history: np.ndarray, floor: float) -> Limits:
    """NaN if no file of the history has the statistic."""
    lower, usual, upper = quantiles(history, [TRIM, 0.5, 1 - TRIM])
    # Deciles of few files are uncertain, and lie too near the median as often as not.
    factor = _DECILES * (1 + MIN_FILES / max(int(np.sum(~np.isnan(history))), 1))
    below, above = np.maximum(factor * np.array([usual - lower, upper - usual]), floor)
    return Limits(float(usual), float(usual - below), float(usual + above))


def ratio_limits(history: np.ndarray, factor: float) -> Limits:
    """For sizes, on a log scale. Where zeros are common, there is no lower limit."""
    positive = history > 0
    with np.errstate(over="ignore"):
        logs = linear_limits(np.log(np.where(positive, history, np.nan)), np.log(factor))
        _, low, high = np.exp(logs).tolist()
    lower, upper = quantiles(np.where(positive, history, np.nan), [TRIM, 1 - TRIM]).tolist()
    low, high = max(low, lower / _MAGNITUDE), min(high, upper * _MAGNITUDE)
    zeros = np.count_nonzero(history == 0) > TRIM * np.count_nonzero(history >= 0)
    if zeros and positive.sum() < MIN_FILES:
        high = np.inf
    return Limits(float(quantiles(history, [0.5])[0]), 0.0 if zeros else low, high)


def share_limits(history: np.ndarray, floor: float, n_rows: int) -> Limits:
    """For a share of `n_rows` rows that is bad when high. `floor` is the least rise that counts.

    The arcsine of the root gives a share the same error at every size (Anscombe, 1948).
    """
    angles = linear_limits(np.arcsin(np.sqrt(history)), _ERRORS / (2 * np.sqrt(max(n_rows, 1))))
    usual, upper = quantiles(history, [0.5, 1 - TRIM]).tolist()
    high = float(np.clip(np.sin(np.minimum(angles.high, np.pi / 2)) ** 2, usual + floor, 1.0))
    if upper**n_rows < _CHANCE:
        high = min(high, 1 - 0.5 / n_rows)
    return Limits(usual, 0.0, high)


def drifts(history: np.ndarray) -> bool:
    """Whether neighbouring files are surely more alike than files far apart, as with seasons.

    It is the rank version of von Neumann's ratio (Bartels, 1982), three errors below its mean of 2.
    """
    values = history[~np.isnan(history)]
    if len(values) < MIN_FILES:
        return False
    ordered = np.sort(values)
    ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, side="right")
    steps, spread = np.sum(np.diff(ranks) ** 2), np.sum((ranks - ranks.mean()) ** 2)
    return bool(steps < max(2 - 6 / np.sqrt(len(values)), 0.5) * spread)
