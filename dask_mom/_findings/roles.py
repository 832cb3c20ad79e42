"""Recognises the columns that label a row and measure nothing, and those that add nothing."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np

from dask_mom._findings.dates import LONGEST_DURATION, date_in_numbers
from dask_mom._findings.forecast import sure_slope
from dask_mom._findings.statistics import MAX_NUMERIC, ColumnStatistics
from dask_mom._schema.chunk import Label, Matrix, is_dense
from dask_mom._schema.learn import looks_like_id
from dask_mom._schema.sample import Sample
from dask_mom._schema.tally import Tally

DATE, CALENDAR, RUNNING, KEY = "date", "calendar field", "running number", "key"
PER_FILE, EMPTY, CONSTANT = "one value a file", "empty", "constant"
FREE_TEXT, GROWING = "free text", "growing measure"
#: Tomorrow's values in such a column are new, or have no past, so it is not scored.
UNSCORED = (DATE, CALENDAR, RUNNING, KEY, FREE_TEXT, PER_FILE, EMPTY)
#: These name a row, and a model stores no value of them, nor of free text.
KEYS = (KEY, RUNNING)
PRIVATE = (*KEYS, FREE_TEXT)

#: A pattern must hold for this share of the files or rows, which leaves room for bad ones.
_MOSTLY = 0.85
_ROWS = 4096  # of the sample
_MIN_ROWS = 20
#: Files that show a value per file, and a rise from file to file. Ten files rise by chance in
#: eight steps of nine once in 3,600 times.
_MIN_FILES, _MIN_RISING = 3, 10
#: A steady trend moves the files' medians by this many deviations around it. Seasons do not.
_STEADY = 15.0
#: Text is a key, whatever its name, with more levels than this; with few it is a label.
_MANY_LEVELS, _FEW_LEVELS = 1000, 20
_SENTENCE = 3  # words
_CALENDAR_WORDS = re.compile(
    r"year|yr|quarter|qtr|season|month|mon|mnth|week|wk|day|date|[wmy]day|weekday|do[wmy]"
    r"|(day|week)of(week|month|year)|period"
)
_KEY_WORDS = ("id", "key", "uuid", "guid", "ssn", "iban")
#: Such a name may be a count's or a flag's too, so it makes a key only of long and varied values.
_NUMBER_WORDS = ("no", "nr", "num", "number", "account", "phone", "mobile", "email", "card")
_LONG_NUMBER = 1e5
_DATE_TEXT = re.compile(r"(\d{4}[-/]\d\d([-/]\d\d)?|\d\d?[-/.]\d\d?[-/.]\d{4})($|[T ]\d)")


def recognise(
    sample: Sample,
    tally: Tally,
    files: ColumnStatistics,
    times: np.ndarray,
    new_rates: Mapping[str, float],
) -> dict[str, str]:
    """The role of each feature that is no plain measurement, in the order of the features.

    `files` has a row per file, in the order of their `times`. `new_rates` has each text column's
    usual share of new levels.
    """
    schema, raw = sample.rows.schema, sample.raw
    assert raw is not None
    layout, roles = schema.layout, {}
    rows = np.arange(min(sample.n_uniform, _ROWS))
    rows = rows[np.argsort(sample.positions[rows])]
    if is_dense(raw.numeric):
        lines = np.array(raw.numeric[rows, :MAX_NUMERIC].T, dtype=np.float64, order="C")
        for j, (name, line) in enumerate(zip(layout.numeric, lines, strict=False)):
            own = ColumnStatistics(*(values[:, j] for values in files))
            is_time, there = name in layout.timestamps, np.isfinite(line)
            role = _of_numbers(name, line[there], sample.positions[rows][there], is_time, own)
            role = role or (GROWING if _grows(times, own.centre) else None)
            roles[name] = role or (None if tally.varied[j] else CONSTANT)
        roles |= _copies(sample, [j for j, n in enumerate(roles) if not roles[n]], lines)
    for j, name in enumerate(layout.numeric):
        if tally.gaps[name] and not _has_values(raw.numeric[:, j : j + 1]):
            roles[name] = EMPTY
    for j, name in enumerate(layout.coded):
        levels = tally.levels[j]
        if j in tally.crowded or not levels:
            roles[name] = KEY if j in tally.crowded else EMPTY
        else:
            # The share of new levels says little where the files are few, or the rows.
            is_new = (
                new_rates[name] > _MOSTLY and len(files.count) > 1 and len(levels) > _FEW_LEVELS
            )
            roles[name] = _of_text(name, levels, raw.coded[j].codes[rows], is_new)
    return {name: role for name in layout.features if (role := roles.get(name))}


def is_named_key(name: str) -> bool:
    return _last_word(name) in _KEY_WORDS


def describe_roles(roles: Mapping[str, str], limit: int = 12) -> str:
    named = [f"{name!r} ({role})" for name, role in list(roles.items())[:limit]]
    return ", ".join(named) + (f" and {len(roles) - limit:,} more" if len(roles) > limit else "")


def _has_values(column: Matrix) -> bool:
    return bool(np.isfinite(column if is_dense(column) else column.toarray()).any())


def _of_numbers(
    name: str, values: np.ndarray, positions: np.ndarray, is_time: bool, files: ColumnStatistics
) -> str | None:
    """`values` are sampled, in the table's order."""
    if not len(values):
        return None
    if is_time:
        return DATE if np.median(np.abs(values)) > LONGEST_DURATION else None
    whole = np.mean(values == np.rint(values)) > _MOSTLY
    if np.mean(~np.isnan(date_in_numbers(name, values))) > _MOSTLY:
        return DATE
    if whole and _is_calendar_field(name, values):
        return CALENDAR
    if whole and (is_named_key(name) or _are_serial_numbers(name, values)):
        return KEY
    known = ~np.isnan(files.centre)
    centres = files.centre[known]
    if whole and len(centres) >= _MIN_FILES and np.mean(centres == np.median(centres)) < _MOSTLY:
        if np.mean(files.mode_share[known] == 1) > _MOSTLY:
            return PER_FILE
        order = np.argsort(centres)  # files whose ranges lie apart, in whatever order they came
        if np.mean(files.low[known][order][1:] > files.high[known][order][:-1]) > _MOSTLY:
            return RUNNING
    return RUNNING if whole and _counts_rows(values, positions) else None


def _grows(times: np.ndarray, centres: np.ndarray) -> bool:
    """The files' medians rise, or fall, at nearly every step or along a line."""
    known = ~np.isnan(times + centres)
    if known.sum() < _MIN_RISING:
        return False
    steps = np.diff(centres[known])
    monotone = max(np.mean(steps > 0), np.mean(steps < 0)) > _MOSTLY
    return bool(monotone or sure_slope(times[known], centres[known], _STEADY))


def _of_text(name: str, levels: Counter[Label], codes: np.ndarray, is_new: bool) -> str | None:
    texts = [str(level) for level in list(levels)[:_ROWS]]
    if np.mean([bool(_DATE_TEXT.match(text)) for text in texts]) > _MOSTLY:
        return DATE
    if _is_calendar_field(name, codes[codes >= 0]):
        return CALENDAR
    wordy = np.median([len(text.split()) for text in texts]) > _SENTENCE
    rare = sum(count for count in levels.values() if count <= 2) > levels.total() / 4
    named = _last_word(name) in (*_KEY_WORDS, *_NUMBER_WORDS) and len(levels) > _FEW_LEVELS
    many = len(levels) > _MANY_LEVELS or looks_like_id(len(levels), levels.total())
    if wordy and (rare or many or is_new):
        return FREE_TEXT
    return KEY if is_new or named or many else CONSTANT if len(levels) == 1 else None


def _last_word(name: str) -> str:
    """Of ``order_id`` or ``orderID``; none for a rate such as ``hours_per_week``."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]
    return words[-1] if words and "per" not in words else ""


def _is_calendar_field(name: str, values: np.ndarray) -> bool:
    """It is named so, and the table follows it: a car's model year is a measurement."""
    named = _CALENDAR_WORDS.fullmatch(_last_word(name))
    return bool(named and len(values) > 1 and np.mean(values[1:] == values[:-1]) > _MOSTLY)


def _are_serial_numbers(name: str, values: np.ndarray) -> bool:
    """Long numbers that are named so, or that never repeat and lie evenly, as no measure does."""
    least, lower, upper, most = np.quantile(values, [0.02, 0.25, 0.75, 0.98])
    if len(values) < _MIN_ROWS or least < _LONG_NUMBER:
        return False
    n_distinct = len(np.unique(values))
    if _last_word(name) in _NUMBER_WORDS:
        return n_distinct > _FEW_LEVELS
    even = least > 10 * _LONG_NUMBER and upper - lower > 0.47 * (most - least)
    return bool(even and n_distinct > 0.99 * max(len(values), 10 * _MIN_ROWS))


def _counts_rows(values: np.ndarray, positions: np.ndarray) -> bool:
    """It rises from row to row at an even pace, which a sorted measurement does not."""
    if len(values) < _MIN_ROWS or np.mean(np.diff(values) > 0) < _MOSTLY:
        return False
    knots = np.linspace(0.02 * len(values), 0.98 * (len(values) - 1), 9).astype(np.intp)
    pace = np.diff(values[knots]) / np.diff(positions[knots])
    return bool(pace.max() < 2 * pace.min())


def _copies(sample: Sample, columns: list[int], lines: np.ndarray) -> dict[str, str]:
    """The columns that equal an earlier one in every sampled row."""
    names, x = sample.rows.schema.layout.numeric, sample.rows.numeric
    first: dict[bytes, int] = {}
    return {
        names[j]: f"copy of {names[k]}"
        for j in columns
        if (k := first.setdefault(lines[j].tobytes(), j)) != j
        and np.array_equal(x[:, j], x[:, k], equal_nan=True)
    }
