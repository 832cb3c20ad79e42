"""The sample as the classifier works on it: the rows that have a vote, and objectives on them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._schema.fences import Fences
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample
from dask_mom._solvers.classification.losses import SmoothLoss
from dask_mom._solvers.classification.newton import Objective

#: Ridges, in sampled rows. The firm one steadies every choice, and is all that sets the size of
#: the coefficients where classes are separable. The faint one only keeps them finite and unique.
FIRM, FAINT = 1.0, 0.003


@dataclass(frozen=True)
class Voters:
    """The sampled rows of positive weight. A vote is a row's share of the table, not its weight."""

    rows: Rows
    votes: np.ndarray  # (m,) scaled so that sums over rows are about as noisy as the sample
    unit: float  # how many of the table's rows a vote of 1 stands for
    priors: np.ndarray  # (k,) each class's share of the votes

    @classmethod
    def of(cls, sample: Sample, use: np.ndarray | None = None) -> Voters:
        rows, expansion = sample.rows, sample.expansion
        use = np.ones(len(rows), dtype=bool) if use is None else use
        if rows.weights is not None:
            use = use & (rows.weights > 0)
        if not use.all():
            rows, expansion = rows.take(np.flatnonzero(use)), expansion[use]
        labels = rows.target.astype(np.intp)
        totals = np.bincount(labels, expansion, minlength=len(rows.schema.classes or ()))
        priors = np.maximum(totals, 0.5) / np.maximum(totals, 0.5).sum()
        unit = float(np.average(expansion, weights=1.0 / priors[labels]))
        return cls(rows, expansion / unit, unit, priors)

    @property
    def labels(self) -> np.ndarray:
        return self.rows.target.astype(np.intp)

    def inside(self, fences: Fences) -> np.ndarray:
        return np.flatnonzero(fences.reach(self.rows.numeric) <= 1.0)

    def objective(self, chosen: np.ndarray, loss: SmoothLoss) -> Objective:
        """`loss` on the rows at these positions, under the firm ridge."""
        design, labels = self.rows.take(chosen).dense(), self.labels[chosen]
        votes, balance = self.votes[chosen], 1.0 / self.priors[labels]
        # A rare level's rows are sampled more densely, so one of them is worth less of a vote.
        voted, counted = np.array([votes * balance, balance]) @ (design != 0)
        ridge = FIRM * np.divide(voted, counted, out=np.ones_like(voted), where=counted > 0)
        ridge[-1] *= FAINT / FIRM
        return Objective(design, labels, votes, len(self.priors), loss, ridge)


def log_odds(shares: np.ndarray) -> np.ndarray:
    """The intercept of a model that predicts these class shares."""
    logs = np.log(shares)
    return logs[1] - logs[0] if len(shares) == 2 else logs - logs.mean()
