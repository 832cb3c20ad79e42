"""Warnings from inside tasks, for the layers above the engine."""

from dask_mom._io.notify import warn_user

__all__ = ["warn_user"]
