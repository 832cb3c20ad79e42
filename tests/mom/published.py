"""The MOM rounds in plain NumPy, on one dense matrix: what the distributed solvers must follow.

From the package come only the random partitions and the robust centre and spread of the columns.
"""

import numpy as np
from scipy.stats import norm

from dask_mom._blocks import derive_key, draw_blocks

LOSSES = {  # the value and the slope, of the target and the prediction
    "squared": (lambda y, eta: (y - eta) ** 2 / 2, lambda y, eta: eta - y),
    "logistic": (
        lambda y, eta: np.logaddexp(0, eta) - y * eta,
        lambda y, eta: (1 + np.tanh(eta / 2)) / 2 - y,
    ),
}


def block_numbers(counts, n_blocks, shuffle, key):
    if n_blocks == "chunks":
        return np.repeat(np.arange(len(counts)), counts)
    if shuffle == "none":
        runs = np.array_split(np.arange(sum(counts)), n_blocks)
        return np.repeat(np.arange(n_blocks), [len(run) for run in runs])
    pieces = map(draw_blocks(np.array(counts), n_blocks, shuffle, key).piece, range(len(counts)))
    return np.concatenate([piece.first + piece.labels() for piece in pieces])


def lower_median(values):
    return np.argsort(values, kind="stable")[(len(values) - 1) // 2]


def lasso_prox(M, v, weights):
    """The t that minimises ``(t - v) @ M @ (t - v) / 2 + weights @ abs(t)``."""
    if not weights.any():
        return v
    t = v.copy()
    for _ in range(200):
        for j in range(len(t)):
            free = t[j] - M[j] @ (t - v) / M[j, j]
            t[j] = np.sign(free) * max(abs(free) - weights[j] / M[j, j], 0)
    return t


class Rounds:
    """Exact until the first change of the rate, which comes after ten rounds at the earliest."""

    def __init__(self, X, y, centre, spread, loss, alpha):
        self.A, self.y = np.column_stack([(X - centre) / spread, np.ones(len(y))]), y
        self.centre, self.spread, self.classes = centre, spread, loss == "logistic"
        self.value, self.slope = LOSSES[loss]
        self.l1 = np.append(np.full(X.shape[1], alpha), 0.0)
        self.origin = np.append(np.zeros(X.shape[1]), 0 if self.classes else np.median(y))
        norms = (self.A**2).sum(axis=1)
        shrink = np.minimum((2 * np.median(norms) + 36) / norms, 1) ** 2
        gram = (self.A.T * shrink) @ self.A / len(y)
        self.bend = np.tanh(0.5) / 2 if self.classes else 1.0
        unit = 1 if self.classes else np.median(np.abs(y - np.median(y))) / norm.ppf(0.75)
        self.M = self.bend * (gram + 1e-9 * np.diag(np.diag(gram))) + np.diag(self.l1 / unit)

    def run(self, n_rounds, counts, tie, solver, objective, n_blocks, shuffle):
        """The median block of each round, and the last model in the data's units.

        At first every block has the same log loss, but for rounding, so `tie` names the median.
        """
        model = rival = (self.origin, 0 * self.origin)
        picks = []
        for number in range(n_rounds):
            blocks = block_numbers(counts, n_blocks, shuffle, derive_key(0, number, 0))
            picks.append(self.median(blocks, model[0], rival[0] if objective == "minmax" else None))
            if self.classes and not number:
                picks = [tie]
            model = self.step(solver, *model, blocks, picks[-1])
            if objective == "minmax":
                blocks = block_numbers(counts, n_blocks, shuffle, derive_key(0, number, 1))
                rival = self.step(solver, *rival, blocks, self.median(blocks, rival[0], model[0]))
        slopes = model[0][:-1] / self.spread
        return picks, np.append(slopes, model[0][-1] - slopes @ self.centre)

    def median(self, blocks, t, other):
        def means(t):
            return np.bincount(blocks, self.value(self.y, self.A @ t)) / np.bincount(blocks)

        own = means(t)
        allowed = np.flatnonzero(own <= 100 * max(own[lower_median(own)], 0.05 * self.classes))
        scores = own if other is None else own - means(other)
        pick = allowed[lower_median(scores[allowed])]
        return pick if scores[pick] else allowed[lower_median(own[allowed])]

    def step(self, solver, t, dual, blocks, pick):
        A, y, M = self.A[blocks == pick], self.y[blocks == pick], self.M
        gradient = A.T @ self.slope(y, A @ t) / len(y)
        if solver == "admm":
            rho = 1 + len(t) * (blocks.max() + 1) / len(blocks)
            ridge = t - np.linalg.solve(self.bend * A.T @ A / len(y) + rho * M, gradient + dual)
            t = lasso_prox(M, ridge + np.linalg.solve(M, dual) / rho, self.l1 / rho)
            return t, dual + rho * M @ (ridge - t)

        def moved(length):
            if solver == "proximal":
                return lasso_prox(M, t - length * np.linalg.solve(M, gradient), length * self.l1)
            return t - length * np.linalg.solve(M, gradient + self.l1 * np.sign(t))

        move = moved(1.0) - t
        secant = (A @ move) @ (self.slope(y, A @ (t + move)) - self.slope(y, A @ t))
        curvature = max(secant, self.bend * (A @ move) @ (A @ move)) / len(y)
        return moved(min(move @ M @ move / curvature, 1.0) if move.any() else 1.0), dual
