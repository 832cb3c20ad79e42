"""What the solvers share: their state, and the rule for a step's length."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dask_mom._solvers.rounds.block import Block
from dask_mom._solvers.rounds.terrain import Terrain


class State(NamedTuple):
    theta: np.ndarray
    step: float = 0.0  # the last step's length; 1 is a full Newton step
    dual: np.ndarray | float = 0.0  # ADMM's multiplier


#: One step on the median block, at a rate between 0 and 1.
Solver = Callable[[State, Block, Terrain, float], State]


def paced(
    move_to: Callable[[float], np.ndarray],
    theta: np.ndarray,
    block: Block,
    terrain: Terrain,
    rate: float,
) -> State:
    """``move_to(rate)``, shortened by as much as the block is more curved than the metric.

    No step then overshoots on its own block, be it small, correlated or host to a far row.
    """
    trial = move_to(rate)
    expected = terrain.metric.square(trial - theta)
    found = block.curvature(theta, trial - theta, terrain.curvature) if expected else 0.0
    if found <= expected:
        return State(trial, rate)
    step = rate * expected / found
    return State(move_to(step), step) if step > 0 else State(theta)
