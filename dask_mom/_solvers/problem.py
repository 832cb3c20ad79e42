"""What a solver is asked, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from dask_mom._engine.data import Data
from dask_mom._penalties import ElasticNet
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample
from dask_mom._stored import stored


@dataclass(frozen=True)
class Problem:
    """Minimise the mean of weight times loss over the clean rows, plus the penalty."""

    data: Data
    sample: Sample
    loss: str  # a key of REGRESSION_LOSSES or CLASSIFICATION_LOSSES
    penalty: ElasticNet  # false if there is none
    seed: int = 0
    estimand: str = "auto"
    max_iter: int | None = None  # None lets the solver choose
    tol: float | None = None


class Terms(NamedTuple):
    """Each row's part in the estimating equation ``A.T @ slope = 0``, with all weights applied."""

    slope: np.ndarray  # (n,), or (n, k) for k >= 3 classes
    curvature: np.ndarray  # the slope's derivative in eta: (n,), or (n, k, k)
    kept: np.ndarray  # (n,) False where the fit set the row aside


class Rule(Protocol):
    """How a refined fit weighs rows: a stored dataclass that depends on no other row."""

    def terms(self, rows: Rows, theta: np.ndarray) -> Terms: ...


@stored("fit")
@dataclass(frozen=True)
class Fit:
    theta: np.ndarray
    converged: bool
    n_iter: int
    scale: float = 1.0  # of the residuals, in the target's units; 1 for classes
    #: One record of plain numbers and strings per round or pass. Each has a "stage".
    history: list[dict[str, Any]] = field(default_factory=list)
    rule: Rule | None = None  # None where no refinement ran
    n_set_aside: int = 0
    estimand: str | None = None
    rejected_chunks: tuple[int, ...] = ()
    #: Why the fit should not be trusted, as sentences for users; one says why it did not converge.
    doubts: tuple[str, ...] = ()
    n_blocks: int | None = None  # of the MOM rounds over all the data, where they ran
    rounds_seed: int | None = None  # lets them be replayed
