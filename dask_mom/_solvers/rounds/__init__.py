"""The published MOM estimators: rounds over all the data, each a step on the median block."""

from dask_mom._solvers.rounds.estimator import run
from dask_mom._solvers.rounds.settings import RoundSettings, check

__all__ = ["RoundSettings", "check", "run"]
