"""Importing is light, for the package and for what a worker runs."""

import subprocess
import sys

import dask.array as da
import pandas as pd
import pytest
from distributed import Client

import dask_mom
from tests.helpers import linear_data, local_cluster


def test_importing_the_package_loads_no_dependency():
    script = "import sys, dask_mom; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "dask_mom" in loaded.split()
    assert not {"numpy", "dask", "sklearn", "numba", "pandas"} & set(loaded.split())


def test_every_public_name_resolves():
    assert all(getattr(dask_mom, name) for name in dir(dask_mom))
    with pytest.raises(AttributeError, match="nothing"):
        _ = dask_mom.nothing


@pytest.mark.timeout(180)
@pytest.mark.filterwarnings("ignore::dask_mom.FitWarning")
def test_workers_load_neither_scikit_learn_nor_matplotlib(tmp_path):
    X, y, _ = linear_data(40_000, bad=0.01)
    pd.DataFrame(X, columns=list("abcd")).assign(y=y, z=y > 5).to_parquet(tmp_path / "t.parquet")
    table, features = dask_mom.read_table(tmp_path / "t.parquet"), list("abcd")
    with local_cluster(1) as cluster, Client(cluster) as client:
        for model, target in (
            (dask_mom.MOMRegressor(), "y"),
            (dask_mom.MOMLasso(solver="proximal", max_iter=2), "y"),
            (dask_mom.MOMClassifier(), "z"),
            (dask_mom.MOMOutlierDetector(), None),
        ):
            model.fit(table, target, features=features)
            model.predict(table).compute()
            model.screen(table, target).compute()
        for model, target in ((dask_mom.MOMRegressor(), y), (dask_mom.MOMClassifier(), y > 5)):
            lazy = da.from_array(X, (7000, 4)), da.from_array(target, 7000)
            model.fit(*lazy).predict(lazy[0]).compute()
            model.screen(*lazy).compute()
            model.score(*lazy)
        (loaded,) = client.run(lambda: list(sys.modules)).values()
    assert "dask_mom._fit.predict" in loaded
    assert not {"sklearn", "matplotlib"} & set(loaded)
