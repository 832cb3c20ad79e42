"""One batch's step of a stream."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from dask_mom._compose.fit import Settings
from dask_mom._engine.once import reduce_source
from dask_mom._errors import DataError
from dask_mom._fit.predict import complete_rows
from dask_mom._fit.problem import Fit
from dask_mom._io.source import Source
from dask_mom._judge.causes import File
from dask_mom._judge.cells import Cells
from dask_mom._optimize.quadratic import newton_step
from dask_mom._schema.chunk import Chunk
from dask_mom._schema.missing import missing_error
from dask_mom._schema.rows import encode
from dask_mom._schema.schema import Schema
from dask_mom._schema.survey import Survey
from dask_mom._schema.tally import counted_rows
from dask_mom._stream.pool import Pool
from dask_mom._stream.quadratic import Quadratic, convex
from dask_mom._stream.refit import needs_refit, refit_reservoir
from dask_mom._stream.reservoir import Reservoir, surveyor_for
from dask_mom._stream.state import Options, Stream


def advance(stream: Stream, source: Source, options: Options) -> Stream:
    """The stream after the batch in `source`. `stream` itself is never changed."""
    batch = _survey(stream, source, options)
    if batch is None or not batch.tally.n_rows:
        if stream.fit is None:
            raise DataError("The first batch has no usable rows (0 samples).")
        return replace(stream, n_dropped=stream.n_dropped + (batch.tally.n_dropped if batch else 0))
    before, number = stream.reservoir, stream.n_batches
    reservoir = Reservoir.of(source.layout, before, batch, number)
    stream = replace(
        stream,
        reservoir=reservoir,
        n_batches=number + 1,
        n_dropped=stream.n_dropped + batch.tally.n_dropped,
    )
    new_class = before is not None and len(reservoir.tally.classes) > len(before.tally.classes)
    if needs_refit(stream, reservoir, new_class):
        stream, restarted = refit_reservoir(stream, reservoir, options, new_class)
        if restarted:
            # The reservoir stands for this batch too.
            return _noting(stream, _read(stream, source, number, options.missing)[1], number, [])
    return _solved(_pooled(stream, source, number, options.missing), options.settings)


def _pooled(stream: Stream, source: Source, number: int, missing: str) -> Stream:
    assert stream.fit is not None
    assert stream.reservoir is not None
    summary, files = _read(stream, source, number, missing)
    before, theta = stream.pool or Pool.of(summary * 0.0), stream.fit.theta
    pool = before.add(summary, range(number, number + 1), theta)
    # A vote is final once its batch has left the window. Later refits must not learn from it.
    gone, lost = (
        [run for run in runs if run.stop <= pool.runs[0][0]]
        for runs in (before.outvoted(theta), before.rejected(theta))
    )
    stream = replace(stream, pool=pool, reservoir=stream.reservoir.without(gone))
    return _noting(stream, files, number, lost)


def _read(
    stream: Stream, source: Source, number: int, missing: str
) -> tuple[Quadratic, list[File]]:
    assert stream.schema is not None
    assert stream.fit is not None
    missing = "keep" if missing == "keep" else "drop"
    task = partial(_summarise, stream.schema, stream.fit, missing, f"batch {number}")
    found = reduce_source(source, task, stage="batch")
    assert found is not None
    return found


def _noting(stream: Stream, files: list[File], number: int, lost: list[range]) -> Stream:
    """With the batch's `files`, and without those that have left the window."""
    first = stream.pool.runs[0][0] if stream.pool else 0
    pairs = [*zip(stream.recent, stream.numbers, strict=True), *((file, number) for file in files)]
    return replace(
        stream,
        recent=tuple(file for file, own in pairs if own >= first),
        numbers=tuple(own for _, own in pairs if own >= first),
        lost=(*stream.lost, *(file for file, own in pairs if any(own in run for run in lost))),
    )


def _survey(stream: Stream, source: Source, options: Options) -> Survey | None:
    seed = np.random.SeedSequence([options.settings.seed, stream.n_batches]).generate_state(1)[0]
    surveyor = surveyor_for(source.layout, int(seed), options.missing == "keep")
    batch = reduce_source(source, surveyor.measure, surveyor.combine, "scan")
    if batch is not None and batch.tally.n_dropped and options.missing == "raise":
        raise missing_error(batch.tally.missing, "The batch")
    if batch and stream.classes and (unknown := set(batch.tally.classes) - set(stream.classes)):
        raise DataError(
            f"The batch has the labels {sorted(unknown, key=str)[:5]}, which are not among the "
            f"classes {list(stream.classes)}."
        )
    return batch


def _summarise(
    schema: Schema, fit: Fit, missing: str, name: str, chunk: Chunk, place: tuple[int, int]
) -> tuple[Quadratic, list[File]] | None:
    assert fit.weighting is not None
    if not len(chunk := counted_rows(chunk, complete_rows(chunk, schema, missing))):
        return None
    rows = encode(chunk, schema)
    file = File.of(Cells.of(rows, fit.weighting.reference.judge.schema), name)
    return Quadratic.of(rows, fit.weighting, fit.theta), [file]


def _solved(stream: Stream, settings: Settings) -> Stream:
    assert stream.pool is not None
    assert stream.fit is not None
    theta, penalty = stream.fit.theta, stream.penalty(settings)
    total, n_set_aside = stream.pool.total(theta)
    if stream.earlier_theta is not None:
        total = total + total.like(stream.earlier_theta, stream.earlier_rows, penalty)
    if total.weight > 0:
        gradient = total.gradient(theta).reshape(theta.shape) / total.weight
        theta = newton_step(convex(total.hessian) / total.weight, gradient, theta, penalty)
    return replace(stream, fit=replace(stream.fit, theta=theta, n_set_aside=n_set_aside))
