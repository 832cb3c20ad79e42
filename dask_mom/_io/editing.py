"""New values for a few cells, in any container. Every other cell stays as it is, bit for bit."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_mom._io.columns import is_text, kind_of, without_views
from dask_mom._io.copies import Copy
from dask_mom._io.spelling import spelled

if TYPE_CHECKING:
    import pandas as pd

_DIGITS = 15  # that a float64 always keeps; past them, 1.7 times 100 is not 170


class Edit(NamedTuple):
    """The cells to change in one column."""

    column: str
    rows: np.ndarray  # ascending, and distinct
    values: np.ndarray  # floats with NaN for a gap, or labels with None
    causes: np.ndarray  # of text


def edited_table(table: pa.Table, edits: Sequence[Edit], decimal: str = ".") -> pa.Table:
    """`decimal` is the mark for numbers that are held as text."""
    for edit, name in zip(
        edits, spelled([e.column for e in edits], table.column_names), strict=True
    ):
        place = table.column_names.index(name)
        column = _edited_column(table[name], edit, decimal)
        table = table.set_column(place, table.field(place).with_nullable(True), column)
    return table


def edited_copy(copy: Copy, edits: Sequence[Edit]) -> Copy:
    decimal = copy.dialect.options.decimal if copy.dialect else "."
    table, schema = edited_table(copy.table, edits, decimal), copy.schema
    for place, own in enumerate(copy.schema):
        if not own.nullable and table[own.name].null_count:
            schema = schema.set(place, own.with_nullable(True))
    return replace(copy, table=table, schema=schema)


def _edited_column(column: pa.ChunkedArray, edit: Edit, decimal: str) -> pa.Array:
    stored, cells = column.type, column.cast(without_views(column.type)).combine_chunks()
    mask = np.zeros(len(cells), dtype=bool)
    mask[edit.rows] = True
    if not pa.types.is_dictionary(stored):
        places = np.arange(len(cells))
        places[mask] = len(cells) + np.arange(len(edit.rows))
        new = as_type(edit.values, cells.type, decimal)
        return pa.concat_arrays([cells, new]).take(places).cast(stored)
    new = as_type(edit.values, stored.value_type, decimal)
    unknown = new.filter(pc.invert(pc.is_in(new, cells.dictionary))).drop_null().unique()
    levels = pa.concat_arrays([cells.dictionary, unknown])
    codes = pc.replace_with_mask(
        cells.indices, mask, pc.index_in(new, levels).cast(stored.index_type)
    )
    return pa.DictionaryArray.from_arrays(codes, levels, ordered=stored.ordered)


def as_type(values: np.ndarray, dtype: pa.DataType, decimal: str = ".") -> pa.Array:
    """An edit's values as `dtype`. One that the type cannot hold becomes a gap."""
    if values.dtype.kind != "f":
        try:
            return pa.array(values, pa.string()).cast(dtype)
        except pa.ArrowException:
            return pa.nulls(len(values), dtype)
    known = np.flatnonzero(np.isfinite(values))
    cells: list[Any] = [None] * len(values)
    if kind_of(dtype) not in ("time", "empty") and not pa.types.is_boolean(dtype):
        for place in known.tolist():
            cells[place] = _number(f"{values[place]:.{_DIGITS}g}", dtype, decimal)
    return pa.array(cells, dtype)


def _number(text: str, dtype: pa.DataType, decimal: str) -> Any:
    if is_text(dtype):
        return text.replace(".", decimal)
    if pa.types.is_decimal(dtype):
        fits = abs(float(text)) < 10.0 ** (dtype.precision - dtype.scale)
        return Decimal(f"{Decimal(text):.{max(dtype.scale, 0)}f}") if fits else None
    if pa.types.is_integer(dtype):
        whole, limits = round(float(text)), np.iinfo(str(dtype))
        return whole if limits.min <= whole <= limits.max else None
    return np.float16(text) if pa.types.is_float16(dtype) else float(text)


def cells_as_text(table: pa.Table, edit: Edit) -> pa.Array:
    """The cells of `table` that `edit` concerns."""
    (name,) = spelled([edit.column], table.column_names)
    column = table[name].cast(without_views(table[name].type))
    return column.take(edit.rows).cast(pa.string()).combine_chunks()


def edited_frame(frame: pd.DataFrame, edits: Sequence[Edit], places: Sequence[int]) -> pd.DataFrame:
    """A copy, with each edit made in the column at its entry of `places`.

    NumPy's integers and truths hold no gap, so a column that gets one takes pandas' nullable type.
    """
    frame = frame.copy()
    for edit, place in zip(edits, places, strict=True):
        frame.isetitem(place, _edited_series(frame.iloc[:, place], edit))
    return frame


def _edited_series(series: pd.Series, edit: Edit) -> pd.Series:
    import pandas as pd

    coded = isinstance(series.dtype, pd.CategoricalDtype)
    sample = series.cat.categories if coded else series.iloc[edit.rows]
    try:
        dtype = pa.array(sample, from_pandas=True).type
    except (pa.ArrowException, TypeError):  # objects of several types, or sparse values
        dtype = pa.float64() if edit.values.dtype.kind == "f" else pa.string()
    if series.dtype == object and pa.types.is_decimal(dtype):  # as Python's have no limit
        dtype = pa.decimal128(38, dtype.scale)
    new = as_type(edit.values, dtype)
    repaired, values = np.array(new.is_valid()), new.drop_null().to_pylist()
    if coded:
        series = series.cat.add_categories([v for v in dict.fromkeys(values) if v not in sample])
    if isinstance(series.dtype, pd.SparseDtype):
        return _edited_series(series.sparse.to_dense(), edit).astype(pd.SparseDtype(float))
    series = series.astype(nullable(series.dtype) if new.null_count else series.dtype).copy()
    if new.null_count:
        series.iloc[edit.rows[~repaired]] = None
    if values:
        series.iloc[edit.rows[repaired]] = pd.array(values, series.dtype)
    return series


def nullable(dtype: Any) -> Any:
    """The nearest pandas type that can hold a gap."""
    import pandas as pd

    if isinstance(dtype, np.dtype) and dtype.kind in "iub":
        return pd.array(np.empty(0, dtype)).dtype
    return dtype


def edited_matrix(x: Any, edits: Sequence[Edit], places: Sequence[int]) -> Any:
    """A copy of a dense or sparse matrix; in floats if it had integers and now has a gap."""
    dense = isinstance(x, np.ndarray)
    gaps = any(np.isnan(edit.values).any() for edit in edits)
    out = x.astype(np.float64 if gaps and x.dtype.kind in "iub" else x.dtype)
    out = out if dense or not edits else out.tocsr()
    for edit, place in zip(edits, places, strict=True):
        dtype = pa.from_numpy_dtype(out.dtype) if out.dtype.kind in "iuf" else pa.float64()
        new = as_type(edit.values, dtype).to_numpy(zero_copy_only=False)
        if out.dtype.kind in "iu" and new.dtype.kind == "f":  # a value too large for the type
            out = out.astype(np.float64)
        with warnings.catch_warnings(action="ignore"):  # that a sparse matrix gains entries
            out[edit.rows, np.full(len(new), place)] = new
    return out if dense else out.asformat(x.format)
