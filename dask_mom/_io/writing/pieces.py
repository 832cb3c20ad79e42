"""What workers write: a piece of each output for each chunk, in a hidden folder beside it."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from uuid import uuid4

import pyarrow as pa

from dask_mom._errors import DataError
from dask_mom._io.beside import beside
from dask_mom._io.columns import kind_of
from dask_mom._io.copies import Copy
from dask_mom._io.paths.location import Location
from dask_mom._io.paths.names import format_of
from dask_mom._io.writing.csv_text import as_text
from dask_mom._io.writing.destination import make_folder, remove_folder
from dask_mom._io.writing.files import write_file
from dask_mom._io.writing.forms import Form, conformed, row_bytes


class Piece(NamedTuple):
    source: str  # the file that its rows come from
    place: tuple[int, int]  # of its chunk
    n_rows: int
    n_bytes: float  # in memory
    name: str | None  # None if it has no rows
    form: Form
    finished: bool = False  # whether it is a part of a folder already, and no Arrow stream


@dataclass(frozen=True)
class Staging:
    """The hidden folder of one output."""

    folder: Location
    ending: str  # of the output, or of its parts
    of_parts: bool
    keys: frozenset[str]  # the columns that the folders of the parts are named for
    notes: dict[bytes, bytes] | None  # what pandas is told of the results' types

    def copy_of(self, rows: Any) -> Copy:
        """A `Copy`, or results as a pandas frame or an Arrow table, as this output holds them."""
        if not isinstance(rows, Copy):
            table = as_arrow(rows)
            table = table.rename_columns(beside(self.keys, table.column_names))
            rows = Copy.of_results(table.replace_schema_metadata(self.notes))
        for own in rows.schema if format_of(self.ending_name) != "parquet" else ():
            if kind_of(own.type) == "other":
                raise DataError(
                    f"Column {own.name!r} holds {own.type}, which {self.folder.name} cannot. "
                    "Write parquet."
                )
        with self.folder.writing():
            return as_text(rows) if format_of(self.ending_name) == "csv" else rows

    @property
    def ending_name(self) -> str:
        return f"part{self.ending}"

    def add(self, rows: Any, source: str, place: tuple[int, int]) -> Piece:
        copy = self.copy_of(rows)
        if not len(copy):
            return Piece(source, place, 0, 0, None, Form.of(copy))
        stored = copy.without_keys() if self.of_parts else copy
        sizes = source, place, len(copy), row_bytes(stored.table).sum()
        if self.of_parts and not copy.untyped:
            name = self.write_part(
                stored.schema, conformed(stored.table, stored.schema), copy.dialect
            )
            return Piece(*sizes, name, Form.of(copy), finished=True)
        with (
            self._creating() as (name, stream),
            pa.ipc.new_stream(stream, stored.table.schema) as writer,
        ):
            writer.write_table(stored.table)
        return Piece(*sizes, name, Form.of(stored))

    def write_part(self, schema: pa.Schema, groups: Iterable[pa.Table], dialect: Any) -> str:
        with self._creating() as (name, stream):
            write_file(stream, self.ending_name, schema, groups, dialect)
            if self.folder.local:
                stream.flush()
                os.fsync(stream.fileno())
        return name

    def read(self, piece: Piece, schema: pa.Schema) -> Iterator[pa.Table]:
        """The rows of an unfinished piece, in `schema`."""
        try:
            data = self.folder.fs.cat_file((self.folder / str(piece.name)).path)
        except FileNotFoundError:
            raise self.unshared() from None
        return conformed(pa.ipc.open_stream(data).read_all(), schema, piece.form)

    def unshared(self) -> DataError:
        return DataError(
            f"The unfinished parts of {self.folder.name} cannot be found. Every worker must see "
            "the output's folder, and only one run at a time may write it."
        )

    @contextlib.contextmanager
    def _creating(self) -> Iterator[tuple[str, Any]]:
        """A fresh name on every attempt: a task that runs twice cannot spoil a piece in use."""
        folder, name = self.folder, uuid4().hex
        with folder.writing():
            if folder.local and not os.path.isdir(folder.path):
                raise self.unshared()
            with folder.fs.open((folder / name).path, "wb") as stream:
                yield name, stream


def as_arrow(frame: Any) -> pa.Table:
    if isinstance(frame, pa.Table):
        return frame
    return pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)


@contextlib.contextmanager
def hidden_folder(output: Location) -> Iterator[Location]:
    """A fresh one beside `output`. It replaces any that a killed run left for the same output."""
    parent, name = output.sibling(f".{uuid4().hex}.pieces").path.rsplit("/", 1)
    name = name.replace("=", "%")  # with an equals sign, readers would take it for a partition
    folder, fs = replace(output, path=f"{parent}/{name}"), output.fs
    earlier = re.compile(re.escape(name.rsplit(".", 2)[0]) + r"\.[0-9a-f]{32}\.pieces")
    with output.writing():
        make_folder(output, folder.path)
        # A marker, so that storage that takes no writes fails before the pass, not after it.
        fs.pipe_file((folder / "started").path, b"")
    try:
        with contextlib.suppress(OSError):
            for other in fs.ls(parent or "/", detail=False):
                if earlier.fullmatch(os.path.basename(other)) and not other.endswith(name):
                    remove_folder(replace(output, path=other))
        yield folder
    finally:
        for _ in range(3):  # after a failure, a task that still runs may add a piece meanwhile
            with contextlib.suppress(Exception):  # must not hide the failure that led here
                remove_folder(folder)
                break
