"""One row group of a parquet file, read with pyarrow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dask_mom._errors import DataError
from dask_mom._io.columns import is_text
from dask_mom._io.parquet.footers import DAMAGE, Footer, Metadata, open_parquet
from dask_mom._io.paths import hive
from dask_mom._io.source import CHUNK_BYTES
from dask_mom._io.storage import OVERSIZE, Batch, Types

# A huge row group is streamed through a buffer for each column, instead of being fetched whole.
_LOCAL_BUFFER, _REMOTE_BUFFERS = 2**16, 2**25
#: The encodings of text that Arrow can read straight into a dictionary; RLE marks the nulls.
_AS_DICTIONARY = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"}


def row_groups(
    footer: Footer, stored: Mapping[str, str], keys: hive.Keys, types: Types, step: int
) -> list[RowGroup]:
    """All of a file's, even empty ones. A column that is not `stored` is a key, or else null."""
    text = [name for name in stored if is_text(types[name])]
    constants = {name: (keys.get(name), types[name]) for name in types if name not in stored}
    starts = accumulate(footer.sizes, initial=0)
    return [
        RowGroup(footer.metadata, number, start, size, stored, text, constants, step)
        for number, (size, start) in enumerate(zip(footer.sizes, starts, strict=False))
    ]


@dataclass(frozen=True, repr=False)
class RowGroup:
    footer: Metadata
    number: int
    first_row: int
    n_rows: int
    stored: Mapping[str, str]  # each name, and the file's spelling of it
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
                n_bytes = sum(
                    leaf.total_uncompressed_size
                    for leaf in self._leaves().values()
                    if leaf.physical_type == "BYTE_ARRAY" or leaf.num_values > self.n_rows
                )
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
        metadata = self.footer.load()
        if self.number >= metadata.num_row_groups or (
            metadata.row_group(self.number).num_rows != self.n_rows
        ):
            raise self.footer.location.changed()
        return metadata

    def _leaves(self) -> dict[str, pq.ColumnChunkMetaData]:
        """The metadata of each column that is read, or of each leaf of a nested one."""
        group, names = self._file_metadata().row_group(self.number), set(self.stored.values())
        leaves = {leaf.path_in_schema: leaf for leaf in map(group.column, range(group.num_columns))}
        return {n: leaf for n, leaf in leaves.items() if n in names or n.split(".")[0] in names}

    def _dictionaries(self) -> list[str]:
        """A large dictionary would gather all the row group's distinct text, piece by piece."""
        text = {self.stored[name] for name in self.text}
        return [
            name
            for name, leaf in (self._leaves() if text else {}).items()
            if name in text
            and leaf.total_uncompressed_size <= CHUNK_BYTES
            and _AS_DICTIONARY.issuperset(leaf.encodings)
        ]

    def _open(self, stream: Any, pre_buffer: bool = False, buffer_size: int = 0) -> pq.ParquetFile:
        return open_parquet(
            stream,
            metadata=self._file_metadata(),
            read_dictionary=self._dictionaries(),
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
