"""Drawing the sample in one pass.

Every row gets a seeded random key, and is drawn if the key is below its rate: the largest of
``quota / count`` over the strata that it is in. Counts only grow as the scan goes on, so rates only
fall, and thinning early gives the same sample as thinning at the end.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dask_mom._kernels.census import raise_rates
from dask_mom._kernels.compile import strided
from dask_mom._schema.chunk import Chunk, Coded, Label, is_dense
from dask_mom._schema.limits import MAX_LEVELS
from dask_mom._schema.tally import Tally

MAX_ROWS, MIN_ROWS = 2**15, 2**10
MAX_VALUES = 2**23  # 64 MiB: what a small worker can spare
STRATUM_ROWS = 128
_NONZERO_SHARE = 1 / 32  # of the sample, at least, for the targets other than 0
_SALT = 0x6D6F6D  # or the keys would be the very numbers that default_rng(seed) gave a user's table


@dataclass(frozen=True)
class Drawn:
    """Rows that may end up in the sample."""

    chunk: Chunk
    keys: np.ndarray
    origins: np.ndarray  # (m, 3) part, piece, and position among the piece's usable rows

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: np.ndarray) -> Drawn:
        return Drawn(self.chunk.take(rows), self.keys[rows], self.origins[rows])


@dataclass(frozen=True)
class Sampling:
    """The rule that gives each row its rate."""

    usual: np.ndarray  # (p,) the value that does not make a row rare
    expected_rows: int = 0  # the table's size, if known: spares drawing rows only to thin them
    max_rows: int = MAX_ROWS

    def size(self, chunk: Chunk) -> int:
        if not is_dense(chunk.numeric):
            return self.max_rows
        return int(np.clip(MAX_VALUES // max(1, len(self.usual)), MIN_ROWS, self.max_rows))

    def uniform_rate(self, chunk: Chunk, tally: Tally) -> float:
        return min(1.0, self.size(chunk) / max(tally.n_rows, self.expected_rows, 1))

    def rates(self, chunk: Chunk, keys: np.ndarray, tally: Tally) -> np.ndarray:
        """Each row's chance of being drawn; exact wherever it exceeds the key."""
        base, size = self.uniform_rate(chunk, tally), self.size(chunk)
        rates = np.full(len(chunk), base)
        if base == 1.0:
            return rates
        n_strata = len(self.usual) + sum(map(len, tally.levels)) + 1
        n_strata += MAX_LEVELS * len(tally.crowded)  # so that giving up a count raises no rate
        quota = min(STRATUM_ROWS, size / n_strata)
        for column, counts in zip(chunk.coded, tally.levels, strict=True):
            if counts:
                n_gaps = tally.n_rows - counts.total()
                np.maximum(rates, _label_rates(column, counts, quota, n_gaps), out=rates)
        if isinstance(chunk.target, Coded):
            class_quota = size / (2 * max(1, len(tally.classes)))
            np.maximum(rates, _label_rates(chunk.target, tally.classes, class_quota), out=rates)
        elif chunk.target is not None and tally.nonzero_targets:
            target_rate = _NONZERO_SHARE * size / tally.nonzero_targets
            np.maximum(rates, (chunk.target != 0) * target_rate, out=rates)
        column_rates = np.divide(
            quota, tally.unusual, out=np.zeros(len(self.usual)), where=tally.unusual > 0
        )
        self._raise_for_columns(chunk.numeric, column_rates, base, keys, rates)
        return np.minimum(rates, 1.0, out=rates)

    def _raise_for_columns(
        self, x: Any, column_rates: np.ndarray, base: float, keys: np.ndarray, rates: np.ndarray
    ) -> None:
        if is_dense(x):
            rare = np.flatnonzero(column_rates > base)
            rare = rare[np.argsort(-column_rates[rare], kind="stable")]
            raise_rates(strided(x), self.usual, rare, column_rates[rare], keys, rates)
        else:
            rows = np.repeat(np.arange(x.shape[0]), np.diff(x.indptr))
            np.maximum.at(rates, rows, column_rates[x.indices] * (x.data != 0))

    def draw(self, chunk: Chunk, tally: Tally, seed: int, part: int, piece: int) -> Drawn:
        keys = np.random.default_rng([seed, part, piece, _SALT]).random(len(chunk))
        rows = np.flatnonzero(keys < self.rates(chunk, keys, tally))
        origins = np.column_stack([np.full(len(rows), part), np.full(len(rows), piece), rows])
        return Drawn(_without_crowded(chunk.take(rows), tally), keys[rows], origins)

    def thin(self, runs: Sequence[Drawn], tally: Tally) -> Drawn:
        """Join the runs, keeping the rows that are still drawn under `tally`."""
        kept = []
        for run in runs:
            still = run.keys < self.rates(run.chunk, run.keys, tally)
            kept.append(run if still.all() else run.take(np.flatnonzero(still)))
        return Drawn(
            concatenate([_without_crowded(run.chunk, tally) for run in kept]),
            np.concatenate([run.keys for run in kept]),
            np.concatenate([run.origins for run in kept]),
        )


def concatenate(chunks: Sequence[Chunk]) -> Chunk:
    """One chunk with the features, targets, weights and offsets of them all."""
    blocks = [chunk.numeric for chunk in chunks]
    if is_dense(blocks[0]):
        numeric = np.concatenate(blocks)
    else:
        from scipy import sparse

        numeric = sparse.csr_array(sparse.vstack(blocks, format="csr"))
    return Chunk(
        numeric,
        tuple(_join(columns) for columns in zip(*(chunk.coded for chunk in chunks), strict=True)),
        _join([chunk.target for chunk in chunks]),
        _join([chunk.weights for chunk in chunks]),
        offset=_join_offsets(chunks),
    )


def _join_offsets(chunks: Sequence[Chunk]) -> np.ndarray | None:
    """A batch of a stream may have come with an offset of 0."""
    if all(chunk.offset is None for chunk in chunks):
        return None
    return np.concatenate([np.zeros(len(c)) if c.offset is None else c.offset for c in chunks])


def _join(columns: Sequence[Any]) -> Any:
    if not isinstance(columns[0], Coded):
        return None if columns[0] is None else np.concatenate(columns)
    used = (c.labels[code] for c in columns for code in np.unique(c.codes) if code >= 0)
    numbers = {label: i for i, label in enumerate(dict.fromkeys(used))}
    return Coded(np.concatenate([c.recode(numbers, -1) for c in columns]), tuple(numbers))


def _without_crowded(chunk: Chunk, tally: Tally) -> Chunk:
    """The labels of a key would outweigh the sampled rows, so its cells become gaps."""
    if not tally.crowded:
        return chunk
    blank = Coded(np.full(len(chunk), -1, dtype=np.int32), ())
    coded = (blank if j in tally.crowded else column for j, column in enumerate(chunk.coded))
    return replace(chunk, coded=tuple(coded))


def _label_rates(
    column: Coded, counts: dict[Label, int], quota: float, n_gaps: int = 0
) -> np.ndarray:
    """The gaps, whose code is -1, are one more stratum."""
    sizes = [*(counts.get(label, 0) for label in column.labels), n_gaps]
    return (quota / np.maximum(sizes, 1))[column.codes]
