"""The one interface that solvers work against: map this over the chunks, and reduce."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema

T = TypeVar("T")


def add(left: Any, right: Any) -> Any:
    """The default way to combine: numbers and arrays add, lists join, tuples go field by field."""
    if not isinstance(left, tuple):
        return left + right
    fields = [add(a, b) for a, b in zip(left, right, strict=True)]
    return type(left)(*fields) if hasattr(left, "_fields") else tuple(fields)


class Data(Protocol):
    """A table's usable rows, in chunks that are numbered from 0 and never empty."""

    schema: Schema
    counts: np.ndarray  # rows in each chunk
    sources: Sequence[str]  # each chunk's file or name

    @property
    def n_passes(self) -> float:
        """The rows of the chunks that were visited, the scan included, over the table's."""

    def reduce(
        self,
        function: Callable[[Rows], T],
        combine: Callable[[T, T], T] = add,
        *,
        chunks: Collection[int] | None = None,
        stage: str = "pass",
    ) -> T:
        """Apply `function` to every chunk, or to those in `chunks`, and combine the results.

        `combine` gets neighbours, the earlier one first, along a tree that the chunks' numbers fix.
        The result is so the same to the last bit on any scheduler. To keep a value per chunk,
        return a list of one. Both callables must be module-level functions, or partials of them,
        that change none of their arguments: a task may run twice. `stage` labels progress events.
        """


class OneChunk:
    """Rows in this process as a data set, so that one solver serves the sample and the cluster."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.schema = rows.schema
        self.counts = np.array([len(rows)])
        self.sources: Sequence[str] = ("sample",)
        self.n_passes = 0

    def reduce(
        self,
        function: Callable[[Rows], T],
        combine: Callable[[T, T], T] = add,
        *,
        chunks: Collection[int] | None = None,
        stage: str = "pass",
    ) -> T:
        self.n_passes += 1
        return function(self.rows)
