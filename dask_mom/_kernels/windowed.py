"""The gradient of the default regression fit, in one sweep over the rows."""

import numpy as np

from dask_mom._kernels.compile import Strided, kernel
from dask_mom._kernels.linear import add_transposed_product, tile_rows
from dask_mom._kernels.reach import add_product_and_reach


@kernel
def _weigh(
    gap: np.ndarray, share: np.ndarray, window: tuple[float, float, float, float], limit: float
) -> int:
    """Turn `gap` into slopes, and `share` from reaches into weights. Return the rows kept."""
    below, above, flat, clip = window
    down, up, steep = 1.0 / above, 1.0 / below, 1.0 / (1.0 - flat)
    n_kept = 0
    for i in range(len(gap)):
        depth, reach = max(gap[i] * up, -gap[i] * down), max(share[i], 1.0)
        kept = (depth < 1.0) & (reach <= limit)  # false for the NaN of an overflow too
        t = max(depth - flat, 0.0) * steep
        weight = ((1.0 - t * t) / reach) ** 2
        n_kept += kept
        share[i] = weight if kept else 0.0
        gap[i] = weight * min(max(gap[i], -clip), clip) if kept else 0.0
    return n_kept


@kernel
def windowed_gradient(
    x: Strided,
    slots: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    box: tuple[np.ndarray, np.ndarray, np.ndarray],
    shift: np.ndarray,
    coef: np.ndarray,
    intercept: float,
    out: np.ndarray,
    stretch: np.ndarray,
    window: tuple[float, float, float, float],
    limit: float,
) -> tuple[float, float, int]:
    """Add the gradient in `coef` to `out`.

    `coef` holds the numeric slopes, the levels' effects and a last 0 for the slot -1. `weights`
    and `stretch` may be empty. Returns the sum of the slopes, that of the weights, and the rows
    kept.
    """
    tile = tile_rows(x)
    gaps, shares = np.empty(tile), np.empty(tile)
    total, weight, n_kept = 0.0, 0.0, 0
    for start in range(0, x.n, tile):
        size = min(tile, x.n - start)
        gap, share, target = gaps[:size], shares[:size], y[start:]
        for i in range(size):
            gap[i] = intercept - target[i]
        add_product_and_reach(x, start, shift, coef, box, gap, share)
        for feature in range(len(slots)):
            for i in range(size):
                gap[i] += coef[slots[feature, start + i]]
        if len(stretch):
            for i in range(size):
                gap[i] /= stretch[start + i]
        n_kept += _weigh(gap, share, window, limit)
        if len(stretch):
            for i in range(size):
                gap[i] /= stretch[start + i]
                share[i] /= stretch[start + i] ** 2
        if len(weights):
            own = weights[start:]
            for i in range(size):
                gap[i] *= own[i]
                share[i] *= own[i]
        for i in range(size):
            total += gap[i]
            weight += share[i]
        add_transposed_product(x, start, shift, gap, out)
        for feature in range(len(slots)):
            for i in range(size):
                out[slots[feature, start + i]] += gap[i]
    return total, weight, n_kept
