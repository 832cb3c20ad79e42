"""A CSV file's cells as text, which Arrow splits a block at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from dask_mom._errors import DataError
from dask_mom._io.csv.cells import CsvOptions, option
from dask_mom._io.csv.header import DAMAGE, Header, open_text, wrong_encoding

# Arrow reads some tens of blocks ahead, so they start small, but a block must hold whole rows.
_BLOCK_BYTES = (2**20, 2**22, 2**24, 2**26)
_BLANK = r"^\s*$"
_TAIL_BYTES = 2**16


def text_blocks(header: Header, options: CsvOptions) -> Any:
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
        check_utf8=False,  # checked apart, to tell a wrong encoding from the parser's errors
    )
    last_cell = None
    with open_text(location) as stream, location.reading(*DAMAGE):
        try:
            for block in csv.open_csv(stream, reading, parsing, as_text):
                _check_utf8(block, header, options)
                last_cell = block.columns[-1][-1].as_py() if len(block) else last_cell
                yield block
        except UnicodeError:
            raise wrong_encoding(location, options) from None
        except pa.ArrowInvalid:  # any cell is text, so only the shape of a row can be at fault
            raise (_uneven_row(uneven[0], header) if uneven else _RowTooLong()) from None
        _refuse_open_quote(last_cell or "", header)
        location.check_unchanged()


def _check_utf8(block: pa.RecordBatch, header: Header, options: CsvOptions) -> None:
    try:
        block.validate(full=True)
    except pa.ArrowInvalid:
        raise wrong_encoding(header.location, options) from None


def _without_empty_rows(block: pa.RecordBatch) -> pa.RecordBatch:
    empty = pc.match_substring_regex(block.column(0), _BLANK).fill_null(True)
    for j in range(1, block.num_columns):
        if not empty.true_count:
            return block
        empty = pc.and_(empty, pc.match_substring_regex(block.column(j), _BLANK).fill_null(True))
    return block.filter(pc.invert(empty))


def _refuse_open_quote(last_cell: str, header: Header) -> None:
    """Arrow lets a quote that is never closed take the rest of the file into one cell.

    A cell with a line break is quoted, so the file must end in a quote that is not doubled.
    """
    if "\n" not in last_cell and "\r" not in last_cell:
        return
    end = _tail(header).replace(b"\0", b"").rstrip(f" \t\r\n{header.sep}".encode())  # NUL: UTF-16
    if (len(end) - len(end.rstrip(b'"'))) % 2 == 0:
        raise DataError(
            f"{header.location.name} has a quote that is never closed, at "
            f"{last_cell.splitlines()[0][:60]!r}."
        )


def _tail(header: Header) -> bytes:
    tail = b""
    with open_text(header.location) as stream:
        if stream.seekable():
            stream.seek(max(0, stream.size() - _TAIL_BYTES))
        while data := stream.read(_BLOCK_BYTES[-2]):
            tail = tail[-_TAIL_BYTES:] + data
    return tail[-_TAIL_BYTES:]


def _uneven_row(row: Any, header: Header) -> DataError:
    return DataError(
        f"{header.location.name} has {row.actual_columns} cells instead of {row.expected_columns} "
        f"in row {row.number}: {row.text[:80]!r}. The file may be cut short or end in a note, or a "
        f"cell may hold an unquoted {header.sep!r}. See also {option('sep')} and "
        f"{option('skip_rows')}."
    )
