"""Rows as CSV text. A cell is quoted only where it must be, so most lines stay as they were."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_mom._io.columns import is_text
from dask_mom._io.copies import Copy, Dialect
from dask_mom._io.paths.names import endings, separator_of

_RUN_BYTES = 2**21  # of cells at a time, as making lines of them takes several copies
# What a spreadsheet would run as a formula. It takes a signed number, or a dash, for what it is.
_FORMULA = r"^([\t\r\n]|[\s\p{Z}]*[-=+@＝＋－＠])"
_NUMBER = r"\p{Sc}?[.,]?\d[\d.,'’\p{Zs}]*([eE][-+]?\d+)?[%\p{Sc}]?|(?i:inf|infinity)"
_HARMLESS = rf"^ *([-+]({_NUMBER})?|-+) *$"


def as_text(copy: Copy) -> Copy:
    """With every column as the text of its cells, or as codes for that."""
    decimal = copy.dialect.options.decimal if copy.dialect else "."

    def text(column: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_dictionary(column.type) and not is_text(column.type.value_type):
            column = column.cast(column.type.value_type)
        if pa.types.is_dictionary(column.type) or is_text(column.type):
            return column
        cells = column.cast(pa.string())
        return (
            pc.replace_substring(cells, ".", decimal)
            if pa.types.is_floating(column.type)
            else cells
        )

    names = copy.table.column_names
    table = pa.table(list(map(text, copy.table.columns)), names)
    schema = pa.schema(dict.fromkeys(names, pa.string()))
    return replace(copy, table=table, schema=schema, untyped={})


def write_csv(
    stream: Any, name: str, columns: Sequence[str], groups: Iterable[pa.Table], dialect: Dialect
) -> None:
    """Write tables of text in the `dialect`, unless the `name` calls for another separator."""
    sep = dialect.sep if dialect.usual_sep == separator_of(name) else separator_of(name)
    encoding = codecs.lookup(dialect.options.encoding).name
    encoder = codecs.getincrementalencoder(encoding)("backslashreplace")

    def append(cells: Sequence[pa.Array], start: str = "") -> None:
        """Compressed runs may follow one another, so each is compressed on its own."""
        data = _lines(cells, sep, dialect.newline)
        if encoding != "utf-8" or start:
            data = encoder.encode(start + data.to_pybytes().decode())
        if compression := endings(name)[1]:
            buffer = pa.BufferOutputStream()
            with pa.output_stream(buffer, compression=compression) as packed:
                packed.write(data)
            data = buffer.getvalue()
        stream.write(data)

    written = dict(dialect.header)
    header = [pa.array([written.get(own, own) or None], pa.string()) for own in columns]
    append(header, "\ufeff" * dialect.bom)
    for group in groups:
        size = max(len(group) * _RUN_BYTES // max(group.nbytes, 1), 1)
        for start in range(0, len(group), size):
            append([column.combine_chunks() for column in group[start : start + size].columns])


def _lines(columns: Sequence[pa.Array], sep: str, newline: str) -> pa.Buffer:
    if len(columns) == 1:  # a blank line would be no row
        columns = [columns[0].fill_null("")]
    cells = [_quoted(_inert(column), sep) for column in columns]
    lines = pc.binary_join_element_wise(*cells, sep, null_handling="replace")
    return _content(pc.binary_join_element_wise(lines, "", newline))


def _content(cells: pa.Array) -> pa.Buffer:
    """The bytes of all the cells, one after another."""
    _, offsets, data = cells.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[cells.offset, cells.offset + len(cells)]]
    return pa.py_buffer(b"") if data is None else data[int(start) : int(stop)]


def _inert(cells: pa.Array) -> pa.Array:
    """Text that would start a formula gets a leading apostrophe, by which it stays text."""
    try:
        cells.cast(pa.float64())  # far quicker than the patterns
        return cells
    except pa.ArrowInvalid:
        risky = pc.match_substring_regex(cells, _FORMULA)
    if not risky.true_count:
        return cells
    risky = pc.and_not(risky, pc.match_substring_regex(cells, _HARMLESS))
    return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)


def _quoted(cells: pa.Array, sep: str) -> pa.Array:
    """Empty text is quoted too, which tells it from a null."""
    needed, content = pc.equal(cells, ""), _content(cells).to_pybytes()
    for mark in (sep, '"', "\n", "\r"):
        if mark.encode() in content:
            needed = pc.or_(needed, pc.match_substring(cells, mark))
    if not needed.true_count:
        return cells
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(needed, quoted, cells)
