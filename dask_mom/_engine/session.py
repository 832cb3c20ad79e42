"""One job's use of a scheduler: where it runs, its budgets, and its first read of the source."""

from __future__ import annotations

import sys
import uuid
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from operator import getitem
from typing import TYPE_CHECKING, Any

import dask
from dask.delayed import Delayed
from dask.utils import format_bytes, parse_bytes

from dask_mom._config import setting
from dask_mom._engine.cache import Cache
from dask_mom._engine.tasks import FirstRead, Visit
from dask_mom._engine.threads import Threads
from dask_mom._engine.tree import gathered, merge
from dask_mom._errors import ClusterError, DataWarning
from dask_mom._events import emit
from dask_mom._io.notify import current_worker
from dask_mom._io.source import CHUNK_VALUES, Source

if TYPE_CHECKING:
    from dask_mom._engine.cluster import Cluster

_TASKS_PER_THREAD = 16  # at most; evens out the first read, and a lost worker loses little
_FAN_IN = 2  # small, as a scan's partial results hold samples
_USUAL_BYTES = 3 * 8 * CHUNK_VALUES  # a row group of a few chunks is never too large by default


class Session:
    """A context in which passes run. Leaving it, for any reason, frees what they kept."""

    def __init__(self, source: Source, *, keep: bool) -> None:
        self.source, self.keep = source, keep
        self.token = uuid.uuid4().hex
        self.retries = int(setting("read-retries"))
        disk = _bytes("disk-budget") if keep and not source.in_memory else 0
        directory = setting("cache-directory")
        self.cache = Cache(self.token, directory and str(directory), disk)
        with ExitStack() as stack:
            self.runner = _runner(source, self.token, stack)
            stack.callback(self.runner.close, self.cache)
            self._stack = stack.pop_all()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def read(
        self, visit: Visit, combine: Callable[[Any, Any], Any], stage: str
    ) -> tuple[list[list[int]], list[Any], Any]:
        """Read every part. Returns the parts of each task, what each kept, and the reduction."""
        parts: Sequence[Any] = self.source.parts
        emit(stage)
        if not parts:
            return [], [], None
        job = FirstRead(visit, combine, len(parts), self.cache, self._quota(), self.retries)
        if self.source.in_memory and len(parts) == 1:
            bundle, tree = job.run({0: parts[0]})
            return [[0]], [bundle], tree.result()
        if isinstance(parts[0], Delayed):
            groups = [[number] for number in range(len(parts))]
            reads = [self.task("read", partial(job.run_on, i), p) for i, p in enumerate(parts)]
        else:
            groups = _aligned_groups(len(parts), self.runner.n_threads)
            reads = [self.task("read", partial(job.run, {i: parts[i] for i in g})) for g in groups]
        keep = [self.task("keep", getitem, read, 0) for read in reads] if self.keep else []
        trees = [self.task("count", getitem, read, 1) for read in reads]
        bundles, tree = self.runner.compute(keep, self.merged(trees), stage)
        return groups, bundles, tree.result()

    def task(self, step: str, function: Callable[..., Any], *arguments: Any) -> Delayed:
        name = f"mom-{step}-{self.token}-{uuid.uuid4().hex}"
        return dask.delayed(function, name=name, pure=False)(*arguments, dask_key_name=name)

    def merged(self, trees: list[Delayed]) -> Delayed:
        return gathered(trees, partial(self.task, "merge", merge), _FAN_IN, 1)[0]

    def _quota(self) -> float:
        """The memory that one part may keep, so that together they stay within the budget."""
        if not self.keep:
            return 0.0
        budget: float | None = _bytes("memory-budget")
        chosen = budget is not None
        if budget is None:
            budget = self.runner.memory_budget(self.source.in_memory)
        file, size = self.source.largest or ("", 0)
        if 0 < budget < size and (chosen or size > _USUAL_BYTES):
            warnings.warn(
                f"{file} has a row group of {format_bytes(size)}, more than the memory budget of "
                f"{format_bytes(int(budget))}. One thread must read all of it, and it cannot stay "
                "in memory. Write smaller row groups, or raise mom.memory-budget.",
                DataWarning,
                stacklevel=2,
            )
        return budget / len(self.source.parts)


def current_client() -> Any:
    """The client that Dask would compute on, or None."""
    if "distributed" not in sys.modules:
        return None
    if dask.config.get("scheduler", None) not in (None, "dask.distributed", "distributed"):
        chosen = dask.config.get("scheduler")
        return chosen if isinstance(chosen, sys.modules["distributed"].Client) else None
    try:
        return sys.modules["distributed"].Client.current()
    except ValueError:
        return None


def _runner(source: Source, token: str, stack: ExitStack) -> Threads | Cluster:
    """Data that this process holds stays here: shipping it would cost more than the fit.

    A job inside a task stays on that task's thread, as waiting for other tasks may wait for ever.
    Only a Dask collection, whose data may lie on other workers, goes to the cluster; the task then
    gives up its thread meanwhile.
    """
    if worker := current_worker():
        if not any(isinstance(part, Delayed) for part in source.parts[:1]):
            return Threads.in_task(worker)
        client = stack.enter_context(sys.modules["distributed"].worker_client())
    else:
        client = current_client()
    if client is None:
        return Threads()
    if source.in_memory:
        return Threads("threads")
    if client.asynchronous:
        raise ClusterError(
            "The Dask client is asynchronous, and this call would block its event loop. Make the "
            "call on a thread, as in `await asyncio.to_thread(model.fit, X, y)`."
        )
    from dask_mom._engine.cluster import Cluster

    return Cluster(client, token)


def _aligned_groups(n_parts: int, n_threads: int) -> list[list[int]]:
    """Runs of parts whose length is a power of two, so that each reduces to one node."""
    size = 1 << (-(-n_parts // (_TASKS_PER_THREAD * n_threads)) - 1).bit_length()
    return [list(range(start, min(start + size, n_parts))) for start in range(0, n_parts, size)]


def _bytes(name: str) -> int | None:
    value = setting(name)
    try:
        return None if value == "auto" else parse_bytes(value)
    except (ValueError, AttributeError) as error:
        raise ValueError(
            f"mom.{name} must be 'auto' or a size like '4GB', not {value!r}."
        ) from error
