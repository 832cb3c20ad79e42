"""Every column of a table beside the chunk that is made of some, from the same read."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from dask_mom._errors import DataError
from dask_mom._io.columns import LEVELS, is_text, kind_of, without_views
from dask_mom._io.copies import Copy, Dialect, with_notes
from dask_mom._io.csv.cells import convert
from dask_mom._io.csv.files import CsvFile
from dask_mom._io.parquet.row_groups import RowGroup
from dask_mom._io.paths import hive
from dask_mom._io.paths.names import format_of, separator_of, whole_ending
from dask_mom._io.plan import Request
from dask_mom._io.spelling import spelled
from dask_mom._io.storage import Batch, Types, Unit

if TYPE_CHECKING:
    from dask_mom._io.table import Table

#: What the columns are for. A "frame" gets an Arrow table in the types of the whole table, and a
#: "copy" gets a `Copy`.
Carried = Literal["frame", "copy"]


def carried_names(table: Table) -> list[str]:
    """A stored index is among them, but not the key of a folder above the table."""
    outside = getattr(table._listing, "outer_keys", ())
    return [*table._names, *(name for name in table._hidden if name not in outside)]


def parts_ending(table: Table) -> str:
    """That of the parts in a folder that is a copy of `table`."""
    if table._listing is None or table._listing.format != "csv":
        return ".parquet"
    first = table._files[0].name
    return whole_ending(first) if format_of(first) == "csv" else ".csv"


def partitions(table: Any) -> dict[str, hive.Keys]:
    """The folder keys of each file, as they are written, by the file's name."""
    if (listing := getattr(table, "_listing", None)) is None:
        return {}
    names, files = set(carried_names(table)), zip(listing.files, listing.keys, strict=True)
    return {file.name: {n: v for n, v in keys.items() if n in names} for file, keys in files}


def key_types(table: Table) -> dict[str, pa.DataType]:
    """Each folder key's type in a copy: text, where a number would change its spelling."""
    every = list(partitions(table).values())
    types = {}
    for name in dict.fromkeys(name for keys in every for name in keys):
        values = pa.array(list({keys.get(name) for keys in every}), pa.string())
        if table._listing is not None and table._listing.schema is not None:
            types[name] = table._listing.schema.field(name).type
        elif all(name in keys for keys in every):
            types[name] = _exact(values, table._storage.types([name], Request())[name])
        else:
            types[name] = pa.string()
    return types


def _exact(values: pa.Array, dtype: pa.DataType) -> pa.DataType:
    if kind_of(dtype) in ("text", "levels"):
        return dtype
    try:
        written = values.cast(dtype).cast(pa.string()).to_pylist()
    except pa.ArrowException:
        return pa.string()
    # A day is written with its midnight, a whole float with no ".0", and a truth in lower case.
    pairs = zip(values.to_pylist(), written, strict=True)
    same = (own is None or _spells(own, typed, dtype) for own, typed in pairs)
    return dtype if all(same) and len(set(written)) == len(written) else pa.string()


def _spells(own: str, typed: str, dtype: pa.DataType) -> bool:
    if pa.types.is_timestamp(dtype):
        return typed.startswith(own.replace("T", " "))
    return typed in (own.lower(), own.removesuffix(".0"))


def empty_copy(table: Table) -> Copy:
    """What an output holds if the table has no rows."""
    types = dict.fromkeys(carried_names(table), pa.null())
    for name in types:
        with contextlib.suppress(DataError):  # its files may disagree
            types[name] = table._storage.types([name], Request())[name]
    schema = pa.schema(types)
    return Copy(pa.Table.from_batches([], schema), schema)


@dataclass(frozen=True)
class Cargo:
    """The columns that the batches of one file carry."""

    purpose: Carried
    spelling: Mapping[str, str]  # from the table's name for each to the file's
    types: Types  # by the table's names; none for the copy of a CSV file
    keys: Mapping[str, tuple[str | None, pa.DataType]]
    declared: bool  # whether the table has a schema that overrules its files'

    def batches(self, unit: Unit) -> Iterator[Batch]:
        for batch in (replace(unit, carries=True) if isinstance(unit, CsvFile) else unit).batches():
            read = cache(batch.read)
            if self.purpose == "frame":
                carried = self._frame(unit, read, batch)
            elif isinstance(unit, CsvFile):
                carried = self._of_csv(unit, batch.carried)
            else:
                carried = self._typed(unit, read, batch)
            yield replace(batch, read=read, carried=carried)
            del batch, read, carried  # before the next one is read

    def _frame(self, unit: Unit, read: Callable[[str], Any], batch: Batch) -> pa.Table:
        columns = {}
        for name, own in self.spelling.items():
            column, dtype = _arrow(read(own)), self.types[name]
            if is_text(dtype):  # readers give it as codes, where that is quicker
                column = column.cast(without_views(dtype))
            elif isinstance(unit, CsvFile) and column.type != unit.types[own]:
                # A word among times or truths made floats of them. It becomes a gap.
                cells = pc.if_else(pc.is_inf(column), None, batch.carried[own]).combine_chunks()
                column = convert(cells, unit.types[own], unit.options, own, unit.source, 0)
            columns[name] = column
        return pa.table(columns)

    def _typed(self, unit: Unit, read: Callable[[str], Any], batch: Batch) -> Copy:
        stored, names = pa.schema(self.types), {name: name for name in self.spelling}
        if isinstance(unit, RowGroup) and not self.declared:
            stored = unit.schema
            names = {unit.stored[own]: n for n, own in self.spelling.items() if own in unit.stored}
        elif self.declared:
            names = {name: name for name in names if name not in self.keys}
        fields = [own.with_name(names[own.name]) for own in stored if own.name in names]
        columns = {own.name: _arrow(read(self.spelling[own.name])) for own in fields}
        plain = {name: own.cast(without_views(own.type)) for name, own in columns.items()}
        return self._with_keys(plain, with_notes(fields, stored), batch.n_rows)

    def _of_csv(self, unit: CsvFile, cells: pa.Table) -> Copy:
        header, options = unit.header, unit.options
        names = {own: name for name, own in self.spelling.items()}
        columns = {names[own]: cells[own] for own in header.names if own in names}
        labels = {name for name, dtype in unit.types.items() if pa.types.is_dictionary(dtype)}
        labels.update(spelled(options.text_columns, header.names))
        judged = {name for name, dtype in unit.types.items() if kind_of(dtype) != "text"}
        untyped = {name: own in judged for own, name in names.items() if own not in labels}
        written = zip(header.names, header.written, strict=True)
        dialect = Dialect(
            header.sep,
            separator_of(header.location.name),
            header.newline,
            header.bom,
            tuple((names[own], cell) for own, cell in written if own in names),
            options,
        )
        copy = self._with_keys(columns, pa.schema(dict.fromkeys(columns, pa.string())), len(cells))
        return replace(
            copy, dialect=dialect, untyped={n: untyped[n] for n in untyped if n in columns}
        )

    def _with_keys(self, columns: dict[str, Any], stored: pa.Schema, n_rows: int) -> Copy:
        keys = {name: key for name, key in self.keys.items() if name not in columns}
        values = {name: hive.key_column(text, LEVELS, n_rows) for name, (text, _) in keys.items()}
        fields = [*stored, *(pa.field(name, dtype) for name, (_, dtype) in keys.items())]
        return Copy(pa.table(columns | values), with_notes(fields, stored), tuple(keys))


def _arrow(column: Any) -> pa.Array | pa.ChunkedArray:
    return column if isinstance(column, pa.Array | pa.ChunkedArray) else pa.array(column)
