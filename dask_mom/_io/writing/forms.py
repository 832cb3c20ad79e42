"""The columns of an output's pieces, and one schema that holds them all."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_mom._io.columns import is_text, kind_of, without_views
from dask_mom._io.copies import Copy, Dialect, wide_codes, with_notes
from dask_mom._io.source import CHUNK_BYTES
from dask_mom._io.writing.cell_types import TYPES, exact_types, typed

_WHOLE_FLOATS = 2**53  # past this, a float64 skips integers


@dataclass(frozen=True)
class Form:
    """What the driver must know of a piece to join it with others. Most pieces share one."""

    serialized: bytes
    dialect: Dialect | None
    untyped: tuple[tuple[str, frozenset[pa.DataType]], ...]  # CSV columns, and their exact types
    precise: frozenset[str]  # the columns of numbers that a float would round
    levels: frozenset[tuple[str, int, int]]  # a column with narrow codes; a checksum; their count

    @classmethod
    def of(cls, copy: Copy) -> Form:
        table = copy.table
        untyped = tuple((name, _exact_types(copy, name)) for name in copy.untyped)
        precise = frozenset(name for name in table.column_names if _is_precise(table[name]))
        levels = frozenset(
            (own.name, zlib.crc32(ascii(run.dictionary.to_pylist()).encode()), len(run.dictionary))
            for own in copy.schema
            if own != wide_codes(own) and pa.types.is_dictionary(table[own.name].type)
            for run in table[own.name].chunks
        )
        return cls(copy.schema.serialize().to_pybytes(), copy.dialect, untyped, precise, levels)

    @property
    def schema(self) -> pa.Schema:
        return pa.ipc.read_schema(pa.py_buffer(self.serialized))


def _exact_types(copy: Copy, name: str) -> frozenset[pa.DataType]:
    """The whole chunk is asked first, so that a few held rows get the types of all the others."""
    assert copy.dialect is not None
    for table in (copy.unfiltered, copy.table):
        if table is not None:
            cells = table[name].combine_chunks()
            if found := exact_types(cells, copy.dialect.options, copy.untyped[name]):
                return found
            if not copy.untyped[name]:  # only a judged column sheds its words with some rows
                break
    return frozenset()


def _is_precise(column: pa.ChunkedArray) -> bool:
    if pa.types.is_integer(column.type):
        return any(abs(end or 0) > _WHOLE_FLOATS for end in pc.min_max(column).as_py().values())
    return bool(pa.types.is_decimal(column.type))


def common_schema(forms: Sequence[Form]) -> pa.Schema:
    """Every column that any piece has. One that no other type holds exactly becomes text."""
    schemas = [form.schema for form in forms]
    fields: dict[str, list[pa.Field]] = {}
    for own in (own for schema in schemas for own in schema):
        fields.setdefault(own.name, []).append(own)
    exact: dict[str, frozenset[pa.DataType]] = {}
    for name, types in (pair for form in forms for pair in form.untyped):
        exact[name] = exact.get(name, types) & types
    precise = frozenset().union(*(form.precise for form in forms))
    levels = frozenset().union(*(form.levels for form in forms))
    common = []
    for name, found in fields.items():
        if name in exact:
            dtype = next((dtype for dtype in TYPES if dtype in exact[name]), pa.null())
            own = pa.field(name, pa.string() if dtype == pa.null() else dtype)
        else:
            own = _unified(found, name in precise, sum(n for each, _, n in levels if each == name))
        common.append(own if len(found) == len(forms) else own.with_nullable(True))
    return with_notes(common, schemas[0])


def _unified(fields: list[pa.Field], precise: bool, n_levels: int) -> pa.Field:
    first = fields[0]
    if all(own.type == first.type for own in fields):
        first = first.with_nullable(any(own.nullable for own in fields))
        coded = pa.types.is_dictionary(first.type)
        return wide_codes(first) if coded and n_levels >> first.type.bit_width - 1 else first
    text = pa.field(first.name, pa.large_string())
    try:
        alone = [pa.schema([wide_codes(own)]) for own in fields]
        unified = pa.unify_schemas(alone, promote_options="permissive").field(0)
    except pa.ArrowException:
        return text
    return text if precise and pa.types.is_floating(unified.type) else unified


def conformed(table: pa.Table, schema: pa.Schema, form: Form | None = None) -> Iterator[pa.Table]:
    """The rows in `schema`, in runs that take about `CHUNK_BYTES` once their text is decoded."""
    untyped = dict(form.untyped) if form else {}

    def column(run: pa.Table, own: pa.Field) -> pa.ChunkedArray | pa.Array:
        if run.schema.get_field_index(own.name) < 0:
            return pa.nulls(len(run), own.type)
        if form and form.dialect and own.name in untyped and not is_text(own.type):
            return typed(run[own.name].combine_chunks(), own.type, form.dialect.options)
        return _cast(run[own.name], own.type)

    if not len(table):
        return
    ends = np.cumsum(row_bytes(table))
    cuts = np.searchsorted(ends, np.linspace(0, ends[-1], round(ends[-1] / CHUNK_BYTES) + 1)[1:-1])
    for start, stop in pairwise(sorted({0, *cuts.tolist(), len(table)})):
        run = table[start:stop]
        yield pa.Table.from_arrays([column(run, own) for own in schema], schema=schema)


def _cast(column: pa.ChunkedArray, dtype: pa.DataType) -> pa.ChunkedArray:
    if column.type == dtype:
        return column
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), dtype)])
    coded = pa.types.is_dictionary(column.type)
    if pa.types.is_dictionary(dtype):
        if not (coded and column.type.value_type == dtype.value_type):
            column = _cast(column, dtype.value_type).dictionary_encode()
    elif coded:
        column = column.cast(column.type.value_type)
    return column.cast(without_views(dtype)).cast(dtype)


def row_bytes(table: pa.Table) -> np.ndarray:
    """About what each row takes with its text in full."""
    sizes = np.zeros(len(table))
    for column in table.columns if len(table) else ():
        coded = pa.types.is_dictionary(column.type)
        if kind_of(column.type.value_type if coded else column.type) != "text":
            sizes += column.nbytes / len(table)
            continue
        lengths = [
            pc.binary_length(run.dictionary).take(run.indices) if coded else pc.binary_length(run)
            for run in column.chunks
        ]
        filled = pa.chunked_array(lengths).fill_null(0).combine_chunks()
        sizes += 4.0 + np.from_dlpack(filled).astype(np.float64)
    return sizes
