"""Fits the detector's model on a table's sample."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from statistics import NormalDist

import numpy as np

from dask_mom._covariance.bulk import Bulk
from dask_mom._covariance.groups import Group, find_groups
from dask_mom._covariance.measures import Gauge
from dask_mom._covariance.model import Scatter, dense
from dask_mom._covariance.tails import CERTAIN, Tails
from dask_mom._schema.chunk import Label, is_dense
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
#: A column with no more negative values than this is taken to have none but by mistake.
_NEGATIVE_SHARE = 0.001


def fit_scatter(
    sample: Sample,
    level_counts: Sequence[Counter[Label]],
    unscored: Collection[str],
    new_rates: Sequence[float],
    is_history: bool,
    seed: int,
) -> Scatter:
    """`level_counts` and `new_rates` hold, per coded feature, the rows of each level and the usual
    share of new ones. The columns that are named in `unscored` take no part. `is_history` says that
    the rows are dated."""
    schema, layout = sample.rows.schema, sample.rows.schema.layout
    scored = np.array([j for j, name in enumerate(layout.numeric) if name not in unscored], np.intp)
    (tails, ends), gauge = Tails.fit(_columns(sample, scored), len(scored)), None
    positive = np.zeros(0, dtype=bool)
    groups: tuple[Group, ...] = ()
    if len(scored):
        head = sample.uniform(max(_MIN_ROWS, _MAX_VALUES // schema.n_numeric)).numeric
        values = _with_gaps(dense(head if len(scored) == schema.n_numeric else head[:, scored]))
        straight = Tails.straight(schema.centre[scored], schema.spread[scored])
        if found := _as_normal(values, tails, straight, seed):
            tails, gauge = found
        else:
            gauge = Bulk.fit(tails.normal(values), tails.ties, seed).fitted_gauge(ends)
        if is_history or not found:  # beside a normal bulk, a group is more likely from elsewhere
            times = sample.positions[: len(values)] / sample.n_rows if is_history else None
            groups = find_groups(values, tails, gauge, times, seed)
        positive = (values < 0).sum(axis=0) <= _NEGATIVE_SHARE * len(values)
    rarity = tuple(
        np.zeros(0) if name in unscored else _rarity([counts[level] for level in levels], rate)
        for name, levels, counts, rate in zip(
            layout.coded, schema.levels, level_counts, new_rates, strict=True
        )
    )
    return Scatter(schema, tails, gauge, rarity, scored, positive, groups)


def _with_gaps(values: np.ndarray) -> np.ndarray:
    """An infinite value teaches nothing, so in a fit it is a gap."""
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if infinite.any() else values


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
    if np.isnan(kept).all(axis=0).any():
        return None
    varies = np.nanmax(kept, axis=0) > (least := np.nanmin(kept, axis=0))
    centre = np.where(varies, np.nanmean(kept, axis=0), least)
    inner = Tails.straight(centre, np.where(varies, np.nanstd(kept, axis=0), tails.scale[0]))
    if varies.any() and not _has_normal_moments(inner.normal(kept)[:, varies]):
        return None
    return inner, Bulk.fit(inner.normal(values), 1.0 - varies, seed).normal_gauge()


def _has_normal_moments(z: np.ndarray) -> bool:
    """Whether no column, nor all of them together, is surely skewed or long-tailed."""
    n, p = np.count_nonzero(~np.isnan(z), axis=0), z.shape[1]
    squares = z * z
    skew = np.maximum(abs(np.nanmean(squares * z, axis=0)) - _SLACK, 0.0) / np.sqrt(6 / n)
    kurtosis = (np.nanmean(squares * squares, axis=0) - 3 - _SLACK) / np.sqrt(24 / n)
    together = max((skew @ skew - p) / np.sqrt(2 * p), kurtosis.sum() / np.sqrt(p))
    # A single column's kurtosis has a long tail of its own, so it needs twice the evidence.
    return bool(together < CERTAIN and max(skew.max(), kurtosis.max() / 2) < CERTAIN + 1)


def _columns(sample: Sample, columns: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The values in each column's uniform sample; with the extra rows if it is almost constant or
    almost empty, as they were drawn to show its other values."""
    matrix, n = sample.rows.numeric, sample.n_uniform
    matrix = matrix if is_dense(matrix) else matrix.tocsc()
    for j in columns:
        values = dense(matrix[:, j : j + 1])[:, 0].astype(np.float64)
        there = np.isfinite(values)
        ties = np.count_nonzero(values[:n] == sample.rows.schema.centre[j])
        if ties < _ALMOST_CONSTANT * np.count_nonzero(there[:n]):
            there[n:] = False
        yield values[there], sample.expansion[there]


def _rarity(level_counts: list[int], new_rate: float) -> np.ndarray:
    """Each level's score: the normal quantile of the share of rows whose level is no more frequent.

    A new level, which comes last, is as likely as the levels seen once (Good and Turing). Where
    files usually bring more new levels than that, no level counts as rarer than those.
    """
    counts = np.array(level_counts)
    ordered = np.sort(counts)
    as_rare = np.cumsum(ordered)[np.searchsorted(ordered, counts, side="right") - 1]
    shares = (np.r_[as_rare, np.count_nonzero(counts == 1)] + 0.5) / (counts.sum() + 1)
    return np.array([-NormalDist().inv_cdf(max(share, min(new_rate, 0.5))) for share in shares])
