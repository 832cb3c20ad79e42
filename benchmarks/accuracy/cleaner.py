"""Boosted trees on real tables with planted faults, with and without the cleaner.

The loss ratio is the trees' test loss, RMSE or log loss, over that of trees on the true table. The
test rows, 30% of each table, are left as they are. Rows whose target became a gap are left out.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split

from benchmarks.accuracy.real_tables import held_out_loss
from benchmarks.public_tables import FAULTS, HALVES, SHARE, Public, in_folder, packaged
from dask_mom import MOMCleaner

#: The loss ratio that counts as no harm, where nothing was planted and elsewhere.
UNTOUCHED, SPOILED = 1.01, 1.05


def trials(table: Public) -> Iterator[dict[str, Any]]:
    X, target, numeric = table.X, table.y.name, table.y.dtype.kind == "f"
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    X, X_test, y, y_test = train_test_split(X, table.y, test_size=0.3, random_state=0)

    def loss(rows: pd.DataFrame) -> float:
        kind = HistGradientBoostingRegressor if numeric else HistGradientBoostingClassifier
        rows = rows.dropna(subset=[target])
        trees = kind(early_stopping=False, random_state=0).fit(rows[X.columns], rows[target])
        return held_out_loss(trees, X_test, y_test)

    best = loss(X.join(y))
    for fault, plant in FAULTS.items():
        if fault.startswith("target") and not numeric:
            continue
        X_bad, y_bad = X.copy(), y.copy()
        plant(X_bad, y_bad, X.index[: round(SHARE * len(X))].to_numpy())
        cleaner = MOMCleaner().fit(dirty := X_bad.join(y_bad))
        tables = {"no cleaner": dirty, "gaps": cleaner.transform(dirty)}
        tables["repair"] = cleaner.set_params(repair=True).transform(dirty)
        for method, rows in tables.items():
            yield {
                "table": table.name,
                "fault": fault,
                "method": method,
                "ratio": loss(rows) / best,
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder of CSV files, each ending in its target"
    )
    parser.add_argument("--half", choices=HALVES, help="by default both")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # of the columns that are not judged
    tables = in_folder(options.data) if options.data else packaged(options.half)
    results = pd.DataFrame(trial for table in tables for trial in trials(table))
    limits = results["fault"].map({"untouched": UNTOUCHED}).fillna(SPOILED)
    groups = results.assign(near=results["ratio"] <= limits).groupby(
        ["fault", "method"], sort=False
    )
    figures = {"fits": ("near", "size"), "unharmed": ("near", "sum")}
    figures |= {"median": ("ratio", "median"), "worst": ("ratio", "max")}
    print(groups.agg(**figures).round(3).to_string())


if __name__ == "__main__":
    main()
