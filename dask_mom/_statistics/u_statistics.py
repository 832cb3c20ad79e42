"""The Median-of-U-statistics estimate of the mean of a function of two rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from dask_mom._statistics.estimate import median_of_moments
from dask_mom._statistics.pairs import Kernel, median_of_kernel
from dask_mom._statistics.survey import check_options, draw_seed, open_numbers


def median_of_u_statistics(
    x: Any,
    kernel: str | Callable[[np.ndarray, np.ndarray], Any] = "variance",
    *,
    n_blocks: int | str = "auto",
    random_state: Any = 0,
    missing: str = "raise",
) -> Any:
    """Estimate the mean of ``kernel(row, other_row)`` by the median of its means in random blocks.

    The cost is linear in the rows, and their order does not matter. Lazy input is computed at
    once: in one pass for "variance" and "covariance", and in at most two for a function.

    Parameters
    ----------
    x : array, series, frame or Table of shape (n,) or (n, p)
        Numbers, in a NumPy, zarr, pandas or Dask container.
    kernel : "variance", "covariance" or callable, default="variance"
        A callable gets two NumPy arrays of shape (m, p), or (m,) for one-dimensional `x`, that
        hold m pairs of rows. It returns shape (m,) or (m, ...).
    n_blocks : int, "auto" or "lepski", default="auto"
        As for `median_of_means`. A block needs two rows.
    random_state : int, Generator or None, default=0
        Seeds the blocks and the pairs.
    missing : {"raise", "drop"}, default="raise"
        What NaN and infinity do. "drop" skips single values for "variance", and otherwise rows.

    Returns
    -------
    float, ndarray, Series or DataFrame
        The median is taken entry by entry. "variance" has shape (p,) and "covariance" (p, p),
        made positive semi-definite; both are labelled for a frame or `Table`, and floats for
        one-dimensional `x`. A callable's result has the shape that it gives one pair.
    """
    check_options(n_blocks, missing)
    if not callable(kernel) and kernel not in ("variance", "covariance"):
        raise ValueError(f"kernel must be 'variance', 'covariance' or a function, not {kernel!r}")
    if isinstance(x, list | tuple):
        x = np.asarray(x)
    vector = getattr(x, "ndim", 2) == 1
    source, seed = open_numbers(x), draw_seed(random_state)
    if callable(kernel):
        found = median_of_kernel(source, Kernel(kernel, vector), n_blocks, missing, seed)
        return found if found.ndim else float(found)

    found = median_of_moments(source, kernel, n_blocks, missing, seed)
    labels = getattr(x, "columns", None)
    if vector:
        return float(found[0])
    if kernel == "variance":
        return found if labels is None else pd.Series(found, labels)
    matrix = _semi_definite(found.reshape(len(source.layout.features), -1))
    return matrix if labels is None else pd.DataFrame(matrix, labels, labels)


def _semi_definite(matrix: np.ndarray) -> np.ndarray:
    """Clip the negative eigenvalues of the correlations, and keep the variances."""
    deviations = np.sqrt(np.diag(matrix))
    units = np.where(deviations > 0, deviations, 1.0)
    correlations = (matrix + matrix.T) / 2 / np.outer(units, units)
    values, vectors = np.linalg.eigh(correlations)
    root = vectors * np.sqrt(np.maximum(values, 0.0))
    lengths = np.linalg.norm(root, axis=1)
    root *= (deviations / np.where(lengths > 0, lengths, 1.0))[:, None]
    return root @ root.T
