"""MOM subgradient descent: the L1 penalty pulls by its sign, so zeros are not exact."""

from dask_mom._mom.block import Block
from dask_mom._mom.curvature import Curvature
from dask_mom._mom.steps import State, paced


def step(state: State, block: Block, local: Curvature, rate: float) -> State:
    theta = state.theta
    subgradient = block.gradient(theta) + local.penalty.subgradient(theta)
    direction = local.preconditioner.solve(subgradient)
    return paced(lambda eta: theta - eta * direction, theta, block, local, rate)
