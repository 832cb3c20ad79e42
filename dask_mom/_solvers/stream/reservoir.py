"""A bounded sample of everything that a stream has seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dask_mom._schema.chunk import Chunk, Coded, Label, Layout
from dask_mom._schema.draw import MAX_ROWS, Drawn, Sampling
from dask_mom._schema.learn import ClassWeight, in_key_order, learn_schema
from dask_mom._schema.rows import encode
from dask_mom._schema.sample import Sample
from dask_mom._schema.schema import Schema
from dask_mom._schema.survey import Survey, Surveyor
from dask_mom._schema.tally import Tally
from dask_mom._stored import stored

_MIN_ROWS, _ROWS_PER_COLUMN = 4096, 40  # enough to tell good rows from bad; the pool is precise


def surveyor_for(layout: Layout, seed: int) -> Surveyor:
    columns = len(layout.numeric) + 25 * len(layout.coded)  # a guess at the levels to come
    size = int(np.clip(_ROWS_PER_COLUMN * columns, _MIN_ROWS, MAX_ROWS))
    return Surveyor(layout, Sampling(np.zeros(len(layout.numeric)), max_rows=size), seed)


@stored("reservoir")
@dataclass(frozen=True)
class Reservoir:
    layout: Layout
    tally: Tally
    drawn: Drawn

    @classmethod
    def of(cls, layout: Layout, earlier: Reservoir | None, batch: Survey) -> Reservoir:
        tally, runs = batch.tally, batch.drawn
        if earlier is not None:
            tally, runs = earlier.tally + tally, [earlier.drawn, *runs]
        tally.check_limits(layout)
        return cls(layout, tally, surveyor_for(layout, 0).sampling.thin(runs, tally))

    @property
    def complete(self) -> bool:
        return len(self.drawn) == self.tally.n_rows

    def knowing(self, classes: Sequence[Label]) -> Reservoir:
        """With a stand-in row for each of `classes` not yet seen, so that each gets a model."""
        unseen = tuple(label for label in classes if label not in self.tally.classes)
        if not unseen:
            return self
        rows = self.drawn.chunk.take(np.arange(len(unseen)) % len(self.drawn))
        rows = replace(rows, target=Coded(np.arange(len(unseen), dtype=np.int32), unseen))
        return Reservoir.of(self.layout, self, surveyor_for(self.layout, 0).measure(rows, (0, 0)))

    def schema(self, fit_intercept: bool, class_weight: ClassWeight) -> Schema:
        chunk, n_uniform, _ = self._ordered()
        return learn_schema(self.tally, chunk, n_uniform, self.layout, fit_intercept, class_weight)

    def sample(self, schema: Schema, n_rows: int | None = None) -> Sample:
        """As a sample of `n_rows` rows; by default as a whole table, which needs no pass."""
        chunk, n_uniform, expansion = self._ordered()
        m, n_rows = len(chunk), n_rows or len(chunk)
        expansion = expansion * (n_rows / expansion.sum())
        return Sample(
            encode(chunk, schema), n_uniform, expansion, np.zeros(m, int), np.arange(m), n_rows
        )

    def _ordered(self) -> tuple[Chunk, int, np.ndarray]:
        sampling = surveyor_for(self.layout, 0).sampling
        drawn, n_uniform, expansion = in_key_order(self.drawn, sampling, self.tally)
        return drawn.chunk, n_uniform, expansion
