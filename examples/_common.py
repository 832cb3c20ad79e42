"""What the examples share: their options, their output, and the sparse regression problem."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure


def parse(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--output", type=Path, default=Path("output"), help="a folder for results")
    parser.add_argument("--quick", action="store_true", help="a small run, to see that it works")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    return options


def expect_failures() -> None:
    """An experiment runs settings that are meant to fail, and each would warn of that."""
    warnings.simplefilter("ignore", UserWarning)


def new_figure(n_panels: int = 1) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(2 + 3.6 * n_panels, 3.6), layout="constrained")
    return figure, figure.subplots(1, n_panels, squeeze=False)[0]


def finish(figure: Figure, path: Path, *tables: pd.DataFrame | pd.Series) -> None:
    figure.savefig(path, dpi=90)
    for table in tables:
        print(table.to_string(float_format="{:.4g}".format), end="\n\n")
    print(f"Wrote {path}.")


def sparse_problem(
    sizes: np.ndarray, n_columns: int, n_outliers: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """X, y, the true slopes and the mask of outliers, for Lecué and Lerasle's regressions.

    There are 200 clean rows with unit noise. An outlier has 1 in every column and y = 10,000.
    """
    rng = np.random.default_rng(seed)
    slopes = rng.permutation(np.pad(sizes, (0, n_columns - len(sizes))))
    slopes *= np.sign(rng.normal(size=n_columns))
    bad = rng.permutation(200 + n_outliers) < n_outliers
    X = np.where(bad[:, None], 1.0, rng.normal(size=(len(bad), n_columns)))
    return X, np.where(bad, 1e4, rng.normal(X @ slopes)), slopes, bad
