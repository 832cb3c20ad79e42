"""MOM ADMM: a ridge solve on the median block, the penalty's prox, and a step of the multiplier.

The model is the prox's result z, which has the exact zeros. A smooth loss other than the squared
one enters the solve by its quadratic model at z.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from dask_mom._families import Family
from dask_mom._mom.block import Block, loss_gradient
from dask_mom._mom.curvature import Curvature
from dask_mom._mom.preconditioner import Preconditioner
from dask_mom._mom.steps import State
from dask_mom._schema.rows import Rows

#: A block that spans chunks is solved on the driver, from a Gram matrix of this width at most.
MAX_GRAM_WIDTH = 1_000
_CG_TOLERANCE = 1e-8
_MAX_CG_STEPS = 200


def step(state: State, block: Block, local: Curvature, rate: float) -> State:
    z, u, metric = state.theta, state.dual, local.preconditioner
    # A block of b rows is curved by about 1 + width / b where it is curved at all.
    rho = (1.0 + len(z) / block.size) / rate

    t = z - _ridge_solve(block, local, metric.scaled(rho, np.zeros(len(z))), z, u)
    z = metric.prox(local.penalty, t + metric.solve(u + np.zeros_like(z)) / rho, 1.0 / rho)
    u = u + rho * metric.times(t - z)
    return State(z, 1.0 / rho, u)


def _ridge_solve(
    block: Block, local: Curvature, ridge: Preconditioner, z: np.ndarray, u: np.ndarray | float
) -> np.ndarray:
    """``inv(the block's Hessian + ridge) @ (its gradient at z + u)``."""
    if block.in_one_chunk and not ridge.full:
        return block.apply(partial(_solve_rows, local.loss, local.hessian, ridge, z, u))[0]
    if len(z) > MAX_GRAM_WIDTH:
        raise ValueError(
            f"solver='admm' needs the Gram matrix of a block that spans chunks, which is too large "
            f"for {len(z) - 1:,} columns (the limit is {MAX_GRAM_WIDTH - 1:,}); use "
            "solver='proximal', or band=0 with n_blocks='chunks', or with shuffle='within' and "
            "several blocks for each chunk"
        )
    gram, gradient, size = block.apply(partial(_moments, local.loss, z))
    system = local.hessian * gram / size + (ridge.matrix if ridge.full else np.diag(ridge.matrix))
    return np.linalg.solve(system, gradient / size + u)


def _moments(loss: Family, z: np.ndarray, rows: Rows) -> tuple[np.ndarray, np.ndarray, int]:
    return rows.gram(rows.weights), loss_gradient(loss, z, rows), len(rows)


def _solve_rows(
    loss: Family,
    curvature: float,
    ridge: Preconditioner,
    z: np.ndarray,
    u: np.ndarray | float,
    rows: Rows,
) -> tuple[np.ndarray]:
    """Conjugate gradients on the worker, with no matrix built. The ridge keeps them short."""
    residual = loss_gradient(loss, z, rows) / len(rows) + u
    solution, direction = np.zeros_like(z), ridge.solve(residual)
    size = first_size = np.vdot(residual, direction)
    for _ in range(_MAX_CG_STEPS):
        if size <= _CG_TOLERANCE**2 * first_size:
            break
        image = rows.tdot(rows.weigh(rows.dot(direction))) * (curvature / len(rows))
        image += ridge.times(direction)
        length = size / np.vdot(direction, image)
        solution += length * direction
        residual -= length * image
        scaled = ridge.solve(residual)
        size, last_size = np.vdot(residual, scaled), size
        direction = scaled + size / last_size * direction
    return (solution,)
