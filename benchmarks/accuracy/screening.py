"""How well screening finds bad rows, spares clean ones, and covers the true coefficients.

Run as ``python -m benchmarks.accuracy.screening [--seeds N] [--simulations N]``.
"""

import argparse
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import flights, problems
from dask_mom import MOMClassifier, MOMRegressor

N_ROWS = 100_000
NOISES = {
    "Student, 3 degrees of freedom": lambda rng, x: rng.standard_t(3, len(x)),
    "Laplace": lambda rng, x: rng.laplace(size=len(x)),
    "log-normal": lambda rng, x: rng.lognormal(size=len(x)),
    "grows with a column": lambda rng, x: rng.normal(0, 0.5 + 2 * np.abs(x[:, 0])),
    "20 times as large in a group": lambda rng, x: rng.normal(0, 1 + 19 * x[:, -1]),
}
Trial = tuple[str, Any, Any, Any, np.ndarray]  # a name, a model, X, y and the mask of bad rows


def simulated(seed: int) -> Iterator[Trial]:
    spoiled = [(kind, share) for kind in problems.REGRESSION for share in (0.01, 0.1)]
    for kind, share in [("none", 0), *spoiled]:
        case = problems.regression(kind, share, n=N_ROWS, seed=seed)
        yield f"regression, {kind} {share:.0%}", MOMRegressor(), case.X, case.y, case.bad
    rng = np.random.default_rng(seed)
    X, bad = rng.normal(size=(N_ROWS, 10)), rng.random(N_ROWS) < 0.02
    X[:, -1] = rng.random(N_ROWS) < 0.1
    for name, noise in NOISES.items():
        y = X.sum(axis=1) + noise(rng, X) + bad * rng.uniform(150, 1000, N_ROWS)
        yield f"noise: {name}; 2% gross targets", MOMRegressor(), X, y, bad
    for kind, share in [("none", 0), *((kind, 0.02) for kind in problems.CLASSIFICATION)]:
        case = problems.classification(kind, share, n=N_ROWS, seed=seed)
        yield f"classification, {kind} {share:.0%}", MOMClassifier(), case.X, case.y, case.bad


def real(table: pd.DataFrame, seed: int) -> Iterator[Trial]:
    for name, spoiled, bad in flights.spoiled(table, seed):
        yield f"flights, {name}", MOMRegressor(), spoiled, "arr_delay", bad


def detection(table: pd.DataFrame, n_seeds: int) -> pd.DataFrame:
    records = []
    for seed in range(n_seeds):
        for trials in (simulated(seed), real(table, seed)):
            for name, model, X, y, bad in trials:
                flagged = model.fit(X, y).screen(X, y)["is_outlier"].to_numpy()
                found = flagged[bad].mean() if bad.any() else np.nan
                precision = bad[flagged].mean() if bad.any() else np.nan
                records.append((name, found, precision, flagged[~bad].mean()))
    frame = pd.DataFrame(records, columns=["case", "recall", "precision", "clean rows flagged"])
    return frame.groupby("case", sort=False).mean()


def coverage(n_simulations: int) -> pd.Series:
    """The share of 95% intervals that hold the truth, over all coefficients."""
    hits: dict[str, list[np.ndarray]] = {}
    for seed in range(n_simulations):
        size = {"n": 2000, "d": 8, "seed": seed}
        clean = problems.regression(**size)
        line = clean.X @ clean.truth[:-1] + clean.truth[-1]
        uneven = line + (clean.y - line) * (0.5 + np.abs(clean.X[:, 0]))
        cases = {
            "clean": (MOMRegressor(), clean),
            "heteroscedastic": (MOMRegressor(), clean._replace(y=uneven)),
            "10% gross targets": (MOMRegressor(), problems.regression("response", 0.1, **size)),
            "10% bad leverage": (MOMRegressor(), problems.regression("leverage", 0.1, **size)),
            "logistic, 10% far": (MOMClassifier(), problems.classification("corner", 0.1, **size)),
        }
        for name, (model, case) in cases.items():
            table = model.fit(case.X, case.y).summary().table
            inside = (table["lower"] <= case.truth) & (case.truth <= table["upper"])
            hits.setdefault(name, []).append(inside.to_numpy())
    return pd.Series({name: np.mean(values) for name, values in hits.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--simulations", type=int, default=200)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(detection(flights.load(), arguments.seeds).to_string(float_format="{:.3%}".format))
    print(coverage(arguments.simulations).to_string(float_format="{:.1%}".format))


if __name__ == "__main__":
    main()
