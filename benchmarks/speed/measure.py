"""Timing, peak memory, and the record of a run."""

import gc
import multiprocessing
import statistics
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil


@dataclass
class Timing:
    seconds: float  # the median of the repeats
    peak_mb: float  # this process's, above its level before the run
    result: Any


@dataclass
class Run:
    """The options of a run, and what it has measured."""

    folder: Path
    scale: float = 1.0
    repeats: int = 3
    records: list[dict[str, Any]] = field(default_factory=list)

    def rows(self, n: int) -> int:
        return max(5000, int(n * self.scale))

    def time(
        self, work: Callable[[], Any], *, repeats: int | None = None, warm: bool = True
    ) -> Timing:
        """With `warm`, a first run compiles and fills the page cache, and does not count."""
        if warm:
            work()
        seconds, grown, result = [], 0.0, None
        for _ in range(repeats or self.repeats):
            result = None
            gc.collect()
            before = psutil.Process().memory_info().rss / 1e6
            with peak_memory([psutil.Process().pid]) as peaks:
                start = time.perf_counter()
                result = work()
                seconds.append(time.perf_counter() - start)
            grown = max(grown, peaks[0] - before)
        return Timing(statistics.median(seconds), grown, result)

    def record(self, work: str, method: str, **figures: Any) -> None:
        figures = {name: value for name, value in figures.items() if value is not None}
        self.records.append({"work": work, "method": method, **figures})
        shown = (
            f"{k}={v:.3g}" if isinstance(v, float) and v < 1e3 else f"{k}={round(v):,}"
            for k, v in figures.items()
        )
        print(f"{work:44} {method:30}", *shown, flush=True)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that it inherits no memory. Warnings are off: rivals and short rounds do not converge."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, warnings.simplefilter, ("ignore",)) as pool:
        return pool.submit(function, *arguments).result()


@contextmanager
def peak_memory(pids: Sequence[int]) -> Iterator[list[float]]:
    """Each process's largest resident size in MB, sampled every 20 ms."""
    processes, peaks, done = list(map(psutil.Process, pids)), [0.0] * len(pids), threading.Event()

    def sample() -> None:
        while True:
            for i, process in enumerate(processes):
                with suppress(psutil.NoSuchProcess):  # the caller reports a killed worker
                    peaks[i] = max(peaks[i], process.memory_info().rss / 1e6)
            if done.wait(0.02):
                return

    thread = threading.Thread(target=sample, daemon=True)
    thread.start()
    try:
        yield peaks
    finally:
        done.set()
        thread.join()
