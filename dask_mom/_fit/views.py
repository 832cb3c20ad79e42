"""A table as a fit sees it: without the files that lost the vote, and with stand-ins for codes."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from typing import TypeVar

from dask_mom._engine.data import Data, add
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema

T = TypeVar("T")


class Mended:
    """Implements `Data`. `schema` is that of `data`, with stand-ins."""

    def __init__(self, data: Data, schema: Schema, left_out: Collection[int] = ()) -> None:
        self.data, self.schema, self.counts, self.sources = data, schema, data.counts, data.sources
        self.left_out = frozenset(left_out)

    @property
    def n_passes(self) -> float:
        return self.data.n_passes

    def whole(self) -> Mended:
        return Mended(self.data, self.schema)

    def reduce(
        self,
        function: Callable[[Rows], T],
        combine: Callable[[T, T], T] = add,
        *,
        chunks: Collection[int] | None = None,
        stage: str = "pass",
    ) -> T:
        if self.left_out:
            chunks = set(range(len(self.counts)) if chunks is None else chunks) - self.left_out
        if self.schema.stand_ins is not None:
            function = partial(_on_mended, function, self.schema)
        return self.data.reduce(function, combine, chunks=chunks, stage=stage)


def _on_mended(function: Callable[[Rows], T], schema: Schema, rows: Rows) -> T:
    return function(rows.mended(schema))
