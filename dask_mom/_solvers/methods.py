"""Which default fit suits a table."""

from typing import Any

from dask_mom._solvers import classification, regression, wide
from dask_mom._solvers.problem import Problem


def method_for(problem: Problem) -> Any:
    """The module whose `start` and `refine` suit the table."""
    if wide.is_wide(problem):
        return wide
    return regression if problem.data.schema.classes is None else classification
