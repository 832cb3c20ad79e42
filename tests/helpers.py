"""Data and scaffolding that tests share."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

import dask
import dask.array as da
import numpy as np
from distributed import LocalCluster

from dask_mom import MOMClassifier, MOMRegressor
from dask_mom._compose.fit import judge_table
from dask_mom._engine.scanned import scanned
from dask_mom._families import CLASSIFICATION
from dask_mom._io.open import open_source


def local_cluster(n_workers=2, **options):
    """One-thread worker processes, on loopback alone."""
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        **options,
    )


def linear_data(n=2000, d=4, seed=0, bad=0.0):
    """X, y and the truth (slopes, then intercept). A share `bad` of the rows is far off."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    truth = np.append(np.linspace(1.0, -2.0, d), 5.0)
    y = X @ truth[:-1] + truth[-1] + rng.normal(size=n)
    wrong = rng.random(n) < bad
    X[wrong] += 12
    y[wrong] = 300
    return X, y, truth


def logistic_data(n=4000, d=4, seed=0, bad=0.0):
    """Like `linear_data`, with labels 0 and 1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    truth = np.append(np.linspace(1.5, -1.0, d), 0.3)
    y = (X @ truth[:-1] + truth[-1] + rng.logistic(size=n) > 0).astype(int)
    wrong = rng.random(n) < bad
    X[wrong] += 15 * np.sign(truth[:-1])
    y[wrong] = 0
    return X, y, truth


def coefficients(model):
    return np.append(model.coef_, model.intercept_)


@contextmanager
def make_problem(
    X,
    y,
    sample_weight=None,
    *,
    loss="squared",
    alpha=0.0,
    l1_ratio=1.0,
    seed=0,
    scan=None,
    **fields,
):
    """A solver's `Problem`. `scan` holds options for `scanned`, and `fields` for `Problem`."""
    source = open_source(X, y, sample_weight, classes=loss in CLASSIFICATION)
    with scanned(source, seed=seed, **(scan or {})) as table:
        kind = MOMClassifier if loss in CLASSIFICATION else MOMRegressor
        settings = kind(loss=loss, l1_ratio=l1_ratio, random_state=seed)._settings()
        problem = settings.problem(*judge_table(table, table.sample, settings)[:3], alpha)
        yield replace(problem, seed=seed, **fields)


class CountingArray:
    """A Dask array that counts how often each chunk is made; for Dask's threads.

    Under `streaming()` nothing is kept between passes, so `passes` counts them all.
    """

    def __init__(self, X, rows):
        self.X, self.reads = X, Counter()
        starts = range(0, len(X), rows)
        blocks = [
            da.from_delayed(dask.delayed(self._read)(s, rows), X[s : s + rows].shape, X.dtype)
            for s in starts
        ]
        self.array = da.concatenate(blocks)

    def _read(self, start, rows):
        self.reads[start] += 1
        return self.X[start : start + rows]

    @property
    def passes(self):
        return max(self.reads.values(), default=0)


def streaming():
    return dask.config.set({"mom.memory-budget": 0, "mom.disk-budget": 0})
