"""Fits of data in memory, beside the rivals."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks import flights, problems
from benchmarks.speed import rivals
from benchmarks.speed.measure import Run
from dask_mom import MOMClassifier, MOMOutlierDetector, MOMRegressor, save

IN_R = {"lmrob": ("robustbase", rivals.lmrob), "sparseLTS": ("robustHD", rivals.sparse_lts)}


def bare_pass(X: np.ndarray) -> None:
    """One ``X @ w`` on two threads."""
    with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda half: half @ np.ones(X.shape[1], X.dtype), np.array_split(X, 2)))


def oracle_error(case: problems.Case) -> float:
    oracle = (
        LinearRegression() if case.y.dtype.kind == "f" else LogisticRegression(C=np.inf, tol=1e-8)
    )
    X = case.X[~case.bad].astype(np.float64, copy=False)
    return problems.error(oracle.fit(X, case.y[~case.bad]), case.truth)


def compare(
    run: Run,
    work: str,
    ours: Callable[[], Any],
    others: dict[str, Callable[[], np.ndarray]],
    truth: np.ndarray,
    oracle: float,
) -> float:
    """Record our fit and the others'. Returns our time."""
    mine = run.time(ours, repeats=run.repeats + 2)
    run.record(
        work,
        "dask_mom",
        seconds=mine.seconds,
        peak_mb=mine.peak_mb,
        passes=mine.result.n_passes_,
        error_ratio=problems.error(mine.result, truth) / oracle,
    )
    for name, fit in others.items():
        other = run.time(fit, repeats=1 if name in ("RLM", *IN_R) else None, warm=False)
        run.record(
            work,
            name,
            seconds=other.seconds,
            peak_mb=None if name in IN_R else other.peak_mb,
            error_ratio=float(np.linalg.norm(other.result - truth)) / oracle,
            times_ours=other.seconds / mine.seconds,
        )
    return mine.seconds


def against_dask_ml(run: Run) -> None:
    """On clean rows, as bad ones slow the rivals' solvers; then our fit alone with 5% of those."""
    n = run.rows(4_000_000)
    for task, kind, model, adapters in (
        ("regression", "leverage", MOMRegressor, [rivals.dask_ml_linear, rivals.normal_equations]),
        ("classification", "corner", MOMClassifier, [rivals.dask_ml_logistic]),
    ):
        for bad in (0.0, 0.05):
            case = getattr(problems, task)(kind, bad, n=n, d=50)
            work = f"{task}, {n:,} x 50, {'5% bad' if bad else 'clean'}"
            X = da.from_array(case.X, (n // 16, -1), name=False).persist()
            y = da.from_array(case.y, n // 16, name=False).persist()
            named = zip(["dask-ml", "normal equations"], adapters, strict=False)
            others = {} if bad else {name: partial(fit, X, y) for name, fit in named}
            compare(run, work, partial(model().fit, X, y), others, case.truth, oracle_error(case))


def against_glum(run: Run) -> None:
    case = problems.regression(n=run.rows(4_000_000), d=50)
    truth = case.truth / 15
    y = 1.0 * np.random.default_rng(0).poisson(np.exp(case.X @ truth[:-1] + truth[-1]))
    theirs = partial(rivals.glum, "poisson", case.X, y)
    ours, work = partial(MOMRegressor(loss="poisson").fit, case.X, y), f"Poisson, {len(y):,} x 50"
    compare(run, work, ours, {"glum": theirs}, truth, float(np.linalg.norm(theirs() - truth)))


def many_classes(run: Run) -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(run.rows(50_000), 20))
    for k, signal in ((500, 1), (50, 1), (10, 20)):  # the largest while no memory has been kept
        scores = signal * X @ rng.normal(size=(20, k))
        y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
        models = {"dask_mom": MOMClassifier(), "scikit-learn": LogisticRegression(max_iter=1000)}
        for name, model in list(models.items())[: 1 if k == 500 else 2]:
            found = run.time(partial(model.fit, X, y), repeats=1 if k > 50 else None, warm=k <= 50)
            work = f"{len(X):,} x 20, {k} {'well-separated ' * (signal > 1)}classes"
            run.record(work, name, seconds=found.seconds, peak_mb=found.peak_mb)


def wide_detector(run: Run) -> None:
    """How the detector's time and model file grow from 50 columns to 500."""
    first: dict[str, float] = {}
    for d in (50, 500):
        X = problems.regression("leverage", 0.05, n=run.rows(100_000), d=d).X
        fit = run.time(partial(MOMOutlierDetector().fit, X))
        save(fit.result, path := run.folder / "detector.json")
        figures = {"fit": fit.seconds, "screen": run.time(partial(fit.result.screen, X)).seconds}
        figures["file_kb"] = path.stat().st_size / 1e3
        growth = {f"{name}_times": x / first.setdefault(name, x) for name, x in figures.items()}
        run.record(f"detector, {len(X):,} x {d}", "dask_mom", **figures, **growth)


def against_robust(run: Run) -> None:
    case = problems.regression("leverage", 0.05, n=run.rows(1_000_000), d=20)
    adapters = {
        "Huber": rivals.huber,
        "RANSAC": rivals.ransac,
        "LassoCV": rivals.lasso_cv,
        "RLM": rivals.rlm,
    }
    others = {name: partial(fit, case.X, case.y) for name, fit in adapters.items()}
    ours = partial(MOMRegressor().fit, case.X, case.y)
    work = f"regression, {len(case.y):,} x 20, NumPy"
    compare(run, work, ours, others, case.truth, oracle_error(case))


def against_r(run: Run) -> None:
    """On fewer rows, as these take minutes on a million."""
    case = problems.regression("leverage", 0.05, n=run.rows(100_000), d=20)
    found = {name: fit for name, (package, fit) in IN_R.items() if rivals.in_r(package)}
    others = {name: partial(fit, case.X, case.y) for name, fit in found.items()}
    ours, work = partial(MOMRegressor().fit, case.X, case.y), f"regression, {len(case.y):,} x 20"
    compare(run, work, ours, others, case.truth, oracle_error(case))


def shapes(run: Run) -> None:
    """1,000 columns, float32, and string columns."""
    for n, d, dtype in ((run.rows(200_000), 1000, "float64"), (run.rows(4_000_000), 50, "float32")):
        case = problems.regression("leverage", 0.05, n=n, d=d)
        case, work = (
            case._replace(X=case.X.astype(dtype, copy=False)),
            f"regression, {n:,} x {d}, {dtype}",
        )
        ours = partial(MOMRegressor().fit, case.X, case.y)
        compare(run, work, ours, {}, case.truth, oracle_error(case))
        run.record(work, "one X @ w pass", seconds=run.time(partial(bare_pass, case.X)).seconds)
    frame = flights.load().sample(run.rows(4_000_000), replace=True, random_state=0)
    timing = run.time(partial(MOMRegressor().fit, frame, "arr_delay"))
    run.record(
        f"flights, {len(frame):,} rows with strings",
        "dask_mom",
        seconds=timing.seconds,
        peak_mb=timing.peak_mb,
        passes=timing.result.n_passes_,
    )
