"""Two small workers, and tables far larger than their memory."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import psutil
import pyarrow.dataset as ds
from distributed import Client, LocalCluster, futures_of, wait

from benchmarks import problems
from benchmarks.speed.from_files import fit, screen
from benchmarks.speed.measure import Run, in_new_process, peak_memory
from benchmarks.speed.tables import Stored, store
from dask_mom import (
    MOMClassifier,
    MOMCleaner,
    MOMLasso,
    MOMMetricLearner,
    MOMOutlierDetector,
    MOMSearchCV,
    read_table,
    save,
)
from dask_mom._engine.scanned import scanned
from dask_mom._estimators.cleaner import cleaning_by
from dask_mom._io.open import open_source
from dask_mom._report.run import screen_table
from dask_mom._schema.rows import Rows
from dask_mom._screening.cleaned import write_cleaned

Job = Callable[[Stored], Any]
ROUNDS = {"solver": "gd", "refine": False, "max_iter": 5}


@contextmanager
def workers(n: int = 2, memory: str = "512MB") -> Iterator[Client]:
    cluster = LocalCluster(
        n_workers=n,
        threads_per_worker=1,
        memory_limit=memory,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with cluster, Client(cluster) as client:
        yield client


def watched(
    run: Run, client: Client, work: Callable[[], Any], repeats: int = 1
) -> tuple[Any, dict[str, Any]]:
    """The result, and its time and peak memory. Fails if a worker was killed."""
    pids = sorted(client.run(os.getpid).values())
    with peak_memory([os.getpid(), *pids]) as peaks:
        timing = run.time(work, repeats=repeats, warm=False)
    if sorted(client.run(os.getpid).values()) != pids:
        raise RuntimeError("a worker was killed")
    return timing.result, {
        "seconds": timing.seconds,
        "driver_mb": peaks[0],
        "worker_mb": max(peaks[1:]),
    }


def large(run: Run) -> None:
    """1 GB and 10 GB of each format: the default fit, MOM rounds and screening."""
    for ending in ("zarr", "parquet"):
        small = store(run.folder / f"small.{ending}", 80_000, 50)
        for n in (2_480_000, 24_520_000):
            table = store(run.folder / f"table.{ending}", run.rows(n), 50)
            _large(run, small, table)
            shutil.rmtree(table.path)


def _alone(run: Run, job: Job, small: Stored, table: Stored) -> tuple[Any, dict[str, Any]]:
    """`job` on a new driver and new workers, whose memory is so the job's alone."""
    os.sync()  # or the table's own writing is timed too
    return in_new_process(_on_new_workers, run, job, small, table)


def _on_new_workers(run: Run, job: Job, small: Stored, table: Stored) -> tuple[Any, dict[str, Any]]:
    with workers() as client:
        job(small)  # imports what the job needs
        return watched(run, client, partial(job, table), run.repeats)


def _large(run: Run, small: Stored, table: Stored) -> None:
    work = f"{table.n_rows * 51 * 8 / 1e9:.1f} GB of {table.path.suffix[1:]}, 2 x 512 MB"
    save(fit(small), run.folder / "model.json")
    read = _alone(run, Stored.read_once, small, table)[1]
    run.record(work, "one read", **read)
    jobs = {"default fit": fit, "5 MOM rounds": partial(fit, **ROUNDS), "screening": screen}
    for name, job in jobs.items():
        result, figures = _alone(run, job, small, table)
        run.record(
            work,
            name,
            **figures,
            reads=figures["seconds"] / read["seconds"],
            ns_per_row=1e9 * figures["seconds"] / table.n_rows,
            passes=getattr(result, "n_passes_", None),
        )


def gate(run: Run) -> None:
    """10 GB into folders: split by the gate, and cleaned. Who reads how much?

    To spare the disk, each file stands in the table under four names.
    """
    history = store(run.folder / "history.parquet", 400_000, 50)
    table = store(run.folder / "table.parquet", run.rows(24_520_000) // 4, 50)
    for file, copy in product(sorted(table.path.iterdir()), range(1, 4)):
        os.link(file, file.with_stem(f"{copy}{file.stem}"))
    table = replace(table, n_chunks=4 * table.n_chunks)
    cleaner = MOMCleaner().fit(read_table(history.path))
    work = f"{table.n_rows * 51 * 8 / 1e9:.1f} GB of parquet, 2 x 512 MB"
    for name, job in {"gate": _gate, "cleaner": _clean}.items():
        figures = in_new_process(job, run, cleaner.detector_, table)
        run.record(work, name, rows=table.n_rows, **figures)
        shutil.rmtree(run.folder / "clean")


def _gate(run: Run, detector: MOMOutlierDetector, table: Stored) -> dict[str, Any]:
    def split(path: Path) -> Any:
        return screen_table(detector, read_table(path), **sides, ignore=[":duplicates"], mend=True)

    sides = {name: f"{run.folder / name}/" for name in ("clean", "quarantine")}
    digest, figures = _reading(run, split, table)
    counts = {name: ds.dataset(path).count_rows() for name, path in sides.items()}
    return figures | counts | {"failures": len(digest.failures)}


def _clean(run: Run, detector: MOMOutlierDetector, table: Stored) -> dict[str, Any]:
    def clean(path: Path) -> Any:
        source = read_table(path)
        cleaning = cleaning_by(detector, source, repair=True)
        return write_cleaned(cleaning, source, f"{run.folder}/clean/")

    changed, figures = _reading(run, clean, table)
    return figures | {
        "written": ds.dataset(run.folder / "clean").count_rows(),
        "cells": changed.cells.total(),
    }


def _reading(run: Run, job: Callable[[Path], Any], table: Stored) -> tuple[Any, dict[str, Any]]:
    """`watched`, with the bytes that the driver and the workers read, over the table's."""
    files = sorted(table.path.iterdir())
    with workers() as client:
        job(files[0])  # imports what the job needs
        processes = [psutil.Process(pid) for pid in (None, *client.run(os.getpid).values())]
        before = np.array([process.io_counters().read_chars for process in processes])
        result, figures = watched(run, client, partial(job, table.path))
        n_bytes = [process.io_counters().read_chars for process in processes] - before
    shares = n_bytes / sum(file.stat().st_size for file in files)
    return result, figures | {"driver_reads": shares[0], "workers_read": shares[1:].sum()}


def growth(run: Run) -> None:
    """From 1 to 100 million rows of 10 columns."""
    small = store(run.folder / "small.zarr", 400_000, 10)
    for n in (1_000_000, 10_000_000, 100_000_000):
        table = store(run.folder / "table.zarr", run.rows(n), 10)
        model, figures = _alone(run, fit, small, table)
        run.record(
            f"growth, {table.n_rows:,} x 10, zarr",
            "default fit",
            **figures,
            ns_per_row=1e9 * figures["seconds"] / table.n_rows,
            passes=model.n_passes_,
            error_ratio=problems.error(model, table.truth) / table.oracle_error(),
        )
        shutil.rmtree(table.path)


def published(run: Run) -> None:
    """The published estimators on 2 GB, which is twice the workers' memory."""
    minmax = {"solver": "proximal", "refine": False, "max_iter": 20, "alpha": 0.01}
    models = {
        "regression": {
            "minmax LASSO, 20 rounds": MOMLasso(**minmax),
            "search, 5 folds x 5 alphas": MOMSearchCV(
                MOMLasso(), {"alpha": [1e-4, 1e-3, 0.01, 0.1, 1]}
            ),
        },
        "classification": {
            "minmax logistic, 20 rounds": MOMClassifier(**minmax),
            "default logistic": MOMClassifier(),
            "metric learner": MOMMetricLearner(),
        },
    }
    for task, named in models.items():
        table = store(run.folder / "table.zarr", run.rows(5_000_000), 50, task)
        for name, model in named.items():
            with workers() as client:
                figures = watched(run, client, partial(model.fit, read_table(table.path), "y"))[1]
            run.record(f"published, {table.n_rows:,} x 50, 2 x 512 MB", name, **figures)
        shutil.rmtree(table.path)


def _gradient(rows: Rows) -> np.ndarray:
    return rows.tdot(rows.target - rows.dot(np.ones(rows.schema.width)))


def _chunk_gradient(X: np.ndarray, y: np.ndarray, w: np.ndarray) -> np.ndarray:
    return X.T @ (y - X @ w)


def small_chunks(run: Run) -> None:
    """A round's pass over 512 small chunks: grouped tasks against one task per chunk."""
    rng = da.random.default_rng(0)
    with workers(memory="2GB") as client:
        X, y = (
            rng.normal(size=(256_000, 20), chunks=(500, 20)),
            rng.normal(size=256_000, chunks=500),
        )
        with scanned(open_source(X, y)) as table:
            grouped = run.time(partial(table.reduce, _gradient), repeats=15).seconds
        X, y = dask.persist(X, y)
        wait([X, y])
        pieces = [sorted(futures_of(array), key=lambda future: future.key) for array in (X, y)]
        apart = run.time(
            lambda: sum(
                client.gather(client.map(_chunk_gradient, *pieces, w=np.ones(20), pure=False))
            ),
            repeats=5,
        ).seconds
    run.record("a pass over 512 chunks", "one task per chunk", seconds=apart)
    run.record("a pass over 512 chunks", "grouped", seconds=grouped, times_faster=apart / grouped)


def second_worker(run: Run) -> None:
    """How much a second worker speeds up a pass from zarr, and a plain read."""
    table, seconds = store(run.folder / "table.zarr", run.rows(4_000_000), 50), []
    for n in (1, 2):
        streaming = dask.config.set({"mom.memory-budget": 0, "mom.disk-budget": 0})
        with (
            workers(n, "2GB"),
            streaming,
            scanned(open_source(read_table(table.path), "y")) as data,
        ):
            jobs = partial(data.reduce, _gradient), table.read_once
            seconds.append([run.time(job, repeats=run.repeats + 2).seconds for job in jobs])
    ours, plain = np.divide(*seconds)
    run.record("two workers against one", "plain read", speed_up=plain)
    run.record("two workers against one", "a pass", speed_up=ours, share_of_plain=ours / plain)
    shutil.rmtree(table.path)


def driver(run: Run) -> None:
    """The driver's and the scheduler's CPU time, which no number of workers shortens."""
    cost = {}
    with workers(memory="2GB"):
        for n_chunks in (100, 2000):
            table = store(run.folder / "table.zarr", n_chunks * 200, 50, chunk_rows=200)
            fit(table)
            start = time.process_time()
            fit(table)
            cost[n_chunks] = time.process_time() - start
            run.record(f"driver, {n_chunks} chunks x 50", "default fit", cpu_seconds=cost[n_chunks])
    per_chunk = (cost[2000] - cost[100]) / 1900
    run.record("driver", "per further chunk", cpu_microseconds=1e6 * per_chunk)
    shutil.rmtree(table.path)
