"""The detector's loops over a tile. Results are stored by column, so that the loops vectorise."""

import numpy as np

from dask_mom._kernels.compile import Strided, kernel


@kernel(reorder=False)
def standardise(x: Strided, centre: np.ndarray, factor: np.ndarray, largest: float) -> np.ndarray:
    """``(x - centre) * factor``, clipped at `largest`, as a line for each column. NaN stays."""
    out = np.empty((x.p, x.n))
    for j in range(x.p):
        middle, times = centre[j], factor[j]
        if x.by_row:
            for i in range(x.n):
                out[j, i] = _clipped((x.flat[i * x.stride + j] - middle) * times, largest)
        else:
            column = x.flat[j * x.stride :]
            for i in range(x.n):
                out[j, i] = _clipped((column[i] - middle) * times, largest)
    return out


@kernel
def _clipped(value: float, largest: float) -> float:
    return largest if value > largest else -largest if value < -largest else value


@kernel(reorder=False)
def largest_scaled(lines: np.ndarray, down: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Each row's largest size, where a line's values count `down` times below 0 and `up` above."""
    out = np.zeros(lines.shape[1])
    for j in range(len(lines)):
        below, above = -down[j], up[j]
        for i in range(len(out)):
            size = lines[j, i] * (above if lines[j, i] > 0 else below)
            out[i] = size if size > out[i] else out[i]
    return out


@kernel(reorder=False)
def row_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The sum over the lines of ``left * right``."""
    out = np.zeros(left.shape[1])
    for j in range(len(left)):
        for i in range(len(out)):
            out[i] += left[j, i] * right[j, i]
    return out
