"""Warnings from inside tasks."""

import contextlib
import sys
import warnings
from typing import Any

from dask_mom._errors import DataWarning


def current_worker() -> Any:
    """The distributed worker whose task runs on this thread, or None."""
    if distributed := sys.modules.get("distributed"):
        with contextlib.suppress(ValueError):  # raised outside a worker
            return distributed.get_worker()
    return None


def warn_user(message: str) -> None:
    """Warn here and, from a worker, in the client's process as well."""
    if current_worker():
        sys.modules["distributed"].warn(message, DataWarning)
    else:
        warnings.warn(message, DataWarning, stacklevel=2)
