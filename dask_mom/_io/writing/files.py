"""Results as one parquet or CSV file."""

from __future__ import annotations

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from dask_mom._io.columns import kind_of
from dask_mom._io.paths.location import Location
from dask_mom._io.paths.names import endings, separator_of
from dask_mom._io.writing.destination import replacing

# What a spreadsheet would run as a formula. A plain signed number is harmless.
_FORMULA = r"^([\t\r\n]|[\s\p{Z}]*[-=+@＝＋－＠])"
_SIGNED_NUMBER = r"^[-+]\d+(\.\d+)?$"


def write_parquet(
    output: Location, draft: Location, schema: pa.Schema, groups: Iterable[pa.Table], n_rows: int
) -> None:
    # Trying a dictionary on scores, which never repeat, would double the time.
    repeated = [field.name for field in schema if kind_of(field.type) in ("text", "levels")]
    with (
        replacing(output, draft) as stream,
        pq.ParquetWriter(stream, schema, use_dictionary=repeated, write_page_checksum=True) as file,
    ):
        for group in groups:
            file.write_table(group)


def write_csv(
    output: Location, draft: Location, schema: pa.Schema, groups: Iterable[pa.Table], n_rows: int
) -> None:
    compression = endings(output.name)[1]
    with replacing(output, draft) as stream:

        def append(table: pa.Table, header: bool) -> None:
            """Compressed runs may follow one another, so each group is compressed on its own."""
            options = csv.WriteOptions(include_header=header, delimiter=separator_of(output.name))
            buffer = pa.BufferOutputStream()
            with pa.output_stream(buffer, compression=compression) as text:
                csv.write_csv(_inert_table(table), text, options)
            stream.write(buffer.getvalue())

        # Arrow writes stray bytes for a batch with no rows, so none may reach it.
        append(pa.Table.from_batches([], schema), header=True)
        for group in groups:
            append(group.combine_chunks(), header=False)


def _inert_table(table: pa.Table) -> pa.Table:
    names = _inert(pa.array(table.column_names)).to_pylist()
    return pa.table([_inert(column) for column in table.columns], names)


def _inert(column: pa.Array) -> pa.Array:
    """Text that would start a formula gets a leading apostrophe, by which it stays text."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if kind_of(column.type) != "text":
        return column
    column = column.cast(pa.string())
    risky = pc.and_not(
        pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _SIGNED_NUMBER)
    )
    return pc.if_else(risky, pc.binary_join_element_wise("'", column, ""), column)
