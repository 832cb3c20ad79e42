"""Where the work runs: on threads, on local worker processes, or on a scheduler's cluster."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import click
import dask
from dask.utils import parse_bytes, parse_timedelta

from dask_mom._config import setting
from dask_mom._errors import ClusterError
from dask_mom._estimators.progress import showing_progress
from dask_mom._events import emit

if TYPE_CHECKING:
    from distributed import Client, LocalCluster

_POLL, _FAREWELL = 0.1, 5.0  # seconds


def check_cluster(given: Mapping[str, Any]) -> None:
    if given["workers"] and given["scheduler"]:
        raise click.UsageError("--workers starts a cluster, so it does not go with --scheduler.")
    if given["wait_for_workers"] and not _address(given):
        raise click.UsageError("--wait-for-workers needs --scheduler.")
    if (limit := given["memory_limit"]) is None:
        return
    if not given["workers"]:
        raise click.UsageError("--memory-limit needs --workers.")
    try:
        enough = parse_bytes(limit) >= 2**28
    except ValueError:
        enough = False
    if not enough:
        raise click.UsageError(f"--memory-limit takes a size such as 512MB or 4GB, not {limit!r}.")


@contextmanager
def running(given: Mapping[str, Any]) -> Iterator[None]:
    """Inside, the library computes where the options say, and a terminal shows its progress."""
    address = _address(given)
    with ExitStack() as stack:
        if sys.stderr.isatty():
            stack.enter_context(showing_progress())
        if given["workers"]:
            emit("connect")
            address = stack.enter_context(_local_cluster(given))
        if address:
            emit("connect")
            client = _connect(address)
            stack.callback(_disconnect, client)
            if n_workers := given["wait_for_workers"]:
                _wait_for_workers(client, n_workers)
        yield


def _address(given: Mapping[str, Any]) -> Any:
    return given["scheduler"] or dask.config.get("scheduler-address", None)


def _local_cluster(given: Mapping[str, Any]) -> LocalCluster:
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=given["workers"],
        threads_per_worker=1,
        memory_limit=given["memory_limit"] or "auto",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",  # by default it would listen on every interface
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.WARNING if given["debug"] else logging.CRITICAL,
    )


def _connect(address: str | LocalCluster) -> Client:
    """A tls:// address takes its certificates from Dask's ``distributed.comm.tls`` settings."""
    from distributed import Client

    try:
        return Client(address)
    except Exception as error:
        cause = error.__cause__ or error
        raise ClusterError(f"Cannot connect to the scheduler at {address}: {cause}") from error


def _wait_for_workers(client: Client, n_workers: int) -> None:
    from dask_mom._engine.watch import workers_of

    deadline = time.monotonic() + parse_timedelta(setting("stall-timeout"))
    while (found := len(workers_of(client))) < n_workers:
        if time.monotonic() > deadline:
            raise ClusterError(
                f"Only {found} of {n_workers} workers came within mom.stall-timeout."
            )
        time.sleep(_POLL)


def _disconnect(client: Client) -> None:
    """A scheduler that does not answer must not hide the run's own outcome."""
    with suppress(TimeoutError):
        client.close(timeout=_FAREWELL)
