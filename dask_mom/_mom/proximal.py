"""MOM proximal gradient descent: a gradient step on the median block, then the penalty's prox."""

import numpy as np

from dask_mom._mom.block import Block
from dask_mom._mom.curvature import Curvature
from dask_mom._mom.steps import State, paced


def step(state: State, block: Block, local: Curvature, rate: float) -> State:
    theta = state.theta
    direction = local.preconditioner.solve(block.gradient(theta))

    def move_to(eta: float) -> np.ndarray:
        return local.preconditioner.prox(local.penalty, theta - eta * direction, eta)

    return paced(move_to, theta, block, local, rate)
