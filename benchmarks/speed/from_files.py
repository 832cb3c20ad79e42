"""Fitting, searching and screening from files on two threads, beside one read."""

import shutil
from functools import partial

import numpy as np

from benchmarks.speed.in_memory import compare
from benchmarks.speed.measure import Run
from benchmarks.speed.tables import Stored, store
from dask_mom import MOMLasso, MOMOutlierDetector, MOMRegressor, MOMSearchCV, load, read_table, save
from dask_mom._report.run import screen_table


def fit(table: Stored, **parameters: object) -> MOMRegressor:
    return MOMRegressor(**parameters).fit(read_table(table.path), "y")


def screen(table: Stored, target: str | None = "y") -> object:
    """What ``dask-mom screen --model ... --only-outliers`` runs."""
    model, output = load(table.path.with_name("model.json")), table.path.with_name("bad.parquet")
    return screen_table(
        model, read_table(table.path), target, output=output, only_outliers=True, plotted=False
    )


def fits(run: Run) -> None:
    for ending in ("zarr", "parquet"):
        table = store(run.folder / f"table.{ending}", run.rows(4_000_000), 50)
        work = f"regression, {table.n_rows:,} x 50, {ending}"
        ours = compare(run, work, partial(fit, table), {}, table.truth, table.oracle_error())
        read = run.time(table.read_once, repeats=run.repeats + 2).seconds
        run.record(work, "one read", seconds=read, ours_in_reads=ours / read)
        detector = MOMOutlierDetector().fit(read_table(table.path))
        for name, model in (("screening", fit(table)), ("screening, no target", detector)):
            save(model, run.folder / "model.json")
            timing = run.time(partial(screen, table, "y" if model is not detector else None))
            figures = {"seconds": timing.seconds, "peak_mb": timing.peak_mb}
            run.record(work, name, **figures, reads=timing.seconds / read)
        shutil.rmtree(table.path)


def search(run: Run) -> None:
    table = store(run.folder / "table.zarr", run.rows(1_000_000), 100)
    work = f"search, {table.n_rows:,} x 100, zarr"
    one = run.time(lambda: MOMLasso(alpha=0.01).fit(read_table(table.path), "y"))
    grid = MOMSearchCV(MOMLasso(), {"alpha": np.geomspace(1e-4, 1, 20).tolist()}, cv=5)
    all_ = run.time(lambda: grid.fit(read_table(table.path), "y"))
    run.record(work, "one fit", seconds=one.seconds, peak_mb=one.peak_mb)
    run.record(
        work,
        "5 folds x 20 alphas",
        seconds=all_.seconds,
        peak_mb=all_.peak_mb,
        fits=all_.seconds / one.seconds,
    )
    shutil.rmtree(table.path)
