"""The default fit on real tables, with and without faults, beside the classical fit and Huber's.

The loss ratio is a fit's test loss, RMSE or log loss, over that of the classical fit to the
training rows that were not spoiled. The test rows, 30% of each table, are left as they are.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import HuberRegressor, LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.public_tables import FAULTS, SHARE, Public, in_folder, packaged
from dask_mom import DataWarning, FitWarning, MOMClassifier, MOMRegressor

HARM = 1.05
COLOURS = {"dask_mom": "tab:blue", "classical": "tab:red", "Huber": "tab:gray"}


def encoded(model: Any) -> Any:
    levels = OneHotEncoder(drop="first", handle_unknown="ignore", sparse_output=False)
    text = make_column_selector(dtype_exclude="number")
    return make_pipeline(make_column_transformer((levels, text), remainder=StandardScaler()), model)


def methods(numeric: bool) -> dict[str, Any]:
    if numeric:
        rivals = {"classical": LinearRegression(), "Huber": HuberRegressor(max_iter=500)}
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
    numeric, rows = y.dtype.kind == "f", X.index[: round(SHARE * len(X))].to_numpy()
    for fault, plant in FAULTS.items():
        if fault.startswith("target") and not numeric:
            continue
        X_bad, y_bad = X.copy(), y.copy()
        plant(X_bad, y_bad, rows)
        good = (X_bad == X).all(axis=1) & (y_bad == y)
        ideal = methods(numeric)["classical"].fit(X[good], y[good])
        for method, model in methods(numeric).items():
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                model.fit(X_bad, y_bad)
            yield {
                "task": "regression" if numeric else "classification",
                "fault": fault,
                "method": method,
                "table": table.name,
                "seed": seed,
                "ratio": held_out_loss(model, X_test, y_test)
                / held_out_loss(ideal, X_test, y_test),
                "warned": any(issubclass(w.category, FitWarning | DataWarning) for w in caught),
            }


def draw(results: pd.DataFrame, path: Path) -> None:
    """A dot for each table and seed."""
    tasks = results.groupby("task", sort=False)
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    widths = tasks["fault"].nunique().tolist()
    axes = figure.subplots(1, len(widths), sharey=True, width_ratios=widths, squeeze=False)[0]
    jitter = np.random.default_rng(0).uniform
    for ax, (task, rows) in zip(axes, tasks, strict=True):
        places, faults = pd.factorize(rows["fault"])
        for shift, (method, colour) in enumerate(COLOURS.items(), -1):
            own = (rows["method"] == method).to_numpy()
            x = places[own] + 0.27 * shift + jitter(-0.08, 0.08, own.sum())
            ax.scatter(x, rows["ratio"][own].clip(upper=30), 9, colour, alpha=0.6, label=method)
        ax.set(yscale="log", title=f"{task}, {rows['table'].nunique()} tables")
        ax.set_xticks(range(len(faults)), faults, size=9)
    axes[0].set_yticks([1, 2, 5, 10, 30], ["1", "2", "5", "10", "30+"])
    axes[0].set_ylabel("test loss (1 = fit to the unspoiled rows)")
    axes[0].legend(loc="upper left", frameon=False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder of CSV files, each ending in its target"
    )
    parser.add_argument("--output", type=Path, default=Path("output"))
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # test rows bring new levels
    results = pd.DataFrame(
        trial
        for table in (in_folder(options.data) if options.data else packaged())
        for seed in range(options.seeds)
        for trial in trials(table, seed)
    )
    ratios = results.groupby(["task", "fault", "method"], sort=False)["ratio"]
    harmed = {f"above {HARM}": lambda values: (values > HARM).sum()}
    print(ratios.agg(fits="size", **harmed, median="median", worst="max").round(3).to_string())
    ours = results[(results["method"] == "dask_mom") & (results["ratio"] > HARM)]
    print(ours.drop(columns="method").round(3).to_string(index=False))
    options.output.mkdir(parents=True, exist_ok=True)
    results.to_csv(options.output / "real_tables.csv", index=False)
    draw(results, options.output / "real_tables.png")


if __name__ == "__main__":
    main()
