"""Compiling on the driver what workers are going to run.

Compiling leaves a process some 45 MB larger, which can pause a small worker for good. Workers that
share the driver's disk only load its code. A fit tries the other kernels on its sample first.
"""

from functools import cache

import numpy as np

from dask_mom._kernels import census, linear, scores, sweep
from dask_mom._kernels.compile import compiling_ahead, strided


@cache
@compiling_ahead()
def compile_ahead() -> None:
    """The kernels of the scan, of a refining pass and of screening, for float64."""
    x, v, places = strided(np.zeros((1, 1))), np.zeros(1), np.zeros(1, np.intp)
    census.census(x, v, v, np.zeros(1, np.uint64))
    census.raise_rates(x, v, places, v, v, v)
    linear.product(x, v, v, 0.0)
    linear.transposed_product(x, v, v)
    sweep.sweep_rows(x, np.zeros((7, 1)))
    sweep.outside(x, v, v)
    sweep.name_cells(places, v, np.zeros((3, 1)), np.zeros((1, 1, 3)), 0)
    z = np.zeros((1, 1))
    scores.largest_calibrated(z, np.ones((2, 1)), 0.0, 1.0)
    scores.folded_scores(x, places, np.ones((4, 1)), np.zeros((4, 1)), 1.0)
    scores.mahalanobis(z, places, z, places, v)
    sweep.worst_cells((places, places, places), np.ones(1), np.zeros(1, bool), 0, 1)
