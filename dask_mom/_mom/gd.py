"""MOM gradient descent: a gradient step on the median block."""

from dask_mom._mom.block import Block
from dask_mom._mom.curvature import Curvature
from dask_mom._mom.steps import State, paced


def step(state: State, block: Block, local: Curvature, rate: float) -> State:
    theta = state.theta
    gradient = block.gradient(theta) + (local.penalty.l2 * theta.T).T
    direction = local.preconditioner.solve(gradient)
    return paced(lambda eta: theta - eta * direction, theta, block, local, rate)
