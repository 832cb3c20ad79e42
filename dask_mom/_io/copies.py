"""Rows on their way to an output, as their file holds them."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from dask_mom._io.csv.cells import CsvOptions


@dataclass(frozen=True)
class Dialect:
    """How a CSV file is written."""

    sep: str = ","
    usual_sep: str = ","  # the one that the file's ending stands for
    newline: str = "\n"
    bom: bool = False
    header: tuple[tuple[str, str], ...] = ()  # each column's name, and its cell in the header
    options: CsvOptions = field(default_factory=CsvOptions, compare=False)


@dataclass(frozen=True)
class Copy:
    """Some rows, with all that a writer must know to lose nothing of them.

    Attributes
    ----------
    table : pyarrow.Table
        The values. CSV cells and folder keys are the text that was written. Other text may be
        dictionary-coded, as it would take far more memory in full.
    schema : pyarrow.Schema
        The types and notes that the columns have in a file with types.
    keys : tuple of str
        The columns that stand in folder names, and not in the file.
    untyped : dict
        The CSV columns that may be other than text, and whether the model read each as numbers or
        times. Only all the rows of an output can tell their types.
    """

    table: pa.Table
    schema: pa.Schema
    keys: tuple[str, ...] = ()
    dialect: Dialect | None = None
    untyped: Mapping[str, bool] = field(default_factory=dict)
    unfiltered: pa.Table | None = None  # the chunk of which `table` holds some rows

    @classmethod
    def of_results(cls, table: pa.Table) -> Copy:
        fields = map(wide_codes, table.schema)
        return cls(table, pa.schema(fields, table.schema.metadata))

    def __len__(self) -> int:
        return len(self.table)

    def filter(self, mask: np.ndarray) -> Copy:
        if mask.all():
            return self
        return replace(self, table=self.table.filter(mask), unfiltered=self.table)

    def beside(self, results: pa.Table) -> Copy:
        """With more columns, whose names must be free."""
        names = [*self.table.column_names, *results.column_names]
        table = pa.table([*self.table.columns, *results.columns], names)
        fields = [*self.schema, *map(wide_codes, results.schema)]
        return replace(self, table=table, schema=with_notes(fields, self.schema))

    def without_keys(self) -> Copy:
        fields = [own for own in self.schema if own.name not in self.keys]
        table = self.table.drop_columns(list(self.keys))
        return replace(self, table=table, schema=with_notes(fields, self.schema), keys=())


def wide_codes(field: pa.Field) -> pa.Field:
    """Each chunk's few levels may add up to more than its narrow codes can count."""
    dtype = field.type
    if not pa.types.is_dictionary(dtype):
        return field
    return field.with_type(pa.dictionary(pa.int32(), dtype.value_type, dtype.ordered))


def with_notes(fields: Sequence[pa.Field], stored: pa.Schema) -> pa.Schema:
    """A schema of `fields`, with those notes of the `stored` one that still hold.

    Spark and Avro note a schema of their own, which would hide added columns. pandas notes the
    type of each column, and the length of an index that it did not store.
    """
    schema, notes = pa.schema(fields), dict(stored.metadata or {})
    if not schema.equals(stored):
        notes = {key: notes[key] for key in (b"pandas", b"PANDAS_ATTRS", b"geo") if key in notes}
    if frame := stored.pandas_metadata:
        now = {own.name: wide_codes(own).type for own in fields}
        same = [own.name for own in stored if now.get(own.name) == wide_codes(own).type]
        frame["index_columns"] = [name for name in frame.get("index_columns", ()) if name in same]
        changed = now.keys() & set(stored.names) - set(same)
        columns = frame.get("columns", ())
        frame["columns"] = [c for c in columns if c.get("field_name", c["name"]) not in changed]
        notes[b"pandas"] = json.dumps(frame).encode()
    return schema.with_metadata(notes) if notes else schema
