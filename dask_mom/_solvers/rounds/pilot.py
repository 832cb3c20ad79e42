"""What the default fit's robust start, which needs only the sample, tells the rounds.

It says how many rows are gross, and so how many blocks are needed. Afterwards it is a witness
against rounds that the gross rows have captured. The rounds never start from it.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from dask_mom._blocks import draw_blocks
from dask_mom._losses import REGRESSION_LOSSES, Logistic
from dask_mom._schema.rows import Rows
from dask_mom._solvers import wide
from dask_mom._solvers.methods import method_for
from dask_mom._solvers.problem import Problem
from dask_mom._solvers.rounds.settings import RoundSettings, most_blocks
from dask_mom._solvers.rounds.terrain import robust_scale

GROSS_RESIDUAL = 5.0  # robust deviations
GROSS_CLASS_LOSS = 5.0  # the label had less than one chance in 150
_FEWEST_BLOCKS = 11  # outvotes a few bad blocks that the pilot has missed
_SMALLEST_CLEAN_BLOCK = 10
_DIRTY_BLOCKS = 0.25  # the share that may hold a gross row: K is then about 4 times their number
_GROWTH = 1.2  # between the numbers of blocks that are tried
_MINORITY_ROWS = 2  # in an average block, outside the commonest class
_WORSE_LOSS = 4.0  # times the pilot's
_WORSE_ERROR = 0.05  # more wrong labels than the pilot, beyond sampling error
_EXACT = 1e-4  # of the target's scale: differences between smaller residuals mean nothing


@dataclass(frozen=True)
class Pilot:
    theta: np.ndarray
    scale: float

    @classmethod
    def of(cls, problem: Problem) -> Pilot:
        start = method_for(problem).start(problem)
        rows = problem.sample.uniform()
        if isinstance(start, wide.Pilot):  # its own rows' residuals are too small to trust
            theta, eta = start.theta, start.step.held_out[: len(rows)]
        else:
            theta, eta = start, rows.dot(start)
        return cls(theta, 1.0 if rows.schema.classes else _scale(rows, eta))

    def gross(self, rows: Rows) -> np.ndarray:
        eta = rows.dot(self.theta)
        if rows.schema.classes:
            return Logistic().value(rows.target, eta) > GROSS_CLASS_LOSS
        return np.abs(rows.target - eta) > GROSS_RESIDUAL * self.scale


def choose_n_blocks(problem: Problem, settings: RoundSettings, pilot: Pilot) -> int:
    """The fewest blocks of which most are clean. One pass counts each chunk's gross rows."""
    counts = problem.data.counts
    gross = np.array(problem.data.reduce(partial(_count_gross, pilot), stage="blocks"))
    most = min(most_blocks(settings, counts), _most_for_classes(problem))
    # With more blocks than chunks, a step visits one chunk and its blocks are new every time.
    fewest = max(_FEWEST_BLOCKS, 2 * len(counts) + 1 if settings.shuffle == "within" else 0)
    n_blocks = max(1, min(fewest, int(counts.sum()) // _SMALLEST_CLEAN_BLOCK))
    allowed = _DIRTY_BLOCKS * (1.0 - settings.band)
    while n_blocks < most and _dirty_share(counts, gross, n_blocks, settings.shuffle) > allowed:
        n_blocks = int(n_blocks * _GROWTH) + 1
    return min(n_blocks, most)


def is_beaten(problem: Problem, theta: np.ndarray, pilot: Pilot) -> bool:
    """Whether the pilot fits the bulk of the sample far better than `theta` does."""
    rows = problem.sample.uniform()
    if rows.schema.classes:
        ours, its = (_error_rate(rows, model) for model in (theta, pilot.theta))
        return not problem.penalty and ours - its > _WORSE_ERROR + 1.0 / np.sqrt(len(rows))
    loss = REGRESSION_LOSSES[problem.loss]()
    unit = robust_scale(rows.target - np.median(rows.target))
    ours, its = (
        loss.value(np.zeros(1), np.array([_scale(rows, rows.dot(model)) + _EXACT * unit]))[0]
        + problem.penalty.value(model)
        for model in (theta, pilot.theta)
    )
    return bool(ours > _WORSE_LOSS * its)


def minority_share(problem: Problem) -> float:
    """The share of the rows that are outside the commonest class."""
    sample = problem.sample
    totals = np.bincount(sample.rows.target.astype(np.intp), sample.expansion)
    return float(1.0 - totals.max() / totals.sum())


def _most_for_classes(problem: Problem) -> int:
    """A median block that holds one class alone would learn nothing of the others."""
    n_rows = int(problem.data.counts.sum())
    if not problem.data.schema.classes:
        return n_rows
    return max(1, int(n_rows * minority_share(problem) / _MINORITY_ROWS))


def _count_gross(pilot: Pilot, rows: Rows) -> list[int]:
    return [int(pilot.gross(rows).sum())]


def _dirty_share(counts: np.ndarray, gross: np.ndarray, n_blocks: int, shuffle: str) -> float:
    """The expected share of blocks with a gross row, where those are scattered in their chunks."""
    partition = draw_blocks(counts, n_blocks, "global" if shuffle == "global" else "within", 0)
    rows, blocks = partition.group_rows, np.diff(partition.edges)
    clean = (1.0 - np.bincount(partition.groups, gross) / rows) ** (rows / blocks)
    return float(1.0 - np.average(clean, weights=blocks))


def _scale(rows: Rows, eta: np.ndarray) -> float:
    return robust_scale(rows.target - eta)


def _error_rate(rows: Rows, theta: np.ndarray) -> float:
    eta = rows.dot(theta)
    predicted = eta > 0 if eta.ndim == 1 else eta.argmax(axis=1)
    return float(np.average(predicted != rows.target, weights=rows.weights))
