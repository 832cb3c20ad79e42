"""Waiting on a cluster without hanging."""

from __future__ import annotations

import concurrent.futures
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from dask.utils import format_time, parse_timedelta
from distributed import Client, Future, KilledWorker, wait

from dask_mom._config import setting
from dask_mom._errors import ClusterError
from dask_mom._events import emit

T = TypeVar("T")
_POLL = 0.5  # seconds
_LEAST_PATIENCE = 5.0  # seconds for one answer, which a busy but sound scheduler may need


def answer(request: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """The result of a client's method, which by itself would wait for the scheduler for ever.

    It runs on a thread that is left behind after ``mom.stall-timeout``.
    """
    patience = max(parse_timedelta(setting("stall-timeout")), _LEAST_PATIENCE)
    reply: concurrent.futures.Future[T] = concurrent.futures.Future()

    def ask() -> None:
        try:
            reply.set_result(request(*arguments, **options))
        except BaseException as error:
            reply.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    if not concurrent.futures.wait([reply], patience).done:
        raise _stall(patience, "the scheduler does not answer")
    return reply.result()


def _stall(patience: float, trouble: str) -> ClusterError:
    return ClusterError(
        f"The cluster made no progress for {format_time(patience)}: {trouble}. "
        "Set mom.stall-timeout to wait longer."
    )


def workers_of(client: Client) -> dict[str, dict[str, Any]]:
    return dict(answer(client.scheduler_info, n_workers=-1).get("workers", {}))


def watch(client: Client, futures: Sequence[Future], stage: str) -> None:
    """Return once all `futures` have finished, and raise the first error among them.

    Raises ClusterError if for ``mom.stall-timeout`` the scheduler was silent, no worker could run a
    task, or those that hold the tasks were paused or silent. A slow task on a healthy worker is no
    stall.
    """
    patience = parse_timedelta(setting("stall-timeout"))
    healthy_at, done = time.monotonic(), 0
    seen: dict[str, float] = {}
    while True:
        try:
            with client.as_current():  # it may be the configured scheduler, and not the default
                wait(futures, timeout=_POLL)
        except TimeoutError:
            pass
        except Exception as error:
            raise ClusterError(f"The cluster dropped the work: {error}") from error
        _raise_failure(futures)
        done, before = sum(future.status == "finished" for future in futures), done
        emit(stage, done, len(futures))
        if done == len(futures):
            return
        workers = workers_of(client)
        trouble = _trouble(client, workers, seen)
        seen = {address: worker["last_seen"] for address, worker in workers.items()}
        if trouble is None or done > before:
            healthy_at = time.monotonic()
        elif time.monotonic() - healthy_at > patience:
            raise _stall(patience, trouble)


def _raise_failure(futures: Sequence[Future]) -> None:
    for future in futures:
        if future.status == "error":
            try:
                future.result()
            except KilledWorker as error:
                raise ClusterError(
                    "Workers died again and again on the same task, most likely for lack of "
                    "memory. Give them more, or store the data in smaller chunks."
                ) from error


def _trouble(client: Client, workers: dict[str, Any], seen: dict[str, float]) -> str | None:
    if not workers:
        return "it has no workers"
    paused = {address for address, worker in workers.items() if worker["status"] != "running"}
    silent = {address for address in workers if workers[address]["last_seen"] == seen.get(address)}
    busy = {address for address, keys in answer(client.processing).items() if keys}
    if busy - paused - silent or not (paused or silent):
        return None
    if paused:
        return f"{len(paused)} of {len(workers)} workers are paused, which means short of memory"
    return f"{len(silent)} of {len(workers)} workers do not answer"
