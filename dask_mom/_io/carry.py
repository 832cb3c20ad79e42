"""Every column of a table beside the chunk that is made of some, from the same read."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from dask_mom._errors import DataError
from dask_mom._io.columns import is_text
from dask_mom._io.storage import Batch, Types, Unit

if TYPE_CHECKING:
    from dask_mom._io.table import Table

#: What the columns are for. It matters for CSV, whose cells have no type. A "frame" needs the types
#: beforehand; a "table" gets the narrowest that lose nothing; in "text", dates keep their spelling.
Carried = Literal["frame", "table", "text"]
_GLANCE = 256  # cells that suggest a type
#: Digits that a number would lose: leading zeros, or more than a float holds.
_CODE = r"^[-+]?(0\d|\d{16,}$)"


def carried_names(table: Table) -> list[str]:
    """A stored index is among them, but not the key of a folder above the table."""
    outside = getattr(table._listing, "outer_keys", ())
    return [*table._names, *(name for name in table._hidden if name not in outside)]


def pandas_notes(table: Table) -> dict[bytes, bytes] | None:
    """What the first parquet file tells pandas of its columns, such as that they are nullable."""
    if table._listing is None or table._listing.format != "parquet":
        return None
    import pyarrow.parquet as pq

    with table._files[0].open() as stream:
        notes = pq.read_schema(stream).pandas_metadata
    if not notes:
        return None
    names = carried_names(table)
    notes["index_columns"] = [name for name in notes.get("index_columns", ()) if name in names]
    notes["columns"] = [c for c in notes.get("columns", ()) if c.get("field_name") in names]
    return {b"pandas": json.dumps(notes).encode()}


def carried_batches(
    unit: Unit, types: Types, spelling: Mapping[str, str], purpose: Carried
) -> Iterator[Batch]:
    """The unit's batches, each with the columns `types` as its `carried`."""
    if purpose != "frame" and hasattr(unit, "options"):
        yield from _csv_batches(unit, types, spelling, purpose)
        return
    for batch in unit.batches():
        read = cache(batch.read)
        columns = {name: _as_stored(read(spelling[name]), dtype) for name, dtype in types.items()}
        yield Batch(batch.n_rows, read, carried=pa.table(columns))
        del batch, read, columns  # before the next one is read


def _as_stored(column: Any, dtype: pa.DataType) -> Any:
    """Readers give text as codes, where that is quicker."""
    column = column if isinstance(column, pa.Array | pa.ChunkedArray) else pa.array(column)
    return column.cast(dtype) if is_text(dtype) and column.type != dtype else column


def _csv_batches(
    unit: Any, types: Types, spelling: Mapping[str, str], purpose: Carried
) -> Iterator[Batch]:
    """Cells are read as text, so that a word such as NA or a zip code comes through as it is."""
    from dask_mom._io.csv.cells import convert

    cells = {name: pa.string() for name in unit.types if name in unit.header.names}
    plain = replace(
        unit, types={**unit.types, **cells}, options=replace(unit.options, na_values=())
    )
    done = 0

    def read(batch: Batch, first_row: int, name: str) -> Any:
        if name not in cells:
            return batch[name]
        text = batch[name].combine_chunks()
        return convert(text, unit.types[name], unit.options, name, unit.source, first_row)

    for batch in plain.batches():
        columns = {name: batch[spelling[name]] for name in types}
        for name in types:
            if spelling[name] in cells and not pa.types.is_dictionary(unit.types[spelling[name]]):
                columns[name] = _narrowest(columns[name].combine_chunks(), unit.options, purpose)
        yield Batch(batch.n_rows, partial(read, batch, done), carried=pa.table(columns))
        done += batch.n_rows


def _narrowest(text: pa.Array, options: Any, purpose: Carried) -> pa.Array:
    from dask_mom._io.csv.cells import TIME, convert, infer, tidy

    values = tidy(text, options).drop_null()
    if not len(values):
        return pa.nulls(len(text)) if text.null_count == len(text) else text
    guess = infer(values[:_GLANCE], options)
    if guess == pa.string() or (guess == TIME and purpose == "text"):
        return text
    for dtype in (guess, pa.float64())[: 1 + (guess == pa.int64())]:
        lossy = {pa.int64(): r"^[-+]?0\d", pa.float64(): _CODE}.get(dtype)
        if lossy and pc.match_substring_regex(values, lossy).true_count:
            break
        try:
            return convert(text, dtype, options, "", "", 0)
        except DataError:
            continue
    return text
