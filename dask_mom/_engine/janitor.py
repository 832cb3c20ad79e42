"""Removes a fit's cache from a worker when the driver could not, because it was killed."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any

from distributed import Worker, WorkerPlugin

from dask_mom._engine.cache import abandon

_GRACE = 5.0  # seconds; a worker may hold no task of a live fit for a moment
_TASK = re.compile(r"mom-[a-z]+-([0-9a-f]{32})")  # a step, then the fit's token


class Janitor(WorkerPlugin):
    """The scheduler forgets a vanished client's tasks; a fit's files go with its last one."""

    name = "dask-mom-janitor"
    idempotent = True

    def setup(self, worker: Worker) -> None:
        self.loop = worker.loop
        self.tasks: dict[str, set[Any]] = defaultdict(set)

    def transition(self, key: Any, start: str, finish: str, **kwargs: Any) -> None:
        found = _TASK.match(str(key[0] if isinstance(key, tuple) else key))
        if not found:
            return
        token = found[1]
        if finish != "forgotten":
            self.tasks[token].add(key)
        elif key in self.tasks.get(token, ()):
            self.tasks[token].remove(key)
            if not self.tasks[token]:
                self.loop.call_later(_GRACE, self._tidy, token)

    def _tidy(self, token: str) -> None:
        if not self.tasks[token]:
            del self.tasks[token]
            self.loop.run_in_executor(None, abandon, token)
