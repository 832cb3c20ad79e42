"""Fits the detector's model on a table's sample."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from dask_mom._covariance.bulk import Bulk
from dask_mom._covariance.measures import Gauge
from dask_mom._covariance.model import Scatter, dense
from dask_mom._covariance.tails import CERTAIN, Tails
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.sample import Sample

#: The most values that are held as a dense matrix, and the fewest rows.
_MAX_VALUES, _MIN_ROWS = 2**23, 16
#: A column with more ties at its median than this is not normal, unless it is constant.
_NORMAL_TIES = 0.1
#: A column counts as almost constant if this share of it is one value.
_ALMOST_CONSTANT = 0.9
#: A normal bulk must hold this share of the rows.
_NORMAL_SHARE = 0.7
#: Skew and excess kurtosis that still count as normal: bad rows that blend in add about this.
_SLACK = 0.1


def fit_scatter(sample: Sample, seed: int) -> Scatter:
    schema = sample.rows.schema
    tails, gauge = Tails.fit(_columns(sample)), None
    if schema.n_numeric:
        values = dense(sample.uniform(max(_MIN_ROWS, _MAX_VALUES // schema.n_numeric)).numeric)
        if found := _as_normal(values, tails, Tails.straight(schema.centre, schema.spread), seed):
            tails, gauge = found
        else:
            gauge = Bulk.fit(tails.normal(values), tails.ties, seed).fitted_gauge()
    rarity = tuple(_rarity(sample, number) for number in range(len(schema.levels)))
    return Scatter(schema, tails, gauge, rarity)


def _as_normal(
    values: np.ndarray, tails: Tails, straight: Tails, seed: int
) -> tuple[Tails, Gauge] | None:
    """The normal model, if the rows near its centre do not contradict it.

    Curves that are fitted to the tails take bad rows that blend into them for a heavy tail. This
    model does not, so it is tried first.
    """
    if ((tails.ties > max(_NORMAL_TIES, 2 / len(values))) & (tails.ties < 1)).any():
        return None
    bulk = Bulk.fit(straight.normal(values), tails.ties, seed)
    if bulk.trusted.mean() < _NORMAL_SHARE or not bulk.has_normal_core():
        return None
    kept = values[bulk.trusted].astype(np.float64)
    varies = np.ptp(kept, axis=0) > 0
    centre = np.where(varies, kept.mean(axis=0), kept[0])
    inner = Tails.straight(centre, np.where(varies, kept.std(axis=0), tails.scale[0]))
    if varies.any() and not _has_normal_moments(inner.normal(kept)[:, varies]):
        return None
    return inner, Bulk.fit(inner.normal(values), 1.0 - varies, seed).normal_gauge()


def _has_normal_moments(z: np.ndarray) -> bool:
    """Whether no column, nor all of them together, is surely skewed or long-tailed."""
    n, p = z.shape
    squares = z * z
    skew = np.maximum(abs(np.mean(squares * z, axis=0)) - _SLACK, 0.0) / np.sqrt(6 / n)
    kurtosis = (np.mean(squares * squares, axis=0) - 3 - _SLACK) / np.sqrt(24 / n)
    together = max((skew @ skew - p) / np.sqrt(2 * p), kurtosis.sum() / np.sqrt(p))
    # A single column's kurtosis has a long tail of its own, so it needs twice the evidence.
    return bool(together < CERTAIN and max(skew.max(), kurtosis.max() / 2) < CERTAIN + 1)


def _columns(sample: Sample) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each column's uniform sample; with the extra rows if it is almost constant, as they were
    drawn to show its other values."""
    matrix, n = sample.rows.numeric, sample.n_uniform
    matrix = matrix if is_dense(matrix) else matrix.tocsc()
    for j, centre in enumerate(sample.rows.schema.centre):
        values = dense(matrix[:, j : j + 1])[:, 0].astype(np.float64)
        count = len(values) if np.mean(values[:n] == centre) > _ALMOST_CONSTANT else n
        yield values[:count], sample.expansion[:count]


def _rarity(sample: Sample, number: int) -> np.ndarray:
    """Each level's score: the normal quantile of the share of rows whose level is no more frequent.

    A new level, which comes last, is as likely as the levels seen once (Good and Turing).
    """
    schema = sample.rows.schema
    slots = sample.rows.slots[number]
    codes = np.where(slots < 0, 0, slots - schema.level_starts[number] + 1)
    counts = np.bincount(codes, sample.expansion, len(schema.levels[number]))
    ordered = np.sort(counts)
    as_rare = np.cumsum(ordered)[np.searchsorted(ordered, counts, side="right") - 1]
    once = counts[counts < 1.5].sum()
    shares = (np.r_[as_rare, once] + 0.5) / (sample.n_rows + 1)
    return np.array([-NormalDist().inv_cdf(share) for share in shares])
