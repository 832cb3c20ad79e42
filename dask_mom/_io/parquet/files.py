"""Parquet files, read with pyarrow a row group at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from dask_mom._errors import DataError
from dask_mom._io.columns import LEVELS, is_text, kind_of
from dask_mom._io.parquet.footers import DAMAGE, Footer, open_parquet, read_footer, widen
from dask_mom._io.paths import hive
from dask_mom._io.paths.listing import Listing
from dask_mom._io.paths.location import Location, for_each
from dask_mom._io.plan import Request, is_unnamed_index, require
from dask_mom._io.source import CHUNK_BYTES
from dask_mom._io.spelling import aligned
from dask_mom._io.storage import OVERSIZE, Batch, Storage, Types
from dask_mom._schema.chunk import Layout

# A huge row group is streamed through a buffer for each column, instead of being fetched whole.
_LOCAL_BUFFER, _REMOTE_BUFFERS = 2**16, 2**25


@dataclass(frozen=True)
class _File:
    footer: Footer
    stored: dict[str, str]  # from the table's spelling of a name to this file's
    keys: hive.Keys


class ParquetStorage(Storage):
    """Loose files, or those of a Delta table, whose schema then has the last word."""

    named = True

    def __init__(self, listing: Listing) -> None:
        footers = for_each(read_footer, listing.files)
        self._schema, self._stamp = listing.schema, uuid4().hex
        declared = [] if self._schema is None else self._schema.names
        spelled = aligned((list(footer.types) for footer in footers), declared)
        self._files = [
            _File(footer, dict(zip(names, footer.types, strict=True)), keys)
            for footer, names, keys in zip(footers, spelled, listing.keys, strict=True)
        ]
        self._categorical = set().union(*(footer.categorical for footer in footers))
        self._labels = self._categorical.union(*(footer.text for footer in footers))
        stored = dict.fromkeys(name for names in spelled for name in names)
        keys = dict.fromkeys(name for own in listing.keys for name in own)
        names = declared or list(stored | keys)
        aside = (listing.outer_keys - set(stored)).union(*(footer.index for footer in footers))
        aside.update(filter(is_unnamed_index, names))
        self.names = [name for name in names if name not in aside]
        self.hidden = [name for name in names if name in aside]

    def types(self, names: Sequence[str], request: Request) -> dict[str, pa.DataType]:
        if self._schema is not None:
            return self._declared_types(self._schema, names)
        like = request.like or Layout(())  # a fitted model's columns are read as they were then
        numeric = set(like.numeric)
        types = self._stored_types(names, (self._labels - numeric).union(request.labels))
        for name in self._categorical.intersection(names) - numeric:
            if kind_of(types[name]) in ("number", "float32", "time"):
                types[name] = pa.dictionary(pa.int32(), types[name])
        return types

    def _declared_types(self, schema: pa.Schema, names: Sequence[str]) -> dict[str, pa.DataType]:
        keys = self._files[0].keys if self._files else ()
        types = {name: schema.field(name).type for name in names}
        return {n: LEVELS if n in keys and is_text(dtype) else dtype for n, dtype in types.items()}

    def _stored_types(self, names: Sequence[str], labels: set[str]) -> dict[str, pa.DataType]:
        key_types = hive.key_types([file.keys for file in self._files], labels)
        found: dict[str, dict[pa.DataType, list[tuple[Footer, str]]]] = {name: {} for name in names}
        for file in self._files:
            if not any(file.footer.sizes) and len(self._files) > 1:
                continue
            require(names, [*file.stored, *file.keys], file.footer.location.name)
            for name in names:
                own = file.stored.get(name, name)
                dtype = file.footer.types[own] if name in file.stored else key_types[name]
                found[name].setdefault(dtype, []).append((file.footer, own))
        return {name: widen(name, holders) for name, holders in found.items()}

    def units(self, types: Types, numeric: Sequence[str], step: int) -> list[RowGroup]:
        units = []
        text = [name for name, dtype in types.items() if is_text(dtype)]
        stored: dict[str, str] = {}
        for file in self._files:
            own = {name: file.stored[name] for name in types if name in file.stored}
            if self._schema is not None:  # there the log's partition values count, not a file's
                own = {name: own[name] for name in own if name not in file.keys}
            stored = stored if own == stored else own  # shared, so that it is pickled once
            # A file older than one of its Delta table's columns holds nulls there.
            constants = {n: (file.keys.get(n), types[n]) for n in types if n not in stored}
            footer, first = _Metadata(file.footer.location, self._stamp), 0
            for number, size in enumerate(file.footer.sizes):
                if size:
                    unit = RowGroup(footer, number, first, size, stored, text, constants, step)
                    units.append(unit)
                first += size
        return units


@dataclass(frozen=True, eq=False)
class _Metadata:
    """Names a file's metadata as of one `read_table` call, so a rewritten file is read afresh."""

    location: Location
    stamp: str

    def __hash__(self) -> int:
        return hash((self.location.path, self.stamp))

    def __eq__(self, other: Any) -> bool:
        return (self.location.path, self.stamp) == (other.location.path, other.stamp)


@lru_cache(maxsize=4)
def _metadata(footer: _Metadata) -> pq.FileMetaData:
    """A footer grows with its file: parsing it for each row group would take quadratic time."""
    with footer.location.open() as stream:
        return open_parquet(stream).metadata


@dataclass(frozen=True, repr=False)
class RowGroup:
    footer: _Metadata
    number: int
    first_row: int
    n_rows: int
    stored: dict[str, str]  # each name, and the file's spelling of it
    text: list[str]  # read as dictionaries, which is how parquet stores them
    constants: dict[str, tuple[str | None, pa.DataType]]
    step: int

    @property
    def source(self) -> str:
        return self.footer.location.name

    def batches(self) -> Iterator[Batch]:
        location = self.footer.location
        with location.open() as stream, location.reading(*DAMAGE):
            n_bytes = self._file_metadata().row_group(self.number).total_byte_size
            if n_bytes > CHUNK_BYTES:
                n_bytes = sum(self._stored_bytes().values())
            n_chunks = max(self.n_rows / self.step, n_bytes / CHUNK_BYTES)
            if n_chunks > OVERSIZE:
                yield from self._pieces(stream, -(-self.n_rows // round(n_chunks)))
            elif location.local:
                # A column at a time is copied while it is in the CPU's cache, and Arrow's
                # allocator never holds more than that one.
                yield self._batch(self.n_rows, partial(self._column, self._open(stream)))
            else:
                file = self._open(stream, pre_buffer=True)
                names = list(self.stored.values())
                table = file.read_row_group(self.number, names, use_threads=False)
                yield self._batch(self.n_rows, table.column)

    @property
    def schema(self) -> pa.Schema:
        """The file's own, with its notes."""
        with self.footer.location.open() as stream, self.footer.location.reading(*DAMAGE):
            return open_parquet(stream, metadata=self._file_metadata()).schema_arrow

    def _file_metadata(self) -> pq.FileMetaData:
        metadata = _metadata(self.footer)
        if self.number >= metadata.num_row_groups or (
            metadata.row_group(self.number).num_rows != self.n_rows
        ):
            raise self.footer.location.changed()
        return metadata

    def _stored_bytes(self) -> dict[str, int]:
        """The uncompressed size of each column that is read, or of each leaf of a nested one."""
        group, names = self._file_metadata().row_group(self.number), set(self.stored.values())
        leaves = (group.column(j) for j in range(group.num_columns))
        sizes = {leaf.path_in_schema: leaf.total_uncompressed_size for leaf in leaves}
        return {n: size for n, size in sizes.items() if n in names or n.split(".")[0] in names}

    def _open(self, stream: Any, pre_buffer: bool = False, buffer_size: int = 0) -> pq.ParquetFile:
        # A dictionary would gather all the distinct text of the row group, from piece to piece.
        text = [self.stored[name] for name in self.text if name in self.stored]
        sizes = self._stored_bytes() if text else {}
        return open_parquet(
            stream,
            metadata=self._file_metadata(),
            read_dictionary=[name for name in text if sizes.get(name, 0) <= CHUNK_BYTES],
            pre_buffer=pre_buffer,
            buffer_size=buffer_size,
            page_checksum_verification=True,
        )

    def _column(self, file: pq.ParquetFile, name: str) -> pa.ChunkedArray:
        with self.footer.location.reading(*DAMAGE):
            column = file.read_row_group(self.number, [name], use_threads=False).column(name)
        if len(column) != self.n_rows:
            raise DataError(f"{self.source} is damaged: column {name!r} has lost rows.")
        return column

    def _pieces(self, stream: Any, size: int) -> Iterator[Batch]:
        remote_buffer = max(_LOCAL_BUFFER, _REMOTE_BUFFERS // max(len(self.stored), 1))
        local = self.footer.location.local
        file = self._open(stream, buffer_size=_LOCAL_BUFFER if local else remote_buffer)
        names = list(self.stored.values())
        for piece in file.iter_batches(size, [self.number], names, use_threads=False):
            yield self._batch(piece.num_rows, piece.column)
            del piece  # before the next one is decoded

    def _batch(self, n_rows: int, stored: Any) -> Batch:
        def read(name: str) -> Any:
            if name in self.stored:
                return stored(self.stored[name])
            return hive.key_column(*self.constants[name], n_rows)

        return Batch(n_rows, read)
