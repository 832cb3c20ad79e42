"""Warnings from inside tasks."""

import contextlib
import sys
import warnings

from dask_mom._errors import DataWarning


def warn_user(message: str) -> None:
    """Warn here and, from a worker, in the client's process as well."""
    if distributed := sys.modules.get("distributed"):
        with contextlib.suppress(ValueError):  # raised outside a worker
            distributed.get_worker()
            distributed.warn(message, DataWarning)
            return
    warnings.warn(message, DataWarning, stacklevel=2)
