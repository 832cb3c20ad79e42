"""CSV files, streamed: Arrow splits the cells, and each column is parsed as one type throughout."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from dask_mom._io.columns import LEVELS, to_floats
from dask_mom._io.csv.blocks import text_blocks
from dask_mom._io.csv.cells import (
    TIME,
    CsvOptions,
    convert,
    infer,
    long_integers,
    tidy,
    warn_of_lost_labels,
    warn_of_merged_numbers,
)
from dask_mom._io.csv.header import UNNAMED, Header, first_cells, read_header
from dask_mom._io.csv.swallowed import swallowed_cells
from dask_mom._io.csv.words import convert_around_words, usual_type
from dask_mom._io.notify import warn_user
from dask_mom._io.paths import hive
from dask_mom._io.paths.listing import Listing
from dask_mom._io.paths.location import for_each
from dask_mom._io.plan import Request, require
from dask_mom._io.source import CHUNK_BYTES
from dask_mom._io.spelling import aligned, spelled
from dask_mom._io.storage import Batch, Storage, Types
from dask_mom._schema.chunk import Swallowed

_ID = pa.large_string()  # text in which NA is a name like any other


class CsvStorage(Storage):
    named = True
    tolerant = False  # as in `CsvFile`

    def __init__(self, listing: Listing, options: Mapping[str, Any]) -> None:
        self._options = CsvOptions.of(options)
        headers = for_each(partial(read_header, options=self._options), listing.files)
        spellings = aligned(header.names for header in headers)
        self._headers = [replace(h, names=own) for h, own in zip(headers, spellings, strict=True)]
        stored = dict.fromkeys(name for own in spellings for name in own)
        self._keys, keys = listing.keys, hive.key_types(listing.keys)
        self._key_types = {name: dtype for name, dtype in keys.items() if name not in stored}
        names, aside = [*stored, *self._key_types], listing.outer_keys - set(stored)
        aside.update(name for name in stored if name.startswith(UNNAMED))
        self.names = [name for name in names if name not in aside]
        self.hidden = [name for name in names if name in aside]
        self._text = spelled(self._options.text_columns, names)
        require(self._text, names, listing.files[0].name)

    def types(self, names: Sequence[str], request: Request) -> dict[str, pa.DataType]:
        for header, keys in zip(self._headers, self._keys, strict=True):
            require(names, [*header.names, *keys], header.location.name)
        given = self._key_types | dict.fromkeys([*self._text, *request.labels], LEVELS)
        if request.id_column in self._text and request.id_column not in request.modelled:
            given[request.id_column] = _ID
        if request.like is not None:
            given |= dict.fromkeys(request.like.timestamps, TIME)
        found = {
            name: _for_role(name, cells, self._options, request)
            for name, cells in self._first_cells([name for name in names if name not in given])
        }
        return {name: given.get(name) or found[name] for name in names}

    def seeming_types(self) -> dict[str, pa.DataType]:
        """What most of the first rows of the first file hold, in the columns that have values."""
        found = {}
        for name, cells in first_cells(self._headers[0], self._options).items():
            values = tidy(cells, self._options).drop_null()
            if len(values) and name not in self._text:
                found[name] = usual_type(values, self._options)
        return found

    def _first_cells(self, names: list[str]) -> Iterator[tuple[str, pa.Array]]:
        """Each column's cells in the first block in which it has values; else in the last."""
        left = dict.fromkeys(names, pa.nulls(0, pa.string()))
        blocks = (block for header in self._headers for block in text_blocks(header, self._options))
        while left and (block := next(blocks, None)) is not None:
            for name in list(left):
                left[name] = block[name]
                if tidy(block[name], self._options).null_count < len(block):
                    yield name, left.pop(name)
        blocks.close()
        yield from left.items()

    def units(self, types: Types, numeric: Sequence[str], step: int) -> list[CsvFile]:
        features = frozenset(numeric)
        return [
            CsvFile(header, keys, types, self._options, step, self.tolerant, features=features)
            for header, keys in zip(self._headers, self._keys, strict=True)
        ]


def _for_role(name: str, cells: pa.Array, options: CsvOptions, request: Request) -> pa.DataType:
    """Whole numbers are read as floats, since a decimal may come in the very last row.

    IDs and classes are labels, which keep their spelling, and long numbers keep their digits
    unless a model computes with them.
    """
    values = tidy(cells, options).drop_null()
    dtype = infer(values, options) if len(values) else pa.float64()
    if name in (request.id_column, request.cluster) and name not in request.modelled:
        text = pa.string() if name == request.cluster else _ID
        return dtype if dtype == pa.int64() else text
    if name == request.target and request.classes:
        return dtype
    if dtype != TIME and (name == request.id_column or name not in request.modelled):
        exact = long_integers(values, options)
        if exact == pa.int64() or (exact and name not in request.modelled):
            return exact
    numeric = name in request.reserved or (request.like is not None and name in request.modelled)
    if numeric and dtype == pa.string() and usual_type(values, options) == pa.bool_():
        return pa.bool_()
    if dtype == pa.int64() or (numeric and dtype == pa.string()):
        return pa.float64()
    return dtype


@dataclass(frozen=True, repr=False)
class CsvFile:
    header: Header
    keys: hive.Keys
    types: Types
    options: CsvOptions
    step: int
    tolerant: bool = False  # whether a word among numbers or times is read as infinity
    carries: bool = False  # whether a batch carries the text of all its cells, as an Arrow table
    features: frozenset[str] = frozenset()  # the numeric ones, where they are known
    first_row: int = 0
    n_rows: None = None

    @property
    def source(self) -> str:
        return self.header.location.name

    def batches(self) -> Iterator[Batch]:
        columns: list[dict[str, pa.Array]] = []
        cells: list[pa.RecordBatch] = []
        swallowed: list[Swallowed] = []
        done = start = n_bytes = 0
        for block in text_blocks(self.header, self.options):
            columns.append({name: self._column(block, name, done) for name in self.types})
            cells += [block] * self.carries
            swallowed += swallowed_cells(block, self.header.sep, done)
            text = (own for own in columns[-1].values() if not pa.types.is_primitive(own.type))
            n_bytes += sum(own.nbytes for own in text) + block.nbytes * self.carries
            done += len(block)
            if done - start >= self.step or n_bytes >= CHUNK_BYTES:
                yield self._batch(done - start, columns, cells, swallowed)
                columns, cells, swallowed, start, n_bytes = [], [], [], done, 0
        if done > start:
            yield self._batch(done - start, columns, cells, swallowed)

    def _batch(
        self,
        n_rows: int,
        columns: list[dict[str, pa.Array]],
        cells: list[pa.RecordBatch],
        swallowed: list[Swallowed],
    ) -> Batch:
        def read(name: str) -> pa.ChunkedArray:
            runs = [block[name] for block in columns]
            mixed = len({run.type for run in runs}) > 1  # a block with a word holds floats
            return pa.chunked_array([to_floats(run, name) for run in runs] if mixed else runs)

        for row, name, n_lines in swallowed[:1]:
            warn_user(
                f"Column {name!r} of {self.source} has a quoted cell, in data row {row + 1}, with "
                f"{n_lines:,} lines that look like rows. Look for a stray quote there."
            )
        carried = pa.Table.from_batches(cells) if self.carries else None
        return Batch(n_rows, read, carried=carried, swallowed=tuple(swallowed))

    def _column(self, block: pa.RecordBatch, name: str, done: int) -> pa.Array:
        dtype = self.types[name]
        if block.schema.get_field_index(name) < 0:
            return hive.key_column(self.keys[name], dtype, len(block))
        if dtype == _ID:
            return tidy(block[name], self.options.keeping_labels()).cast(dtype)
        warn_of_lost_labels(block[name], dtype, self.options, name)
        tolerant = self.tolerant and dtype in (pa.float64(), pa.bool_(), TIME)
        parse = convert_around_words if tolerant else convert
        column = parse(block[name], dtype, self.options, name, self.source, done)
        if dtype == pa.float64() and name not in self.features:
            warn_of_merged_numbers(block[name], column, name, self.source)
        return column
