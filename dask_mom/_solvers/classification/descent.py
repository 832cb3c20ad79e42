"""The start: MOM descent on random blocks of the sample, from several starting points."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dask_mom._schema.fences import FAR, Fences
from dask_mom._solvers.classification.losses import Bounded, LogLoss
from dask_mom._solvers.classification.newton import Minimum, Objective, minimise
from dask_mom._solvers.classification.sampled import FAINT, FIRM, Voters, log_odds

#: The criterion's depth. No row costs it more than about three times what a coin toss does.
_DEPTH = 0.3
#: Rows for the start: it has to find the right basin, not the bottom of it.
_ROWS, _ROWS_PER_COLUMN = 3000, 15
#: A class with fewer rows is weighted up by at most this factor.
_MOST_BALANCE = 10.0
#: Rows of each class in a block. Small blocks resist more bad rows, and large ones are steadier.
_BLOCK_SIZES = (1, 4)
_ROUNDS = 4
#: The share of blocks, from the median block down, that takes part in a step.
_BAND = 0.35
_POLISHED = 3
#: The start uses the rows within this multiple of some class's median distance from its centre.
_NEAR = 2.0
#: A handed theta this close to a minimum of the criterion needs no rivals.
_SETTLED = 1.0


def best_start(
    voters: Voters, fences: Fences, seed: int, handed: np.ndarray | None = None
) -> np.ndarray:
    """The candidate with the least bounded loss on balanced classes, as a calibrated theta."""
    criterion, offset = _balanced(voters, fences)
    finalists = []
    if handed is not None:
        x = (handed - offset).ravel()
        if criterion.evaluate(x)[0] - minimise(criterion, x, max_steps=1).value < _SETTLED:
            return handed
        finalists.append(minimise(criterion, _rescale(criterion, x).x))
    rng = np.random.default_rng(seed)
    candidates = []
    for point in _starting_points(criterion, voters.rows.schema.n_numeric):
        candidates.append(_rescale(criterion, point))
        candidates += [
            _rescale(criterion, _descend(criterion, point, size, rng)) for size in _BLOCK_SIZES
        ]
    candidates.sort(key=lambda candidate: candidate.value)
    finalists += [minimise(criterion, candidate.x) for candidate in candidates[:_POLISHED]]
    return criterion.theta(min(finalists, key=lambda finalist: finalist.value).x) + offset


def _balanced(voters: Voters, fences: Fences) -> tuple[Objective, np.ndarray]:
    """The criterion, and what to add to its theta to undo the balancing of the classes."""
    schema, k = voters.rows.schema, len(voters.priors)
    inside = voters.inside(fences)
    limit = max(_ROWS, _ROWS_PER_COLUMN * schema.width)
    if schema.fit_intercept:
        labels = voters.labels[inside]
        groups = [inside[labels == j][: max(limit // k, 50)] for j in range(k)]
        chosen = np.concatenate(groups)
    else:  # nothing could absorb a change in the classes' shares
        chosen = inside[:limit]
    design = voters.rows.take(chosen).dense()
    near = _near_some_class(design[:, : schema.n_numeric], voters.labels[chosen])
    design, labels = design[near], voters.labels[chosen][near]
    counts = np.maximum(np.bincount(labels, minlength=k), 0.5)
    balance = np.minimum(counts.max() / counts, _MOST_BALANCE) ** schema.one
    shares = counts * balance / (counts @ balance)
    ridge = np.r_[np.full(schema.width - 1, FIRM), FAINT]
    loss = Bounded.at(_DEPTH, shares)
    criterion = Objective(design, labels, balance[labels] / balance[labels].mean(), k, loss, ridge)
    offset = np.zeros(criterion.shape)
    offset[-1] = schema.one * log_odds(voters.priors / shares)
    return criterion, offset


def _near_some_class(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A large clump widens the fences, and can be far away with no single value beyond them.

    Left in, it costs the right model as much as predicting nothing does.
    """
    near = np.zeros(len(labels), dtype=bool)
    for label in np.unique(labels):
        own = labels == label
        central = values[own]
        for _ in range(2):  # the second centre is free of the clump's pull
            distance = np.linalg.norm(values - np.median(central, axis=0), axis=1)
            usual = np.median(distance[own])
            central = values[own & (distance <= usual)]
        near |= distance <= max(_NEAR * usual, FAR)
    return near


def _starting_points(criterion: Objective, n_numeric: int) -> Iterator[np.ndarray]:
    """Rough plain fits: to all rows, and to the most central half of each class."""
    plain, zero = replace(criterion, loss=LogLoss()), np.zeros(criterion.size)
    yield minimise(plain, zero, max_steps=4).x
    members = _members(criterion)
    central = []
    for rows in members:
        values = criterion.design[rows, :n_numeric]
        distance = np.square(values - np.median(values, axis=0)).sum(axis=1)
        central.append(rows[np.argsort(distance, kind="stable")[: (len(rows) + 1) // 2]])
    yield minimise(plain.take(np.concatenate(central)), zero, max_steps=4).x


def _members(objective: Objective) -> list[np.ndarray]:
    return [np.flatnonzero(objective.y == label) for label in np.unique(objective.y)]


def _descend(
    criterion: Objective, x: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """MOM rounds: draw blocks with `size` rows of every class, and step on the median ones."""
    plain, members = replace(criterion, loss=LogLoss()), _members(criterion)
    n_blocks = max(3, max(map(len, members)) // size)
    for _ in range(_ROUNDS):
        blocks = np.hstack([np.resize(rng.permutation(m), (n_blocks, size)) for m in members])
        ranked = np.argsort(plain.values(x)[blocks].sum(axis=1), kind="stable")
        band = ranked[int((0.5 - _BAND) * n_blocks) : n_blocks // 2 + 1]
        step = plain.take(blocks[band].ravel())
        x = minimise(replace(step, weights=np.ones(len(step.y))), x, max_steps=1).x
    return x


def _rescale(criterion: Objective, x: np.ndarray) -> Minimum:
    """The best multiple of `x`: MOM descent finds a direction, but not how sure to be."""
    size = np.median(np.abs(criterion.design @ criterion.theta(x)))
    multiples = [x, *(x * (typical / size) for typical in (0.1, 0.4, 1, 2, 4) if size > 0)]
    values = [criterion.evaluate(multiple)[0] for multiple in multiples]
    best = int(np.argmin(values))
    return Minimum(multiples[best], values[best], 0, False)
