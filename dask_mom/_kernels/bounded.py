"""The gradient of the bounded logistic loss for two classes, in one sweep over the rows."""

import numpy as np

from dask_mom._kernels.compile import Strided, kernel
from dask_mom._kernels.linear import add_transposed_product, tile_rows
from dask_mom._kernels.reach import add_product_and_reach

#: Beyond these log odds a probability is 0 or 1 to within rounding.
_SURE = 36.0


@kernel
def _exp(x: float) -> float:
    """exp(x) for |x| <= 36, to 11 digits, in a form that vectorises, unlike a library call."""
    t = x * (1.0 / 256.0)
    e = 1 / 120 + t * (1 / 720 + t * (1 / 5040 + t * (1 / 40320)))
    e = 1.0 + t * (1.0 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * e))))
    for _ in range(8):
        e *= e
    return e


@kernel
def _slopes(eta: np.ndarray, y: np.ndarray, share: np.ndarray, floors: tuple[float, float]) -> int:
    """Turn `eta` into slopes, and `share` from reaches into 0 or 1. Return the rows kept."""
    c0, c1 = floors
    n_kept = 0
    for i in range(len(eta)):
        inside = share[i] <= 1.0
        odds = _exp(min(max(eta[i] if inside else 0.0, -_SURE), _SURE))
        # Each class's probability plus its floor, times 1 + odds.
        lifted0, lifted1 = 1.0 + c0 * (1.0 + odds), odds + c1 * (1.0 + odds)
        pull = (1.0 - y[i] + c0) * lifted1 - (y[i] + c1) * lifted0
        slope = pull * odds / ((1.0 + odds) * lifted0 * lifted1)
        margin = y[i] * (odds - c1 * (1.0 + odds)) + (1.0 - y[i]) * (1.0 - c0 * (1.0 + odds))
        n_kept += inside & (margin > 0.0)
        eta[i] = slope if inside else 0.0
        share[i] = 1.0 if inside else 0.0
    return n_kept


@kernel
def bounded_gradient(
    x: Strided,
    slots: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    box: tuple[np.ndarray, np.ndarray, np.ndarray],
    shift: np.ndarray,
    coef: np.ndarray,
    intercept: float,
    out: np.ndarray,
    floors: tuple[float, float],
) -> tuple[float, float, int]:
    """Add the gradient in `coef` of the rows inside `box` to `out`.

    `coef` holds the numeric slopes, the levels' effects and a last 0 for the slot -1. `weights`
    may be empty. Returns the sum of the slopes, the weight inside the box and the rows kept.
    """
    tile = tile_rows(x)
    etas, shares = np.empty(tile), np.empty(tile)
    total, weight, n_kept = 0.0, 0.0, 0
    for start in range(0, x.n, tile):
        size = min(tile, x.n - start)
        eta, share = etas[:size], shares[:size]
        eta[:] = intercept
        add_product_and_reach(x, start, shift, coef, box, eta, share)
        for feature in range(len(slots)):
            for i in range(size):
                eta[i] += coef[slots[feature, start + i]]
        n_kept += _slopes(eta, y[start:], share, floors)
        if len(weights):
            own = weights[start:]
            for i in range(size):
                eta[i] *= own[i]
                share[i] *= own[i]
        for i in range(size):
            total += eta[i]
            weight += share[i]
        add_transposed_product(x, start, shift, eta, out)
        for feature in range(len(slots)):
            for i in range(size):
                out[slots[feature, start + i]] += eta[i]
    return total, weight, n_kept
