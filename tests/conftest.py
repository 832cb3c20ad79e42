import dask
import pytest
from distributed import Client
from hypothesis import HealthCheck, settings

from tests.helpers import local_cluster

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=15,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def _shared_client():
    with local_cluster() as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(_shared_client):
    """A two-worker cluster that is Dask's scheduler for this test alone."""
    with _shared_client.as_current(), dask.config.set(scheduler=_shared_client):
        yield _shared_client
