"""Selection counts: how often each row falls in the median block, or in the band around it.

Both counters are small, and are applied to a chunk on its worker. No value per row reaches the
driver.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from hashlib import blake2b

import numpy as np

from dask_mom._engine.notify import warn_user
from dask_mom._errors import DataError
from dask_mom._families import Family
from dask_mom._fit.predict import complete_rows
from dask_mom._fit.problem import Fit, Problem
from dask_mom._mom import RoundSettings
from dask_mom._mom.choices import Choice
from dask_mom._mom.median import central
from dask_mom._mom.rounds import Rounds, max_rounds
from dask_mom._schema.chunk import Chunk, is_dense
from dask_mom._schema.rows import Rows, encode
from dask_mom._schema.schema import Schema
from dask_mom._schema.tally import counted_rows

_LARGEST_BLOCK = 16  # in a larger one, a row that is only somewhat bad would hide
_FEWEST_BLOCKS = 11
_DIRTY_MARGIN = 0.85  # of the blocks above the band, the share that gross rows may fill
_TELLING_COUNT = 3.0  # below this average, over 5% of the good rows score zero by chance
_COVERAGE = 2.0  # a replay lasts this many times K log N rounds, where it can


@dataclass(frozen=True)
class FixedCounter:
    """For a fixed model. Blocks are ranked inside the chunk, so one read serves all rounds."""

    theta: np.ndarray
    loss: Family
    gross: float  # the loss of a gross row
    n_rounds: int
    band: float
    seed: int

    @classmethod
    def of(cls, fit: Fit, family: Family, n_rounds: int, band: float, seed: int) -> FixedCounter:
        loss = family.for_rounds(np.array([fit.scale]), np.zeros(1), fit.scale)
        return cls(fit.theta, loss, loss.gross_loss(fit.scale), n_rounds, band, seed)

    def __call__(self, rows: Rows) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            losses = self.loss.value(rows.target, rows.predict(self.theta))
        losses[~self.loss.is_valid(rows.target)] = np.inf
        size = self._block_size(losses)
        _warn_if_few(self.n_rounds * max(self.band, size / len(rows)), "n_rounds or band")
        rng = np.random.default_rng([self.seed, int.from_bytes(_digest(rows.target))])
        order = rng.permutation(len(rows))
        counts = np.empty(len(rows), dtype=np.int64)
        counts[order] = self._count(losses[order], size, rng)
        return counts

    def _block_size(self, losses: np.ndarray) -> int:
        """The largest at which the blocks with a gross row still lie well above the band."""
        clean = np.mean(losses <= self.gross)
        sizes = np.arange(2, min(_LARGEST_BLOCK, len(losses) // _FEWEST_BLOCKS) + 1)
        fitting = sizes[1.0 - clean**sizes <= _DIRTY_MARGIN * (1.0 - self.band) / 2]
        return int(fitting.max(initial=min(2, len(losses))))

    def _count(self, losses: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
        """The shuffled rows form a grid whose columns are the blocks; a round turns each line.

        A turned line is a slice of the line written twice, so no round gathers or scatters.
        """
        n_blocks, n_spare = divmod(len(losses), size)
        lines = np.tile(losses[n_spare:].reshape(size, n_blocks), 2)
        tallies, spare_counts = np.zeros(lines.shape, np.int32), np.zeros(n_spare, np.int32)
        homes = np.arange(n_spare) % n_blocks  # of the few rows that do not fit in the grid
        spare_sums = np.bincount(homes, losses[:n_spare], n_blocks).astype(np.float64)
        sizes = size + np.bincount(homes, minlength=n_blocks)
        for _ in range(self.n_rounds):
            turns = [slice(t, t + n_blocks) for t in rng.integers(n_blocks, size=size).tolist()]
            sums = spare_sums.copy()
            for line, turn in zip(lines, turns, strict=True):
                sums += line[turn]
            chosen = self._choose(sums / sizes)
            spare_counts += chosen[homes]
            for tally, turn in zip(tallies, turns, strict=True):
                tally[turn] += chosen
        return np.r_[spare_counts, (tallies[:, :n_blocks] + tallies[:, n_blocks:]).ravel()]

    def _choose(self, means: np.ndarray) -> np.ndarray:
        """A block that is gross on average is refused, or a wholly bad chunk would look normal."""
        chosen, eligible = np.zeros(len(means), np.int32), np.flatnonzero(means <= self.gross)
        if len(eligible):
            chosen[eligible[central(means[eligible], self.band)]] = 1
        return chosen


@dataclass(frozen=True)
class ReplayCounter:
    """Counts along a fit's own rounds."""

    choices: list[Choice]  # of every step, the rival's included
    numbers: dict[bytes, int]  # each chunk's number, by its fingerprint

    def __call__(self, rows: Rows) -> np.ndarray:
        number = self.numbers.get(_fingerprint(rows))
        if number is None:
            raise DataError("The data changed after the rounds were replayed.")
        rows, counts = replace(rows, chunk=number), np.zeros(len(rows), dtype=np.int64)
        for choice in self.choices:
            counts[choice.members(rows)] += 1
        return counts


def replay(problem: Problem, settings: RoundSettings, fit: Fit) -> ReplayCounter:
    """Run the fit's rounds again. If they were too few for a zero to mean anything, run on."""
    n_blocks, n_rows = fit.n_blocks or 1, int(problem.data.counts.sum())
    if settings.n_blocks != "chunks":
        settings = replace(settings, n_blocks=min(n_blocks, n_rows))
    share = max(settings.band, 1.0 / n_blocks)
    needed = _COVERAGE * np.log(n_rows) / share
    reachable = max_rounds(problem) * share >= _TELLING_COUNT
    rounds = Rounds(problem, settings, recording=True)
    again = rounds.fit()
    then, now = (
        [record["loss"] for record in history if record["stage"] == "rounds"]
        for history in (fit.history, again.history)
    )
    if len(now) < len(then) or not np.allclose(now[: len(then)], then, rtol=1e-6, atol=0):
        raise DataError(
            "along_fit=True could not repeat the fit's rounds. It needs the rows, chunks, "
            "sample_weight and parameters that fit was given."
        )
    if reachable:
        rounds.run_on(int(needed))
    _warn_if_few(len(rounds.choices) * share, "band, or leave out along_fit")
    numbers = {mark: i for i, mark in enumerate(problem.data.reduce(_list_fingerprint))}
    return ReplayCounter(rounds.choices, numbers)


def count_chunk(
    counter: Callable[[Rows], np.ndarray], schema: Schema, missing: str, chunk: Chunk
) -> np.ndarray:
    """A count for each row: null if it has a missing value, and 0 if its weight is zero."""
    present = complete_rows(chunk, schema, missing)
    counted = present if chunk.weights is None else present & (chunk.weights > 0)
    counts = np.where(present, 0.0, np.nan)
    if counted.any():
        counts[counted] = counter(encode(counted_rows(chunk, present), schema))
    return counts


def _warn_if_few(mean_count: float, remedy: str) -> None:
    if mean_count < _TELLING_COUNT:
        warn_user(
            f"An average row is selected fewer than {_TELLING_COUNT:.0f} times, so many good rows "
            f"score zero by chance. Raise {remedy}."
        )


def _list_fingerprint(rows: Rows) -> list[bytes]:
    return [_fingerprint(rows)]


def _fingerprint(rows: Rows) -> bytes:
    """A lazy result's tasks are not told their chunk's number, so they know it by its values."""
    x = rows.numeric
    return _digest(rows.target, rows.slots, *([x] if is_dense(x) else [x.data, x.indices]))


def _digest(*arrays: np.ndarray) -> bytes:
    digest = blake2b(digest_size=16)
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()
