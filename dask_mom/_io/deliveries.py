"""An input as it was delivered: each file's own columns, and a reading that survives their faults.

A table must have the model's columns, with the right types, in every file. A gate reports a file
that does not, and goes on; and it hands the rows on with all their columns.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dask_mom._io.arrow.tables import TableStorage
from dask_mom._io.carry import Cargo, Carried, carried_names, key_types, partitions
from dask_mom._io.columns import Kind, kind_of
from dask_mom._io.csv.files import CsvStorage
from dask_mom._io.open import input_columns
from dask_mom._io.paths.listing import for_each
from dask_mom._io.plan import Request
from dask_mom._io.sides import is_a
from dask_mom._io.storage import Batch, Storage, Types, Unit, chunk_rows
from dask_mom._io.table import Table
from dask_mom._schema.chunk import Layout

_NUMBERS = ("number", "float32")
_NESTED = (list, tuple, dict, set, np.ndarray)


class Delivery(NamedTuple):
    """One file's columns, spelled as the model spells them."""

    source: str | None  # None for a frame
    columns: tuple[str, ...]
    missing: tuple[str, ...]  # of those that the model reads
    retyped: dict[str, tuple[Kind, Kind]]  # what the model read, and what the file holds

    @property
    def lost(self) -> set[str]:
        """The columns that cannot be read as the model needs them. Any value can be a level."""
        kinds = self.retyped.items()
        return {*self.missing, *(n for n, (was, now) in kinds if was != "text" or now == "other")}


class Delivered:
    """`X` against the columns that a model reads.

    Attributes
    ----------
    files : list of Delivery
        Empty where either side has no names.
    """

    def __init__(
        self, X: Any, layout: Layout, target: str | None, classes: bool, offset: Any = None
    ) -> None:
        self._X = X = tolerant(X)
        self._kinds: dict[str, Kind] = dict.fromkeys(layout.features, "number")
        self._kinds |= dict.fromkeys(layout.timestamps, "time")
        self._kinds |= dict.fromkeys(layout.coded, "text")
        self._kinds |= dict.fromkeys(layout.numbered, "levels")
        if target is not None:
            self._kinds[target] = "levels" if classes else "number"
        if isinstance(offset, str):
            self._kinds[offset] = "number"
        self.files: list[Delivery] = []
        if is_a(X, "dask_mom._io.table", "Table"):
            self._storages = _each_file(X)
            if layout.named and X._storage.named:
                self.files = _for_files(self._of_file, X, self._storages)
        elif layout.named and input_columns(X):
            self.files = [self._of_frame(X)]

    def readable(self, *, mend: bool, carried: Carried | None = None) -> Any:
        """`X`; if told to `mend` it, with nulls for the lost columns. With `carried`, the chunks of
        a table hold all its columns as well."""
        X, lost = self._X, [file.lost if mend else set() for file in self.files]
        if not is_a(X, "dask_mom._io.table", "Table"):
            if not any(lost):
                return X
            absent = _spelling(lost[0], input_columns(X))
            if isinstance(X, pa.Table):
                X = X.drop_columns(list(absent.values()))
                for name in sorted(lost[0]):
                    X = X.append_column(name, pa.nulls(len(X), _stand_in(self._kinds[name])))
                return X
            kept = [label for label in X.columns if str(label) not in absent.values()]
            return X[kept].assign(**{n: self._gap(n) for n in sorted(lost[0])})
        if not any(lost) and carried is None:
            return X
        table, own = copy(X), _spelling(self._kinds, [*X._names, *X._hidden])
        lost = [{own.get(name, name) for name in names} for names in lost]
        stand_ins = {own.get(name, name): _stand_in(kind) for name, kind in self._kinds.items()}
        table._names = [*X._names, *sorted(set().union(*lost) - set(own.values()))]
        table._storage = _ByFile(X, self._storages, lost, stand_ins, carried)
        return table

    def _gap(self, name: str) -> Any:
        return np.datetime64("NaT", "ns") if self._kinds[name] == "time" else np.nan

    def _of_file(self, source: str, storage: Storage) -> Delivery:
        table = self._X
        shown = _spelling([*table._names, *table._hidden], [*storage.names, *storage.hidden])
        own = _spelling(self._kinds, shown.values())
        kinds = self._file_kinds(storage, own)
        # Text that is all digits is told from numbers only where a file states its types.
        typed = table._listing is not None and table._listing.format != "csv"
        folders = {name for keys in table._listing.keys for name in keys} if typed else set(own)
        kinds = {n: k for n, k in kinds.items() if self._kinds[n] != "text" or n not in folders}
        names = [shown[name] for name in table._names if name in shown]
        return self._compare(source, names, own, kinds)

    def _file_kinds(self, storage: Storage, own: dict[str, str]) -> dict[str, Kind]:
        """The driver does this for every file. So of a CSV file it reads just the first rows,
        unless they seem to differ from what the model read."""
        kinds: dict[str, Kind] = {}
        if isinstance(storage, CsvStorage):
            seeming = storage.seeming_types()
            for name, spelled in own.items():
                kind = kind_of(seeming.get(spelled, pa.null()))
                if self._kinds[name] in (kind, "text", "levels"):
                    kinds[name] = kind
        unknown = {name: spelled for name, spelled in own.items() if name not in kinds}
        names = list(unknown.values())
        types = storage.types(names, Request(names)) if names else {}
        return kinds | {name: kind_of(_plain(types[each])) for name, each in unknown.items()}

    def _of_frame(self, frame: Any) -> Delivery:
        from dask_mom._io.frames import column_kinds

        names = input_columns(frame)
        own = _spelling(self._kinds, names)
        if isinstance(frame, pa.Table):
            names = tuple(TableStorage(frame).names)
            kinds = {name: kind_of(frame.schema.field(name).type) for name in own.values()}
        else:
            kinds = column_kinds(getattr(frame, "_meta", frame), own.values())
        return self._compare(None, names, own, {name: kinds[each] for name, each in own.items()})

    def _compare(
        self, source: str | None, names: Sequence[str], own: dict[str, str], kinds: dict[str, Kind]
    ) -> Delivery:
        retyped = {}
        for name, kind in kinds.items():
            was, now = self._kinds[name], "number" if kind in _NUMBERS else kind
            if now not in (was, "empty", "levels") and was != "levels":
                retyped[name] = was, now
        known = {spelled: name for name, spelled in own.items()}
        missing = tuple(name for name in self._kinds if name not in own)
        return Delivery(source, tuple(known.get(n, n) for n in names), missing, retyped)  # type: ignore[arg-type]


def nested_columns(X: Any) -> set[str]:
    """Those that hold neither numbers, times nor text."""
    if isinstance(X, Table):
        types = X._storage.types(X.columns, Request(X.columns))
    elif isinstance(X, pa.Table):
        types = dict(zip(X.column_names, X.schema.types, strict=True))
    elif names := input_columns(X):
        from dask_mom._io.frames import column_kinds

        frame = getattr(X, "_meta", X)
        kinds = column_kinds(frame, names)
        objects = {
            name: own
            for name, (_, own) in zip(names, frame.items(), strict=True)
            if own.dtype == object
        }
        firsts = {name: next(iter(own.dropna()), None) for name, own in objects.items()}
        return {n for n in names if kinds[n] == "other" or isinstance(firsts.get(n), _NESTED)}
    else:
        return set()
    return {name for name, dtype in types.items() if kind_of(dtype) == "other"}


def tolerant(X: Any) -> Any:
    """`X`; or, if it is a table of CSV files, one that reads a word among numbers as infinity."""
    if not (isinstance(X, Table) and isinstance(X._storage, CsvStorage)):
        return X
    table = copy(X)
    table._storage = _tolerating(X._storage)
    table._reopen = partial(_reopened, X._reopen)
    return table


def _tolerating(storage: CsvStorage) -> CsvStorage:
    storage = copy(storage)
    storage.tolerant = True
    return storage


def _reopened(reopen: Any, listing: Any) -> CsvStorage:
    return _tolerating(reopen(listing))


def _spelling(wanted: Collection[str], names: Collection[str]) -> dict[str, str]:
    """Each wanted name that is among `names`, as they spell it: letter case may differ."""
    present, asked = set(names), set(wanted)
    folded = {name.casefold(): name for name in names if name not in asked}
    found = {name: name if name in present else folded.get(name.casefold()) for name in wanted}
    return {name: own for name, own in found.items() if own is not None}


def _plain(dtype: pa.DataType) -> pa.DataType:
    return dtype.value_type if pa.types.is_dictionary(dtype) else dtype


def _stand_in(kind: Kind) -> pa.DataType:
    return {"number": pa.float64(), "time": pa.timestamp("us")}.get(kind, pa.string())


def _each_file(table: Table) -> list[Storage]:
    listing = table._listing
    if listing is None or len(listing.files) < 2:
        return [table._storage]
    keys = {file.path: own for file, own in zip(listing.files, listing.keys, strict=True)}

    def alone(file: Any) -> Storage:
        one = copy(listing)
        one.files, one.keys = [file], [keys[file.path]]
        return table._reopen(one)

    return for_each(alone, listing.files)


def _for_files(function: Any, table: Table, storages: list[Storage]) -> list[Delivery]:
    if len(storages) == 1:
        return [function(table._files[0].name if table._files else None, storages[0])]
    own = {file.path: storage for file, storage in zip(table._files, storages, strict=True)}
    return for_each(lambda file: function(file.name, own[file.path]), table._files)


class _ByFile(Storage):
    """A table whose files are each read on their own terms."""

    def __init__(
        self,
        table: Table,
        storages: list[Storage],
        lost: list[set[str]],
        stand_ins: Types,
        carried: Carried | None,
    ) -> None:
        self._table, self._whole, self._storages = table, table._storage, storages
        self._lost, self._stand_ins = lost or [set()] * len(storages), stand_ins
        self._carried = carried
        self.names, self.hidden, self.named = (
            self._whole.names,
            self._whole.hidden,
            self._whole.named,
        )

    def types(self, names: Sequence[str], request: Request) -> dict[str, pa.DataType]:
        lost = set().union(*self._lost)
        sound = [name for name in names if name not in lost]
        types = self._whole.types(sound, request) if sound else {}
        return {name: self._stand_ins[name] if name in lost else types[name] for name in names}

    def units(self, types: Types, numeric: Sequence[str], step: int) -> list[Unit]:
        every = carried_names(self._table) if self._carried else []
        step = min(step, chunk_rows(2 * len(every)))  # the values are held twice
        table, copies = self._table, self._carried == "copy"
        shared = self._whole.types(every, Request()) if every and not copies else {}
        folders, keyed = (partitions(table), key_types(table)) if copies else ({}, {})
        declared = table._listing is not None and table._listing.schema is not None
        units: list[Unit] = []
        for number, (storage, lost) in enumerate(zip(self._storages, self._lost, strict=True)):
            file = table._files[number].name if table._files else ""
            own = _spelling([*types, *every], [*storage.names, *storage.hidden])
            wanted = {own[n]: dtype for n, dtype in types.items() if n in own and n not in lost}
            carried, kept = {name: own[name] for name in every if name in own}, shared
            if copies and not isinstance(storage, CsvStorage):
                found = storage.types(list(carried.values()), Request())
                kept = {name: found[each] for name, each in carried.items()}
            reading = {carried[name]: dtype for name, dtype in kept.items()} | wanted
            reading = reading or storage.types(storage.names[:1], Request())  # to count the rows
            keys = {name: (text, keyed[name]) for name, text in folders.get(file, {}).items()}
            cargo = self._carried and Cargo(self._carried, carried, kept, keys, declared)
            source = file if len(self._storages) > 1 else None
            names = {name: own[name] for name in types if name in own}
            units += [
                _FileUnit(unit, source, names, frozenset(lost), cargo)
                for unit in storage.units(reading, (), step)
            ]
        return units


@dataclass(frozen=True, repr=False)
class _FileUnit:
    unit: Unit
    name: str | None
    spelling: Mapping[str, str]  # from the table's name for a column to the file's
    lost: frozenset[str]
    cargo: Cargo | None

    @property
    def source(self) -> str:
        return self.name or self.unit.source

    @property
    def first_row(self) -> int:
        return self.unit.first_row

    @property
    def n_rows(self) -> int | None:
        return self.unit.n_rows

    def batches(self) -> Iterator[Batch]:
        for batch in self.cargo.batches(self.unit) if self.cargo else self.unit.batches():
            yield replace(batch, read=partial(self._read, batch), matrix=None)
            del batch  # before the next one is read

    def _read(self, batch: Batch, name: str) -> Any:
        return pa.nulls(batch.n_rows) if name in self.lost else batch[self.spelling[name]]
