"""From the normal scores of a row's cells to those of the row. Each array has a column of the
table to a line, and NaN in a blank cell."""

import math

import numpy as np

from dask_mom._kernels.compile import Strided, kernel

_TILE = 512  # rows, which stay in the processor's cache while each of their columns is taken


@kernel(reorder=False)
def folded_scores(
    x: Strided, columns: np.ndarray, scale: np.ndarray, slopes: np.ndarray, clip: float
) -> np.ndarray:
    """Two sums for each row, over the clipped normal scores z of some `columns` of a table.

    `scale` has four lines, as `Scale` has fields. `slopes` has four too: those of z and of
    (z^2 - 1) / 2 in the first sum, then in the second.
    """
    out, buffer = np.zeros((2, x.n)), np.empty(_TILE)
    for start in range(0, x.n, _TILE):
        z = buffer[: min(_TILE, x.n - start)]
        first, second = out[0, start:], out[1, start:]
        for k in range(len(columns)):
            origin, unit, centre, rate = scale[0, k], scale[1, k], scale[2, k], 1 / scale[3, k]
            if x.by_row:
                spaced = x.flat[start * x.stride + columns[k] :: x.stride]
                for i in range(len(z)):
                    z[i] = spaced[i] - origin
            else:
                line = x.flat[columns[k] * x.stride + start :]
                for i in range(len(z)):
                    z[i] = line[i] - origin
            if unit != 0:
                for i in range(len(z)):
                    size = min(abs(z[i] / unit), 1e150)
                    z[i] = math.copysign(math.log(size + math.sqrt(size * size + 1)), z[i]) - centre
            a, b, c, d = slopes[0, k], slopes[1, k], slopes[2, k], slopes[3, k]
            for i in range(len(z)):
                score = z[i] * rate
                score = clip if score > clip else score
                score = -clip if score < -clip else score
                square = (score * score - 1) / 2
                first[i] += a * score + b * square
                second[i] += c * score + d * square
    return out


@kernel(reorder=False)
def largest_calibrated(
    z: np.ndarray, limits: np.ndarray, start: float, threshold: float
) -> np.ndarray:
    """Each row's largest size, on a scale where each of the `limits` is at the `threshold`.

    Sizes up to `start` stay as they are. `limits` has a line for each side, the lower one first.
    """
    out = np.zeros(z.shape[1])
    for j in range(len(z)):
        line, low, high = z[j], min(limits[0, j], 1e100), min(limits[1, j], 1e100)
        down, up = (threshold - start) / (low - start), (threshold - start) / (high - start)
        for i in range(len(out)):
            value = line[i]
            size, limit, rate = abs(value), high if value > 0 else low, up if value > 0 else down
            within, beyond = start + (size - start) * rate, size * threshold / limit
            score = beyond if size > limit else within
            score, most = score if size > start else size, out[i]
            out[i] = score if score > most else most
    return out


@kernel(reorder=False)
def mahalanobis(
    z: np.ndarray, joint: np.ndarray, residuals: np.ndarray, laws: np.ndarray, rates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's squared distance in the `joint` columns, and the number of its cells there.

    A column adds its score times its residual times its entry of `rates`. `laws` gives its line
    of the `residuals`; with -1, it adds its square. A cell that has a score and no residual lies
    in a real group. That breaks the relations, so its row is measured as if there were none.
    """
    n = z.shape[1]
    squares, plain, counts, excused = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(n)
    for j in joint:
        line, k = z[j], laws[j]
        other, rate = (residuals[k], rates[k]) if k >= 0 else (line, 1.0)
        for i in range(n):
            value, residual = line[i], other[i]
            product, square = value * residual * rate, value * value
            there, known = 1.0 if square >= 0 else 0.0, 1.0 if residual == residual else 0.0
            product = 1e200 if product > 1e200 else product
            squares[i] += product if product == product else 0.0
            plain[i] += square if square < 1.0 else there
            counts[i] += there
            excused[i] += there - there * known
    for i in range(n):
        squares[i] = plain[i] if excused[i] else (squares[i] if squares[i] > 0 else 0.0)
    return squares, counts
