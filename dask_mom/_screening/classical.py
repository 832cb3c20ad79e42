"""The non-robust fit that a summary shows for comparison, and the exact sandwich."""

from __future__ import annotations

from functools import partial

import numpy as np

from dask_mom._engine.once import reduce_source
from dask_mom._errors import DataError
from dask_mom._io.source import Source
from dask_mom._losses import Logistic, Squared, probabilities
from dask_mom._penalties import ElasticNet
from dask_mom._schema.chunk import Chunk
from dask_mom._schema.rows import Rows, encode
from dask_mom._schema.schema import Schema
from dask_mom._schema.tally import counted_rows
from dask_mom._screening.errors import Sandwich, sandwich
from dask_mom._solvers.predict import complete_rows
from dask_mom._solvers.problem import Rule
from dask_mom._solvers.quadratic import newton_step

_MAX_PASSES = 30
_TOLERANCE = 1e-9  # on the loss's relative decrease
_Quadratic = tuple[float, np.ndarray, np.ndarray]  # the loss, its gradient and its Hessian


def compare(
    source: Source,
    schema: Schema,
    missing: str,
    theta: np.ndarray,
    rule: Rule | None,
) -> tuple[np.ndarray, Sandwich]:
    """Least squares (one pass) or logistic regression (a pass a step) on every row.

    The first pass also sums the sandwich of `rule` at `theta`.
    """
    read = partial(_rows, schema=schema, missing=missing)
    best = np.zeros_like(theta)
    first = partial(_first_pass, read, theta, rule)
    found = reduce_source(source, first, stage="summary")
    if found is None or not found[1].n_rows:
        raise DataError("There are no usable rows to summarise.")
    (loss, gradient, hessian), sums = found
    if not (np.isfinite(hessian).all() and np.isfinite(gradient).all()):
        return np.full_like(theta, np.nan), sums
    free = ElasticNet(np.zeros(len(theta)), np.zeros(len(theta)))
    trial = newton_step(hessian, gradient, best, free)
    if schema.classes is None:
        return trial, sums
    start = loss
    for _ in range(_MAX_PASSES):
        if abs(np.vdot(gradient, trial - best)) <= _TOLERANCE * start:
            return trial, sums
        at_trial = reduce_source(source, partial(_later_pass, read, trial), stage="summary")
        if at_trial is not None and at_trial[0] <= loss:
            best, (loss, gradient, hessian) = trial, at_trial
            trial = newton_step(hessian, gradient, best, free)
        else:
            trial = (best + trial) / 2
    return best, sums


def _rows(chunk: Chunk, schema: Schema, missing: str) -> Rows:
    rows = encode(counted_rows(chunk, complete_rows(chunk, schema, missing)), schema)
    if schema.classes is not None and (rows.target < 0).any():
        raise DataError(f"{chunk.source} has a class that the fit never saw.")
    return rows


def _first_pass(
    read: partial[Rows],
    theta: np.ndarray,
    rule: Rule | None,
    chunk: Chunk,
    _place: object,
) -> tuple[_Quadratic, Sandwich]:
    rows = read(chunk)
    if rule is None or not len(rows):
        nothing = np.zeros((1, 1))  # adds to a matrix of any size
        sums = Sandwich(nothing, nothing, 0.0, float(len(rows)))
    else:
        with np.errstate(all="ignore"):
            sums = sandwich(rows, rule, theta)
    return _quadratic(rows, np.zeros_like(theta)), sums


def _later_pass(read: partial[Rows], theta: np.ndarray, chunk: Chunk, _place: object) -> _Quadratic:
    return _quadratic(read(chunk), theta)


def _quadratic(rows: Rows, theta: np.ndarray) -> _Quadratic:
    loss = Squared() if rows.schema.classes is None else Logistic()
    with np.errstate(all="ignore"):
        eta = rows.dot(theta)
        if rows.schema.classes is None:
            curvature = np.ones(len(rows))
        elif (p := probabilities(eta)).ndim == 1:
            curvature = p * (1 - p)
        else:
            curvature = p[:, :, None] * (np.eye(p.shape[1]) - p[:, None, :])
        return (
            float(rows.weigh(loss.value(rows.target, eta)).sum()),
            rows.tdot(rows.weigh(loss.slope(rows.target, eta))),
            rows.gram(rows.weigh(curvature)),
        )
