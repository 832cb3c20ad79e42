"""MOM rounds at size, beside the published rounds, each of which ranks every block."""

import shutil
import time
from functools import partial
from typing import Any

from sklearn.base import clone

from benchmarks import problems
from benchmarks.speed.in_memory import oracle_error
from benchmarks.speed.measure import Run
from benchmarks.speed.tables import store
from dask_mom import MOMClassifier, MOMLasso, MOMRegressor, read_table
from dask_mom._events import listening

BAD = 0.01
SEEDS = 5
MODELS = {
    **{solver: MOMRegressor(solver=solver, refine=False) for solver in ("gd", "proximal", "admm")},
    "logistic": MOMClassifier(refine=False),
}


def against_published(run: Run) -> None:
    """The published rounds take minutes, so they run once."""
    for name, model in MODELS.items():
        case = _case(model, run.rows(10_000_000))
        work = f"{name}, {len(case.y):,} x 20"
        ours = run.time(partial(clone(model).fit, case.X, case.y))
        published = clone(model).set_params(subsample=False)
        theirs = run.time(partial(published.fit, case.X, case.y), repeats=1, warm=False)
        for method, timing in (("rounds", ours), ("subsample=False", theirs)):
            run.record(
                work,
                method,
                seconds=timing.seconds,
                passes=timing.result.n_passes_,
                error=problems.error(timing.result, case.truth),
                times_ours=timing.seconds / ours.seconds,
            )
        del case


def growth(run: Run) -> None:
    """The time after the scan, from zarr. The larger table takes 17 GB of disk."""
    for task, names in (("regression", list(MODELS)[:3]), ("classification", ["logistic"])):
        first: dict[str, float] = {}
        for n in (10_000_000, 100_000_000):
            table = store(run.folder / "rounds.zarr", run.rows(n), 20, task, bad=BAD)
            for name in names:
                model = clone(MODELS[name])
                seconds = after_scan(model, read_table(table.path), "y")
                run.record(
                    f"{name} after the scan, {table.n_rows:,} x 20",
                    "rounds",
                    seconds=seconds,
                    passes=model.n_passes_,
                    error=problems.error(model, table.truth),
                    times_smaller=seconds / first.setdefault(name, seconds),
                )
            shutil.rmtree(table.path)


def against_default(run: Run) -> None:
    """Bands and the minmax LASSO, on several draws."""
    models = {
        "default fit": MOMRegressor(),
        "band=0.5, min": MOMRegressor(band=0.5, objective="min", refine=False),
        "band=0.5, minmax": MOMRegressor(band=0.5, refine=False),
        "minmax LASSO": MOMLasso(alpha=0.01, refine=False),
    }
    for seed in range(SEEDS):
        case = _case(MOMRegressor(), run.rows(1_000_000), seed)
        oracle, default = oracle_error(case), 0.0
        for name, model in models.items():
            timing = run.time(partial(model.fit, case.X, case.y), warm=not seed)
            default = default or timing.seconds
            run.record(
                f"{len(case.y):,} x 20, seed {seed}",
                name,
                seconds=timing.seconds,
                default_fits=timing.seconds / default,
                passes=model.n_passes_,
                error_ratio=problems.error(model, case.truth) / oracle,
            )


def after_scan(model: Any, X: Any, y: Any) -> float:
    """Fit, and count the seconds from the start of the work on the sample."""
    began: dict[str, float] = {}
    with listening(lambda event: began.setdefault(event.stage, time.perf_counter())):
        model.fit(X, y)
    return time.perf_counter() - began["start"]


def _case(model: Any, n: int, seed: int = 0) -> problems.Case:
    if isinstance(model, MOMClassifier):
        return problems.classification("corner", BAD, n=n, seed=seed)
    return problems.regression("leverage", BAD, n=n, seed=seed)
