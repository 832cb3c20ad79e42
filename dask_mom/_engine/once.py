"""A single pass over a source's raw chunks, with no scan and nothing kept."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from dask_mom._engine.blas import single_threaded_blas
from dask_mom._engine.data import add
from dask_mom._engine.session import Session
from dask_mom._io.source import Source
from dask_mom._schema.chunk import Chunk

T = TypeVar("T")


def reduce_source(
    source: Source,
    function: Callable[[Chunk, tuple[int, int]], T],
    combine: Callable[[T, T], T] = add,
    stage: str = "pass",
) -> T | None:
    """Like `Data.reduce`. `function` also gets the chunk's (part, piece), and sees no empty chunk.

    Returns None if there are no rows.
    """
    with Session(source, keep=False) as session, single_threaded_blas():
        return session.read(partial(_visit, function), combine, stage)[2]


def _visit(
    function: Callable[[Chunk, tuple[int, int]], T], chunk: Chunk, place: tuple[int, int], _: object
) -> tuple[None, T | None]:
    return None, function(chunk, place) if len(chunk) else None
