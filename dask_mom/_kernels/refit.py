"""A refining pass in one sweep of memory: a cached tile is judged, predicted and summed."""

import numpy as np

from dask_mom._kernels.compile import Strided, kernel
from dask_mom._kernels.linear import add_product, add_transposed_product, tile_rows
from dask_mom._kernels.reach import add_product_and_reach

#: What a family's `compiled` may name.
SQUARED, LOGISTIC, TWEEDIE = range(3)


@kernel
def _gradient(kind: int, power: float, y: float, eta: float) -> float:
    if kind == SQUARED:
        return eta - y
    eta = min(max(eta, -300.0), 300.0)
    if kind == LOGISTIC:
        return 1.0 / (1.0 + np.exp(-eta)) - y
    falling = y * np.exp((1.0 - power) * eta) if power > 1.0 else y
    return np.exp((2.0 - power) * eta) - falling


@kernel
def sum_sure_rows(
    x: Strided,
    shift: np.ndarray,
    slopes: np.ndarray,
    etas: np.ndarray,
    box: tuple[np.ndarray, np.ndarray, np.ndarray],
    bounds: tuple[np.ndarray, np.ndarray],
    family: tuple[int, float],
    y: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A row is sure if it lies in the `box`, and the reference's prediction within its `bounds`.

    `slopes` and `etas` have a line for the reference and one for the model; the products are added
    to `etas`. Returns the mask of the sure rows, each row's weighted gradient, which is 0 for the
    others, and its product with the columns.
    """
    sure, gradient, total = np.empty(x.n, np.bool_), np.empty(x.n), np.zeros(x.p)
    (low, high), tile = bounds, tile_rows(x)
    reach, reference, eta = np.empty(tile), etas[0], etas[1]
    for start in range(0, x.n, tile):
        span = slice(start, start + tile)
        add_product_and_reach(x, start, shift, slopes[0], box, reference[span], reach)
        add_product(x, start, shift, slopes[1], eta[span])
        for i in range(start, min(start + tile, x.n)):
            sure[i] = (reach[i - start] <= 1) & (low[i] <= reference[i]) & (reference[i] <= high[i])
            gradient[i] = weights[i] * _gradient(*family, y[i], eta[i]) if sure[i] else 0.0
        add_transposed_product(x, start, shift, gradient[span], total)
    return sure, gradient, total
