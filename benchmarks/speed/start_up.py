"""Compilation and start-up, which the other figures leave out."""

import os
import subprocess
import sys
from functools import partial

import pandas as pd

from benchmarks.speed.measure import Run
from benchmarks.speed.tables import store


def start_up(run: Run) -> None:
    table = store(run.folder / "start.parquet", 100_000, 10)
    small = run.folder / "start.csv"
    pd.read_parquet(table.path).head(333).to_csv(small, index=False)
    compiled = run.folder / "compiled"
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(compiled)}

    def command(*arguments: object) -> None:
        words = [sys.executable, "-m", "dask_mom", *map(str, arguments)]
        subprocess.run(words, env=environment, check=True, capture_output=True)

    def kernels() -> set[tuple[str, int]]:
        return {(path.name, path.stat().st_mtime_ns) for path in compiled.rglob("*.nbc")}

    run.record("start-up", "--help", seconds=run.time(partial(command, "--help")).seconds)
    for size, path in ((", small CSV", small), ("", table.path)):
        fit = partial(command, "fit", path, "--target", "y", "-o", run.folder / "start.json")
        for name in (f"first fit{size}", f"second fit{size}"):
            before = kernels()
            seconds = run.time(fit, repeats=1, warm=False).seconds
            run.record("start-up", name, seconds=seconds, kernels_compiled=len(kernels() - before))
