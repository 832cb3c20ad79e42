"""An objective in orthonormal columns, for a design whose own are nearly collinear."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from dask_mom._families import Family
from dask_mom._optimize.objective import Objective, Sums, Weighting, sums
from dask_mom._penalties import ElasticNet
from dask_mom._schema.conditioning import Rotation
from dask_mom._schema.rows import Rows


@dataclass(frozen=True)
class Rotated(Objective):
    """Rows are weighed in their own columns, and then rotated."""

    original: Objective = field(kw_only=True)

    @classmethod
    def of(cls, objective: Objective) -> Rotated:
        assert objective.rotation is not None
        sample, curved = objective.rotation.rows(objective.sample), objective.curved
        return cls(
            objective.data,
            sample,
            decided(objective.weighting, objective.sample),
            ElasticNet.of(0.0, 0.0, sample.schema.units),
            float(np.min(objective.ridge)),
            curved and decided(curved, objective.sample),
            original=objective,
        )

    def evaluate(self, theta: np.ndarray, hessian: bool = False) -> Sums:
        assert self.original.rotation is not None
        task = partial(_sums, self.original.weighting, self.original.rotation, theta, hessian)
        return self.data.reduce(task, stage="refine")


def decided(weighting: Weighting, rows: Rows) -> Weighting:
    """The weighting of these very rows, whatever columns they are then given."""
    return partial(_as_decided, weighting(rows))


def _as_decided(found: tuple[Family, np.ndarray], rows: Rows) -> tuple[Family, np.ndarray]:
    return found


def _sums(
    weighting: Weighting, rotation: Rotation, theta: np.ndarray, hessian: bool, rows: Rows
) -> Sums:
    return sums(decided(weighting, rows), theta, hessian, rotation.rows(rows))
