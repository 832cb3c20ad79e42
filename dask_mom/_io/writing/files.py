"""Rows as the bytes of one parquet or CSV file."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dask_mom._io.copies import Dialect
from dask_mom._io.paths.names import format_of
from dask_mom._io.writing.csv_text import write_csv


def write_file(
    stream: Any, name: str, schema: pa.Schema, groups: Iterable[pa.Table], dialect: Dialect | None
) -> None:
    """The ending of `name` chooses the format."""
    if format_of(name) == "csv":
        write_csv(stream, name, schema.names, groups, dialect or Dialect())
        return
    # Trying a dictionary on floats, which seldom repeat, would double the time.
    repeated = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(
        stream, schema, use_dictionary=repeated, write_page_checksum=True
    ) as file:
        for group in groups:
            # A row group has one dictionary, and that holds the order of the categories.
            file.write_table(group.unify_dictionaries())
