"""Cluster-robust standard errors (Liang and Zeger, 1986), in bounded memory.

A variance is the sum over the clusters of their summed influence, squared. A cluster's rows may lie
anywhere, so each pass sums as many clusters as memory allows.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from dask_mom._engine.data import Data
from dask_mom._errors import DataError
from dask_mom._inference.sandwich import Errors, Sandwich, influence
from dask_mom._optimize.objective import Terms, Weighting
from dask_mom._schema.rows import Rows

MAX_CLUSTERS = 2_000_000
_VALUES = 2**21  # 16 MiB of sums in a pass; a worker holds several while it merges them


class Totals(NamedTuple):
    keys: np.ndarray  # (clusters,)
    sums: np.ndarray  # (clusters, coefficients)


def clustered_errors(data: Data, weighting: Weighting, theta: np.ndarray, sums: Sandwich) -> Errors:
    """With the small-sample factor of Stata and statsmodels, and t on the clusters less one."""
    found = influence(sums, data.schema)
    if isinstance(found, Errors):
        return found
    keys, step = data.reduce(_keys, _union, stage="summary"), _VALUES // len(found.matrix)
    variances, n_clusters = np.zeros(len(found.matrix)), 0
    for first in range(0, len(keys), step):
        span = keys[first : first + step][[0, -1]]
        task = partial(_totals, weighting, theta, found.matrix, span)
        totals = data.reduce(task, _join, stage="summary").sums
        variances += np.einsum("ij,ij->j", totals, totals)
        n_clusters += len(totals)
    if n_clusters < 2:
        return Errors(None, why_none="the rows that were kept lie in a single cluster")
    factor = n_clusters / (n_clusters - 1) * (sums.n_kept - 1) / (sums.n_kept - found.n_fitted)
    return found.errors(factor * variances, n_clusters - 1, data.schema)


def _keys(rows: Rows) -> np.ndarray:
    assert rows.cluster is not None
    return _union(rows.cluster)


def _union(*runs: np.ndarray) -> np.ndarray:
    keys = np.sort(np.concatenate(runs))
    keys = keys[np.r_[True, keys[1:] != keys[:-1]]]
    if len(keys) > MAX_CLUSTERS:
        raise DataError(f"There are more than {MAX_CLUSTERS:,} clusters, which is the limit.")
    return keys


def _totals(
    weighting: Weighting, theta: np.ndarray, matrix: np.ndarray, span: np.ndarray, rows: Rows
) -> Totals:
    """Those of the clusters whose keys lie in `span`."""
    assert rows.cluster is not None
    own = np.flatnonzero((span[0] <= rows.cluster) & (rows.cluster <= span[1]))
    step, k = _VALUES // 4 // len(matrix) + 1, rows.schema.n_outputs
    totals = Totals(np.empty(0, np.int64), np.empty((0, len(matrix))))
    for first in range(0, len(own), step):
        terms = Terms.of(weighting, theta, rows.take(own[first : first + step]))
        scores = terms.gradient.reshape(len(terms.rows), k)
        effects = sum(terms.rows.dot(matrix[:, c::k].T) * scores[:, [c]] for c in range(k))
        totals = _join(totals, Totals(terms.rows.cluster, effects))  # type: ignore[arg-type]
    return totals


def _join(left: Totals, right: Totals) -> Totals:
    """The keys on the `left` are distinct."""
    keys, places = np.unique(np.concatenate([left.keys, right.keys]), return_inverse=True)
    sums = np.zeros((len(keys), left.sums.shape[1]))
    sums[places[: len(left.keys)]] = left.sums
    np.add.at(sums, places[len(left.keys) :], right.sums)
    return Totals(keys, sums)
