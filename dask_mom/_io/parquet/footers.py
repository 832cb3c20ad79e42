"""What the footers of parquet files say."""

from __future__ import annotations

import base64
import json
import threading
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from dask.system import CPU_COUNT

from dask_mom._io.columns import is_whole
from dask_mom._io.paths.listing import Listing
from dask_mom._io.paths.location import Location, for_each
from dask_mom._io.plan import refuse_repeats

DAMAGE = (pa.ArrowException, OSError)
FIELD_ID = b"PARQUET:field_id"
_HELD_BYTES = 2**24  # of a table's footers as they are stored; parsed, they take several times that
_SENT_BYTES = 2**22  # well below the 10 MB at which Dask calls a graph large


def open_parquet(stream: Any, **options: Any) -> pq.ParquetFile:
    """Spark's INT96 times would by default be nanoseconds, which wrap around after 2262."""
    return pq.ParquetFile(stream, coerce_int96_timestamp_unit="us", **options)


class Metadata:
    """A file's parsed footer, as of one `read_table` call, so a rewritten file is read afresh.

    It is held from that call on, if it is within the file's `share` of the budget. It is sent to
    workers only if that is small too, as each row group may go in a task of its own.
    """

    def __init__(self, location: Location, parsed: pq.FileMetaData, share: float) -> None:
        self.location, self._stamp = location, uuid4().hex
        size = parsed.serialized_size
        self._held = parsed if size <= share * _HELD_BYTES else None
        self._travels = size * parsed.num_row_groups <= share * _SENT_BYTES

    def load(self) -> pq.FileMetaData:
        if self._held is not None:
            return self._held
        return _slot(self._stamp).filled(self.location)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) if self._travels else vars(self) | {"_held": None}


class _Slot:
    """Threads that start on the row groups of one file wait for one reading of its footer."""

    def __init__(self) -> None:
        self._lock, self._parsed = threading.Lock(), None

    def filled(self, location: Location) -> pq.FileMetaData:
        with self._lock:
            if self._parsed is None:
                with location.open() as stream, location.reading(*DAMAGE):
                    self._parsed = open_parquet(stream).metadata
            return self._parsed


@lru_cache(maxsize=2 * CPU_COUNT + 2)
def _slot(stamp: str) -> _Slot:
    """A footer grows with its file: parsing it for each row group would take quadratic time."""
    return _Slot()


@dataclass(frozen=True)
class Footer:
    """What the driver keeps of a footer."""

    metadata: Metadata
    types: dict[str, pa.DataType]
    ids: dict[str, bytes]  # the field ID of each column that has one
    sizes: list[int]
    index: frozenset[str]
    categorical: frozenset[str]  # in the frame that was written, folder keys included
    text: frozenset[str]  # likewise

    @property
    def location(self) -> Location:
        return self.metadata.location

    @cached_property
    def magnitudes(self) -> dict[str, int]:
        """The largest one in each column of whole numbers whose statistics are stored."""
        metadata, found = self.metadata.load(), {}
        groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
        for place in range(metadata.num_columns):
            name = metadata.schema.column(place).path
            if name in self.types and is_whole(self.types[name]):
                known = [group.column(place).statistics for group in groups]
                if all(each is not None and each.has_min_max for each in known):
                    ends = (abs(int(end)) for each in known for end in (each.min, each.max))
                    found[name] = max(ends, default=0)
        return found


def read_footers(listing: Listing) -> list[Footer]:
    """Each is read once, however many views of the listing's files are opened."""
    unread = [file for file in listing.files if file not in listing.opened]
    footers = for_each(partial(_read_footer, share=1 / max(len(unread), 1)), unread)
    listing.opened.update(zip(unread, footers, strict=True))
    return [listing.opened[file] for file in listing.files]


def _read_footer(location: Location, share: float) -> Footer:
    with location.open() as stream, location.reading(*DAMAGE, ValueError):
        file = open_parquet(stream)
        schema, metadata = file.schema_arrow, file.metadata
        sizes = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
        notes = metadata.metadata or {}
        written = _as_written(notes.get(b"pandas"), notes.get(b"ARROW:schema"))
    refuse_repeats(schema.names, location.name)
    types = dict(zip(schema.names, schema.types, strict=True))
    ids = {field.name: own for field in schema if (own := (field.metadata or {}).get(FIELD_ID))}
    return Footer(Metadata(location, metadata, share), types, ids, sizes, *written)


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
