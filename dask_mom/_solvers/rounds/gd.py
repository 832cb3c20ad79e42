"""MOM gradient descent: a gradient step on the median block."""

from dask_mom._solvers.rounds.block import Block
from dask_mom._solvers.rounds.steps import State, paced
from dask_mom._solvers.rounds.terrain import Terrain


def step(state: State, block: Block, terrain: Terrain, rate: float) -> State:
    theta = state.theta
    gradient = block.gradient(theta) + (terrain.penalty.l2 * theta.T).T
    direction = terrain.metric.solve(gradient)
    return paced(lambda eta: theta - eta * direction, theta, block, terrain, rate)
