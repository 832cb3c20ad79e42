"""The Median-of-Means estimate of a mean."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.lib.array_utils import normalize_axis_index

from dask_mom._io.arrow.streams import is_arrow
from dask_mom._io.open import as_table
from dask_mom._io.sides import is_a
from dask_mom._statistics.estimate import median_of_moments
from dask_mom._statistics.survey import check_options, draw_seed, open_numbers


def median_of_means(
    x: Any,
    *,
    axis: int | None = 0,
    n_blocks: int | str = "auto",
    random_state: Any = 0,
    missing: str = "raise",
) -> Any:
    """Estimate a mean by the median of the means of random blocks, in one pass.

    Blocks draw on every chunk, so the order of the rows does not matter, and chunk sizes need not
    be known. Lazy input is computed at once.

    Parameters
    ----------
    x : array, series, frame or Table
        Numbers, in a NumPy, zarr, pandas or Dask container.
    axis : int or None, default=0
        The axis to average over; None averages over all the values of an array. A Dask frame or a
        `Table` allows only 0.
    n_blocks : int, "auto" or "lepski", default="auto"
        The estimate resists fewer outliers than half this number. "lepski" takes, for each
        column, the fewest blocks that agree with every larger number: on clean data that is the
        plain mean. "auto" does the same, but never takes fewer than about the square root of the
        rows, or 1,024 if that is less.
    random_state : int, Generator or None, default=0
        Seeds the blocks.
    missing : {"raise", "drop"}, default="raise"
        What NaN and infinity do. "drop" skips them column by column, and gives NaN for a column
        that has nothing else.

    Returns
    -------
    float, ndarray or Series
        A float for one-dimensional input, a pandas Series for a frame or `Table`, and otherwise an
        array of the shape of `x` without `axis`.
    """
    check_options(n_blocks, missing)
    if isinstance(x, list | tuple | pa.Array | pa.ChunkedArray) or is_a(x, "polars", "Series"):
        x = np.asarray(x)
    elif is_arrow(x):
        x = as_table(x)
    seed = draw_seed(random_state)
    if hasattr(x, "columns"):
        return _of_frame(x, axis, n_blocks, missing, seed)
    if not hasattr(x, "ndim") or x.ndim == 0:
        raise TypeError(f"x must be an array, a series or a table, not {type(x).__name__}")
    table, shape = _as_columns(x, axis)
    found = median_of_moments(open_numbers(table), "mean", n_blocks, missing, seed)
    return found.reshape(shape) if shape else float(found[0])


def _of_frame(x: Any, axis: int | None, n_blocks: int | str, missing: str, seed: int) -> pd.Series:
    if axis is None or normalize_axis_index(axis, 2) == 1:
        if axis is None or not isinstance(x, pd.DataFrame):
            raise ValueError(f"axis={axis} is not available for a {type(x).__name__}; use axis=0")
        labels, x = x.index, x.T.set_axis(range(len(x)), axis="columns")
    else:
        labels = None if isinstance(x, pa.Table) else x.columns
    source = open_numbers(x)
    means = median_of_moments(source, "mean", n_blocks, missing, seed)
    return pd.Series(means, list(source.layout.features) if labels is None else labels)


def _as_columns(x: Any, axis: int | None) -> tuple[Any, tuple[int, ...]]:
    """`x` with `axis` as its rows, and the shape of the result."""
    if axis is None:
        return (x if x.ndim == 1 else x.reshape(-1)), ()
    axis = normalize_axis_index(axis, x.ndim)
    if axis:
        x = x.transpose((axis, *(other for other in range(x.ndim) if other != axis)))
    shape = tuple(x.shape[1:]) if x.ndim > 1 else ()
    return (x.reshape((x.shape[0], int(np.prod(shape)))) if x.ndim > 2 else x), shape
