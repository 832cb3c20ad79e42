"""Simulated tables with a known truth, and ways to spoil their rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Rng = np.random.Generator


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    truth: np.ndarray  # the slopes, then the intercept
    bad: np.ndarray  # True on the spoiled rows


#: Takes the rows to spoil, their targets, the truth and a generator; returns new rows and targets.
Spoiler = Callable[[np.ndarray, np.ndarray, np.ndarray, Rng], tuple[Any, Any]]


def _sentinel(X: np.ndarray, y: np.ndarray, truth: np.ndarray, rng: Rng) -> tuple[Any, Any]:
    hit = np.arange(X.shape[1]) == rng.integers(X.shape[1], size=(len(X), 1))
    return np.where(hit, -9999.0, X), y


def _units(X: np.ndarray, y: np.ndarray, truth: np.ndarray, rng: Rng) -> tuple[Any, Any]:
    return X * np.where(np.arange(X.shape[1]) == 0, 60.0, 1.0), y


def _point(X: np.ndarray, y: np.ndarray, truth: np.ndarray, rng: Rng) -> tuple[Any, Any]:
    spot = 10.0 * np.eye(X.shape[1])[0]
    return spot + X / 10, spot @ truth[:-1] + truth[-1] + rng.normal(30, 0.1, len(y))


REGRESSION: dict[str, Spoiler] = {
    "response": lambda X, y, truth, rng: (X, y + rng.uniform(20, 1000, len(y))),
    "leverage": lambda X, y, truth, rng: (X + 8, rng.normal(-500, 1, len(y))),
    "silent": lambda X, y, truth, rng: (100 * X, truth[-1]),
    "sentinel": _sentinel,
    "point": _point,
    "units": _units,
    "rival": lambda X, y, truth, rng: (X, y - 2 * X @ truth[:-1]),
}
CLASSIFICATION: dict[str, Spoiler] = {
    "corner": lambda X, y, truth, rng: (0.3 * X + 25 * _direction(truth), 0),
    "near": lambda X, y, truth, rng: (X + 5 * _direction(truth), 0),
    "flip": lambda X, y, truth, rng: (X, 1 - y),
    "sentinel": _sentinel,
    "units": _units,
}
#: Columns that real tables have, drawn in a given shape.
DESIGNS: dict[str, Callable[[Rng, tuple[int, int]], np.ndarray]] = {
    "pareto": lambda rng, shape: rng.pareto(1.5, shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "powers": lambda rng, shape: (
        rng.normal(size=shape)[:, np.arange(shape[1]) // 5] ** (1 + np.arange(shape[1]) % 5)
    ),
    "mostly zero": lambda rng, shape: rng.binomial(1, 0.005, shape) * rng.exponential(size=shape),
    "counts": lambda rng, shape: 1.0 * rng.poisson(0.2, shape),
}


def ordinary(
    design: str, sentinels: float = 0.0, *, n: int = 100_000, d: int = 20, seed: int = 0
) -> Case:
    """Awkward but correct columns, and a share of rows that hold a sentinel."""
    truth, rng = np.append(_slopes(d, seed), 3.0), np.random.default_rng([seed, 0, 3])
    X = DESIGNS[design](rng, (n, d))
    return spoil(X, X @ truth[:-1] + rng.normal(truth[-1], 1, n), truth, _sentinel, sentinels, rng)


def regression(
    kind: str = "none",
    share: float = 0.0,
    *,
    n: int = 200_000,
    d: int = 20,
    seed: int = 0,
    part: int = 0,
    contiguous: bool = False,
) -> Case:
    """Normal features and unit noise. Each `part` has other rows under the same truth."""
    truth = np.append(_slopes(d, seed), 3.0)
    rng = np.random.default_rng([seed, part, 1])
    X = rng.standard_normal((n, d))
    y = X @ truth[:-1] + truth[-1] + rng.standard_normal(n)
    return spoil(X, y, truth, None if kind == "none" else REGRESSION[kind], share, rng, contiguous)


def classification(
    kind: str = "none",
    share: float = 0.0,
    *,
    n: int = 100_000,
    d: int = 20,
    seed: int = 0,
    part: int = 0,
    intercept: float = 0.0,
    contiguous: bool = False,
) -> Case:
    """Labels 0 and 1 from a logistic model whose slopes have length 3."""
    slopes = _slopes(d, seed)
    truth = np.append(3 * slopes / np.linalg.norm(slopes), intercept)
    rng = np.random.default_rng([seed, part, 2])
    X = rng.standard_normal((n, d))
    y = (X @ truth[:-1] + intercept > rng.logistic(size=n)).astype(np.int64)
    spoiler = None if kind == "none" else CLASSIFICATION[kind]
    return spoil(X, y, truth, spoiler, share, rng, contiguous)


def spoil(
    X: np.ndarray,
    y: np.ndarray,
    truth: np.ndarray,
    spoiler: Spoiler | None,
    share: float,
    rng: Rng,
    contiguous: bool = False,
) -> Case:
    """Spoil a `share` of the rows in place."""
    bad = np.zeros(len(y), dtype=bool)
    if spoiler is not None:
        bad = (np.arange(len(y)) if contiguous else rng.permutation(len(y))) < int(share * len(y))
        X[bad], y[bad] = spoiler(X[bad], y[bad], truth, rng)
    return Case(X, y, truth, bad)


def error(model: Any, truth: np.ndarray) -> float:
    return float(np.linalg.norm(np.append(model.coef_, model.intercept_) - truth))


def error_ratio(case: Case, model: Any, oracle: Any) -> float:
    """The model's error over that of `oracle`, a classical estimator given the clean rows alone."""
    oracle.fit(case.X[~case.bad], case.y[~case.bad])
    return error(model, case.truth) / error(oracle, case.truth)


def _slopes(d: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng([seed, 0, 0])
    return rng.uniform(0.5, 2.0, d) * np.sign(rng.standard_normal(d))


def _direction(truth: np.ndarray) -> np.ndarray:
    return truth[:-1] / np.linalg.norm(truth[:-1])
