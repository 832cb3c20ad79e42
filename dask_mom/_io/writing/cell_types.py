"""The type of a CSV column in an output that has types. It is text unless nothing is lost."""

from __future__ import annotations

import re

import pyarrow as pa
import pyarrow.compute as pc

from dask_mom._errors import DataError
from dask_mom._io.csv.cells import TIME, CsvOptions, convert, infer, tidy

_UTC = pa.timestamp("us", "UTC")
#: A column gets the first that holds all its cells. Null stands for a column with no values.
TYPES = (pa.null(), pa.bool_(), pa.int64(), pa.float64(), TIME, _UTC)
_GLANCE = 256  # cells that suggest a type
_FLOAT_DIGITS = 15  # significant ones, that a float64 always keeps; with 17, any float is written
_INTEGER = r"^(0|-?[1-9]\d*)$"
_CODE = r"^[-+]?0\d|^\+\d{7,}$|^[-+]?\d{16,}$"  # a zip code, a telephone number or a long ID
_FINER_TIME = r":\d\d(\.\d+)?[-+]\d\d(:?\d\d)?$|:\d\d\.\d{6}0*[1-9]"  # an offset, or nanoseconds


def exact_types(text: pa.Array, options: CsvOptions, judged: bool) -> frozenset[pa.DataType]:
    """Those of `TYPES` that hold these cells.

    The model has taken a `judged` column for measurements, so there 2.50 is the number 2.5.
    In any other it may be a version, and stays text.
    """
    tidied = tidy(text, options)
    values = tidied.drop_null()
    if not len(values):
        return frozenset(TYPES)
    if not judged and not text.filter(tidied.is_valid()).equals(values):
        return frozenset()  # some have spaces around them
    guess = infer(values[:_GLANCE], options)
    if guess == TIME:
        n_utc = pc.ends_with(values, "Z").true_count
        exact = n_utc in (0, len(values)) and not _count(values, _FINER_TIME)
        found = [_UTC if n_utc else TIME] * exact
    elif guess == pa.bool_():
        found = [guess] * (_count(values, "^(?i:true|false)$") == len(values))
    elif guess == pa.string():
        found = []
    else:
        found = [pa.int64()] * (_count(values, _INTEGER) == len(values))
        found += [pa.float64()] * _are_floats(values, options, judged)
    return frozenset(dtype for dtype in found if _parsed(values, dtype, options) is not None)


def typed(text: pa.Array, dtype: pa.DataType, options: CsvOptions) -> pa.Array:
    """The cells as one of their `exact_types`."""
    return convert(text, TIME if dtype == _UTC else dtype, options, "", "", 0).cast(dtype)


def _parsed(text: pa.Array, dtype: pa.DataType, options: CsvOptions) -> pa.Array | None:
    try:
        return typed(text, dtype, options)
    except DataError:
        return None


def _are_floats(values: pa.Array, options: CsvOptions, judged: bool) -> bool:
    if _count(values, _CODE):
        return False
    long = values.filter(pc.greater(pc.binary_length(values), _FLOAT_DIGITS))
    if judged:
        plain = long.filter(pc.invert(pc.match_substring_regex(long, "[eE]")))
        return not pc.greater(pc.binary_length(_digits(plain)), _FLOAT_DIGITS + 2).true_count
    fraction = re.escape(options.decimal) + r"(0|\d*[1-9])"
    shortest = rf"^-?(\d+({fraction})?|[1-9]({fraction})?e[-+]\d\d?\d?|inf)$"
    numbers = _parsed(long, pa.float64(), options)
    if numbers is None or _count(values, shortest) < len(values):
        return False
    return bool(_digits(numbers.cast(pa.string())).equals(_digits(long)))


def _digits(numbers: pa.Array) -> pa.Array:
    """The significant ones."""
    return pc.ascii_trim(pc.replace_substring_regex(numbers, r"[eE].*|\D", ""), "0")


def _count(cells: pa.Array, pattern: str) -> int:
    return int(pc.match_substring_regex(cells, pattern).true_count)
