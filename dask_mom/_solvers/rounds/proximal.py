"""MOM proximal gradient descent: a gradient step on the median block, then the penalty's prox."""

import numpy as np

from dask_mom._solvers.rounds.block import Block
from dask_mom._solvers.rounds.steps import State, paced
from dask_mom._solvers.rounds.terrain import Terrain


def step(state: State, block: Block, terrain: Terrain, rate: float) -> State:
    theta = state.theta
    direction = terrain.metric.solve(block.gradient(theta))

    def move_to(eta: float) -> np.ndarray:
        return terrain.metric.prox(terrain.penalty, theta - eta * direction, eta)

    return paced(move_to, theta, block, terrain, rate)
