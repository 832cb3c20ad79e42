"""Handing a chunk to a fused gradient kernel, or to NumPy a span at a time."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from dask_mom._engine.data import add
from dask_mom._kernels.compile import strided
from dask_mom._schema.fences import Fences
from dask_mom._schema.rows import Rows

T = TypeVar("T")
_PLAIN: Any = ("C", "W")  # or a kernel would be compiled again for each other kind of array


def fused_gradient(
    kernel: Callable[..., Any], rows: Rows, theta: np.ndarray, fences: Fences, *more: Any
) -> tuple[np.ndarray, float, int]:
    """The gradient, the total weight and the rows set aside. `more` is for this kernel alone."""
    schema, p = rows.schema, rows.schema.n_numeric
    gradient = np.zeros(schema.width)
    total, weight, n_kept = kernel(
        strided(rows.numeric),
        np.require(rows.slots, np.int32, _PLAIN),
        np.require(rows.target, np.float64, _PLAIN),
        np.empty(0) if rows.weights is None else np.require(rows.weights, np.float64, _PLAIN),
        fences.boxes[0],
        np.array(schema.shift, dtype=np.float64),
        np.r_[theta[:p] / schema.spread, theta[p:-1], 0.0],
        float(schema.one * theta[-1]),
        gradient,
        *more,
    )
    gradient[:p] /= schema.spread
    gradient[-1] = schema.one * total
    return gradient, weight, len(rows) - n_kept


def sum_spans(function: Callable[[Rows], T], rows: Rows, span: int) -> T:
    """Over `span` rows at a time, so that NumPy's temporaries stay in the processor's cache."""
    starts = range(0, len(rows), span)
    return reduce(add, (function(rows.take(slice(start, start + span))) for start in starts))
