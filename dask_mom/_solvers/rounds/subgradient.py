"""MOM subgradient descent: the L1 penalty pulls by its sign, so zeros are not exact."""

from dask_mom._solvers.rounds.block import Block
from dask_mom._solvers.rounds.steps import State, paced
from dask_mom._solvers.rounds.terrain import Terrain


def step(state: State, block: Block, terrain: Terrain, rate: float) -> State:
    theta = state.theta
    subgradient = block.gradient(theta) + terrain.penalty.subgradient(theta)
    direction = terrain.metric.solve(subgradient)
    return paced(lambda eta: theta - eta * direction, theta, block, terrain, rate)
