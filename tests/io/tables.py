"""Small tables on disk, and what reading them gives."""

import numpy as np
import pandas as pd

from dask_mom import MOMRegressor, read_table


def line(n=300, slope=2.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": slope * x + rng.normal(0, 0.1, n)})


def put(path, *ids):
    """A parquet file whose rows are known by these numbers."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"id": ids}).to_parquet(path)
    return path


def rows(path, **options):
    return read_table(path, **options).to_dask().compute(scheduler="synchronous")


def ids(path, **options):
    return sorted(rows(path, **options)["id"])


def fit(path, **options):
    return MOMRegressor().fit(read_table(path, **options), "y")
