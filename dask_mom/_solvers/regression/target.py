"""What the target's own values say: whether it has a typical row, and the least scale."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_FEW_VALUES, _MOST_ROWS = 12, 0.8  # a target is discrete if so few values hold so many rows
_REPEATS = 3  # of a value that is on the target's grid
_ROWS_PER_VALUE = 8
_MANY_ZEROS = 0.2
_APART = 30.0  # spreads between a tie and the other values, from which it looks like a code


@dataclass(frozen=True)
class Target:
    #: Zero-inflated or discrete: rows that share one value would pass for an exact fit.
    lumpy: bool
    tie: float  # the value that inflates it; NaN if there is none
    floor: float  # under the scale
    rounding: float  # the size of a residual that is rounding error
    doubts: tuple[str, ...] = ()


def describe(uniform: np.ndarray, sampled: np.ndarray) -> Target:
    """From uniformly drawn values, and from all `sampled` ones, which include the rare."""
    values, counts = np.unique(uniform, return_counts=True)
    n, mode = len(uniform), float(values[counts.argmax()])
    centre, spread = _centre_and_spread(uniform)
    others = sampled[sampled != mode]
    distance = float(np.median(np.abs(others - mode))) if len(others) else 0.0
    rounding = max(1e-14 * abs(centre) + 1e-11 * (spread or distance), 1e-150)
    grid = values[counts >= _REPEATS]
    step = float(np.diff(grid).min()) if len(grid) > 2 else 0.0
    on_grid = counts[counts >= _REPEATS].sum() >= n / 2
    floor = max(rounding, 0.3 * step * on_grid)  # the deviation of an error in rounding
    common = np.sort(counts)[-min(_FEW_VALUES, max(n // _ROWS_PER_VALUE, 1)) :]
    discrete = bool(common.sum() >= _MOST_ROWS * n)
    share = counts.max() / n
    if len(others) < max(_REPEATS, len(sampled) / 1000) or not _inflates(mode, share, others):
        return Target(discrete, np.nan, floor, rounding)
    doubts: tuple[str, ...] = ()
    if mode != 0 and distance > _APART * _centre_and_spread(others)[1] > 0:
        doubts = (
            f"{share:.0%} of the targets are exactly {mode:g}, far from all the others, and were "
            "fitted as real. If that is a code for a missing value, make it NaN.",
        )
    return Target(True, mode, max(floor, distance / 2), rounding, doubts)


def _inflates(mode: float, share: float, others: np.ndarray) -> bool:
    """Whether most rows hold `mode`, or many hold a 0 from which the other values start."""
    if share >= 0.5:
        return True
    if mode != 0 or share < _MANY_ZEROS:
        return False
    low, middle = np.quantile(others * np.sign(np.median(others)), [0.1, 0.5])
    return bool(0 < low < 0.7 * middle)


def _centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    centre = float(np.median(values))
    return centre, float(np.median(np.abs(values - centre)))
