"""One column, from any container or file, as numbers or as labels.

A column is a one-dimensional NumPy array of numbers or an Arrow array. Everything else is turned
into one of those first, so that a value means the same wherever it was stored.
"""

from __future__ import annotations

import re
from hashlib import blake2b
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from dask_mom._errors import DataError
from dask_mom._schema.chunk import Coded, Label

Column = Any
#: "text" may hide numbers, whereas "levels" were declared as such; "empty" has nulls alone.
Kind = Literal["float32", "number", "time", "text", "levels", "empty", "other"]

LEVELS = pa.dictionary(pa.int32(), pa.string())
EXACT_FLOAT = 2**53  # floats hold every whole number up to this
COMPLEX = "Complex data not supported"
_TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?\s*")
# Fewer distinct values than this, such as "1", "2", "3" and "4+", make plausible levels.
_MANY_NUMBERS = 20
_MOSTLY = 0.8


def is_text(dtype: pa.DataType) -> bool:
    return types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype)


def is_whole(dtype: pa.DataType) -> bool:
    return types.is_integer(dtype) or (types.is_decimal(dtype) and dtype.scale == 0)


def _is_bytes(dtype: pa.DataType) -> bool:
    tests = (types.is_binary, types.is_large_binary, types.is_binary_view)
    return types.is_fixed_size_binary(dtype) or any(test(dtype) for test in tests)


def without_views(dtype: pa.DataType) -> pa.DataType:
    """The nearest type that all of Arrow's functions, and pandas, can work on."""
    if types.is_dictionary(dtype):
        return pa.dictionary(dtype.index_type, without_views(dtype.value_type), dtype.ordered)
    if types.is_struct(dtype):
        return pa.struct(field.with_type(without_views(field.type)) for field in dtype)
    if types.is_large_list(dtype):  # as Polars gives its lists
        return pa.large_list(dtype.value_field.with_type(without_views(dtype.value_type)))
    if types.is_string_view(dtype):
        return pa.large_string()
    return pa.large_binary() if types.is_binary_view(dtype) else dtype


def kind_of(dtype: pa.DataType) -> Kind:
    if types.is_float32(dtype):
        return "float32"
    numbers = (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal)
    if any(test(dtype) for test in numbers):
        return "number"
    if types.is_temporal(dtype) and not types.is_interval(dtype):
        return "time"
    if types.is_dictionary(dtype):
        return "levels"
    if is_text(dtype) or _is_bytes(dtype):
        return "text"
    return "empty" if types.is_null(dtype) else "other"


def as_column(values: Any, name: str) -> Column:
    """A pandas Series, or a one-dimensional NumPy or Arrow array, as a column."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values.dtype, np.dtype):
        if values.dtype.kind == "c":
            raise DataError(f"{COMPLEX}: {name} holds complex numbers.")
        if values.dtype.kind in "fiub" and not np.ma.isMaskedArray(values):
            return np.asarray(values)
        if values.dtype.kind == "T":
            values = values.astype(object)
    elif hasattr(values, "sparse"):
        return as_column(values.sparse.to_dense(), name)
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise DataError(f"{name} mixes values of different types: {error}") from None


def to_numbers(column: Column, name: str) -> np.ndarray:
    """The column in a numeric dtype, without a copy where possible. A null becomes NaN.

    Dates and times become seconds since 1970 UTC, and durations become seconds.
    """
    if isinstance(column, np.ndarray):
        return column
    column = _whole(column)
    dtype = column.type
    if types.is_dictionary(dtype):
        return to_numbers(column.dictionary_decode(), name)
    if kind_of(dtype) == "time":
        return _seconds(column)
    if not (types.is_floating(dtype) or types.is_integer(dtype)):
        try:
            column = column.cast(pa.float64())
        except pa.ArrowException as error:
            raise DataError(f"{name} must hold numbers, but holds {dtype}: {error}") from None
    return _values(column)


def to_floats(column: Column, name: str) -> np.ndarray:
    return np.ascontiguousarray(to_numbers(column, name), dtype=np.float64)


def to_levels(column: Column, name: str) -> Coded:
    """A feature's levels. A label is the value's text, so 7, 7.0 and "7" are one level."""
    codes, values = _factorise(column, name)
    return _distinct(codes, [None if _absent(value) else _text(value) for value in values])


def to_classes(column: Column, name: str) -> Coded:
    """A target's classes, whose labels keep their type."""
    codes, values = _factorise(column, name)
    return _distinct(codes, [None if _absent(value) else _class(value, name) for value in values])


def to_keys(column: Column, name: str) -> np.ndarray:
    """An int64 for each row, equal where the values are. Text is hashed: of a million labels, two
    share a key with a chance of 3e-8."""
    if (
        isinstance(column, np.ndarray)
        or types.is_integer(column.type)
        or types.is_floating(column.type)
    ):
        values = to_numbers(column, name)
        absent = ~np.isfinite(values)
        keys = values
        if values.dtype.kind == "f":  # one file may hold 7, and the next 7.0
            whole = (values == np.floor(values)) & (np.abs(values) < 2.0**63)
            bits = values.astype(np.float64).view(np.int64)
            keys = np.where(whole, np.where(whole, values, 0).astype(np.int64), bits)
    else:
        coded = to_levels(column, name)
        digests = (blake2b(ascii(label).encode(), digest_size=8).digest() for label in coded.labels)
        absent = coded.codes < 0
        keys = np.frombuffer(b"".join(digests) + bytes(8), np.int64)[coded.codes]
    if absent.any():
        raise DataError(f"{name} has missing values, and every row needs a cluster.")
    return np.ascontiguousarray(keys, dtype=np.int64)


def refuse_numbers_as_text(column: Coded, name: str) -> None:
    """Text that is nearly all numbers is a damaged numeric column, unless it is all digits."""
    labels = [str(label) for label in column.labels]
    if len(labels) < _MANY_NUMBERS or all(label.isdigit() for label in labels):
        return
    words = [label for label in labels if not _NUMBER.fullmatch(label)]
    if len(words) <= (1 - _MOSTLY) * len(labels):
        found = f"numbers and the word {words[0]!r}" if words else f"numbers such as {labels[0]!r}"
        raise DataError(
            f"{name} is stored as text, but holds {found}. Convert it to a numeric type, "
            "or to a categorical one if these are levels."
        )


def _whole(column: Column) -> pa.Array:
    plain = without_views(column.type)
    column = column if plain == column.type else column.cast(plain)
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def _values(column: pa.Array) -> np.ndarray:
    # Array.to_numpy would import pandas, which costs a worker a tenth of its memory.
    if not len(column):
        return np.empty(0)
    if not column.null_count:
        return np.from_dlpack(column)
    filled = pa.Array.from_buffers(
        column.type, len(column), [None, column.buffers()[1]], offset=column.offset
    )
    absent = np.from_dlpack(column.is_null().cast(pa.uint8())).view(bool)
    return np.where(absent, np.nan, np.from_dlpack(filled))


def as_arrow(values: np.ndarray) -> pa.Array:
    """pa.array would import pandas too."""
    if values.dtype.kind == "b":
        return as_arrow(values.astype(np.uint8)).cast(pa.bool_())
    values = np.require(values, values.dtype.newbyteorder("="), ("C", "A"))
    dtype = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(dtype, len(values), [None, pa.py_buffer(values)])


def _seconds(column: pa.Array) -> np.ndarray:
    if types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    ticks = column.view(pa.int64() if column.type.bit_width == 64 else pa.int32())
    return _values(ticks) / _TICKS_PER_SECOND[column.type.unit]


def _factorise(column: Column, name: str) -> tuple[np.ndarray, list[Any]]:
    """Codes, with -1 for a null, and the values that they index."""
    if isinstance(column, np.ndarray):
        column = as_arrow(column)
    column = _whole(column)
    if kind_of(column.type) == "other":
        raise DataError(f"{name} holds {column.type}, which cannot be used as labels.")
    if types.is_null(column.type):
        return np.full(len(column), -1, dtype=np.int32), []
    if not types.is_dictionary(column.type):
        column = pc.dictionary_encode(column)
    codes = _values(column.indices)
    if codes.dtype.kind == "f":
        codes = np.nan_to_num(codes, nan=-1)
    return codes.astype(np.int32, copy=False), column.dictionary.to_pylist()


def _distinct(codes: np.ndarray, labels: list[Any]) -> Coded:
    numbers = {None: -1}
    table = [numbers.setdefault(label, len(numbers) - 1) for label in labels]
    distinct: tuple[Any, ...] = tuple(numbers)[1:]
    if len(distinct) < len(labels):
        codes = np.array([*table, -1], dtype=np.int32)[codes]
    return Coded(codes, distinct)


def _absent(value: Any) -> bool:
    return value is None or (isinstance(value, float) and not np.isfinite(value))


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _class(value: Any, name: str) -> Label:
    if isinstance(value, float) and not value.is_integer():
        raise DataError(
            f"Unknown label type: continuous. {name} holds {value}, but a classifier needs "
            "classes; use a regressor for a continuous target."
        )
    return value if isinstance(value, int | float) else _text(value)
