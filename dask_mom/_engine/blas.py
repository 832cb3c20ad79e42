"""One BLAS thread per task, as Dask already runs a task on every core."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_owner = threading.Lock()
_controller = cache(ThreadpoolController)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The limit is the whole process's, and threadpoolctl lets only the thread that set it lift it.

    So the first thread in does both. A driver enters before its tasks, and so covers them all.
    """
    with ExitStack() as held:
        if _owner.acquire(blocking=False):
            held.callback(_owner.release)
            held.enter_context(_controller().limit(limits=1, user_api="blas"))
        yield
