"""The window of the mean estimand, which keeps a long tail and leaves out only what is past it."""

from __future__ import annotations

import numpy as np

from dask_mom._solvers.regression.target import Target
from dask_mom._solvers.regression.window import Window

_FLAT = 0.8
_FIRST = 4.0  # typical residuals, within which nothing is gross
_RISK = 0.01  # that the whole table has a clean row past the end
_FEWEST = 5


def tail_window(residuals: np.ndarray, y: np.ndarray, target: Target, expansion: float) -> Window:
    """Each of the residuals stands for up to `expansion` rows of the table."""
    telling = y != target.tie
    first = _FIRST * max(float(np.median(np.abs(residuals[telling]))), target.floor)
    below, above = (
        _end(np.sort(side[side > 0]), first, int(np.sum(telling & (side > 0))), expansion) / _FLAT
        for side in (-residuals, residuals)
    )
    return Window(below, above, _FLAT)


def _end(sizes: np.ndarray, cut: float, n_telling: int, expansion: float) -> float:
    """Move `cut` out for as long as the ascending `sizes` below it promise clean rows beyond.

    The largest of them are continued as a power law (Hill's estimator). The cut also stops where
    the rows grow denser again, as no tail does.
    """
    k = max(_FEWEST, int(np.sqrt(n_telling)))
    for _ in range(500):
        half, inside, double = np.searchsorted(sizes, [cut / 2, cut, 2 * cut])
        before, after = inside - half, double - inside
        if inside <= k or after - before > 3 * np.sqrt(after + before):
            break
        base = sizes[inside - k - 1]
        index = min(float(np.log(sizes[inside - k : inside] / base).mean()), 1.0)
        reach = base * (k * expansion / _RISK) ** index
        if reach < 1.001 * cut:
            break
        cut = min(reach, 2 * cut)
    return float(cut)
