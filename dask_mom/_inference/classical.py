"""The passes of a summary: the exact sandwich, and the non-robust fit for comparison."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from dask_mom._engine.data import Data
from dask_mom._families import Family
from dask_mom._optimize.newton import minimise
from dask_mom._optimize.objective import Objective, evenly
from dask_mom._penalties import ElasticNet
from dask_mom._schema.conditioning import conditioning
from dask_mom._schema.sample import Sample

_TOLERANCE, _MAX_PASSES = 1e-4, 60


def non_robust(data: Data, sample: Sample, family: Family) -> np.ndarray:
    """The unpenalised fit to every row; NaN where that overflows."""
    schema, rows = data.schema, sample.rows
    rows = replace(rows, weights=rows.weigh(sample.expansion))
    penalty, rotation = ElasticNet.of(0.0, 0.0, schema.units), conditioning(rows).rotation
    objective = Objective(data, rows, partial(evenly, family), penalty, rotation=rotation)
    start = family.null(rows.target, rows.weigh(np.ones(len(rows))), 1) if family.log_link else 0.0
    found = minimise(objective, rows.empty(start), _TOLERANCE, _MAX_PASSES, measured=True)
    return found.theta if found.history else np.full_like(found.theta, np.nan)
