"""Fits inside a Dask task, and beside an asynchronous client."""

import asyncio

import dask.array as da
import pandas as pd
import pytest
from distributed import Client

from dask_mom import ClusterError, MOMRegressor, read_table
from tests.helpers import linear_data, local_cluster

pytestmark = pytest.mark.timeout(120)
X, Y, _ = linear_data(1000, d=2)


@pytest.fixture(scope="module")
def client():
    """Its own cluster, as these tasks load scikit-learn into the workers."""
    with local_cluster() as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def path(tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=Y)
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=250)
    return str(tmp_path / "t.parquet")


@pytest.mark.parametrize("kind", ["table", "dask"])
def test_fits_in_tasks_that_hold_every_thread(client, path, kind):
    def slopes(path, X, y):
        import dask_mom

        given = (dask_mom.read_table(path), "y") if kind == "table" else (da.from_array(X, 250), y)
        return dask_mom.MOMRegressor().fit(*given).coef_.tolist()

    wanted = slopes(path, X, Y)
    for _ in range(2):
        futures = [
            client.submit(slopes, path, X, Y, workers=[worker], pure=False)
            for worker in client.nthreads()
        ]
        assert [future.result(timeout=90) for future in futures] == [wanted] * 2


def test_an_asynchronous_client_is_told_to_use_a_thread(client, path):
    async def fit():
        async with Client(client.scheduler.address, asynchronous=True):
            with pytest.raises(ClusterError, match=r"asynchronous.*asyncio\.to_thread"):
                MOMRegressor().fit(read_table(path), "y")
            assert MOMRegressor().fit(X, Y).n_rows_ == 1000
            return await asyncio.to_thread(MOMRegressor().fit, read_table(path), "y")

    assert asyncio.run(fit()).n_rows_ == 1000
