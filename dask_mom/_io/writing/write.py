"""Outputs that appear whole or not at all.

Workers put each chunk's result in a hidden folder beside the output. The driver joins those pieces
in order, a few at a time, and puts the whole in place in one step.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import pyarrow as pa

from dask_mom._errors import DataError
from dask_mom._io.columns import kind_of
from dask_mom._io.paths.location import Location, PathLike
from dask_mom._io.source import Source
from dask_mom._io.writing.destination import (
    GROUP_ROWS,
    locate_output,
    make_folder,
    replacing,
    table_format,
)
from dask_mom._schema.chunk import Chunk

Options = Mapping[str, Any] | None
_GROUP_VALUES = 2**22  # 32 MB of numbers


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
    stage: str = "write",
) -> Any:
    """Write each chunk's result to `path`, in one pass, and return what else the chunks gave.

    `function` returns a pandas frame or an Arrow table with the columns of the empty one `meta`,
    and a value. The values are joined by `combine`; the result is None if there are no rows.
    `reduce` is the engine's `reduce_source`, which this layer cannot import.
    """
    options = {"combine": combine, "storage_options": storage_options, "stage": stage}
    return write_outputs(source, partial(_one, function), [(path, meta)], reduce=reduce, **options)  # type: ignore[arg-type]


def write_outputs(
    source: Source,
    function: Callable[[Chunk, tuple[int, int]], tuple[Iterable[Any], Any]],
    outputs: Sequence[tuple[PathLike, Any]],
    *,
    reduce: Callable[..., Any],
    combine: Callable[[Any, Any], Any],
    storage_options: Options = None,
    stage: str = "write",
) -> Any:
    """`write_source` for several (path, meta) at once; `function` gives a table for each.

    None is put in place until all are written, and then they follow one another in this order.
    """
    places = [locate_output(path, source.files, storage_options, table=True) for path, _ in outputs]
    with contextlib.ExitStack() as stack:
        folders = [stack.enter_context(_staging(output)) for output in places]
        found = reduce(
            source, partial(_stage_all, function, folders), partial(_join, combine), stage
        )
        staged, value = found or ([_Staged([], [], 0)] * len(outputs), None)

        def write(number: int) -> None:
            output, folder, own = places[number], folders[number], staged[number]
            schema = _common_schema([_as_arrow(outputs[number][1]).schema, *own.schemas], output)

            def groups() -> Iterator[pa.Table]:
                yield from _groups(folder, own.pieces, schema, table_format(output) == "zarr")
                if number:  # a writer puts its output in place as soon as its rows run out
                    write(number - 1)

            with output.writing():
                _writer(output)(output, folder / "whole", schema, groups(), own.n_rows)

        write(len(outputs) - 1)
    return value


def _one(function: Callable[[Chunk], tuple[Any, Any]], chunk: Chunk, place: Any) -> tuple[Any, Any]:
    table, value = function(chunk)
    return [table], value


def _common_schema(schemas: list[pa.Schema], output: Location) -> pa.Schema:
    """Every column that any piece has. One that is of several kinds becomes text."""
    found: dict[str, list[pa.Field]] = {}
    for field in (field for schema in schemas for field in schema):
        found.setdefault(field.name, []).append(_wide_codes(field).with_nullable(True))
    fields, metadata = [], schemas[0].metadata
    for name, own in found.items():
        try:
            alone = [pa.schema([field]) for field in own]
            fields.append(pa.unify_schemas(alone, promote_options="permissive").field(0))
        except pa.ArrowException:
            fields.append(pa.field(name, pa.large_string()))
            metadata = None  # it would tell pandas of the wrong type
        if kind_of(fields[-1].type) == "other" and table_format(output) != "parquet":
            raise DataError(
                f"Column {name!r} holds {fields[-1].type}, which {output.name} cannot. "
                "Write parquet."
            )
    return pa.schema(fields, metadata)


def _writer(output: Location) -> Callable[..., None]:
    if table_format(output) == "zarr":
        from dask_mom._io.writing.zarr_group import write_zarr

        return write_zarr
    from dask_mom._io.writing.files import write_csv, write_parquet

    return write_csv if table_format(output) == "csv" else write_parquet


@contextlib.contextmanager
def _staging(output: Location) -> Iterator[Location]:
    """A fresh hidden folder. It replaces any that a killed run left for the same output."""
    folder, fs = output.sibling(f".{uuid4().hex}.pieces"), output.fs
    parent, name = folder.path.rsplit("/", 1)
    earlier = re.compile(re.escape(name.rsplit(".", 2)[0]) + r"\.[0-9a-f]{32}\.pieces")
    with output.writing():
        make_folder(output, folder.path)
        # A marker, so that storage that takes no writes fails before the pass, not after it.
        fs.pipe_file((folder / "started").path, b"")
    try:
        with contextlib.suppress(OSError):
            for other in fs.ls(parent or "/", detail=False):
                if earlier.fullmatch(os.path.basename(other)) and not other.endswith(name):
                    fs.rm(other, recursive=True)
        yield folder
    finally:
        for _ in range(3):  # after a failure, a task that still runs may add a piece meanwhile
            with contextlib.suppress(Exception):  # must not hide the failure that led here
                fs.rm(folder.path, recursive=True)
                break


class _Staged(NamedTuple):
    pieces: list[str]
    schemas: list[pa.Schema]  # a column of Python objects shows its type only where it has values
    n_rows: int


def _stage_all(
    function: Callable[..., Any], folders: list[Location], chunk: Chunk, place: Any
) -> tuple[list[_Staged], Any]:
    frames, value = function(chunk, place)
    return list(map(_stage, frames, folders)), value


def _stage(frame: Any, folder: Location) -> _Staged:
    if not len(frame):
        return _Staged([], [frame.schema] if isinstance(frame, pa.Table) else [], 0)
    # A fresh name on every attempt: a task that runs twice cannot spoil a piece that is in use.
    table, name = _as_arrow(frame), uuid4().hex
    with folder.writing():
        if folder.local and not os.path.isdir(folder.path):
            raise DataError(_unshared(folder))
        with (
            folder.fs.open((folder / name).path, "wb") as stream,
            pa.ipc.new_stream(stream, table.schema) as writer,
        ):
            writer.write_table(table)
    return _Staged([name], [table.schema], len(table))


def _join(combine: Callable[[Any, Any], Any], left: Any, right: Any) -> tuple[list[_Staged], Any]:
    return list(map(_followed_by, left[0], right[0])), combine(left[1], right[1])


def _followed_by(left: _Staged, right: _Staged) -> _Staged:
    schemas = left.schemas + [schema for schema in right.schemas if schema not in left.schemas]
    return _Staged(left.pieces + right.pieces, schemas, left.n_rows + right.n_rows)


def _as_arrow(frame: Any) -> pa.Table:
    if isinstance(frame, pa.Table):
        return frame
    return pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)


def _wide_codes(field: pa.Field) -> pa.Field:
    """Each piece's few levels may add up to more than its narrow codes can count."""
    coded = pa.types.is_dictionary(field.type)
    return field.with_type(pa.dictionary(pa.int32(), field.type.value_type)) if coded else field


def _groups(
    folder: Location, pieces: Sequence[str], schema: pa.Schema, even: bool
) -> Iterator[pa.Table]:
    """The pieces' rows in order, `GROUP_ROWS` at a time, or fewer if wide and not `even`."""
    size = GROUP_ROWS if even else min(GROUP_ROWS, max(_GROUP_VALUES // len(schema), 1))
    held = schema.empty_table()
    for name in pieces:
        try:
            data = folder.fs.cat_file((folder / name).path)
        except FileNotFoundError:
            raise DataError(_unshared(folder)) from None
        piece = pa.ipc.open_stream(data).read_all()
        own = dict(zip(piece.column_names, piece.columns, strict=True))
        columns = [own[f.name] if f.name in own else pa.nulls(len(piece), f.type) for f in schema]
        held = pa.concat_tables([held, pa.table(columns, schema.names).cast(schema)])
        while len(held) >= size:
            yield held[:size]
            held = held[size:]
    if len(held):
        yield held


def _unshared(folder: Location) -> str:
    return (
        f"The unfinished parts of {folder.name} cannot be found. Every worker must see the "
        "output's folder, and only one run at a time may write it."
    )
