"""One batch's step of a stream."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dask_mom._engine.data import OneChunk
from dask_mom._engine.once import reduce_source
from dask_mom._errors import DataError
from dask_mom._io.source import Source
from dask_mom._penalties import ElasticNet
from dask_mom._schema.chunk import Chunk, Label
from dask_mom._schema.learn import ClassWeight
from dask_mom._schema.missing import missing_error
from dask_mom._schema.rows import encode
from dask_mom._schema.schema import Schema
from dask_mom._schema.survey import Survey
from dask_mom._schema.tally import counted_rows
from dask_mom._solvers.fit import Settings, fit_table
from dask_mom._solvers.predict import complete_rows
from dask_mom._solvers.problem import Fit
from dask_mom._solvers.quadratic import newton_step
from dask_mom._solvers.stream.basis import change_of_basis
from dask_mom._solvers.stream.pool import Pool, Quadratic
from dask_mom._solvers.stream.reservoir import Reservoir, surveyor_for
from dask_mom._stored import stored

MAX_COEFFICIENTS = 1200
_GROWTH = 1.25
_FEW_ROWS_PER_COEFFICIENT = 5  # up to here a quadratic is a poor stand-in, so every batch refits


@dataclass(frozen=True)
class Options:
    settings: Settings
    missing: str
    fit_intercept: bool
    class_weight: ClassWeight


@stored("stream")
@dataclass(frozen=True)
class Stream:
    """All that is kept between batches. Before the first, it may describe an ordinary fit."""

    classes: tuple[Label, ...] | None = None  # as declared
    schema: Schema | None = None
    fit: Fit | None = None  # the anchor's rule, with the pool's theta
    alpha: float = 0.0  # the anchor's
    reservoir: Reservoir | None = None
    pool: Pool | None = None
    anchored_at: int = 0  # rows in the stream when the anchor was fitted
    n_batches: int = 0
    earlier_theta: np.ndarray | None = None  # of the ordinary fit, while that is the anchor
    earlier_rows: int = 0
    n_dropped: int = 0

    @property
    def n_rows(self) -> int:
        return self.earlier_rows + (self.reservoir.tally.n_rows if self.reservoir else 0)


def advance(stream: Stream, source: Source, options: Options) -> Stream:
    """The stream after the batch in `source`. `stream` itself is never changed."""
    batch = _survey(stream, source, options)
    if batch is None or not batch.tally.n_rows:
        if stream.fit is None:
            raise DataError("The first batch has no usable rows (0 samples).")
        return replace(stream, n_dropped=stream.n_dropped + (batch.tally.n_dropped if batch else 0))
    before = stream.reservoir
    reservoir = Reservoir.of(source.layout, before, batch)
    stream = replace(
        stream,
        reservoir=reservoir,
        n_batches=stream.n_batches + 1,
        n_dropped=stream.n_dropped + batch.tally.n_dropped,
    )
    new_class = before is not None and len(reservoir.tally.classes) > len(before.tally.classes)
    if _needs_anchor(stream, reservoir, new_class):
        stream, restarted = _anchor(stream, reservoir, options, new_class)
        if restarted:
            return stream  # the reservoir stands for this batch too
    assert stream.schema is not None
    assert stream.fit is not None
    summary = reduce_source(source, partial(_summarise, stream.schema, stream.fit), stage="batch")
    assert summary is not None
    pool = (stream.pool or Pool.of(summary * 0.0)).add(summary, stream.fit.theta)
    return _solved(replace(stream, pool=pool), options.settings)


def _survey(stream: Stream, source: Source, options: Options) -> Survey | None:
    seed = np.random.SeedSequence([options.settings.seed, stream.n_batches]).generate_state(1)[0]
    surveyor = surveyor_for(source.layout, int(seed))
    batch = reduce_source(source, surveyor.measure, surveyor.combine, "scan")
    if batch is not None and batch.tally.n_dropped and options.missing == "raise":
        raise missing_error(batch.tally.missing, "The batch")
    if batch and stream.classes and (unknown := set(batch.tally.classes) - set(stream.classes)):
        raise DataError(
            f"The batch has the labels {sorted(unknown, key=str)[:5]}, which are not among the "
            f"classes {list(stream.classes)}."
        )
    return batch


def _summarise(schema: Schema, fit: Fit, chunk: Chunk, place: tuple[int, int]) -> Quadratic | None:
    assert fit.rule is not None
    chunk = counted_rows(chunk, complete_rows(chunk, schema, "drop"))
    return Quadratic.of(encode(chunk, schema), fit.rule, fit.theta) if len(chunk) else None


def _needs_anchor(stream: Stream, reservoir: Reservoir, new_class: bool) -> bool:
    if stream.schema is None:
        return True
    n_rows = reservoir.tally.n_rows
    if stream.earlier_theta is not None:  # an ordinary fit stays the anchor until it is outvoted
        return n_rows >= stream.earlier_rows
    known = zip(reservoir.tally.levels, stream.schema.levels, strict=True)
    return (
        new_class
        or any(not set(levels).issuperset(seen) for seen, levels in known)
        or n_rows >= _GROWTH * stream.anchored_at
        or n_rows <= _FEW_ROWS_PER_COEFFICIENT * stream.schema.width
    )


def _anchor(
    stream: Stream, reservoir: Reservoir, options: Options, new_class: bool
) -> tuple[Stream, bool]:
    """Refit the reservoir. Also returns whether the pool had to start again."""
    known = reservoir.knowing(stream.classes or ())
    schema = _schema(known, stream, options)
    sample = known.sample(schema)
    fit, alpha = fit_table(OneChunk(sample.rows), sample, options.settings)
    assert fit.rule is not None
    own = Quadratic.of(sample.rows, fit.rule, fit.theta, sample.expansion)
    carried = None
    if not new_class and (stream.earlier_theta is not None or not reservoir.complete):
        carried = _carried(stream, schema, fit, own, options.settings)
    pool, theta = carried or (Pool.of(own), fit.theta)
    return replace(
        stream,
        schema=schema,
        fit=replace(fit, theta=theta),
        alpha=alpha,
        pool=pool,
        anchored_at=reservoir.tally.n_rows,
        earlier_theta=None,
    ), carried is None


def _schema(reservoir: Reservoir, stream: Stream, options: Options) -> Schema:
    if stream.schema is not None:  # levels that only an ordinary fit saw must not be lost
        pairs = zip(reservoir.tally.levels, stream.schema.levels, strict=True)
        levels = tuple(seen | Counter(old) for seen, old in pairs)
        reservoir = replace(reservoir, tally=replace(reservoir.tally, levels=levels))
    schema = reservoir.schema(options.fit_intercept, options.class_weight)
    if stream.schema is not None and not options.fit_intercept:
        firsts = zip(stream.schema.levels, schema.levels, strict=True)
        same = tuple((old[0], *(x for x in new if x != old[0])) for old, new in firsts)
        schema = replace(schema, levels=same)
    if schema.classes is not None and len(schema.classes) < 2:
        raise DataError("The first batch has only one class. Pass classes= to name them all.")
    check_size(schema)
    return schema


def check_size(schema: Schema) -> None:
    n_classes = len(schema.classes or ())
    if (size := schema.width * (n_classes if n_classes > 2 else 1)) > MAX_COEFFICIENTS:
        raise DataError(
            f"partial_fit takes up to {MAX_COEFFICIENTS:,} coefficients, levels and classes "
            f"counted, and this model has {size:,}. Use fit, which also streams."
        )


def _carried(
    stream: Stream, schema: Schema, anchor: Fit, own: Quadratic, settings: Settings
) -> tuple[Pool, np.ndarray] | None:
    """The pool and its model under the new schema, unless the anchor contradicts them."""
    old, fit = stream.schema, stream.fit
    if old is None or fit is None or old.classes != schema.classes:
        return None
    change = change_of_basis(old, schema)
    gap = np.linalg.lstsq(change, fit.theta.ravel() - change @ anchor.theta.ravel())[0]
    if _contradicts(own, gap) or not anchor.scale / 2 <= fit.scale <= anchor.scale * 2:
        return None
    theta = anchor.theta + gap.reshape(anchor.theta.shape)
    pool = Pool.of(own * 0.0)
    if stream.pool is not None:
        pool = stream.pool.rebased(change, schema.weight_scale / old.weight_scale)
    if stream.earlier_theta is not None:
        gap = np.linalg.lstsq(change, stream.earlier_theta.ravel() - change @ theta.ravel())[0]
        earlier = theta + gap.reshape(theta.shape)
        penalty = _penalty(replace(stream, schema=schema), settings)
        pool = replace(
            pool, settled=pool.settled + _like(own, earlier, stream.earlier_rows, penalty)
        )
    return pool, theta


def _contradicts(own: Quadratic, gap: np.ndarray) -> bool:
    """Whether `gap` is beyond the reservoir's chance and over half a noise deviation."""
    noise, hessian = own.dispersion, _convex(own.hessian)
    if gap @ hessian @ gap > noise * (own.counts[4] / 4 + 4 * len(gap)):
        return True
    values, vectors = np.linalg.eigh(hessian)
    errors = np.sqrt((vectors**2 / values.clip(1e-12 * values.max() + 1e-300)).sum(axis=1))
    return bool((np.abs(gap) > np.sqrt(noise) * (0.5 + 5 * errors)).any())


def _like(model: Quadratic, theta: np.ndarray, n_rows: int, penalty: ElasticNet) -> Quadratic:
    """The loss of `n_rows` rows that curve as `model`'s do, and whose fit is `theta`."""
    like = model * (n_rows / max(model.n_rows, 1.0))
    pull = like.hessian @ theta.ravel() + like.weight * penalty.subgradient(theta).ravel()
    return replace(like, pull=pull)


def _solved(stream: Stream, settings: Settings) -> Stream:
    assert stream.pool is not None
    assert stream.fit is not None
    theta, penalty = stream.fit.theta, _penalty(stream, settings)
    total, n_set_aside = stream.pool.total(theta)
    if stream.earlier_theta is not None:
        total = total + _like(total, stream.earlier_theta, stream.earlier_rows, penalty)
    if total.weight > 0:
        gradient = total.gradient(theta).reshape(theta.shape) / total.weight
        theta = newton_step(_convex(total.hessian) / total.weight, gradient, theta, penalty)
    return replace(stream, fit=replace(stream.fit, theta=theta, n_set_aside=n_set_aside))


def current_alpha(stream: Stream, settings: Settings) -> float:
    """A chosen alpha was right for the anchor's rows, and falls with the root of the rows."""
    if settings.alpha is not None:
        return settings.alpha
    assert stream.reservoir is not None
    fitted = len(stream.reservoir.drawn) if stream.earlier_theta is None else stream.earlier_rows
    return float(stream.alpha * np.sqrt(fitted / stream.n_rows))


def _penalty(stream: Stream, settings: Settings) -> ElasticNet:
    assert stream.schema is not None
    alpha = current_alpha(stream, settings)
    return ElasticNet.of(alpha, settings.l1_ratio, settings.units(stream.schema))


def _convex(hessian: np.ndarray) -> np.ndarray:
    """A redescending loss bends down on some rows, which can outweigh the rest among a few."""
    values, vectors = np.linalg.eigh(hessian)
    return (vectors * np.abs(values)) @ vectors.T
