"""What the footers of parquet files say, and one type for a column over all of them."""

from __future__ import annotations

import base64
import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dask_mom._errors import DataError
from dask_mom._io.columns import LEVELS, kind_of
from dask_mom._io.paths.location import Location
from dask_mom._io.plan import refuse_repeats

DAMAGE = (pa.ArrowException, OSError)


def open_parquet(stream: Any, **options: Any) -> pq.ParquetFile:
    """Spark's INT96 times would by default be nanoseconds, which wrap around after 2262."""
    return pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", **options)


@dataclass(frozen=True)
class Footer:
    """What the driver keeps of a footer."""

    location: Location
    types: dict[str, pa.DataType]
    sizes: list[int]
    index: frozenset[str]
    categorical: frozenset[str]  # in the frame that was written, folder keys included
    text: frozenset[str]  # likewise


def read_footer(location: Location) -> Footer:
    with location.open() as stream, location.reading(*DAMAGE, ValueError):
        file = open_parquet(stream)
        schema, metadata = file.schema_arrow, file.metadata
        sizes = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
        notes = metadata.metadata or {}
        written = _as_written(notes.get(b"pandas"), notes.get(b"ARROW:schema"))
    refuse_repeats(schema.names, location.name)
    return Footer(location, dict(zip(schema.names, schema.types, strict=True)), sizes, *written)


@lru_cache(maxsize=1)  # the files of a table mostly repeat these notes
def _as_written(
    pandas: bytes | None, arrow: bytes | None
) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """The index, categorical and text columns. Arrow restores categoricals of text alone."""
    frame = json.loads(pandas or "{}")
    index = frozenset(name for name in frame.get("index_columns", ()) if isinstance(name, str))
    columns = [(c.get("field_name", c.get("name")), c) for c in frame.get("columns", ())]
    categorical = {name for name, c in columns if c.get("pandas_type") == "categorical"}
    text = {
        name
        for name, c in columns
        if c.get("pandas_type") == "unicode" or c.get("numpy_type") in ("str", "string")
    }
    if arrow:
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(arrow)))
        categorical.update(field.name for field in schema if pa.types.is_dictionary(field.type))
    return index, frozenset(categorical), frozenset(text)


def widen(name: str, holders: dict[pa.DataType, list[tuple[Footer, str]]]) -> pa.DataType:
    """One type for a column that files store differently. An all-null column has no say.

    `holders` gives, for each type, the files that have it and their spelling of the name.
    """
    common = _common(list(holders))
    if common is None:
        filled = {
            dtype: holder
            for dtype, group in holders.items()
            if (holder := next((file for file, own in group if _has_values(file, own)), None))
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
        return LEVELS if "levels" in kinds else pa.large_string()
    if kinds <= {"number", "float32"}:
        return pa.int64() if all(map(pa.types.is_integer, dtypes)) else pa.float64()
    if all(pa.types.is_timestamp(dtype) or pa.types.is_date(dtype) for dtype in dtypes):
        return pa.timestamp("us")
    return pa.duration("us") if all(map(pa.types.is_duration, dtypes)) else None


def _has_values(file: Footer, name: str) -> bool:
    if name not in file.types:
        return True
    with file.location.open() as stream, file.location.reading(*DAMAGE):
        batches = open_parquet(stream, pre_buffer=False).iter_batches(columns=[name])
        return any(batch[0].null_count < len(batch) for batch in batches)
