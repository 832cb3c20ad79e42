"""CSV files, streamed: Arrow splits the cells, and each column is parsed as one type throughout."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from dask_mom._errors import DataError
from dask_mom._io.columns import LEVELS, to_floats
from dask_mom._io.csv.cells import (
    TIME,
    CsvOptions,
    convert,
    infer,
    option,
    tidy,
    warn_of_lost_labels,
)
from dask_mom._io.csv.header import DAMAGE, UNNAMED, Header, open_text, read_header, wrong_encoding
from dask_mom._io.csv.swallowed import swallowed_cells
from dask_mom._io.csv.words import convert_around_words
from dask_mom._io.notify import warn_user
from dask_mom._io.paths import hive
from dask_mom._io.paths.listing import Listing
from dask_mom._io.paths.location import for_each
from dask_mom._io.plan import Request, require
from dask_mom._io.source import CHUNK_BYTES
from dask_mom._io.spelling import aligned, spelled
from dask_mom._io.storage import Batch, Storage, Types
from dask_mom._schema.chunk import Swallowed

# Arrow reads some tens of blocks ahead, so they start small, but a block must hold whole rows.
_BLOCK_BYTES = (2**20, 2**22, 2**24, 2**26)
_BLANK = r"^\s*$"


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
        if request.like is not None:
            given |= dict.fromkeys(request.like.timestamps, TIME)
        found = self._infer([name for name in names if name not in given])
        return {name: given.get(name) or _for_role(name, found[name], request) for name in names}

    def _infer(self, names: list[str]) -> dict[str, pa.DataType]:
        """Each column's type, from the first block in which it has values."""
        found: dict[str, pa.DataType] = {}
        blocks = (block for header in self._headers for block in _blocks(header, self._options))
        while len(found) < len(names) and (block := next(blocks, None)) is not None:
            for name in (name for name in names if name not in found):
                cells = tidy(block[name], self._options)
                if cells.null_count < len(cells):
                    found[name] = infer(cells, self._options)
        blocks.close()
        return {name: found.get(name, pa.float64()) for name in names}

    def units(self, types: Types, numeric: Sequence[str], step: int) -> list[CsvFile]:
        return [
            CsvFile(header, keys, types, self._options, step, self.tolerant)
            for header, keys in zip(self._headers, self._keys, strict=True)
        ]


def _for_role(name: str, dtype: pa.DataType, request: Request) -> pa.DataType:
    """Whole numbers are read as floats, since a decimal may come in the very last row.

    IDs and classes are labels, which keep their spelling.
    """
    used = request.like.features if request.like else request.features or ()
    if name in (request.id_column, request.cluster) and name not in used:
        return dtype if dtype == pa.int64() else pa.string()
    if name == request.target and request.classes:
        return dtype
    numeric = name in request.reserved or (request.like is not None and name in used)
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
        for block in _blocks(self.header, self.options):
            columns.append({name: self._column(block, name, done) for name in self.types})
            cells += [block] * self.carries
            swallowed += swallowed_cells(block, self.header.sep, done)
            n_bytes += sum(own.nbytes for own in columns[-1].values()) + block.nbytes * self.carries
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
        warn_of_lost_labels(block[name], dtype, self.options, name)
        tolerant = self.tolerant and dtype in (pa.float64(), pa.bool_(), TIME)
        parse = convert_around_words if tolerant else convert
        return parse(block[name], dtype, self.options, name, self.source, done)


def _blocks(header: Header, options: CsvOptions) -> Any:
    """The file's cells as text, a block at a time, without its empty rows."""
    done = 0
    for size in _BLOCK_BYTES if header.has_rows else ():
        seen = 0
        try:
            for block in _parsed(header, options, size):
                seen += len(block)
                if seen > done:
                    yield _without_empty_rows(block[len(block) - (seen - done) :])
                    done = seen
            return
        except _RowTooLong:
            if size == _BLOCK_BYTES[-1]:
                raise DataError(
                    f"{header.location.name} has a quote that is never closed, or a row of more "
                    f"than {size >> 20} MB, after data row {done:,}."
                ) from None


class _RowTooLong(DataError):
    """For the size of block in use."""


def _parsed(header: Header, options: CsvOptions, block_size: int) -> Iterator[pa.RecordBatch]:
    location, uneven = header.location, []

    def on_uneven(row: Any) -> str:
        if not row.text.strip(f' \t"{header.sep}'):
            return "skip"
        uneven.append(row)
        return "error"

    reading = csv.ReadOptions(
        use_threads=False,
        block_size=block_size,
        skip_rows=header.n_lines,
        column_names=header.names,
        encoding=options.encoding,
    )
    parsing = csv.ParseOptions(
        delimiter=header.sep, newlines_in_values=True, invalid_row_handler=on_uneven
    )
    # A bare blank is a null and "" is empty text, as databases write them. A copy keeps both.
    as_text = csv.ConvertOptions(
        column_types=dict.fromkeys(header.names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    with open_text(location) as stream, location.reading(*DAMAGE):
        try:
            for block in csv.open_csv(stream, reading, parsing, as_text):
                _refuse_open_quote(block, header)
                yield block
            location.check_unchanged()
        except UnicodeError:
            raise wrong_encoding(location, options) from None
        except pa.ArrowInvalid as error:
            if "invalid UTF8" in str(error):
                raise wrong_encoding(location, options) from None
            if "block size" in str(error) or "larger than block" in str(error):
                raise _RowTooLong from None
            if uneven:
                raise _uneven_row(uneven[0], header) from None
            raise


def _without_empty_rows(block: pa.RecordBatch) -> pa.RecordBatch:
    empty = pc.match_substring_regex(block.column(0), _BLANK).fill_null(True)
    for j in range(1, block.num_columns):
        if not empty.true_count:
            return block
        empty = pc.and_(empty, pc.match_substring_regex(block.column(j), _BLANK).fill_null(True))
    return block.filter(pc.invert(empty))


def _refuse_open_quote(block: pa.RecordBatch, header: Header) -> None:
    """Arrow lets a quote that is never closed take the rest of the file into one cell."""
    last = block.column(block.num_columns - 1)[-1].as_py() if len(block) else ""
    lines = (last or "").splitlines()
    if len(lines) > 1 and lines[-1].count(header.sep) >= max(len(header.names) - 1, 1):
        raise DataError(
            f"{header.location.name} has a quote that is never closed, at {lines[0][:60]!r}."
        )


def _uneven_row(row: Any, header: Header) -> DataError:
    return DataError(
        f"{header.location.name} has {row.actual_columns} cells instead of {row.expected_columns} "
        f"in row {row.number}: {row.text[:80]!r}. The file may be cut short or end in a note, or a "
        f"cell may hold an unquoted {header.sep!r}. See also {option('sep')} and "
        f"{option('skip_rows')}."
    )
