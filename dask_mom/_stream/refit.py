"""The robust fit of the reservoir, and what it does to the pool."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from dask_mom._compose.fit import Settings, fit_table, judge_table
from dask_mom._engine.data import OneChunk
from dask_mom._errors import DataError
from dask_mom._fit.problem import Fit
from dask_mom._schema.basis import change_of_basis
from dask_mom._schema.sample import Sample
from dask_mom._schema.schema import Schema
from dask_mom._stream.pool import WINDOW, Pool
from dask_mom._stream.quadratic import Quadratic, convex
from dask_mom._stream.reservoir import Reservoir
from dask_mom._stream.state import Options, Stream, check_size

_GROWTH = 1.25
_FEW_ROWS_PER_COEFFICIENT = 5  # up to here a quadratic is a poor stand-in, so every batch refits


def needs_refit(stream: Stream, reservoir: Reservoir, new_class: bool) -> bool:
    if stream.schema is None:
        return True
    n_rows = reservoir.tally.n_rows
    if (
        stream.earlier_theta is not None
    ):  # an ordinary fit stays the reference fit until it is outvoted
        return n_rows >= stream.earlier_rows
    known = zip(reservoir.tally.levels, stream.schema.raw.levels, strict=True)
    return (
        new_class
        or not {f"{name}=missing" for name in reservoir.tally.gaps} <= set(stream.schema.names)
        or any(not set(levels).issuperset(seen) for seen, levels in known)
        or n_rows >= _GROWTH * stream.refitted_at
        or n_rows <= _FEW_ROWS_PER_COEFFICIENT * stream.schema.width
    )


def refit_reservoir(
    stream: Stream, reservoir: Reservoir, options: Options, new_class: bool, afresh: bool = False
) -> tuple[Stream, bool]:
    """Refit the reservoir. Also returns whether the pool had to start again.

    A pool that goes on needs the knots that it was built with. Otherwise they are learnt `afresh`.
    """
    known = reservoir.knowing(stream.classes or ())
    afresh |= new_class or (stream.earlier_theta is None and reservoir.complete)
    schema = _schema(known, stream, options, afresh)
    trusted = known
    if stream.pool is not None and stream.fit is not None:
        trusted = known.without(stream.pool.outvoted(stream.fit.theta))
    sample = trusted.sample(schema)
    judged = judge_table(OneChunk(sample.rows), sample, options.settings)
    fit, _, alpha = fit_table(judged, options.settings)
    schema, sample = judged.reference.schema, judged.sample
    assert fit.weighting is not None
    carried = None
    if not afresh:
        own = Quadratic.of(sample.rows, fit.weighting, fit.theta, sample.expansion)
        carried = _carried(stream, schema, fit, own, options.settings)
        if carried is None and schema.design is not None:
            return refit_reservoir(stream, reservoir, options, new_class, afresh=True)
    pool, theta = carried or (_pool_of(known.sample(schema), known.batches(), fit), fit.theta)
    return replace(
        stream,
        schema=schema,
        fit=replace(fit, theta=theta),
        alpha=alpha,
        pool=pool,
        refitted_at=reservoir.tally.n_rows,
        earlier_theta=None,
    ), carried is None


def _pool_of(sample: Sample, batches: np.ndarray, fit: Fit) -> Pool:
    """A pool of the sample's rows, batch by batch, so that the early batches face a vote too."""
    assert fit.weighting is not None
    numbers, pool = np.unique(batches), None
    for run in np.array_split(numbers, min(len(numbers), WINDOW)):
        rows = np.flatnonzero(np.isin(batches, run))
        part = Quadratic.of(
            sample.rows.take(rows), fit.weighting, fit.theta, sample.expansion[rows]
        )
        pool = (pool or Pool.of(part * 0.0)).add(part, range(run[0], run[-1] + 1), fit.theta)
    assert pool is not None
    return pool


def _schema(reservoir: Reservoir, stream: Stream, options: Options, afresh: bool) -> Schema:
    if stream.schema is not None:  # levels that only an ordinary fit saw must not be lost
        pairs = zip(reservoir.tally.levels, stream.schema.raw.levels, strict=True)
        levels = tuple(seen | Counter(old) for seen, old in pairs)
        reservoir = replace(reservoir, tally=replace(reservoir.tally, levels=levels))
    schema = reservoir.schema(options.fit_intercept, options.class_weight)
    if stream.schema is not None and not options.fit_intercept:
        firsts = zip(stream.schema.raw.levels, schema.levels, strict=True)
        same = tuple((old[0], *(x for x in new if x != old[0])) for old, new in firsts)
        schema = replace(schema, levels=same)
    if schema.classes is not None and len(schema.classes) < 2:
        raise DataError("The first batch has only one class. Pass classes= to name them all.")
    if options.designer is not None:
        earlier = None if afresh else stream.schema
        schema = options.designer(reservoir.sample(schema), reservoir.tally.gaps, earlier)
    check_size(schema)
    return schema


def _carried(
    stream: Stream, schema: Schema, new: Fit, own: Quadratic, settings: Settings
) -> tuple[Pool, np.ndarray] | None:
    """The pool and its model under the new schema, unless the reference fit contradicts them."""
    old, fit = stream.schema, stream.fit
    if old is None or fit is None or old.classes != schema.classes:
        return None
    change = change_of_basis(old, schema)
    gap = np.linalg.lstsq(change, fit.theta.ravel() - change @ new.theta.ravel())[0]
    if _contradicts(own, gap) or not new.scale / 2 <= fit.scale <= new.scale * 2:
        return None
    theta = new.theta + gap.reshape(new.theta.shape)
    pool = Pool.of(own * 0.0)
    if stream.pool is not None:
        pool = stream.pool.rebased(change, schema.weight_scale / old.weight_scale)
    if stream.earlier_theta is not None:
        gap = np.linalg.lstsq(change, stream.earlier_theta.ravel() - change @ theta.ravel())[0]
        earlier = theta + gap.reshape(theta.shape)
        penalty = replace(stream, schema=schema).penalty(settings)
        pool = replace(pool, settled=pool.settled + own.like(earlier, stream.earlier_rows, penalty))
    return pool, theta


def _contradicts(own: Quadratic, gap: np.ndarray) -> bool:
    """Whether `gap` is beyond the reservoir's chance and over half a noise deviation."""
    noise, hessian = own.dispersion, convex(own.hessian)
    if gap @ hessian @ gap > noise * (own.counts[4] / 4 + 4 * len(gap)):
        return True
    values, vectors = np.linalg.eigh(hessian)
    errors = np.sqrt((vectors**2 / values.clip(1e-12 * values.max() + 1e-300)).sum(axis=1))
    return bool((np.abs(gap) > np.sqrt(noise) * (0.5 + 5 * errors)).any())
