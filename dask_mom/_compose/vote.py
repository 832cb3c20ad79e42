"""The vote of a stored table's files, and the judge that has learnt without those that lose it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from dask_mom._engine.data import Data
from dask_mom._judge import votes
from dask_mom._judge.causes import File
from dask_mom._judge.cells import Cells
from dask_mom._judge.judge import Judge
from dask_mom._judge.marginal import Marginal
from dask_mom._judge.tails import FEWEST
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample
from dask_mom._schema.schema import Schema

#: The rows of a chunk that vote. If the sample has a quarter as many of each, they need no pass.
_VOTERS = 512
_FEWEST_CHUNKS = 4

Lines = Callable[[Rows], tuple[np.ndarray, ...]]


def hold_vote(
    data: Data, sample: Sample, judge: Judge, learn: Callable[[Sample], Judge], may_read: bool
) -> tuple[Judge, Sample, tuple[int, ...]]:
    """The judge and the sample without the outvoted chunks, and those chunks' numbers.

    Unless `may_read`, the first vote is on the sample however few rows that has of each chunk.
    """
    if len(data.counts) < _FEWEST_CHUNKS or judge.target is None:
        return judge, sample, ()
    targets = Marginal(sample.uniform().target)
    lines = partial(votes.voted_on, judge, usual_target=targets.distinct[targets.counts.argmax()])
    suspected = votes.suspects(*_ballots(data, sample, lines, may_read))
    if not suspected.any():
        return judge, sample, ()
    rest = _without(sample, suspected, data)
    second = learn(rest)
    raw = rest.rows.raw
    known = [
        np.bincount(raw.level_numbers(j), None, len(own)) for j, own in enumerate(raw.schema.levels)
    ]
    again = partial(votes.voted_on_again, second, [counts >= FEWEST for counts in known])
    lost = votes.confirmed(suspected, *_ballots(data, sample, again, True))
    if not lost.any():
        return judge, sample, ()
    if (lost != suspected).any():
        second = learn(rest := _without(sample, lost, data))
    return second, rest, tuple(np.flatnonzero(lost).tolist())


def outvoted_files(
    data: Data, sample: Sample, schema: Schema, chunks: tuple[int, ...]
) -> list[File]:
    """What lets `screen` know these chunks again."""
    if sample.complete:
        order = np.argsort(sample.positions)
        parts = [sample.rows.take(order[sample.chunks[order] == chunk]) for chunk in chunks]
        return [
            File.of(Cells.of(rows, schema), data.sources[c])
            for c, rows in zip(chunks, parts, strict=True)
        ]
    task = partial(_file, schema, {chunk: data.sources[chunk] for chunk in chunks})
    return data.reduce(task, chunks=chunks, stage="chunks")


def _file(schema: Schema, sources: dict[int, str], rows: Rows) -> list[File]:
    return [File.of(Cells.of(rows, schema), sources[rows.chunk])]


def _without(sample: Sample, chunks: np.ndarray, data: Data) -> Sample:
    return sample.without(chunks[sample.chunks], int(data.counts @ chunks))


def _ballots(data: Data, sample: Sample, lines: Lines, may_read: bool) -> list[np.ndarray]:
    n = len(data.counts)
    if may_read and not sample.complete and 4 * sample.n_uniform < _VOTERS * n:
        cast = data.reduce(partial(_chunk_ballots, lines), stage="chunks")
        return [np.concatenate(own) for own in zip(*cast, strict=True)]
    uniform = slice(min(sample.n_uniform, _VOTERS * n) if not sample.complete else None)
    blocks, starts = sample.chunks[uniform], np.cumsum(data.counts) - data.counts
    places = (sample.positions[uniform] - starts[blocks]) / data.counts[blocks]
    return [votes.ballots(own, blocks, places, n) for own in lines(sample.rows.take(uniform))]


def _chunk_ballots(lines: Lines, rows: Rows) -> list[list[np.ndarray]]:
    """From evenly spaced rows."""
    chosen = np.unique(np.linspace(0, len(rows) - 1, _VOTERS).astype(np.intp))
    blocks, some = np.zeros_like(chosen), rows.take(chosen)
    return [[votes.ballots(own, blocks, chosen / len(rows), 1) for own in lines(some)]]
