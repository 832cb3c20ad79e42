"""What runs inside a task: a first read of some parts, or a later pass over them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple, TypeVar

from dask_mom._engine.blas import single_threaded_blas
from dask_mom._engine.cache import Cache, CachedChunk
from dask_mom._engine.tree import Tree
from dask_mom._errors import DataError
from dask_mom._io.source import Reader
from dask_mom._schema.chunk import Chunk
from dask_mom._schema.rows import Rows, encode
from dask_mom._schema.schema import Schema

T = TypeVar("T")
#: From a chunk, its (part, piece) and the values that its task has gathered so far, to the rows to
#: keep and a value. The final result must not depend on those earlier values.
Visit = Callable[[Chunk, tuple[int, int], list[Any]], tuple[Chunk | None, Any]]
#: From a chunk as it is read, and its part, to the rows that its visit kept.
Selection = Callable[[Chunk, int], Chunk]
_FIRST_WAIT = 0.25  # seconds before a failed read is tried again; it grows fourfold


class Place(NamedTuple):
    """Where a chunk stands in the table."""

    number: int
    start: int
    n_rows: int


@dataclass(frozen=True)
class Held:
    """What the first read leaves of a part for the passes that follow."""

    part: int
    reader: Reader | None  # None where only a Dask graph can make the part again
    chunks: tuple[Any, ...] | None  # in memory or cached; None if the part is streamed
    filtered: bool  # whether rows were left out
    resident_bytes: int = 0
    places: tuple[Place, ...] = ()
    select: Selection | None = None


class Bundle:
    """The held parts that one task visits. Opaque, so that Dask does not walk through it."""

    def __init__(self, parts: list[Held], schema: Schema | None = None) -> None:
        self.parts, self.schema = parts, schema

    def __sizeof__(self) -> int:
        return 1000 + sum(held.resident_bytes for held in self.parts)


class FirstRead:
    """Reads parts from their source, reduces them, and keeps what the budgets allow.

    `quota` is the memory that one part may take.
    """

    def __init__(
        self,
        visit: Visit,
        combine: Callable[[Any, Any], Any],
        n_parts: int,
        cache: Cache,
        quota: float,
        retries: int,
    ) -> None:
        self.visit, self.combine, self.n_parts = visit, combine, n_parts
        self.cache, self.quota, self.retries = cache, quota, retries

    def run(self, readers: dict[int, Reader], remade: bool = True) -> tuple[Bundle, Tree]:
        tree, parts = Tree(self.combine, self.n_parts), []
        with single_threaded_blas():
            for part, reader in readers.items():
                held, value = _retrying(partial(self._read, part, reader, tree), self.retries)
                parts.append(held if remade else replace(held, reader=None))
                tree.add(part, value)
        return Bundle(parts), tree

    def run_on(self, part: int, chunk: Chunk) -> tuple[Bundle, Tree]:
        """For a part that a Dask graph made."""
        return self.run({part: lambda: (chunk,)}, remade=False)

    def _read(self, part: int, reader: Reader, tree: Tree) -> tuple[Held, Any]:
        kept: list[Chunk | CachedChunk] | None = []
        result, filtered, resident = None, False, 0
        pieces = count()  # `enumerate` would hold on to each chunk while the next one is read
        for chunk in reader():
            if self.cache.closed:
                raise CancelledError
            earlier = [each for each in (*tree.nodes.values(), result) if each is not None]
            rows, value = self.visit(chunk, (part, next(pieces)), earlier)
            result = tree.join(result, value)
            filtered |= rows is not chunk
            del chunk
            if kept is None or not rows:
                continue
            if resident + rows.nbytes <= self.quota:
                resident += rows.nbytes
                kept.append(replace(rows))  # without its census
            elif cached := self.cache.store(rows):
                kept.append(cached)
            else:
                for stored in kept:
                    if isinstance(stored, CachedChunk):
                        stored.discard()
                kept, resident = None, 0
        return Held(part, reader, None if kept is None else tuple(kept), filtered, resident), result


class Binding:
    """Joins bundles, and gives their chunks the schema and their places in the table."""

    def __init__(
        self, schema: Schema, places: dict[int, tuple[Place, ...]], select: Selection
    ) -> None:
        self.schema, self.places, self.select = schema, places, select

    def run(self, *bundles: Bundle) -> Bundle:
        parts = (held for bundle in bundles for held in bundle.parts if held.part in self.places)
        return Bundle([self._bind(held) for held in parts], self.schema)

    def _bind(self, held: Held) -> Held:
        places, chunks = self.places[held.part], held.chunks
        if chunks is not None:
            _check_unchanged(len(chunks), len(places))
        if chunks is not None and self.schema.design is None:  # built columns last for one pass
            chunks = tuple(
                _encode(chunk, self.schema, place) if isinstance(chunk, Chunk) else chunk
                for chunk, place in zip(chunks, places, strict=True)
            )
        return replace(held, chunks=chunks, places=places, select=self.select)


class Pass:
    """Applies a function to the chunks of a bundle, or to the `wanted` ones."""

    def __init__(
        self,
        function: Callable[[Rows], Any],
        combine: Callable[[Any, Any], Any],
        wanted: frozenset[int] | None,
        retries: int,
    ) -> None:
        self.function, self.combine, self.wanted, self.retries = function, combine, wanted, retries

    def run(self, bundle: Bundle) -> Tree:
        assert bundle.schema is not None
        tree = Tree(self.combine)
        with single_threaded_blas():
            for held in bundle.parts:
                todo = {place.number for place in held.places}
                if self.wanted is not None:
                    todo &= self.wanted
                self._apply(_kept_rows(held, bundle.schema, todo), todo, tree)
                if todo and held.reader is None:
                    tree.missed.append(held.part)
                elif todo:
                    _retrying(partial(self._reread, held, bundle.schema, todo, tree), self.retries)
        return tree

    def run_on(self, binding: Binding, part: int, chunk: Chunk) -> Tree:
        """For a part that a Dask graph made again."""
        return self.run(binding.run(Bundle([Held(part, lambda: (chunk,), None, filtered=True)])))

    def _reread(self, held: Held, schema: Schema, todo: set[int], tree: Tree) -> None:
        self._apply(_read_rows(held, schema), todo, tree)

    def _apply(self, chunks: Iterable[Rows], todo: set[int], tree: Tree) -> None:
        for rows in chunks:
            if rows.chunk in todo:
                tree.add(rows.chunk, self.function(rows))
                todo.remove(rows.chunk)


def _kept_rows(held: Held, schema: Schema, wanted: set[int]) -> Iterator[Rows]:
    """The wanted chunks that are still in memory or in the cache."""
    for chunk, place in zip(held.chunks or (), held.places, strict=False):
        if place.number not in wanted:
            continue
        if isinstance(chunk, CachedChunk):
            try:
                chunk = chunk.load()
            except OSError:
                continue
        yield _encode(chunk, schema, place) if isinstance(chunk, Chunk) else chunk


def _read_rows(held: Held, schema: Schema) -> Iterator[Rows]:
    assert held.reader is not None
    places = iter(held.places)
    for chunk in held.reader():
        if held.filtered and held.select:
            chunk = held.select(chunk, held.part)
        if len(chunk):
            yield _encode(chunk, schema, next(places, Place(0, 0, 0)))
    _check_unchanged(len(list(places)), 0)


def _encode(chunk: Chunk, schema: Schema, place: Place) -> Rows:
    _check_unchanged(len(chunk), place.n_rows, chunk.source)
    return encode(chunk, schema, place.number, place.start)


def _check_unchanged(found: int, expected: int, source: str = "") -> None:
    if found != expected:
        raise DataError(
            f"The data changed during the fit: {source or 'a chunk'} has another number of rows."
        )


def _retrying(read: Callable[[], T], retries: int) -> T:
    for attempt in range(retries):
        try:
            return read()
        except OSError:
            time.sleep(_FIRST_WAIT * 4**attempt)
    return read()
