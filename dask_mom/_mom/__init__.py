"""The published MOM estimators: rounds over all the data, each a step on the median block."""

from dask_mom._mom.estimator import run_rounds
from dask_mom._mom.settings import RoundSettings, check

__all__ = ["RoundSettings", "check", "run_rounds"]
