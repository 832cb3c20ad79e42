"""Reads dates from paths, text and packed numbers, as seconds since 1970. NaN is no date."""

from __future__ import annotations

import re
from datetime import datetime, timedelta

import numpy as np

HOUR, DAY = 3600.0, 86400.0
YEAR = 365.25 * DAY
#: A time nearer to 1970 than this, about three years, is a duration.
LONGEST_DURATION = 1e8

_EPOCH = datetime(1970, 1, 1)
_YEAR = r"(?<![0-9a-z])[a-z]*((?:19|20)\d\d)"
_CLOCK = r"(?:(?:[T_ -]|/h(?:ou)?r=|/(?=\d\d/))(\d\d?)(?:[:_-]?(\d\d)(?:[:_-]?\d\d)?)?)?(?!\d)"
#: The last form has no day, and serves only where there is no other.
_IN_PATH = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_YEAR}/month=(\d\d?)/day=(\d\d?){_CLOCK}",
        rf"{_YEAR}[-_./](\d\d?)[-_./](\d\d?){_CLOCK}",
        rf"{_YEAR}(\d\d)(\d\d)(?:[T_-]?(\d\d)(?:(\d\d)(?:\d\d)?)?)?(?!\d)",
        rf"{_YEAR}(?:[-_]|/month=)(\d\d?)(?!\d)",
    )
]
_TIME_NAME = re.compile(r"(?i:time|date|epoch|created|updated|(^|[_ ])(ts|at)$)|[a-z](At|Ts)$")
_IN_TEXT = re.compile(r"(\d{4})[-/](\d\d)(?:[-/](\d\d)(?:[T ](\d\d)(?::(\d\d))?|$)|$)")


def date_in_path(path: str) -> float:
    """The last one, as in ``dt=2024-01-31``, ``2024/01/31/05`` or ``year=2024/month=1/day=31``."""
    for patterns in (_IN_PATH[:-1], _IN_PATH[-1:]):
        matches = (m for pattern in patterns for m in pattern.finditer(path.replace("\\", "/")))
        for match in sorted(matches, key=lambda match: -match.end()):
            for fields in (match.groups(), match.groups()[:3]):  # a part's number is no hour
                if not np.isnan(seconds := _seconds(*fields)):
                    return seconds
    return np.nan


def date_in_text(text: object) -> float:
    """The year must come first, as no other order is sure. The time is taken as it is written."""
    match = _IN_TEXT.match(str(text))
    return _seconds(*match.groups()) if match else np.nan


def date_in_numbers(name: str, values: np.ndarray) -> np.ndarray:
    """Of numbers such as 20240131, and of Unix times in a column that is named as a time."""
    seconds = _unpacked(values)
    for unit in (1.0, 1e3, 1e6, 1e9) if is_named_time(name) else ():
        seconds = np.where(
            (values > 20 * YEAR * unit) & (values < 130 * YEAR * unit), values / unit, seconds
        )
    return seconds


def is_named_time(name: str) -> bool:
    return bool(_TIME_NAME.search(name))


def _unpacked(values: np.ndarray) -> np.ndarray:
    values = np.where(abs(values - 2e7) < 1e6, values, 0.0)
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31) & (day == np.rint(day))
    months = (12 * (year - 1970) + month - 1).astype(np.int64).astype("datetime64[M]")
    days = months.astype("datetime64[D]").astype(np.int64) + day - 1
    return np.where(valid, days * DAY, np.nan)


def date_text(seconds: float, with_hour: bool = False) -> str:
    if not -1969 * YEAR < seconds < 8000 * YEAR:
        return "no real date"
    return (_EPOCH + timedelta(seconds=seconds)).isoformat(" ")[: 16 if with_hour else 10]


def duration_text(seconds: float) -> str:
    units = (("year", YEAR), ("day", DAY), ("hour", HOUR), ("minute", 60.0))
    name, size = next((unit for unit in units if abs(seconds) >= 1.5 * unit[1]), units[-1])
    count = round(abs(seconds) / size)
    return f"{count:,} {name}{'s' * (count != 1)}"


def _seconds(*fields: str | None) -> float:
    year, month, day, hour, minute = (*fields, None, None, None)[:5]
    try:
        numbers = int(year or 0), int(month or 0), int(day or 1), int(hour or 0), int(minute or 0)
        return (datetime(*numbers) - _EPOCH).total_seconds()
    except ValueError:
        return np.nan
