"""What the solvers share: their state, and the rule for a step's length."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dask_mom._mom.block import Block
from dask_mom._mom.curvature import Curvature


class State(NamedTuple):
    theta: np.ndarray
    step: float = 0.0  # the last step's length; 1 is a full Newton step
    dual: np.ndarray | float = 0.0  # ADMM's multiplier


#: One step on the median block, at a rate between 0 and 1.
Solver = Callable[[State, Block, Curvature, float], State]


def paced(
    move_to: Callable[[float], np.ndarray],
    theta: np.ndarray,
    block: Block,
    local: Curvature,
    rate: float,
) -> State:
    """``move_to(rate)``, shortened by as much as the block is more curved than the metric.

    No step then overshoots on its own block, be it small, correlated or host to a far row.
    """
    trial = move_to(rate)
    expected = local.preconditioner.square(trial - theta)
    found = block.curvature(theta, trial - theta, local.hessian) if expected else 0.0
    if found <= expected:
        return State(trial, rate)
    step = rate * expected / found
    return State(move_to(step), step) if step > 0 else State(theta)
