"""Outputs that appear whole or not at all.

Workers put each chunk's result in a hidden folder beside the output. The driver joins those pieces
in order, a few at a time, and puts the whole in place in one step.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import pyarrow as pa

from dask_mom._errors import DataError
from dask_mom._io.destination import GROUP_ROWS, locate_output, make_folder, replacing, table_format
from dask_mom._io.location import Location, PathLike
from dask_mom._io.source import Source
from dask_mom._schema.chunk import Chunk

Options = Mapping[str, Any] | None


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
    output = locate_output(path, source.files, storage_options, table=True)
    with _staging(output) as folder:
        task = partial(_stage, function, folder)
        staged = reduce(source, task, partial(_join, combine), stage) or _Staged([], [], 0, None)
        schemas = [_as_arrow(meta).schema, *staged.schemas]
        widened = [pa.schema(map(_wide_codes, schema), schema.metadata) for schema in schemas]
        schema = pa.unify_schemas(widened, promote_options="permissive")
        with output.writing():
            groups = _groups(folder, staged.pieces, schema)
            _writer(output)(output, folder / "whole", schema, groups, staged.n_rows)
    return staged.value


def _writer(output: Location) -> Callable[..., None]:
    if table_format(output) == "zarr":
        from dask_mom._io.write_zarr import write_zarr

        return write_zarr
    from dask_mom._io.write_files import write_csv, write_parquet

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
        with contextlib.suppress(Exception):  # must not hide the failure that led here
            fs.rm(folder.path, recursive=True)


class _Staged(NamedTuple):
    pieces: list[str]
    schemas: list[pa.Schema]  # a column of Python objects shows its type only where it has values
    n_rows: int
    value: Any


def _stage(
    function: Callable[[Chunk], tuple[Any, Any]], folder: Location, chunk: Chunk, place: Any
) -> _Staged:
    frame, value = function(chunk)
    if not len(frame):
        return _Staged([], [], 0, value)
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
    return _Staged([name], [table.schema], len(table), value)


def _join(combine: Callable[[Any, Any], Any], left: _Staged, right: _Staged) -> _Staged:
    schemas = left.schemas + [schema for schema in right.schemas if schema not in left.schemas]
    value = combine(left.value, right.value)
    return _Staged(left.pieces + right.pieces, schemas, left.n_rows + right.n_rows, value)


def _as_arrow(frame: Any) -> pa.Table:
    if isinstance(frame, pa.Table):
        return frame
    return pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)


def _wide_codes(field: pa.Field) -> pa.Field:
    """Each piece's few levels may add up to more than its narrow codes can count."""
    coded = pa.types.is_dictionary(field.type)
    return field.with_type(pa.dictionary(pa.int32(), field.type.value_type)) if coded else field


def _groups(folder: Location, pieces: Sequence[str], schema: pa.Schema) -> Iterator[pa.Table]:
    """The pieces' rows in order, `GROUP_ROWS` at a time."""
    held = schema.empty_table()
    for name in pieces:
        try:
            data = folder.fs.cat_file((folder / name).path)
        except FileNotFoundError:
            raise DataError(_unshared(folder)) from None
        held = pa.concat_tables([held, pa.ipc.open_stream(data).read_all().cast(schema)])
        while len(held) >= GROUP_ROWS:
            yield held[:GROUP_ROWS]
            held = held[GROUP_ROWS:]
    if len(held):
        yield held


def _unshared(folder: Location) -> str:
    return (
        f"The unfinished parts of {folder.name} cannot be found. Every worker must see the "
        "output's folder, and only one run at a time may write it."
    )
