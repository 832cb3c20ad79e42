"""Which problems are wide."""

from dask_mom._schema.schema import Schema
from dask_mom._solvers.problem import Problem

_MAX_HESSIAN = 1_200  # coefficients; factorising more takes longer than the passes that it saves
_FEW_COLUMNS = 25  # up to here, random subsets of rows find a clean start in a short table
_ROWS_PER_COLUMN = 5  # with fewer, a fit to half of the rows can absorb the bad ones


def is_wide(problem: Problem) -> bool:
    """Whether the fit must do without a Hessian from the sample."""
    schema = problem.data.schema
    if schema.sparse or schema.width * n_outputs(schema) > _MAX_HESSIAN:
        return True
    needed = 2 if schema.width <= _FEW_COLUMNS else _ROWS_PER_COLUMN
    return len(problem.sample.rows) < needed * schema.width


def n_outputs(schema: Schema) -> int:
    """How many predictions a row has."""
    n_classes = len(schema.classes or ())
    return n_classes if n_classes > 2 else 1
