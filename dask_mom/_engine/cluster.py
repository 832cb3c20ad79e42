"""Running tasks on a distributed cluster.

Everything is an ordinary task with its lineage, so the scheduler remakes what a lost worker held.
"""

from __future__ import annotations

import contextlib
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from dask.delayed import Delayed
from distributed import Client, Future

from dask_mom._config import setting
from dask_mom._engine.cache import Cache
from dask_mom._engine.janitor import Janitor
from dask_mom._engine.tasks import Bundle
from dask_mom._engine.threads import SPILL_SHARE
from dask_mom._engine.tree import Tree, gathered, merge
from dask_mom._engine.watch import answer, watch, workers_of
from dask_mom._errors import ClusterError
from dask_mom._kernels.ahead import compile_ahead

_WORKER_BYTES = 300e6  # what a worker needs for its imports and a chunk in flight
_JANITOR_WAIT = 2.0  # seconds
_FAN_IN = 32  # results that the driver, or one task, gathers at most


class Cluster:
    def __init__(self, client: Client, token: str) -> None:
        compile_ahead()
        self.client, self.token = client, token
        self.workers = workers_of(client)
        self.n_threads = max(1, sum(worker["nthreads"] for worker in self.workers.values()))
        self._held: list[Future] = []
        self._stalled = False

    def memory_budget(self, in_memory: bool) -> float:
        """Half of the workers' room: Dask counts a chunk twice while it changes hands."""
        return sum(
            max(0.0, SPILL_SHARE * worker["memory_limit"] - self._in_use(worker)) / 2
            for worker in self.workers.values()
        )

    def compute(self, keep: Sequence[Delayed], tree: Delayed, stage: str) -> tuple[list[Any], Tree]:
        if keep:
            self._hire_janitor()
        *kept, result = self.client.compute(
            [*keep, tree], optimize_graph=False, retries=setting("read-retries")
        )
        self._held += kept
        self._wait([*kept, result], stage)
        return kept, self._gather([result])

    def gather_up(self, bundles: Sequence[Any]) -> list[list[int]]:
        """One task per thread, over the bundles that its worker holds."""
        holders, held = answer(self.client.who_has, list(bundles)), defaultdict(list)
        for number, bundle in enumerate(bundles):
            held[min(holders.get(bundle.key) or [""])].append(number)
        workers, runs = workers_of(self.client), []
        for address, numbers in held.items():
            size = -(-len(numbers) // workers.get(address, {}).get("nthreads", 1))
            runs += [numbers[start : start + size] for start in range(0, len(numbers), size)]
        return runs

    def bind(self, function: Callable[..., Bundle], bundles: Sequence[Any]) -> Any:
        bound = self.client.submit(function, *bundles, key=self._name("bind"))
        self._held.append(bound)
        return bound

    def reduce(
        self, function: Callable[[Bundle], Tree], bundles: Sequence[Any], stage: str
    ) -> Tree:
        name = self._name("pass")
        tasks = self.client.map(function, bundles, key=[(name, i) for i in range(len(bundles))])
        trees = gathered(tasks, self._merged, _FAN_IN, _FAN_IN)
        futures = trees if trees is tasks else [*tasks, *trees]
        self._wait(futures, stage)
        return self._gather(trees, futures)

    def _gather(self, trees: list[Future], spent: Sequence[Future] = ()) -> Tree:
        """Frees the workers' copies at once: a wait that timed out leaves its futures in a
        reference cycle."""
        try:
            return merge(*answer(self.client.gather, trees))
        finally:
            for future in (*trees, *spent):
                future.release()

    def _merged(self, *trees: Future) -> Future:
        return self.client.submit(merge, *trees, key=self._name("merge"))

    def close(self, cache: Cache) -> None:
        """Cancel what is running and remove the cache. The janitor does so if this cannot."""
        futures, self._held = self._held, []
        if self.client.status != "running":
            return
        with contextlib.suppress(OSError, ClusterError):
            self.client.cancel(futures)
            if cache.budget != 0 and not self._stalled:
                answer(self.client.run, Cache.close, cache, on_error="ignore")

    def _hire_janitor(self) -> None:
        """On a thread, as registering waits for ever on a worker that does not answer."""

        def register() -> None:
            with contextlib.suppress(OSError, RuntimeError):  # the job's own tasks will say why
                self.client.register_plugin(Janitor())

        thread = threading.Thread(target=register, daemon=True)
        thread.start()
        thread.join(_JANITOR_WAIT)

    def _wait(self, futures: list[Future], stage: str) -> None:
        try:
            watch(self.client, futures, stage)
        except BaseException as error:
            self._stalled = isinstance(error, ClusterError)
            if self.client.status == "running":
                self.client.cancel(futures)
            raise

    def _name(self, step: str) -> str:
        return f"mom-{step}-{self.token}-{uuid.uuid4().hex}"

    @staticmethod
    def _in_use(worker: dict[str, Any]) -> float:
        return max(_WORKER_BYTES, worker["metrics"].get("memory", 0))
