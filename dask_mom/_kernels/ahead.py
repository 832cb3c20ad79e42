"""Compiling on the driver what workers are going to run.

Compiling leaves a process some 45 MB larger, which can pause a small worker for good. Workers that
share the driver's disk only load its code. A fit tries the other kernels on its sample first.
"""

from functools import cache

import numpy as np

from dask_mom._kernels import census, linear, reach
from dask_mom._kernels.compile import compiling_ahead, strided
from dask_mom._kernels.refit import SQUARED, sum_sure_rows
from dask_mom._kernels.row_hashes import hash_rows


@cache
@compiling_ahead()
def compile_ahead() -> None:
    """The kernels of the scan, of a refining pass and of screening, for float64."""
    x, v = strided(np.zeros((1, 1))), np.zeros(1)
    census.census(x, v, v)
    census.raise_rates(x, v, np.zeros(1, np.intp), v, v, v)
    hash_rows(x, np.zeros(1, np.uint64))
    sum_sure_rows(x, np.zeros((5, 1)), v, v, (v, v), (SQUARED, 0.0), v, v)
    linear.product(x, v, v, 0.0)
    reach.product_and_reach(x, v, v, (v, v, v))
    reach.outside(x, v, v)
