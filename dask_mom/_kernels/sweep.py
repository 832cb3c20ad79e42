"""The judge's loops: one sweep over all rows, and the cells of the few that it leaves in doubt."""

import numpy as np

from dask_mom._kernels.compile import Strided, kernel
from dask_mom._kernels.linear import COLUMN_TILE

_LINE, _STREAMS = COLUMN_TILE + 8, 4  # no power of two, or the lines would collide in the cache


@kernel
def sweep_rows(x: Strided, columns: np.ndarray) -> np.ndarray:
    """Four lines with an entry for each row: two products, the count of values that are out of
    bounds, and the largest distance from the centre times its rate.

    `columns` has seven lines: the centres, each product's slopes, the low and the high bounds,
    and the rates below and above the centre.
    """
    out = np.empty((4, x.n))
    if x.by_row:
        _along_rows(x, columns, out)
        return out
    padded = np.zeros((7, x.p + _STREAMS))  # with columns that add nothing
    padded[3], padded[4] = -np.inf, np.inf
    padded[:, : x.p] = columns
    for start in range(0, x.n, COLUMN_TILE):
        count = min(COLUMN_TILE, x.n - start)
        found = _down_columns(x, start, count, padded)
        for line in range(4):
            for i in range(count):
                out[line, start + i] = found[line * _LINE + i]
    return out


@kernel
def _side(gap: float, down: float, up: float) -> float:
    above, below = gap * up, -gap * down
    return above if above > below else below


@kernel
def _along_rows(x: Strided, columns: np.ndarray, out: np.ndarray) -> None:
    centre, first, second, low, high = columns[0], columns[1], columns[2], columns[3], columns[4]
    down, up = columns[5], columns[6]
    # Floats without a sign order as their bits do, and only the integer maximum vectorises.
    bits = out.view(np.int64)
    for i in range(x.n):
        base, a, b, count, most = np.uint64(i * x.stride), 0.0, 0.0, 0, np.int64(0)
        for j in range(x.p):
            cell = x.flat[base + np.uint64(j)]
            value = cell - centre[j]
            a, b = a + value * first[j], b + value * second[j]
            count += (cell < low[j]) | (cell > high[j])
            most = max(most, np.float64(abs(_side(value, down[j], up[j]))).view(np.int64))
        out[0, i], out[1, i], out[2, i], bits[3, i] = a, b, count, most


@kernel
def _down_columns(x: Strided, start: int, count: int, columns: np.ndarray) -> np.ndarray:
    centre, first, second, low, high = columns[0], columns[1], columns[2], columns[3], columns[4]
    down, up = columns[5], columns[6]
    out = np.zeros(4 * _LINE)  # only loops into a new array vectorise
    for j in range(0, x.p, _STREAMS):
        for i in range(count):
            a, b, c, most = out[i], out[_LINE + i], out[2 * _LINE + i], out[3 * _LINE + i]
            for k in range(_STREAMS):
                at = np.uint64(j + k)
                cell = x.flat[np.uint64(min(j + k, x.p - 1) * x.stride + start + i)]
                value = cell - centre[at]
                a, b = a + value * first[at], b + value * second[at]
                c += 1.0 if (cell < low[at]) | (cell > high[at]) else 0.0
                far = _side(value, down[at], up[at])
                most = far if far > most else most
            out[i], out[_LINE + i], out[2 * _LINE + i], out[3 * _LINE + i] = a, b, c, most
    return out


@kernel(reorder=False)
def outside(x: Strided, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, ...]:
    """The row, the column and the value of each cell outside its column's bounds, in the order of
    memory."""
    n_lines, length = (x.n, x.p) if x.by_row else (x.p, x.n)
    counts = np.zeros(n_lines, np.intp)
    for a in range(n_lines):
        line, count = x.flat[a * x.stride :], 0
        if x.by_row:
            for b in range(length):
                count += (line[b] < low[b]) | (line[b] > high[b])
        else:
            for b in range(length):
                count += (line[b] < low[a]) | (line[b] > high[a])
        counts[a] = count
    places, values, at = np.empty((2, counts.sum() + 1), np.intp), np.empty(counts.sum() + 1), 0
    for a in range(n_lines):
        line = x.flat[a * x.stride :]
        for b in range(length if counts[a] else 0):
            j = b if x.by_row else a
            places[0, at], places[1, at], values[at] = a, b, line[b]
            at += (line[b] < low[j]) | (line[b] > high[j])
    across = 1 if x.by_row else 0
    return places[1 - across, :at], places[across, :at], values[:at]


@kernel(reorder=False)
def name_cells(
    columns: np.ndarray, values: np.ndarray, bounds: np.ndarray, spans: np.ndarray, none: int
) -> tuple[np.ndarray, np.ndarray]:
    """For cells outside a box: the number of the first of their column's spans that holds them, and
    their distance from the centre over that of the box's side.

    `bounds` holds the centres, then the box's low and high sides. `spans` has the shape
    (columns, spans, 3): a low end, a high end and a number. A cell in no span gets `none`.
    """
    numbers, reach = np.full(len(values), none, np.intp), np.empty(len(values))
    for i in range(len(values)):
        j, value = columns[i], values[i]
        side = bounds[2, j] if value > bounds[0, j] else bounds[1, j]
        far = abs((value - bounds[0, j]) / (side - bounds[0, j]))
        reach[i] = far if far > 1 + 1e-9 else 1 + 1e-9
        for k in range(spans.shape[1]):
            if spans[j, k, 0] <= value <= spans[j, k, 1]:
                numbers[i] = int(spans[j, k, 2])
                break
    return numbers, reach


@kernel(reorder=False)
def worst_cells(
    cells: tuple[np.ndarray, ...], reach: np.ndarray, ranks: np.ndarray, target: int, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each of n rows, the entry to blame or -1, and the largest `reach`.

    `cells` holds each entry's row, column and cause. A cause of higher rank comes first, then a
    column other than the `target`, and then the larger reach.
    """
    rows, columns, causes = cells
    worst, most, highest = np.full(n, -1, np.intp), np.zeros(n), np.full(n, -np.inf)
    for i in range(len(rows)):
        row, rank = rows[i], 4.0 * ranks[causes[i]] + 2.0 * (columns[i] != target) - 1 / reach[i]
        if rank >= highest[row]:
            worst[row], highest[row] = i, rank
        most[row] = max(most[row], reach[i])
    return worst, most
