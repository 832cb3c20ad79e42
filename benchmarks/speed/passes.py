"""The two kinds of pass that fits repeat, beside one ``X @ w``."""

from functools import partial

import numpy as np

from benchmarks import problems
from benchmarks.speed.in_memory import bare_pass
from benchmarks.speed.measure import Run
from dask_mom import MOMRegressor
from dask_mom._blocks import draw_blocks
from dask_mom._engine.scanned import scanned
from dask_mom._families import Squared
from dask_mom._io.open import open_source
from dask_mom._mom.median import find_median
from dask_mom._mom.scores import Poll

BLOCK_ROWS = 10  # about what 5% of bad rows allow


def passes(run: Run) -> None:
    for d in (10, 50, 200):
        case = problems.regression("leverage", 0.05, n=run.rows(100_000_000 // d), d=d)
        for order in "CF":
            X, work = np.asarray(case.X, order=order), f"{len(case.y):,} x {d}, {order} order"
            fit = MOMRegressor().fit(X, case.y)._fit
            floor = run.time(partial(bare_pass, X), repeats=3 * run.repeats).seconds
            run.record(work, "one X @ w pass", seconds=floor)
            with scanned(open_source(X, case.y)) as table:
                blocks = draw_blocks(table.counts, len(X) // BLOCK_ROWS, "within", 1)
                refine = partial(fit.weighting.sums, fit.theta, False)
                jobs = {
                    "refine pass": partial(table.reduce, refine),
                    "scoring pass": partial(
                        find_median, Poll(table, blocks), Squared(), fit.theta, None, 0
                    ),
                }
                for name, job in jobs.items():
                    seconds = run.time(job, repeats=3 * run.repeats).seconds
                    run.record(work, name, seconds=seconds, bare_passes=seconds / floor)
