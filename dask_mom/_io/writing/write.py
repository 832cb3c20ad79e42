"""Outputs that appear whole or not at all.

Workers write each chunk's rows to a hidden folder beside the output. For a folder of parts those
pieces are the parts. For a single file the driver joins them in order, a few at a time.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import pyarrow as pa

from dask_mom._errors import DataError
from dask_mom._events import emit
from dask_mom._io.copies import Copy
from dask_mom._io.paths import hive
from dask_mom._io.paths.location import Location, PathLike
from dask_mom._io.paths.names import format_of
from dask_mom._io.source import CHUNK_BYTES, Source
from dask_mom._io.writing.destination import (
    GROUP_ROWS,
    is_folder_of_parts,
    locate_output,
    replacing,
    table_ending,
)
from dask_mom._io.writing.files import write_file
from dask_mom._io.writing.folders import place_parts
from dask_mom._io.writing.forms import Form, common_schema
from dask_mom._io.writing.pieces import Piece, Staging, as_arrow, hidden_folder
from dask_mom._schema.chunk import Chunk

Options = Mapping[str, Any] | None
#: From a chunk and its place to the rows of each output, and a value. Rows are a `Copy`, a pandas
#: frame or an Arrow table.
Split = Callable[[Chunk, tuple[int, int]], tuple[Iterable[Any], Any]]
_GROUP_BYTES = 4 * CHUNK_BYTES


def read_bytes(path: PathLike, storage_options: Options = None, limit: int | None = None) -> bytes:
    """A small file's content. One of more than `limit` bytes is refused without being read."""
    file = Location.of(path, storage_options)
    with file.reading():
        if limit is not None and (size := file.fs.size(file.path) or 0) > limit:
            raise DataError(f"{file.name} has {size:,} bytes; the limit is {limit:,}.")
        return file.fs.cat_file(file.path)


def write_bytes(path: PathLike, data: bytes, storage_options: Options = None) -> None:
    """Create or replace a small file in one step."""
    file = locate_output(path, storage_options=storage_options)
    with file.writing(), replacing(file, file.sibling(f".{uuid4().hex}.draft")) as stream:
        stream.write(data)


def write_source(
    source: Source,
    function: Callable[[Chunk], tuple[Any, Any]],
    meta: Any,
    path: PathLike,
    *,
    reduce: Callable[..., Any],
    combine: Callable[[Any, Any], Any],
    storage_options: Options = None,
    partitions: Mapping[str, hive.Keys] | None = None,
    stage: str = "write",
) -> Any:
    """Write each chunk's result to `path`, in one pass, and return what else the chunks gave.

    `function` returns a pandas frame or an Arrow table with the columns of the empty one `meta`,
    and a value. The values are joined by `combine`; the result is None if there are no rows.
    """
    with Writer(source, [Output(path, meta)], reduce, storage_options, partitions) as writer:
        value = writer.write(partial(_one, function), combine, stage)
        writer.commit()
    return value


def _one(function: Callable[[Chunk], tuple[Any, Any]], chunk: Chunk, place: Any) -> tuple[Any, Any]:
    table, value = function(chunk)
    return [table], value


class Output(NamedTuple):
    path: PathLike
    empty: Any  # its results without rows; for a copy, a function that makes one
    parts: str = ".parquet"  # the ending of a folder's parts, unless its own name has one


class Writer:
    """Several outputs from one pass. None is in place before `commit`.

    `reduce` is the engine's `reduce_source`, which this layer cannot import. `partitions` has the
    folder keys of the input's files, by their names.
    """

    def __init__(
        self,
        source: Source,
        outputs: Sequence[Output],
        reduce: Callable[..., Any],
        storage_options: Options = None,
        partitions: Mapping[str, hive.Keys] | None = None,
    ) -> None:
        self._source, self._outputs, self._reduce = source, outputs, reduce
        self._partitions = partitions or {}
        self._places = [
            locate_output(output.path, source.files, storage_options, table=True)
            for output in outputs
        ]
        self._pieces: list[list[Piece]] = [[] for _ in outputs]

    def __enter__(self) -> Writer:
        keys = frozenset(name for own in self._partitions.values() for name in own)
        self._stagings = []
        with contextlib.ExitStack() as stack:
            for output, place in zip(self._outputs, self._places, strict=True):
                folder, of_parts = (
                    stack.enter_context(hidden_folder(place)),
                    is_folder_of_parts(place),
                )
                notes = None if callable(output.empty) else as_arrow(output.empty).schema.metadata
                ending = table_ending(place) or output.parts
                taken = keys if of_parts else frozenset()
                self._stagings.append(Staging(folder, ending, of_parts, taken, notes))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def write(self, split: Split, combine: Callable[[Any, Any], Any], stage: str = "write") -> Any:
        """Stage every chunk's rows, and return their values, joined by `combine`, or None."""
        task = partial(_stage, split, self._stagings)
        found = self._reduce(self._source, task, partial(_join, combine), stage)
        self._pieces, value = found or (self._pieces, None)
        return value

    @property
    def sources(self) -> set[str]:
        """What the chunks that had rows call their files."""
        return {piece.source for piece in self._pieces[0]}

    def n_rows(self, number: int) -> int:
        return sum(piece.n_rows for piece in self._pieces[number])

    def rewrite(
        self, sources: Collection[str], splits: Mapping[int, Callable[[Chunk], Any] | None]
    ) -> None:
        """Give some outputs other rows for these files: those of a function of each chunk, for
        which the files are read again, or none."""
        parts = sorted({piece.place[0] for piece in self._pieces[0] if piece.source in sources})
        again = {number: split for number, split in splits.items() if split is not None}
        new: dict[int, list[Piece]] = {}
        if parts and again:
            some = replace(self._source, parts=[self._source.parts[part] for part in parts])
            stagings = [self._stagings[number] for number in again]
            task = partial(_stage, partial(_each, list(again.values())), stagings)
            found, _ = self._reduce(some, task, partial(_join, add), "write")
            for number, pieces in zip(again, found, strict=True):
                new[number] = [p._replace(place=(parts[p.place[0]], p.place[1])) for p in pieces]
        for number in splits:
            pieces = self._pieces[number]
            emptied = [_without_rows(p) if p.source in sources else p for p in pieces]
            self._pieces[number] = sorted([*emptied, *new.get(number, ())], key=lambda p: p.place)

    def commit(self) -> None:
        """Put the outputs in place, in their order, once all of them are written in full."""

        def place(number: int) -> None:
            """The earlier outputs are placed at the last moment before this one."""
            if number >= 0:
                with self._places[number].writing():
                    self._place(number, partial(place, number - 1))

        emit("write")
        place(len(self._outputs) - 1)

    def _place(self, number: int, before: Callable[[], None]) -> None:
        output, staging = self._places[number], self._stagings[number]
        pieces = [piece for piece in self._pieces[number] if piece.n_rows]
        forms = list(dict.fromkeys(piece.form for piece in pieces or self._pieces[number][:1]))
        forms = forms or [self._empty(number)]
        if staging.of_parts:
            parts = self._finished(staging, pieces, forms)
            place_parts(output, staging, parts, self._partitions, before)
            return
        schema, draft = common_schema(forms), staging.folder / "whole"

        def groups() -> Iterator[pa.Table]:
            yield from _groups(staging, pieces, schema, even=format_of(output.name) == "zarr")
            before()  # a writer puts its output in place as soon as its rows run out

        if format_of(output.name) == "zarr":
            from dask_mom._io.writing.zarr_group import write_zarr

            write_zarr(output, draft, schema, groups(), self.n_rows(number), _group_rows(pieces))
        else:
            with replacing(output, draft) as stream:
                write_file(stream, output.name, schema, groups(), forms[0].dialect)

    def _empty(self, number: int) -> Form:
        empty = self._outputs[number].empty
        rows: Copy = self._stagings[number].copy_of(empty() if callable(empty) else empty)
        return Form.of(rows)

    def _finished(self, staging: Staging, pieces: list[Piece], forms: list[Form]) -> list[Piece]:
        """Pieces of CSV text as parts with types, which only all of them together could tell.
        An output without rows gets one part, so that it can be read."""
        if not pieces:
            name = staging.write_part(common_schema(forms), [], forms[0].dialect)
            return [Piece("", (0, 0), 0, 0, name, forms[0], finished=True)]
        if all(piece.finished for piece in pieces):
            return pieces
        source = Source(self._source.layout, [_Handed(piece) for piece in pieces], "table")
        task = partial(_finish, staging, common_schema(forms))
        return list(self._reduce(source, task, add, "write"))


def _without_rows(piece: Piece) -> Piece:
    return piece._replace(n_rows=0, n_bytes=0, name=None)


def _each(splits: list[Callable[[Chunk], Any]], chunk: Chunk, place: Any) -> tuple[Any, int]:
    return (split(chunk) for split in splits), 0


def _stage(split: Split, stagings: list[Staging], chunk: Chunk, place: Any) -> tuple[Any, Any]:
    tables, value = split(chunk, place)
    pairs = zip(stagings, tables, strict=True)
    pieces = [[staging.add(rows, chunk.source, place)] for staging, rows in pairs]
    pa.default_memory_pool().release_unused()  # or a small worker would seem short of memory
    return pieces, value


def _join(combine: Callable[[Any, Any], Any], left: Any, right: Any) -> tuple[Any, Any]:
    return list(map(_followed_by, left[0], right[0])), combine(left[1], right[1])


def _followed_by(left: list[Piece], right: list[Piece]) -> list[Piece]:
    """Equal forms become one object, which is then held and sent once."""
    forms = {piece.form: piece.form for piece in left}
    return left + [piece._replace(form=forms.get(piece.form, piece.form)) for piece in right]


@dataclass(frozen=True, repr=False)
class _Handed:
    """Hands a piece to a task of the engine."""

    piece: Piece

    def __call__(self) -> list[Chunk]:
        return [Chunk(np.empty((self.piece.n_rows, 0)), carried=self.piece)]


def _finish(staging: Staging, schema: pa.Schema, chunk: Chunk, place: Any) -> list[Piece]:
    piece = chunk.carried
    if piece.finished:
        return [piece]
    name = staging.write_part(schema, staging.read(piece, schema), None)
    return [piece._replace(name=name, finished=True)]


def _group_rows(pieces: Sequence[Piece]) -> int:
    """The rows that take about `_GROUP_BYTES`."""
    size = (1 + sum(p.n_bytes for p in pieces)) / (1 + sum(p.n_rows for p in pieces))
    return max(min(GROUP_ROWS, int(_GROUP_BYTES / size)), 1)


def _groups(
    staging: Staging, pieces: Sequence[Piece], schema: pa.Schema, even: bool
) -> Iterator[pa.Table]:
    """The pieces' rows in order, as many at a time as `_group_rows` says. Unless they are to be
    `even`, a group also ends once it takes `_GROUP_BYTES`."""
    size = _group_rows(pieces) if even else GROUP_ROWS
    held: list[pa.Table] = []
    n_rows = n_bytes = 0
    for run in (run for piece in pieces for run in staging.read(piece, schema)):
        held.append(run)
        n_rows, n_bytes = n_rows + len(run), n_bytes + run.nbytes
        while n_rows >= size or (n_bytes >= _GROUP_BYTES and not even):
            table = pa.concat_tables(held)
            yield table[:size]
            rest = table[size:]
            held, n_rows, n_bytes = (
                [rest] * bool(len(rest)),
                len(rest),
                rest.nbytes * bool(len(rest)),
            )
    if n_rows:
        yield pa.concat_tables(held)
