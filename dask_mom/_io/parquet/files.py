"""Parquet files as one table: their columns by name, and the keys of their folders."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from dask_mom._io.columns import kind_of
from dask_mom._io.parquet.footers import Footer, read_footers
from dask_mom._io.parquet.row_groups import RowGroup, row_groups
from dask_mom._io.parquet.widening import Holders, widen
from dask_mom._io.paths import hive
from dask_mom._io.paths.listing import Listing
from dask_mom._io.plan import Request, is_unnamed_index, require
from dask_mom._io.spelling import aligned
from dask_mom._io.storage import Storage, Types
from dask_mom._schema.chunk import Layout


@dataclass(frozen=True)
class _File:
    footer: Footer
    stored: dict[str, str]  # from the table's spelling of a name to this file's
    keys: hive.Keys


class ParquetStorage(Storage):
    named = True

    def __init__(self, listing: Listing) -> None:
        footers = read_footers(listing)
        spelled = aligned(list(footer.types) for footer in footers)
        self._files = [
            _File(footer, dict(zip(names, footer.types, strict=True)), keys)
            for footer, names, keys in zip(footers, spelled, listing.keys, strict=True)
        ]
        self._categorical = set().union(*(footer.categorical for footer in footers))
        self._labels = self._categorical.union(*(footer.text for footer in footers))
        stored = dict.fromkeys(name for names in spelled for name in names)
        keys = dict.fromkeys(name for own in listing.keys for name in own)
        names = list(stored | keys)
        aside = (listing.outer_keys - set(stored)).union(*(footer.index for footer in footers))
        aside.update(filter(is_unnamed_index, names))
        self.names = [name for name in names if name not in aside]
        self.hidden = [name for name in names if name in aside]

    def types(self, names: Sequence[str], request: Request) -> dict[str, pa.DataType]:
        like = request.like or Layout(())  # a fitted model's columns are read as they were then
        numeric = set(like.numeric)
        holders = self._holders(names, (self._labels - numeric).union(request.labels))
        rounded = request.modelled - {request.id_column, *request.labels}
        types = {name: widen(name, holders[name], name not in rounded) for name in names}
        for name in self._categorical.intersection(names) - numeric:
            if kind_of(types[name]) in ("number", "float32", "time"):
                types[name] = pa.dictionary(pa.int32(), types[name])
        return types

    def _holders(self, names: Sequence[str], labels: set[str]) -> Mapping[str, Holders]:
        key_types = hive.key_types([file.keys for file in self._files], labels)
        found: dict[str, dict[pa.DataType, list[tuple[Footer, str]]]] = {name: {} for name in names}
        for file in self._files:
            if not any(file.footer.sizes) and len(self._files) > 1:
                continue
            require(names, [*file.stored, *file.keys], file.footer.location.name)
            for name in names:
                own = file.stored.get(name, name)
                dtype = file.footer.types[own] if name in file.stored else key_types[name]
                found[name].setdefault(dtype, []).append((file.footer, own))
        return found

    def units(self, types: Types, numeric: Sequence[str], step: int) -> list[RowGroup]:
        units: list[RowGroup] = []
        stored: dict[str, str] = {}
        for file in self._files:
            own = {name: file.stored[name] for name in types if name in file.stored}
            stored = stored if own == stored else own  # shared, so that it is pickled once
            units += row_groups(file.footer, stored, file.keys, types, step)
        return [unit for unit in units if unit.n_rows]
