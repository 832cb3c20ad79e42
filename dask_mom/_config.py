"""Execution settings, kept in ``dask.config`` under ``mom.*``. None of them changes a result."""

from typing import Any

import dask.config

DEFAULTS = {
    "memory-budget": "auto",
    "disk-budget": "auto",
    "cache-directory": None,
    "read-retries": 2,
    "stall-timeout": "5 minutes",
    "progress": False,
}


def setting(name: str) -> Any:
    return dask.config.get(f"mom.{name}", DEFAULTS[name])
