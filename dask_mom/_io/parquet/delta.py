"""The parquet files of a Delta table, under the log's names and types, less the deleted rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types as kinds

from dask_mom._errors import DataError
from dask_mom._io.columns import LEVELS, as_arrow, is_text
from dask_mom._io.parquet.footers import DAMAGE, FIELD_ID, Footer, read_footers
from dask_mom._io.parquet.row_groups import RowGroup, row_groups
from dask_mom._io.paths.delta import Entry, LiveRows
from dask_mom._io.paths.listing import Listing
from dask_mom._io.plan import Request, is_unnamed_index
from dask_mom._io.spelling import spelled
from dask_mom._io.storage import Batch, Storage, Types, Unit

_ID, _PHYSICAL_NAME = b"delta.columnMapping.id", b"delta.columnMapping.physicalName"
_DROPPED = "\0"  # starts the name of a stored field that the table no longer has


class DeltaStorage(Storage):
    named = True

    def __init__(self, listing: Listing) -> None:
        assert listing.schema is not None
        self._schema = listing.schema
        entries = (listing.entries[file] for file in listing.files)
        self._files = list(zip(entries, read_footers(listing), strict=True))
        self._keys = listing.keys[0] if listing.keys else {}
        self.hidden = [name for name in self._schema.names if is_unnamed_index(name)]
        self.names = [name for name in self._schema.names if name not in self.hidden]

    def types(self, names: Sequence[str], request: Request) -> dict[str, pa.DataType]:
        types = {name: self._schema.field(name).type for name in names}
        return {n: LEVELS if n in self._keys and is_text(t) else t for n, t in types.items()}

    def units(self, types: Types, numeric: Sequence[str], step: int) -> list[Unit]:
        return [unit for file in self._files for unit in _units(*file, types, step) if unit.n_rows]


def _units(entry: Entry, footer: Footer, types: Types, step: int) -> Iterator[Unit]:
    """The log's partition values count, and a file older than a column holds nulls there."""
    if entry.mapping == "id" and not footer.ids:
        raise DataError(f"{footer.location.name} has no field IDs, but its table maps columns so.")
    ids = {name: footer.ids.get(name) for name in footer.types}
    found = _stored_names(list(entry.schema), ids, entry.mapping)
    stored = {name: found[name] for name in types if name in found and name not in entry.keys}
    nested = {
        name: (_renamed(footer.types[own], entry.schema.field(name).type, entry.mapping), dtype)
        for name, own in stored.items()
        if kinds.is_nested(dtype := types[name]) and footer.types[own] != dtype
    }
    mask, first_row = _mask(entry, footer), 0
    for group in row_groups(footer, stored, entry.keys, types, step):
        own = None if mask is None else mask[group.first_row :][: group.n_rows]
        live = None if own is None or own.all() else LiveRows.of(own)
        moved = replace(group, first_row=first_row)
        unit: Unit = _Current(moved, live, nested) if live or nested else moved
        first_row += unit.n_rows or 0
        yield unit


def _mask(entry: Entry, footer: Footer) -> np.ndarray | None:
    if entry.live is None:
        return None
    if entry.live.n_stored != sum(footer.sizes):
        raise DataError(
            f"{footer.location.name} has {sum(footer.sizes):,} rows, but its deletion vector is "
            f"for {entry.live.n_stored:,}."
        )
    return entry.live.mask()


def _stored_names(
    declared: Sequence[pa.Field], ids: Mapping[str, bytes | None], mapping: str
) -> dict[str, str]:
    """For each declared field that a file holds, its name there. `ids` are those of the file."""
    notes = {field.name: field.metadata or {} for field in declared}
    if mapping == "id":
        by_id = {own: name for name, own in ids.items() if own}
        return {name: by_id[own[_ID]] for name, own in notes.items() if own.get(_ID) in by_id}
    physical = [
        own[_PHYSICAL_NAME].decode() if mapping == "name" and _PHYSICAL_NAME in own else name
        for name, own in notes.items()
    ]
    pairs = zip(notes, spelled(physical, ids), strict=True)
    return {name: own for name, own in pairs if own in ids}


def _renamed(stored: pa.DataType, declared: pa.DataType, mapping: str) -> pa.DataType:
    """The stored type, in which the fields of each struct have the table's names."""

    def child(field: pa.Field, wanted: pa.DataType) -> pa.Field:
        return field.with_type(_renamed(field.type, wanted, mapping))

    if kinds.is_struct(stored) and kinds.is_struct(declared):
        ids = {field.name: (field.metadata or {}).get(FIELD_ID) for field in stored}
        names = {own: name for name, own in _stored_names(list(declared), ids, mapping).items()}
        return pa.struct(
            child(field, declared.field(names[field.name]).type).with_name(names[field.name])
            if field.name in names
            else field.with_name(_DROPPED + field.name)
            for field in stored
        )
    if kinds.is_map(stored) and kinds.is_map(declared):
        key = child(stored.key_field, declared.key_type)
        return pa.map_(key, child(stored.item_field, declared.item_type))
    if kinds.is_list(declared) and (kinds.is_list(stored) or kinds.is_large_list(stored)):
        same_list = pa.list_ if kinds.is_list(stored) else pa.large_list
        return same_list(child(stored.value_field, declared.value_type))
    return stored


@dataclass(frozen=True, repr=False)
class _Current:
    """A row group as the table has it now. Its rows are numbered without the deleted ones."""

    group: RowGroup
    live: LiveRows | None
    nested: Mapping[str, tuple[pa.DataType, pa.DataType]]  # as renamed, and as declared

    @property
    def source(self) -> str:
        return self.group.source

    @property
    def first_row(self) -> int:
        return self.group.first_row

    @property
    def n_rows(self) -> int:
        return self.group.n_rows if self.live is None else self.live.n_live

    def batches(self) -> Iterator[Batch]:
        mask, start = None if self.live is None else self.live.mask(), 0
        for batch in self.group.batches():
            keep = None if mask is None else as_arrow(mask[start : start + batch.n_rows])
            start += batch.n_rows
            n_rows = batch.n_rows if keep is None else keep.true_count
            if n_rows:
                yield Batch(n_rows, partial(self._column, batch, keep))
            del batch  # before the next one is decoded

    def _column(self, batch: Batch, keep: pa.Array | None, name: str) -> Any:
        column = batch[name] if keep is None else batch[name].filter(keep)
        if name not in self.nested:
            return column
        renamed, declared = self.nested[name]
        runs = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
        with self.group.footer.location.reading(*DAMAGE):
            return pa.chunked_array([run.view(renamed).cast(declared) for run in runs], declared)
