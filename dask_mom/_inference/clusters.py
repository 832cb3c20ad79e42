"""Cluster-robust standard errors (Liang and Zeger, 1986), in bounded memory.

A variance is the sum over the clusters of their summed influence, squared. A cluster's rows may lie
anywhere, so each pass sums as many clusters as memory allows. Where a few clusters carry a
coefficient, its error is noisy and too small; intervals allow for both, after Young (2016) and
Imbens and Kolesár (2016).
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dask_mom._engine.data import add
from dask_mom._errors import DataError
from dask_mom._inference.equations import Equations, Scores
from dask_mom._inference.errors import reported_entries
from dask_mom._inference.influence import Influence
from dask_mom._inference.sandwich import (
    LEAST_DEGREES,
    LEAST_RESIDUAL,
    Spread,
    effective_degrees,
    pooled,
    square_root,
)
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema

MAX_CLUSTERS = 2_000_000
_VALUES = 2**21  # 16 MiB of sums in a pass; a worker holds several while it merges them
_FEW = 1000  # clusters, up to which each one's leverage is measured
_SHARED = 0.25  # a guess at the variance that a cluster's rows share, over each one's own
_LEAST_BIAS = 0.2  # a variance that is expected to be a smaller share of the truth says nothing


class Membership(NamedTuple):
    keys: np.ndarray  # of all clusters, sorted
    lowest: np.ndarray  # (width,) the least and the greatest key among each level's rows
    highest: np.ndarray


class Totals(NamedTuple):
    keys: np.ndarray  # (clusters,)
    sums: np.ndarray  # (clusters, terms)


class Moments(NamedTuple):
    """Sums over clusters. The arrays after `covariance` are (reported, k); the first three have a
    leading axis for independent rows and for correlated ones."""

    covariance: np.ndarray
    true: np.ndarray  # the variance, in units of the model's own
    kept: np.ndarray  # the part of it that the residuals are expected to keep
    shares: np.ndarray  # as in `Meat`
    fourth: np.ndarray
    n_clusters: int


class Clustered(NamedTuple):
    spread: Spread
    nested: np.ndarray  # (reported * k,) the levels of terms that are nested in the clusters
    n_clusters: int


@np.errstate(all="ignore")
def clustered(
    reduce: Callable[..., Any], schema: Schema, equations: Equations, found: Influence, rows: Spread
) -> Clustered:
    """With the small-sample factor of Stata and fixest, in which nested effects do not count."""
    members = reduce(_membership, _union)
    few = len(members.keys) <= _FEW and found.outputs[0].inverse.ndim == 2
    step, total = max(_VALUES // (len(found.matrix) * (4 if few else 2)), 1), None
    for first in range(0, len(members.keys), step):
        span = members.keys[first : first + step][[0, -1]]
        own = _moments(found, reduce(partial(_totals, equations, found, few, span), _join), few)
        total = own if total is None else add(total, own)
    assert total is not None
    nested, n, k = _nested(members, schema), total.n_clusters, schema.n_outputs
    n_fitted = max(found.n_fitted - nested.sum(), 1)
    factor = n / max(n - 1, 1) * (found.n_kept - 1) / (found.n_kept - n_fitted)
    second = np.diag(total.covariance).reshape(-1, k) / found.variances.reshape(-1, k)
    by_design = total.true**2 / total.shares
    degrees = pooled(found, effective_degrees(np.fmin(*by_design), second, total.fourth))
    independent, correlated = (factor * total.kept / total.true).reshape(2, -1)
    # Only independent rows can deny an error, as the correlation is a guess.
    alone = (independent < _LEAST_BIAS) | (pooled(found, by_design[0]) < LEAST_DEGREES)
    spread = rows._replace(
        root=square_root(factor * total.covariance),
        degrees=np.where(alone, 0.0, np.clip(degrees, 1.0, n - 1)),
        widening=np.clip(np.fmin(independent, correlated), _LEAST_BIAS, 1.0) ** -0.5,
    )
    return Clustered(spread, nested[reported_entries(schema)].repeat(k), n)


def _membership(rows: Rows) -> Membership:
    assert rows.cluster is not None
    ends = np.iinfo(np.int64)
    lowest, highest = (np.full(rows.schema.width, end) for end in (ends.max, ends.min))
    for slots in rows.slots:
        np.minimum.at(lowest, slots, rows.cluster)
        np.maximum.at(highest, slots, rows.cluster)
    return Membership(_distinct(rows.cluster), lowest, highest)


def _union(left: Membership, right: Membership) -> Membership:
    return Membership(
        _distinct(np.concatenate([left.keys, right.keys])),
        np.minimum(left.lowest, right.lowest),
        np.maximum(left.highest, right.highest),
    )


def _distinct(keys: np.ndarray) -> np.ndarray:
    keys = np.sort(keys)
    keys = keys[np.r_[True, keys[1:] != keys[:-1]]]
    if len(keys) > MAX_CLUSTERS:
        raise DataError(f"There are more than {MAX_CLUSTERS:,} clusters, which is the limit.")
    return keys


def _nested(members: Membership, schema: Schema) -> np.ndarray:
    """(width,) the entries of the terms that have each level within one cluster."""
    mask = np.zeros(schema.width, dtype=bool)
    for start, stop in pairwise(schema.level_starts):
        mask[start:stop] = (members.lowest >= members.highest)[start:stop].all()
    return mask


def _totals(
    equations: Equations, found: Influence, few: bool, span: np.ndarray, rows: Rows
) -> Totals:
    """Those of the clusters whose keys lie in `span`."""
    assert rows.cluster is not None
    own = np.flatnonzero((span[0] <= rows.cluster) & (rows.cluster <= span[1]))
    per_row = 8 * len(found.matrix) + rows.schema.n_numeric
    totals: list[Totals] = []
    step = max(_VALUES // per_row, 512)
    for first in range(0, max(len(own), 1), step):
        for tile in equations.tiles(rows.take(own[first : first + step]), None, 1):
            assert tile.rows.cluster is not None
            totals = [_join(*totals, Totals(tile.rows.cluster, _terms(found, tile, few)))]
    return totals[0]


def _terms(found: Influence, tile: Scores, few: bool) -> np.ndarray:
    """Side by side: each row's effect; for each output, the row's share in the model's variances;
    and for each output, a count, and its curvature alone and times the design."""
    rows, k, curvature = tile.rows, len(found.outputs), tile.curvature.clip(0.0)
    parts = [sum(rows.dot(found.matrix[:, c::k].T) * tile.gradient[:, [c]] for c in range(k))]
    for c, output in enumerate(found.outputs):
        unit = np.sqrt(output.variances + (output.variances == 0))
        parts.append(rows.dot(output.matrix.T / unit) ** 2 * curvature[:, [c]])
    if few:
        design = np.column_stack([np.ones(len(rows)), rows.dense()])
        parts += [np.hstack([design[:, :1], design * curvature[:, [c]]]) for c in range(k)]
    return np.hstack(parts)


def _join(*runs: Totals) -> Totals:
    from scipy import sparse

    keys, places = np.unique(np.concatenate([run.keys for run in runs]), return_inverse=True)
    shape = len(keys), len(places)
    members = sparse.csr_array((np.ones(len(places)), (places, np.arange(len(places)))), shape)
    return Totals(keys, members @ np.concatenate([run.sums for run in runs]))


def _moments(found: Influence, totals: Totals, few: bool) -> Moments:
    """The fit absorbs a part of each cluster's effect: at least the cluster's own share in that
    coefficient, and as much of the cluster's mean as the design can follow."""
    size, k = len(found.matrix), len(found.outputs)
    effects, all_shares, designs = np.split(totals.sums, [size, 2 * size], axis=1)
    sums = []
    for output, shares, design in zip(
        found.outputs, np.hsplit(all_shares, k), np.hsplit(designs, k), strict=True
    ):
        absorbed, shared, leverage = shares, np.zeros_like(shares), np.zeros(1)
        if few:
            means = np.nan_to_num(design[:, 2:] / np.sqrt(design[:, 1:2]))
            leverage = np.einsum("ij,ij->i", means @ output.inverse, means)[:, None].clip(0, 1)
            between = np.nan_to_num((means @ output.matrix.T) ** 2 / output.variances)
            absorbed = np.fmax(shares, np.nan_to_num(leverage * between / shares, posinf=0.0))
            shared = _SHARED * design[:, :1] * between
        kept = shares * (1 - absorbed).clip(0.0, 1.0)
        true, kept = (
            np.array([shares, shares + shared]),
            np.array([kept, kept + shared * (1 - leverage)]),
        )
        left = np.fmax(kept / true, LEAST_RESIDUAL)
        sums.append(np.array([true, kept, true**2 / left]).sum(axis=2))
    fourth = ((effects**2 / found.variances) ** 2).sum(axis=0).reshape(-1, k)
    true, kept, squares = np.moveaxis(np.array(sums), 0, -1)
    return Moments(effects.T @ effects, true, kept, squares, fourth, len(effects))
