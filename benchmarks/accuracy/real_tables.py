"""The default fit on real tables, with and without faults, beside the classical fit and Huber's.

The loss ratio is a fit's test loss, RMSE or log loss, over that of the classical fit to the
training rows that were not spoiled. The test rows, 30% of each table, are left as they are.
For faults in files, the training rows are cut into 20 files in their published order, and two of
those are spoiled.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from textwrap import fill
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import HuberRegressor, LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks import public_tables
from benchmarks.public_tables import FAULTS, FILE_FAULTS, NEAR_FAULTS, SHARE, Public
from dask_mom import MOMClassifier, MOMRegressor

HARM, N_FILES = 1.05, 20
ORDER = [*FAULTS, *NEAR_FAULTS, *FILE_FAULTS]
COLOURS = {"dask_mom": "tab:blue", "classical": "tab:red", "Huber": "tab:gray"}


def encoded(model: Any) -> Any:
    levels = OneHotEncoder(drop="first", handle_unknown="ignore", sparse_output=False)
    text = make_column_selector(dtype_exclude="number")
    return make_pipeline(make_column_transformer((levels, text), remainder=StandardScaler()), model)


def methods(numeric: bool) -> dict[str, Any]:
    if numeric:
        rivals = {"classical": LinearRegression(), "Huber": HuberRegressor()}
    else:
        rivals = {"classical": LogisticRegression(C=100, solver="newton-cholesky")}
    ours = MOMRegressor() if numeric else MOMClassifier()
    return {"dask_mom": ours} | {name: encoded(model) for name, model in rivals.items()}


def held_out_loss(model: Any, X: pd.DataFrame, y: pd.Series) -> float:
    if hasattr(model, "predict_proba"):
        return log_loss(y, np.asarray(model.predict_proba(X)), labels=model.classes_)
    return root_mean_squared_error(y, model.predict(X))


def trials(table: Public, seed: int) -> Iterator[dict[str, Any]]:
    X, X_test, y, y_test = train_test_split(table.X, table.y, test_size=0.3, random_state=seed)
    numeric, scattered = y.dtype.kind == "f", X.index[: round(SHARE * len(X))].to_numpy()
    X, y = X.sort_index(), y.sort_index()
    files, rng = np.array_split(X.index.to_numpy(), N_FILES), np.random.default_rng([seed, len(X)])
    in_files = np.concatenate([files[number] for number in rng.choice(N_FILES, 2, replace=False)])
    for fault, plant in (FAULTS | NEAR_FAULTS | FILE_FAULTS).items():
        if fault.startswith("target") and not numeric:
            continue
        X_bad, y_bad = X.copy(), y.copy()
        plant(X_bad, y_bad, in_files if fault in FILE_FAULTS else scattered)
        good = (X_bad == X).all(axis=1) & (y_bad == y)
        ideal = held_out_loss(methods(numeric)["classical"].fit(X[good], y[good]), X_test, y_test)
        if ideal < 1e-3 * (y.std() if numeric else 1):
            return  # a feature restates the target, so any ratio of losses is noise
        for method, model in methods(numeric).items():
            if method == "dask_mom" and fault in FILE_FAULTS:
                whole = X_bad.assign(**{str(y.name): y_bad})
                model.fit(dd.from_map(lambda rows, whole=whole: whole.loc[rows], files), y.name)
            else:
                model.fit(X_bad, y_bad)
            yield {
                "task": "regression" if numeric else "classification",
                "fault": fault,
                "method": method,
                "table": table.name,
                "ratio": held_out_loss(model, X_test, y_test) / ideal,
            }


def draw(results: pd.DataFrame, path: Path) -> None:
    """A dot for each table."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    ax, jitter = figure.subplots(), np.random.default_rng(0).uniform
    places, faults = pd.factorize(
        results["fault"].astype("category").cat.set_categories(ORDER), sort=True
    )
    for shift, (method, colour) in enumerate(COLOURS.items(), -1):
        own = (results["method"] == method).to_numpy()
        x = places[own] + 0.27 * shift + jitter(-0.09, 0.09, own.sum())
        ax.scatter(x, results["ratio"][own].clip(0.8, 30), 4, colour, alpha=0.45, label=method)
    ax.set(yscale="log", title=f"{results['table'].nunique()} public tables")
    ax.set_xticks(range(len(faults)), [fill(fault, 13) for fault in faults], size=9)
    ax.set_yticks([1, 2, 5, 10, 30], ["1", "2", "5", "10", "30+"])
    ax.set_yticks([], minor=True)
    ax.set_ylabel("test loss (1 = fit to the unspoiled rows)")
    ax.legend(loc="upper left", frameon=False, markerscale=3)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder of CSV files, each ending in its target"
    )
    parser.add_argument("--output", type=Path, default=Path("output"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--half", choices=public_tables.HALVES, help="by default both")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # test rows bring new levels
    folder, half = options.data, options.half
    tables = public_tables.in_folder(folder) if folder else public_tables.packaged(half)
    results = pd.DataFrame(trial for table in tables for trial in trials(table, options.seed))
    ratios = results.groupby(["fault", "method"], sort=False)["ratio"]
    harmed = {f"above {HARM}": lambda values: (values > HARM).sum()}
    print(ratios.agg(fits="size", **harmed, median="median", worst="max").round(3).to_string())
    options.output.mkdir(parents=True, exist_ok=True)
    results.to_csv(options.output / "real_tables.csv", index=False)
    draw(results, options.output / "real_tables.png")


if __name__ == "__main__":
    main()
