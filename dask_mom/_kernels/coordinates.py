"""Coordinate descent under an L1 penalty, on a Hessian or on the columns themselves."""

from typing import NamedTuple

import numpy as np

from dask_mom._kernels.compile import kernel


class Columns(NamedTuple):
    """A matrix in compressed columns. Without `rows`, every column is stored whole."""

    values: np.ndarray
    rows: np.ndarray
    starts: np.ndarray


@kernel
def _shrink(value: float, threshold: float) -> float:
    return max(value - threshold, 0.0) + min(value + threshold, 0.0)


@kernel(reorder=False, repeats="n_sweeps")
def sweep_hessian(
    hessian: np.ndarray, l1: np.ndarray, x: np.ndarray, gradient: np.ndarray, n_sweeps: int
) -> None:
    """Descend on a quadratic with a unit diagonal, keeping its `gradient` at `x` up to date."""
    for _ in range(n_sweeps):
        for j in range(len(x)):
            new = _shrink(x[j] - gradient[j], l1[j])
            change = new - x[j]
            if change != 0.0:
                x[j] = new
                for i in range(len(x)):
                    gradient[i] += change * hessian[j, i]


@kernel(repeats="max_sweeps")
def sweep_columns(
    a: Columns,
    chosen: np.ndarray,
    curvature: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    x: np.ndarray,
    slope: np.ndarray,
    tol: float,
    max_sweeps: int,
) -> int:
    """Descend on the `chosen` entries of `x` until a sweep gains at most `tol`; count the sweeps.

    The loss is quadratic in each row's prediction, with this `curvature` and this `slope`.
    `slope` is kept up to date.
    """
    whole = len(a.rows) == 0
    diagonal = np.zeros(len(chosen))
    for place, j in enumerate(chosen):
        values = a.values[a.starts[j] : a.starts[j + 1]]
        rows = a.rows[a.starts[j] : a.starts[j + 1]]
        total = 0.0
        for i in range(len(values)):
            total += values[i] * values[i] * curvature[i if whole else rows[i]]
        diagonal[place] = total
    for sweep in range(max_sweeps):
        gain = 0.0
        for place, j in enumerate(chosen):
            values = a.values[a.starts[j] : a.starts[j + 1]]
            rows = a.rows[a.starts[j] : a.starts[j + 1]]
            gradient = 0.0
            if whole:
                for i in range(len(values)):
                    gradient += values[i] * slope[i]
            else:
                for i in range(len(values)):
                    gradient += values[i] * slope[rows[i]]
            size = diagonal[place] + l2[j]
            new = _shrink(diagonal[place] * x[j] - gradient, l1[j]) / size if size > 0.0 else 0.0
            change = new - x[j]
            if change == 0.0:
                continue
            x[j] = new
            gain += 0.5 * size * change * change
            if whole:
                for i in range(len(values)):
                    slope[i] += change * values[i] * curvature[i]
            else:
                for i in range(len(values)):
                    slope[rows[i]] += change * values[i] * curvature[rows[i]]
        if gain <= tol:
            return sweep + 1
    return max_sweeps
