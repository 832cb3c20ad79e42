"""The text of CSV cells as numbers, times and levels. Nothing ambiguous is guessed."""

from __future__ import annotations

import codecs
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dask_mom._errors import DataError
from dask_mom._io.columns import EXACT_FLOAT, kind_of
from dask_mom._io.csv.times import TIME, parse_times
from dask_mom._io.notify import warn_user

_NA_VALUES = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N")
# A number as people dress it up: with a sign, currency, separators, brackets or a per cent sign.
_LIKE_NUMBER = (
    r"^['=\"(]*[-+−–]?\p{Sc}?[\s\p{Z}]*[-+−–]?[.,]?\d[\d.,'’\s\p{Z}]*([eE][-+]?\d+)?"
    r"[%\p{Sc}]?[-)\"]*$"
)
_LIKE_DATE = (
    r"^(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ]\pL{3,9}\.?[- ]\d{2,4}"
    r"|\pL{3,9}\.? \d{1,2},? \d{4})(\b|T)"
)
_PLAIN_INTEGER = r"^(0|-?[1-9]\d{0,17})$"
_ZERO_FRACTION = r"\.0*$"
# Floats hold 15 digits for certain. With a point, 16 digits may be a float that was printed.
_LONG_INTEGER = r"^\s*-?(\d{16,}|\d{17,}\.0*)\s*$"


@dataclass(frozen=True)
class CsvOptions:
    sep: str | None = None  # by default, the one in the header
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0
    na_values: Sequence[str] = _NA_VALUES
    text_columns: Sequence[str] = ()
    date_format: str | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> CsvOptions:
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in given if name not in known]:
            raise ValueError(f"csv_options has no key {unknown[0]!r}; its keys are {known}.")
        values = {name: value for name, value in given.items() if value is not None}
        for name in ("na_values", "text_columns"):
            if isinstance(values.get(name), str):
                values[name] = [values[name]]
        if values.get("sep") == r"\t":  # as a shell passes it
            values["sep"] = "\t"
        return cls(**values)

    def keeping_labels(self) -> CsvOptions:
        """Without the default markers of missing values. The user's own are meant."""
        return replace(self, na_values=()) if self.na_values == _NA_VALUES else self

    def __post_init__(self) -> None:
        for name in ("sep", "decimal", "thousands"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str) and len(value) == 1):
                raise ValueError(f"{option(name)} must be one character, not {value!r}.")
        if self.decimal == self.thousands:
            raise ValueError(f"{option('decimal')} and {option('thousands')} must differ.")
        if not isinstance(self.skip_rows, int) or self.skip_rows < 0:
            raise ValueError(f"{option('skip_rows')} must be a count, not {self.skip_rows!r}.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"{option('encoding')} is unknown: {self.encoding!r}.") from None


def option(name: str, value: Any = None) -> str:
    """An option as both Python and the command line spell it."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return f"csv_options[{name!r}] ({flag})"
    return f"csv_options={ {name: value} } ({flag} {value!r})"


def tidy(cells: pa.Array, options: CsvOptions) -> pa.Array:
    """Cells without the spaces around them, and with nulls for blanks and missing values."""
    cells = pc.utf8_trim_whitespace(cells)
    absent = pc.is_in(cells, pa.array(["", *map(str, options.na_values)]))
    return pc.if_else(absent, None, cells) if pc.any(absent).as_py() else cells


def infer(cells: pa.Array, options: CsvOptions) -> pa.DataType:
    """The type that tidy cells were meant to have, even if some of them fail to parse as it."""
    distinct = pc.unique(cells).drop_null()
    if _share(distinct, "^(?i:true|false)$") == 1:
        return pa.bool_()
    if _share(distinct, _PLAIN_INTEGER) == 1 and not _parses(distinct, TIME, options):
        return pa.int64()
    if _parses(distinct, TIME, options):
        return TIME
    if _parses(distinct, pa.float64(), options):
        return pa.float64()
    if _share(distinct, _LIKE_DATE) >= 0.5:
        return TIME
    return pa.float64() if _share(distinct, _LIKE_NUMBER) >= 0.5 else pa.string()


def long_integers(cells: pa.Array, options: CsvOptions) -> pa.DataType | None:
    """For tidy cells that floats would merge, a type that keeps their digits; else None.

    One long value among short ones is no ID, but a code such as 9999999999999999.
    """
    distinct = pc.unique(cells).drop_null()
    n_long = pc.match_substring_regex(distinct, _LONG_INTEGER).true_count
    if not n_long or n_long < min(2, len(distinct)) or _share(distinct, r"^-?\d+(\.0*)?$") < 1:
        return None
    plain = _share(distinct, r"^-?0\d") == 0 and _parses(distinct, pa.int64(), options)
    return pa.int64() if plain else pa.string()


def _share(cells: pa.Array, pattern: str) -> float:
    return pc.match_substring_regex(cells, pattern).true_count / len(cells)


def _parses(cells: pa.Array, dtype: pa.DataType, options: CsvOptions) -> bool:
    try:
        _parse(cells, dtype, options)
    except pa.ArrowInvalid:
        return False
    return True


def _parse(cells: pa.Array, dtype: pa.DataType, options: CsvOptions) -> pa.Array:
    if dtype == TIME:
        return parse_times(cells, options.date_format)
    if dtype == pa.int64() and options.decimal == ".":
        cells = pc.replace_substring_regex(cells, _ZERO_FRACTION, "")
    if dtype == pa.float64():
        if options.thousands is not None:
            group = (
                re.escape(options.thousands) if options.thousands.isascii() else options.thousands
            )
            cells = pc.replace_substring_regex(cells, group + r"(\d{3})", r"\1")
        if options.decimal != ".":
            # A point may be a thousands separator here, so it must fail to parse.
            cells = pc.replace_substring(cells, ".", "?")
            cells = pc.replace_substring(cells, options.decimal, ".")
    return cells.cast(dtype)


def convert(
    cells: pa.Array, dtype: pa.DataType, options: CsvOptions, name: str, source: str, first_row: int
) -> pa.Array:
    """Raw cells as `dtype`, or an error that names the first cell that is not, and the remedy."""
    plain = options.decimal == "." and not options.thousands and options.na_values == _NA_VALUES
    if plain and dtype == pa.float64():
        try:
            return cells.cast(dtype)  # most columns need no tidying
        except pa.ArrowInvalid:
            pass
    cells = tidy(cells, options)
    try:
        return _parse(cells, dtype, options)
    except pa.ArrowInvalid:
        pass
    low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        good = _parses(cells[low:middle], dtype, options)
        low, high = (middle, high) if good else (low, middle)
    value = cells[low].as_py()
    meant = {TIME: "dates", pa.bool_(): "true and false", pa.int64(): "whole numbers"}
    raise DataError(
        f"Column {name!r} of {source} holds {meant.get(dtype, 'numbers')}, but data row "
        f"{first_row + low + 1} has {value[:60]!r}. {_remedy(value, name, dtype, options)}"
    )


def warn_of_lost_labels(
    cells: pa.Array, dtype: pa.DataType, options: CsvOptions, name: str
) -> None:
    """Among labels, NA may be North America or Namibia. The user's own `na_values` are meant."""
    if options.na_values == _NA_VALUES and kind_of(dtype) in ("text", "levels"):
        distinct = pc.utf8_trim_whitespace(pc.unique(cells))
        for label in distinct.filter(pc.is_in(distinct, pa.array(_NA_VALUES))).to_pylist():
            warn_user(
                f"Column {name!r} holds labels, and {label!r} there is read as a missing value. "
                f"To keep it, set {option('na_values', '')}; to confirm it, list it there."
            )


def warn_of_merged_numbers(cells: pa.Array, numbers: pa.Array, name: str, source: str) -> None:
    """Long IDs may begin after the rows from which their column got its type."""
    if (pc.max(pc.abs(numbers)).as_py() or 0) < EXACT_FLOAT:
        return
    long = pc.match_substring_regex(cells, _LONG_INTEGER)
    if len(pc.unique(numbers.filter(long))) < len(pc.unique(cells.filter(long))):
        warn_user(
            f"Column {name!r} of {source} is read as floats, which merge some of its long numbers. "
            f"If these are IDs, list it in {option('text_columns')}."
        )


def _remedy(value: str, name: str, dtype: pa.DataType, options: CsvOptions) -> str:
    as_text = f"If the column holds levels, list it in {option('text_columns')}."
    if value == name:
        return "The header seems to be repeated there; remove that line."
    if dtype == TIME and any(map(str.isdigit, value)):
        return f"Write dates as 2024-12-31, or set {option('date_format')}, such as '%d/%m/%Y'."
    if re.fullmatch(r"[-+]?\d*[.,'’\s][\d.,'’\s]*\d([eE][-+]?\d+)?", value) and dtype != pa.int64():
        mark = "," if options.decimal == "." else "."
        return (
            f"For that decimal mark set {option('decimal', mark)}; for a separator between "
            f"thousands set {option('thousands')}."
        )
    if any(map(str.isdigit, value)) and not value.startswith("#"):  # as a spreadsheet's #DIV/0!
        return f"Write plain numbers, such as -1234.5, without units or currency. {as_text}"
    return (
        f"If that marks a missing value, list it in {option('na_values')}. If it is in a row of "
        f"totals or units, remove that row. {as_text}"
    )
