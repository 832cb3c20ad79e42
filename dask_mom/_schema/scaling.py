"""A robust centre and spread for every numeric column."""

import numpy as np

from dask_mom._families.base import NORMAL_MAD
from dask_mom._schema.chunk import Matrix, is_dense

_ROWS = 4096  # pins a spread to 2%, which is ample for a change of units
_BLUR = 1e-3  # of the spread: far less than a median's own error
_MODE_SHARE = 0.3  # past this share of ties at the median, the MAD says little of the other values


def column_scales(x: Matrix, n_uniform: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Centre, spread and whether it is an indicator, per column of a sample's numeric features.

    The spread is the MAD. Where many values tie at the median, it is the median distance of the
    others, which the sample's extra rows help to find. Gaps are ignored.
    """
    if not is_dense(x):
        return _sparse_scales(x, n_uniform)
    head = np.array(x[: min(max(n_uniform, 1), _ROWS)].T, dtype=np.float64, order="C")
    there = np.isfinite(head)
    head[~there] = np.nan
    centre = _row_medians(head)
    for j in np.flatnonzero(np.isnan(centre)):  # its few values, if any, lie further on
        others = x[:, j][np.isfinite(x[:, j])]
        centre[j] = np.median(others) if len(others) else 0.0
    distances = np.abs(head - centre[:, None])
    spread = _row_medians(distances) / NORMAL_MAD
    indicator = np.zeros(len(centre), dtype=bool)
    binary = ((head == 0) | (head == 1) | ~there).all(axis=1)
    tied = (distances == 0).sum(axis=1) > _MODE_SHARE * there.sum(axis=1)
    for j in np.flatnonzero(binary | tied):
        column = x[:, j][np.isfinite(x[:, j])].astype(np.float64)
        others = np.abs(column[column != centre[j]] - centre[j])
        indicator[j] = not len(others) or ((column == 0) | (column == 1)).all()
        spread[j] = 1.0 if indicator[j] else _typical(np.zeros(len(others), int), others, 1)[0]
    whole = ((head == np.rint(head)) | ~there).all(axis=1)
    return np.where(whole & ~tied, blurred(centre, spread), centre), spread, indicator


def blurred(values: np.ndarray, spread: np.ndarray | float) -> np.ndarray:
    """Quantiles of widely spread whole numbers, without their last digits.

    The column may be a key, and a model stores no value of one.
    """
    step = 10.0 ** np.floor(np.log10(np.maximum(spread * _BLUR, 1.0)))
    return np.where(step > 1, np.rint(values / step) * step, values)


def _row_medians(values: np.ndarray) -> np.ndarray:
    """Of the values other than NaN, which sorts last. A vectorised sort beats np.median."""
    ordered, lines = np.sort(values, axis=1), np.arange(len(values))
    n = np.count_nonzero(~np.isnan(ordered), axis=1)
    return 0.5 * ordered[lines, (n - 1) // 2] + 0.5 * ordered[lines, n // 2]


def _sparse_scales(x: Matrix, n_uniform: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What the dense matrix would give. Only the columns that are half full are made dense."""
    p = x.shape[1]
    stored = (x.data != 0) & np.isfinite(x.data)
    columns, values = x.indices[stored], x.data[stored].astype(np.float64)
    centre, spread = np.zeros(p), _typical(columns, np.abs(values), p)
    indicator = np.bincount(columns[values != 1], minlength=p) == 0
    head = x[: min(max(n_uniform, 1), _ROWS)]
    if len(full := np.flatnonzero(2 * np.bincount(head.indices, minlength=p) >= head.shape[0])):
        centre[full], spread[full], indicator[full] = column_scales(x[:, full].toarray(), n_uniform)
    return centre, spread, indicator


def _typical(columns: np.ndarray, sizes: np.ndarray, p: int) -> np.ndarray:
    """Each column's median size, or that of its distinct sizes if smaller; 1 if it has none.

    A code for a missing value counts once, so it cannot outvote the values of a rare column.
    """
    order = np.lexsort((sizes, columns))
    columns, sizes = columns[order], sizes[order]
    typical = np.where(np.bincount(columns, minlength=p) > 0, np.inf, 1.0)
    distinct = (np.diff(sizes, prepend=-1.0) != 0) | (np.diff(columns, prepend=-1) != 0)
    for used in (slice(None), distinct):
        counts = np.bincount(columns[used], minlength=p)
        middles = sizes[used][(np.cumsum(counts) - counts + (counts - 1) // 2)[counts > 0]]
        typical[counts > 0] = np.minimum(typical[counts > 0], middles)
    return typical
