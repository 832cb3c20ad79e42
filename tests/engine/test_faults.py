"""Workers that die, join, pause or fall silent, and a driver that is killed."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
import threading
import time

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client, WorkerPlugin

from dask_mom import ClusterError, MOMRegressor, read_table
from dask_mom._engine import watch
from dask_mom._engine.scanned import scanned
from dask_mom._io.open import open_source
from dask_mom._report.run import screen_table
from tests.helpers import coefficients, linear_data, local_cluster

pytestmark = [pytest.mark.timeout(180), pytest.mark.filterwarnings("ignore::dask_mom.FitWarning")]
ROUNDS = {"solver": "gd", "refine": False, "n_blocks": 600, "max_iter": 6}


def killer(prefix, survivals, mark):
    """A plugin that kills one worker as it starts a task named `prefix`, after `survivals` such."""

    class Killer(WorkerPlugin):
        name, left = "killer", survivals

        def transition(self, key, start, finish, **kwargs):
            name = key[0] if isinstance(key, tuple) else key
            if finish == "executing" and name.startswith(prefix):
                self.left -= 1
                if self.left < 0:
                    try:
                        open(mark, "x").close()
                    except FileExistsError:
                        return
                    os.kill(os.getpid(), signal.SIGKILL)

    return Killer()


def soon_empty(look):
    deadline = time.monotonic() + 30
    while left := look():
        assert time.monotonic() < deadline, left
        time.sleep(0.1)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    X, y, _ = linear_data(60_000, bad=0.002)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y)
    for i in range(12):
        frame[5000 * i : 5000 * (i + 1)].to_parquet(folder / f"{i:02}.parquet", index=False)
    return folder


@pytest.fixture
def client(tmp_path):
    """A cluster that may be harmed. Nothing of the test's work may stay on it."""
    cache = tmp_path / "cache"
    with local_cluster() as cluster, Client(cluster, set_as_default=False) as client:
        with dask.config.set({"scheduler": client, "mom.cache-directory": cache}):
            yield client
        soon_empty(lambda: [key for keys in client.has_what().values() for key in keys])
        soon_empty(lambda: list(cache.glob("*")))


@pytest.mark.parametrize(
    ("prefix", "survivals", "parameters", "memory"),
    [("mom-read", 2, {}, 0), ("mom-pass", 3, ROUNDS, "1GB"), ("mom-pass", 0, {}, 0)],
    ids=["scan", "round", "refine"],
)
def test_a_killed_worker_changes_no_fit(
    client, table, tmp_path, prefix, survivals, parameters, memory
):
    with dask.config.set(scheduler="threads"):
        expected = MOMRegressor(**parameters).fit(read_table(table), "y")
    client.register_plugin(killer(prefix, survivals, str(tmp_path / "killed")))
    with dask.config.set({"mom.memory-budget": memory}):
        found = MOMRegressor(**parameters).fit(read_table(table), "y")
    assert (tmp_path / "killed").exists()
    np.testing.assert_array_equal(coefficients(found), coefficients(expected))


def test_a_killed_worker_changes_no_screening(client, table, tmp_path):
    def screen(name):
        digest = screen_table(model, read_table(table), "y", output=tmp_path / name)
        return digest.as_dict(), pd.read_parquet(tmp_path / name)

    with dask.config.set(scheduler="threads"):
        model = MOMRegressor().fit(read_table(table), "y")
        expected = screen("calm.parquet")
    client.register_plugin(killer("", 3, str(tmp_path / "killed")))
    found = screen("disturbed.parquet")
    assert (tmp_path / "killed").exists()
    assert found[0] == expected[0]
    pd.testing.assert_frame_equal(found[1], expected[1])


def test_workers_keep_no_result_of_a_slow_pass(client, table):
    def slow_count(rows):
        time.sleep(0.2)
        return len(rows)

    def results():
        held = (str(key) for keys in client.has_what().values() for key in keys)
        return [key for key in held if "mom-pass" in key or "mom-merge" in key]

    gc.disable()  # or a collection would free them in the end
    try:
        with scanned(open_source(read_table(table), "y")) as data:
            assert data.reduce(slow_count) == 60_000
            soon_empty(results)
    finally:
        gc.enable()


def test_a_killed_driver_leaves_no_cache(client, table, tmp_path):
    script = """
import os, sys, dask, distributed, dask_mom
from dask_mom._events import listening
client = distributed.Client(sys.argv[1])
dask.config.set({"mom.memory-budget": 0, "mom.cache-directory": sys.argv[3]})
with listening(lambda event: event.stage == "start" and os.kill(os.getpid(), 9)):
    dask_mom.MOMRegressor().fit(dask_mom.read_table(sys.argv[2]), "y")
"""
    arguments = [client.scheduler.address, table, tmp_path / "cache"]
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == -signal.SIGKILL
    assert list((tmp_path / "cache").glob("*/*"))  # the fixture waits for them to go


def test_a_silent_worker_gives_an_error(table):
    async def fall_silent():
        await asyncio.sleep(0.2)
        time.sleep(9)  # blocks the worker's event loop

    with (
        local_cluster(1) as cluster,
        Client(cluster, set_as_default=False) as client,
        dask.config.set({"scheduler": client, "mom.stall-timeout": "2s"}),
    ):
        client.run(fall_silent, wait=False)
        time.sleep(0.5)
        with pytest.raises(ClusterError, match="not answer"):
            MOMRegressor().fit(read_table(table), "y")


def test_a_silent_scheduler_gives_an_error(table, monkeypatch):
    async def never(*arguments, **options):
        await asyncio.sleep(60)

    monkeypatch.setattr(watch, "_LEAST_PATIENCE", 0)
    with (
        local_cluster(0) as cluster,
        Client(cluster, set_as_default=False) as client,
        dask.config.set({"scheduler": client, "mom.stall-timeout": "0.5s"}),
        monkeypatch.context() as silence,
    ):
        silence.setitem(cluster.scheduler.handlers, "identity", never)
        with pytest.raises(ClusterError, match="scheduler does not answer"):
            MOMRegressor().fit(read_table(table), "y")


def test_paused_workers_give_an_error(table):
    memory = {
        "distributed.worker.memory." + step: False for step in ("terminate", "spill", "target")
    }
    with (
        dask.config.set({**memory, "mom.stall-timeout": "1s"}),
        local_cluster(1, memory_limit="20MB") as cluster,
        Client(cluster, set_as_default=False) as client,
        dask.config.set(scheduler=client),
    ):
        while any(w["status"] != "paused" for w in client.scheduler_info()["workers"].values()):
            time.sleep(0.1)
        with pytest.raises(ClusterError, match="paused"):
            MOMRegressor().fit(read_table(table), "y")


def test_a_fit_waits_for_a_worker_to_join_but_not_for_ever(table):
    with (
        local_cluster(0) as cluster,
        Client(cluster, set_as_default=False) as client,
        dask.config.set(scheduler=client),
    ):
        with (
            dask.config.set({"mom.stall-timeout": "0.5s"}),
            pytest.raises(ClusterError, match="no workers"),
        ):
            MOMRegressor().fit(read_table(table), "y")
        threading.Timer(0.5, cluster.scale, [1]).start()
        assert MOMRegressor().fit(read_table(table), "y").n_rows_ == 60_000
