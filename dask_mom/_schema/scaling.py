"""A robust centre and spread for every numeric column."""

import numpy as np

from dask_mom._schema.chunk import Matrix, is_dense

NORMAL_MAD = 0.6744897501960817  # the median absolute deviation of a standard normal
_ROWS = 4096  # pins a spread to 2%, which is ample for a change of units
_MODE_SHARE = 0.3  # past this share of ties at the median, the MAD says little of the other values


def column_scales(x: Matrix, n_uniform: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Centre, spread and whether it is an indicator, per column of a sample's numeric features.

    The spread is the MAD. Where many values tie at the median, it is the median distance of the
    others, which the sample's extra rows help to find. Gaps are ignored.
    """
    if not is_dense(x):
        return _sparse_scales(x)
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
        spread[j] = 1.0 if indicator[j] else np.median(others)
    return centre, spread, indicator


def _row_medians(values: np.ndarray) -> np.ndarray:
    """Of the values other than NaN, which sorts last. A vectorised sort beats np.median."""
    ordered, lines = np.sort(values, axis=1), np.arange(len(values))
    n = np.count_nonzero(~np.isnan(ordered), axis=1)
    return 0.5 * ordered[lines, (n - 1) // 2] + 0.5 * ordered[lines, n // 2]


def _sparse_scales(x: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sparse columns keep their zeros: the centre is 0, and the spread the median non-zero size."""
    p = x.shape[1]
    stored = (x.data != 0) & np.isfinite(x.data)
    columns, values = x.indices[stored], x.data[stored]
    counts = np.bincount(columns, minlength=p)
    sizes = np.abs(values)[np.lexsort((np.abs(values), columns))]
    spread = np.ones(p)
    spread[counts > 0] = sizes[(np.cumsum(counts) - counts + (counts - 1) // 2)[counts > 0]]
    return np.zeros(p), spread, np.bincount(columns[values != 1], minlength=p) == 0
