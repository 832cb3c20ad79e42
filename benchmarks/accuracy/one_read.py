"""How often a fit ends after one read on real tables, and how far it is from a fit by passes.

Each table's rows are drawn with replacement and left in their published order, so the files are as
sorted and grouped as the table. The size from which a fit tries one read is set aside.
"""

import argparse
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.base import clone

from benchmarks.public_tables import FAULTS, SHARE, Public, in_folder, listed
from dask_mom import MOMClassifier, MOMRegressor, read_table
from dask_mom._compose import pilot
from dask_mom._fit.sieve import Sifted

N_FILES, FILE_ROWS = 40, 10_000


def store(table: Public, folder: Path) -> None:
    """With codes in the features of some rows."""
    rng, n = np.random.default_rng(0), N_FILES * FILE_ROWS
    rows = np.sort(rng.integers(len(table.X), size=n))
    X, y = (part.iloc[rows].reset_index(drop=True) for part in (table.X, table.y))
    FAULTS["feature codes"](X, y, np.flatnonzero(rng.random(n) < SHARE))
    for number, part in X.assign(target=y).groupby(X.index // FILE_ROWS):
        part.to_parquet(folder / f"{number:02}.parquet", index=False)


def trials(table: Public) -> Iterator[dict[str, Any]]:
    models = [MOMRegressor() if table.y.dtype.kind == "f" else MOMClassifier()]
    if table.y.dtype.kind == "f" and table.y.min() >= 0:
        models.append(MOMRegressor(loss="poisson"))
    with tempfile.TemporaryDirectory() as folder:
        store(table, Path(folder))
        for model in models:
            exact = clone(model).set_params(tol=1e-3).fit(read_table(folder), "target")
            spy = patch.object(Sifted, "minimise", autospec=True, side_effect=Sifted.minimise)
            with patch.object(pilot, "MIN_VALUES", 0), spy as tried:
                model.fit(read_table(folder), "target")
            ended = model.history_[-1]["stage"] == "sifted"
            course = "one read" if ended else "read again" if tried.called else "not tried"
            ours, theirs = model.summary().table, exact.summary().table
            yield {
                "table": table.name,
                "loss": model.loss,
                "passes": model.n_passes_,
                "course": course,
                "standard_errors": np.sqrt(
                    (((ours.coef - theirs.coef) / theirs.std_err) ** 2).mean()
                ),
                "other_verdicts": abs(model.n_set_aside_ - exact.n_set_aside_),
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder of CSV files, each ending in its target"
    )
    folder = parser.parse_args().data
    warnings.simplefilter("ignore")
    tables = in_folder(folder) if folder else listed()
    results = pd.DataFrame(trial for table in tables for trial in trials(table))
    print(results.round(3).to_string(index=False))
    print(pd.crosstab(results["loss"], results["course"]).to_string())
    once = results[results["course"] == "one read"].select_dtypes("number")
    print(once.agg(["median", "max"]).round(3).to_string())


if __name__ == "__main__":
    main()
