"""A Poisson model with a spline and 2,000 levels on 10 GB, and a million clusters, on 512 MB."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.speed.measure import Run, in_new_process
from benchmarks.speed.on_cluster import watched, workers
from dask_mom import MOMRegressor, read_table

LEVELS, CLUSTERS, COLUMNS, FILE_ROWS = 2_000, 1_000_000, 47, 40_000
FORMULA = "bs(age, df=6) + C(zip) + " + " + ".join(f"x{j}" for j in range(COLUMNS))


def part(seed: int, n: int) -> pd.DataFrame:
    """51 columns of 8 bytes. One age in a hundred is 9999, and a cluster's rows lie anywhere."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, COLUMNS))).add_prefix("x")
    frame["age"], frame["zip"] = rng.uniform(18, 90, n), rng.integers(LEVELS, size=n)
    frame["firm"] = rng.integers(CLUSTERS, size=n)
    eta = 0.1 * frame.x0 + 0.5 * np.sin(frame.age / 15) + 0.3 * np.cos(frame.zip)
    frame["y"] = 1.0 * rng.poisson(np.exp(eta))
    frame.loc[rng.random(n) < 0.01, "age"] = 9999
    return frame


def formula(run: Run) -> None:
    for n, clustered in ((24_520_000, False), (4_000_000, True)):
        path = run.folder / "formula"
        path.mkdir()
        for number in range(-(-run.rows(n) // FILE_ROWS)):
            part(number, FILE_ROWS).to_parquet(path / f"{number:04}.parquet", use_dictionary=False)
        work = f"{run.rows(n) * 51 * 8 / 1e9:.1f} GB of parquet, 2 x 512 MB"
        method = "clustered summary" if clustered else "spline and 2,000 levels"
        run.record(work, method, **in_new_process(_measure, run, path, clustered))
        shutil.rmtree(path)


def _measure(run: Run, path: Path, clustered: bool) -> dict[str, Any]:
    table, model = read_table(path), MOMRegressor(loss="poisson", formula=FORMULA)
    with workers() as client:
        figures = watched(run, client, lambda: model.fit(table, "y"))[1]
        if clustered:
            summary, figures = watched(run, client, lambda: model.summary(table, cluster="firm"))
            print(summary.notes[0])
    slope = model.coef_[model.coef_names_.index("x0")]
    share = model.n_set_aside_ / model.n_rows_
    return figures | {"passes": model.n_passes_, "set_aside": share, "slope": slope}
