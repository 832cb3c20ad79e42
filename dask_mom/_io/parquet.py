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
from dask_mom._io import hive
from dask_mom._io.columns import is_text, kind_of
from dask_mom._io.listing import Listing, for_each
from dask_mom._io.location import Location
from dask_mom._io.plan import Request, refuse_repeats, require
from dask_mom._io.storage import OVERSIZE, Batch, Types

_DAMAGE = (pa.ArrowException, OSError)
_UNNAMED_INDEX = ("__index_level_", "__null_dask_index__")
# A huge row group is streamed through a buffer for each column, instead of being fetched whole.
_LOCAL_BUFFER, _REMOTE_BUFFERS = 2**16, 2**25


@dataclass(frozen=True)
class _File:
    """What the driver keeps of a footer."""

    location: Location
    types: dict[str, pa.DataType]
    index: list[str]
    sizes: list[int]


class ParquetStorage:
    named = True

    def __init__(self, listing: Listing) -> None:
        self._files = for_each(_describe, listing.files)
        self._keys = listing.keys
        self._key_types = hive.key_types(listing.keys)
        self._stamp = uuid4().hex
        names = dict.fromkeys(name for file in self._files for name in file.types)
        index = {name for file in self._files for name in file.index}
        self.names = [name for name in names | self._key_types if name not in index]
        self.hidden = [n for n in names if n in index and not n.startswith(_UNNAMED_INDEX)]

    def types(self, names: Sequence[str], request: Request) -> dict[str, pa.DataType]:
        found: dict[str, dict[pa.DataType, list[_File]]] = {name: {} for name in names}
        for file, keys in zip(self._files, self._keys, strict=True):
            own = {name: self._key_types[name] for name in keys} | file.types
            if not any(file.sizes) and len(self._files) > 1:
                continue
            require(names, list(own), file.location.name)
            for name in names:
                found[name].setdefault(own[name], []).append(file)
        return {name: _widen(name, files) for name, files in found.items()}

    def units(self, types: Types, numeric: Sequence[str], step: int) -> list[RowGroup]:
        units = []
        text = [name for name, dtype in types.items() if is_text(dtype)]
        everything = list(types)
        for file, keys in zip(self._files, self._keys, strict=True):
            folders = {n: (keys[n], types[n]) for n in keys if n in types and n not in file.types}
            stored = [name for name in types if name not in folders] if folders else everything
            footer, first = _Footer(file.location, self._stamp), 0
            for number, size in enumerate(file.sizes):
                if size:
                    units.append(RowGroup(footer, number, first, size, stored, text, folders, step))
                first += size
        return units


def _describe(location: Location) -> _File:
    with location.open() as stream, location.reading(*_DAMAGE):
        file = pq.ParquetFile(stream)
        schema, metadata = file.schema_arrow, file.metadata
        sizes = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
    refuse_repeats(schema.names, location.name)
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    types = dict(zip(schema.names, schema.types, strict=True))
    return _File(location, types, [name for name in index if isinstance(name, str)], sizes)


def _widen(name: str, files: dict[pa.DataType, list[_File]]) -> pa.DataType:
    """One type for a column that files store differently. An all-null column has no say."""
    common = _common(list(files))
    if common is None:
        filled = {
            dtype: holder
            for dtype, group in files.items()
            if (holder := next((file for file in group if _has_values(file, name)), None))
        }
        common = _common(list(filled))
        if common is None:
            where = ", but ".join(f"{t} in {file.location.name}" for t, file in filled.items())
            raise DataError(f"Column {name!r} is {where}. Give it one type in all files.")
    return common


def _common(dtypes: list[pa.DataType]) -> pa.DataType | None:
    dtypes = [dtype for dtype in dtypes if not pa.types.is_null(dtype)]
    if len(dtypes) <= 1:
        return dtypes[0] if dtypes else pa.null()
    kinds = set(map(kind_of, dtypes))
    if kinds <= {"text", "levels"}:
        return pa.dictionary(pa.int32(), pa.string()) if "levels" in kinds else pa.large_string()
    if kinds <= {"number", "float32"}:
        return pa.int64() if all(map(pa.types.is_integer, dtypes)) else pa.float64()
    if all(pa.types.is_timestamp(dtype) or pa.types.is_date(dtype) for dtype in dtypes):
        return pa.timestamp("us")
    return pa.duration("us") if all(map(pa.types.is_duration, dtypes)) else None


def _has_values(file: _File, name: str) -> bool:
    if name not in file.types:
        return True
    with file.location.open() as stream, file.location.reading(*_DAMAGE):
        batches = pq.ParquetFile(stream, pre_buffer=False).iter_batches(columns=[name])
        return any(batch[0].null_count < len(batch) for batch in batches)


@dataclass(frozen=True, eq=False)
class _Footer:
    """Names a file's metadata as of one `read_table` call, so a rewritten file is read afresh."""

    location: Location
    stamp: str

    def __hash__(self) -> int:
        return hash((self.location.path, self.stamp))

    def __eq__(self, other: Any) -> bool:
        return (self.location.path, self.stamp) == (other.location.path, other.stamp)


@lru_cache(maxsize=4)
def _metadata(footer: _Footer) -> pq.FileMetaData:
    """A footer grows with its file: parsing it for each row group would take quadratic time."""
    with footer.location.open() as stream:
        return pq.ParquetFile(stream).metadata


@dataclass(frozen=True, repr=False)
class RowGroup:
    footer: _Footer
    number: int
    first_row: int
    n_rows: int
    stored: list[str]
    text: list[str]  # read as dictionaries, which is how parquet stores them
    folders: dict[str, tuple[str | None, pa.DataType]]
    step: int

    @property
    def source(self) -> str:
        return self.footer.location.name

    def batches(self) -> Iterator[Batch]:
        location = self.footer.location
        with location.open() as stream, location.reading(*_DAMAGE):
            if self.n_rows > OVERSIZE * self.step:
                yield from self._pieces(stream)
            elif location.local:
                # A column at a time is copied while it is in the CPU's cache, and Arrow's
                # allocator never holds more than that one.
                yield self._batch(self.n_rows, partial(self._column, self._open(stream)))
            else:
                file = self._open(stream, pre_buffer=True)
                table = file.read_row_group(self.number, self.stored, use_threads=False)
                yield self._batch(self.n_rows, table.column)

    def _open(self, stream: Any, pre_buffer: bool = False, buffer_size: int = 0) -> pq.ParquetFile:
        metadata = _metadata(self.footer)
        if self.number >= metadata.num_row_groups or (
            metadata.row_group(self.number).num_rows != self.n_rows
        ):
            raise DataError(f"{self.source} has changed since read_table was called.")
        return pq.ParquetFile(
            stream,
            metadata=metadata,
            read_dictionary=[name for name in self.text if name not in self.folders],
            pre_buffer=pre_buffer,
            buffer_size=buffer_size,
            page_checksum_verification=True,
        )

    def _column(self, file: pq.ParquetFile, name: str) -> pa.ChunkedArray:
        with self.footer.location.reading(*_DAMAGE):
            column = file.read_row_group(self.number, [name], use_threads=False).column(name)
        if len(column) != self.n_rows:
            raise DataError(f"{self.source} is damaged: column {name!r} has lost rows.")
        return column

    def _pieces(self, stream: Any) -> Iterator[Batch]:
        remote_buffer = max(_LOCAL_BUFFER, _REMOTE_BUFFERS // max(len(self.stored), 1))
        local = self.footer.location.local
        file = self._open(stream, buffer_size=_LOCAL_BUFFER if local else remote_buffer)
        size = -(-self.n_rows // round(self.n_rows / self.step))
        for piece in file.iter_batches(size, [self.number], self.stored, use_threads=False):
            yield self._batch(piece.num_rows, piece.column)
            del piece  # before the next one is decoded

    def _batch(self, n_rows: int, stored: Any) -> Batch:
        def read(name: str) -> Any:
            folder = self.folders.get(name)
            return stored(name) if folder is None else hive.key_column(*folder, n_rows)

        return Batch(n_rows, read)
