"""Running tasks in this process, on Dask's threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import dask
import numpy as np
import psutil
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.system import CPU_COUNT

from dask_mom._engine.cache import Cache
from dask_mom._engine.tasks import Bundle
from dask_mom._engine.tree import Tree, merge
from dask_mom._events import emit, is_heard

SPILL_SHARE = 0.6  # of its memory limit, past which a worker spills to disk by default


class Threads:
    def __init__(self, scheduler: str | None = None) -> None:
        self.scheduler = scheduler  # None follows dask.config
        self.n_threads: int = dask.config.get("num_workers", None) or CPU_COUNT
        self._room = float("inf")

    @classmethod
    def in_task(cls, worker: Any) -> Threads:
        """On the calling thread alone, with that thread's share of its worker's memory."""
        runner = cls("synchronous")
        runner.n_threads = 1
        if limit := worker.memory_manager.memory_limit:
            free = SPILL_SHARE * limit - psutil.Process().memory_info().rss
            runner._room = max(0.0, free) / worker.state.nthreads
        return runner

    def memory_budget(self, in_memory: bool) -> float:
        """Half of what is free, within a container's limit."""
        free = min(psutil.virtual_memory().available, self._room)
        if in_memory:
            return free / 2
        from distributed.system import MEMORY_LIMIT

        return min(free, MEMORY_LIMIT - psutil.Process().memory_info().rss) / 2

    def compute(self, keep: Sequence[Delayed], tree: Delayed, stage: str) -> tuple[list[Any], Tree]:
        *kept, result = self._compute([*keep, tree], stage)
        return kept, result

    def gather_up(self, bundles: Sequence[Any]) -> list[list[int]]:
        """Which bundles go into one task of the later passes."""
        runs = np.array_split(np.arange(len(bundles)), min(len(bundles), 2 * self.n_threads))
        return [run.tolist() for run in runs]

    def bind(self, function: Callable[..., Bundle], bundles: Sequence[Any]) -> Any:
        return function(*bundles)

    def reduce(
        self, function: Callable[[Bundle], Tree], bundles: Sequence[Any], stage: str
    ) -> Tree:
        if len(bundles) == 1:
            return function(bundles[0])
        tasks = [dask.delayed(partial(function, bundle), pure=False)() for bundle in bundles]
        return merge(*self._compute(tasks, stage))

    def close(self, cache: Cache) -> None:
        cache.close()

    def _compute(self, tasks: Sequence[Delayed], stage: str) -> tuple[Any, ...]:
        def report(key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
            done = len(state["finished"])
            emit(stage, done, done + sum(len(state[s]) for s in ("ready", "waiting", "running")))

        with Callback(posttask=report) if is_heard() else nullcontext():
            return dask.compute(*tasks, scheduler=self.scheduler, optimize_graph=False)
