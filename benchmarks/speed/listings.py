"""What finding a table's files costs: a Delta table's log, and many small files."""

import shutil
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake

from benchmarks import problems
from benchmarks.speed.measure import Run
from dask_mom import MOMRegressor, read_table

N_COMMITS = 20


def delta(run: Run) -> None:
    """Each commit appends a file, after a first one whose rows are superseded."""
    table, copy = run.folder / "delta", run.folder / "parquet"
    rows = run.rows(1_000_000) // N_COMMITS
    for part in range(N_COMMITS + 1):
        write_deltalake(table, _rows(rows, 20, part), mode="overwrite" if part < 2 else "append")
    copy.mkdir()
    for file in DeltaTable(table).file_uris():
        shutil.copy(file, copy)
    _compare(run, f"regression, {rows * N_COMMITS:,} x 20", {"parquet": copy, "Delta": table})


def small_files(run: Run) -> None:
    folders = {}
    for n_files in (run.rows(5000) // 10, run.rows(5000)):
        folder = folders[f"{n_files:,} files"] = run.folder / str(n_files)
        folder.mkdir()
        for part in range(n_files):
            pq.write_table(_rows(200, 10, part), folder / f"{part}.parquet")
    _compare(run, "regression, parquet files of 200 x 10", folders)


def _rows(n: int, d: int, part: int) -> pa.Table:
    case = problems.regression("leverage", 0.05, n=n, d=d, part=part)
    columns = {f"x{j}": column for j, column in enumerate(np.ascontiguousarray(case.X.T))}
    return pa.table({**columns, "y": case.y})


def _compare(run: Run, work: str, paths: dict[str, Path]) -> None:
    """Ratios to the first path. The fits take turns, so that other load falls on all alike."""
    rounds = [[_clocks(path) for path in paths.values()] for _ in range(run.repeats + 1)]
    medians = np.median(rounds[1:], axis=0)  # the first round compiles and fills the page cache
    for method, own, ratios in zip(paths, medians, medians / medians[0], strict=True):
        run.record(
            work, method, seconds=own[0], cpu_seconds=own[1], ratio=ratios[0], cpu_ratio=ratios[1]
        )


def _clocks(path: Path) -> tuple[float, float]:
    """The wall time and the processor time of opening and fitting a table."""
    wall, processor = time.perf_counter(), time.process_time()
    MOMRegressor().fit(read_table(path), "y")
    return time.perf_counter() - wall, time.process_time() - processor
