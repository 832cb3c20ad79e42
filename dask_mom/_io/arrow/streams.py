"""Anything that offers Arrow's stream interface, as an Arrow table that can be read many times.

A stream may be read only once, and a query that runs again may give its rows in another order. So
it is read to its end first: a small one into memory, and a large one into a memory-mapped file.
"""

from __future__ import annotations

import mmap
import os
import tempfile
from collections.abc import Iterator
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import dask.config
import pyarrow as pa
from dask.utils import format_bytes, parse_bytes

from dask_mom._config import setting
from dask_mom._errors import DataError
from dask_mom._io.sides import is_a
from dask_mom._io.source import CHUNK_VALUES

_IN_MEMORY = 4 * 8 * CHUNK_VALUES  # bytes: a few chunks
#: The rows of each Arrow reader that was used up, or None where that failed part of the way.
_drained: WeakKeyDictionary[pa.RecordBatchReader, pa.Table | None] = WeakKeyDictionary()


def is_arrow(X: Any) -> bool:
    """pandas offers the interface too, but has an index and types that Arrow would lose."""
    if is_a(X, "pandas", "DataFrame", "Series"):
        return False
    return (
        hasattr(type(X), "__arrow_c_stream__")
        or is_a(X, "polars", "LazyFrame")
        or is_a(X, "pyarrow.dataset", "Dataset", "Scanner")
    )


def as_arrow_table(X: Any) -> pa.Table:
    if isinstance(X, pa.Table):
        return X
    if isinstance(X, pa.RecordBatch) or is_a(X, "polars", "DataFrame"):
        return _reader(X).read_all()  # already in memory
    if not isinstance(X, pa.RecordBatchReader):
        return _drain(_reader(X))
    if X not in _drained:
        _drained[X] = None
        _drained[X] = _drain(X)
    if _drained[X] is None:
        raise DataError("An earlier call failed after reading part of this stream. Open it again.")
    return _drained[X]


def _reader(X: Any) -> pa.RecordBatchReader:
    if is_a(X, "pyarrow.dataset", "Dataset"):
        X = X.scanner()
    if is_a(X, "pyarrow.dataset", "Scanner"):
        return X.to_reader()
    stream = X.collect_batches() if is_a(X, "polars", "LazyFrame") else X
    try:
        return pa.RecordBatchReader.from_stream(stream)
    except pa.ArrowInvalid as error:
        raise DataError(
            f"Expected a 2D input for X, whose columns have Arrow's types. Reshape this "
            f"{type(X).__name__}, or cast its columns: {error}"
        ) from None


def _drain(reader: pa.RecordBatchReader) -> pa.Table:
    head, n_bytes = [], 0
    for batch in reader:
        head.append(batch)
        n_bytes += batch.get_total_buffer_size()
        if n_bytes > _IN_MEMORY:
            return _spooled(reader.schema, chain(head, reader))
    return pa.Table.from_batches(head, reader.schema)


def _spooled(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> pa.Table:
    """The file has no name, so it goes with the table, or with the process if that is killed."""
    folder = setting("cache-directory") or dask.config.get("temporary-directory", None)
    budget = setting("disk-budget")
    if folder:
        os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
                if budget != "auto" and file.tell() > parse_bytes(budget):
                    raise DataError(
                        "A stream is kept on disk while it is in use, and this one exceeds "
                        f"mom.disk-budget, {format_bytes(parse_bytes(budget))}. Raise that, select "
                        "fewer columns, or write the rows to parquet."
                    )
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return pa.ipc.open_stream(pa.py_buffer(mapped)).read_all()
