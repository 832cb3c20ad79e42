"""The default fit where a features-by-features matrix is too large, or too poorly sampled."""

from dask_mom._solvers.wide.pilot import Pilot, start
from dask_mom._solvers.wide.refit import refine
from dask_mom._solvers.wide.shape import is_wide

__all__ = ["Pilot", "is_wide", "refine", "start"]
