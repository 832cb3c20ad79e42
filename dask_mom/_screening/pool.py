"""The parts of the sample on which a judge is calibrated."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._schema.chunk import is_dense
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample
from dask_mom._screening.profile import Profile, profile

_FEW = 4096  # uniform rows for the work that touches every column
_FEW_VALUES = 2**21


@dataclass(frozen=True)
class Pool:
    """The whole sample, for work on one value a row, and a few of its rows for the rest."""

    sample: Sample
    in_few: np.ndarray  # positions in the sample
    few: Rows
    few_expansion: np.ndarray

    @classmethod
    def of(cls, sample: Sample) -> Pool:
        rows = sample.rows
        columns = rows.schema.n_numeric if is_dense(rows.numeric) else 1
        in_few, expansion = thin(sample, int(np.clip(_FEW_VALUES // max(columns, 1), 256, _FEW)))
        return cls(sample, in_few, rows.take(in_few), expansion)

    @property
    def rows(self) -> Rows:
        return self.sample.rows

    @property
    def n_uniform(self) -> int:
        return self.sample.n_uniform

    @property
    def expansion(self) -> np.ndarray:
        return self.sample.expansion

    def profile(self, trusted: np.ndarray) -> Profile:
        return profile(self.sample, trusted)


def thin(sample: Sample, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the first `limit` uniform rows and of all rare ones, and their expansion."""
    expansion = sample.expansion
    common = expansion >= expansion[: sample.n_uniform].max() * (1 - 1e-9)
    common[sample.n_uniform :] = False
    chosen = np.flatnonzero(~common | (np.cumsum(common) <= limit))
    stretch = max(common.sum() / limit, 1.0)
    return chosen, np.where(common, stretch * expansion, expansion)[chosen]
