"""A bounded sample of everything that a stream has seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dask_mom._schema.chunk import Coded, Label, Layout
from dask_mom._schema.draw import MAX_ROWS, Drawn, Sampling
from dask_mom._schema.learn import ClassWeight, in_key_order, learn_schema, sampled_rows
from dask_mom._schema.sample import Sample
from dask_mom._schema.schema import Schema
from dask_mom._schema.survey import Survey, Surveyor
from dask_mom._schema.tally import Tally

_MIN_ROWS, _ROWS_PER_COLUMN = 4096, 40  # enough to tell good rows from bad; the pool is precise


def surveyor_for(layout: Layout, seed: int, gaps: bool = True) -> Surveyor:
    columns = (
        len(layout.numeric) + layout.width + 25 * len(layout.coded)
    )  # a guess at the levels to come
    size = int(np.clip(_ROWS_PER_COLUMN * columns, _MIN_ROWS, MAX_ROWS))
    return Surveyor(layout, Sampling(np.zeros(len(layout.numeric)), max_rows=size), seed, gaps)


@dataclass(frozen=True)
class Reservoir:
    layout: Layout
    tally: Tally
    drawn: Drawn  # a row's part is the number of its batch

    @classmethod
    def of(cls, layout: Layout, earlier: Reservoir | None, batch: Survey, number: int) -> Reservoir:
        tally = batch.tally
        runs = [replace(r, origins=r.origins * [0, 1, 1] + [number, 0, 0]) for r in batch.drawn]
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
        survey = surveyor_for(self.layout, 0).measure(rows, (0, 0))
        return Reservoir.of(self.layout, self, survey, 0)

    def without(self, batches: Sequence[range]) -> Reservoir:
        """Less the rows of these batches, unless a class would go with them."""
        gone = np.isin(self.drawn.origins[:, 0], [number for run in batches for number in run])
        target = self.drawn.chunk.target
        classes = target.codes if isinstance(target, Coded) else np.zeros(len(gone))
        if not gone.any() or not np.isin(classes[gone], classes[~gone]).all():
            return self
        return replace(self, drawn=self.drawn.take(np.flatnonzero(~gone)))

    def batches(self) -> np.ndarray:
        """The number of each row's batch, in the order of `sample`."""
        return self._ordered()[0].origins[:, 0]

    def schema(self, fit_intercept: bool, class_weight: ClassWeight) -> Schema:
        drawn, n_uniform, _ = self._ordered()
        return learn_schema(
            self.tally, drawn.chunk, n_uniform, self.layout, fit_intercept, class_weight
        )

    def sample(self, schema: Schema, n_rows: int | None = None) -> Sample:
        """As a sample of `n_rows` rows; by default as a whole table, which needs no pass."""
        drawn, n_uniform, expansion = self._ordered()
        chunk, m, n_rows = drawn.chunk, len(drawn), n_rows or len(drawn)
        expansion = expansion * (n_rows / expansion.sum())
        return Sample(
            sampled_rows(chunk, schema),
            n_uniform,
            expansion,
            np.zeros(m, int),
            np.arange(m),
            n_rows,
            chunk,
        )

    def _ordered(self) -> tuple[Drawn, int, np.ndarray]:
        return in_key_order(self.drawn, surveyor_for(self.layout, 0).sampling, self.tally)
