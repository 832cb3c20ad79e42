"""Times stored as numbers, by the CF conventions: "days since 2000-01-01", in some calendar."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

_UNITS = re.compile(
    r"(day|hour|minute|(?:milli|micro|nano)?second)s?(?: since (.+))?", re.IGNORECASE
)
_NANOSECONDS = {
    "day": 86_400 * 10**9,
    "hour": 3_600 * 10**9,
    "minute": 60 * 10**9,
    "second": 10**9,
    "millisecond": 10**6,
    "microsecond": 10**3,
    "nanosecond": 1,
}
_MIXED_CALENDARS = ("standard", "gregorian")  # Julian before the reform, and Gregorian from then
_REFORM = int(np.datetime64("1582-10-15", "s").astype(np.int64)) * 10**9
_NOT_A_TIME = np.iinfo(np.int64).min


class TimeScale(NamedTuple):
    """Nanoseconds in a stored unit, and from 1970 to the origin; a duration has no origin."""

    unit: int
    origin: int | None

    def decode(self, values: np.ndarray, absent: np.ndarray) -> np.ndarray:
        """In microseconds, unless finer ones are stored: nanoseconds reach only to 2262."""
        name, tick = ("ns", 1) if self.unit == 1 else ("us", 1000)
        absent = absent | ~np.isfinite(values) | (values == _NOT_A_TIME)
        values, unit = np.where(absent, 0, values), self.unit // tick
        if values.dtype.kind == "f":
            ticks = np.rint(values.astype(np.float64) * unit).astype(np.int64)
        else:
            ticks = values.astype(np.int64) * unit
        ticks += (self.origin or 0) // tick
        ticks[absent] = _NOT_A_TIME
        return ticks.view(f"{'m' if self.origin is None else 'M'}8[{name}]")


def time_scale(attrs: dict[str, Any]) -> TimeScale | None:
    match = _UNITS.fullmatch(str(attrs.get("units", "")).strip())
    if match is None or not (match[2] or str(attrs.get("dtype")).startswith("timedelta")):
        return None
    return TimeScale(_NANOSECONDS[match[1].lower()], _origin(match[2]) if match[2] else None)


def calendar_problem(attrs: dict[str, Any]) -> str | None:
    """Why these times cannot be read as ordinary dates, if they cannot."""
    match = _UNITS.fullmatch(str(attrs.get("units", "")).strip())
    calendar = str(attrs.get("calendar", "standard")).lower()
    if match is None or not match[2] or calendar == "proleptic_gregorian":
        return None
    if calendar in _MIXED_CALENDARS and _origin(match[2]) >= _REFORM:
        return None
    julian = ", from a Julian date" if calendar in _MIXED_CALENDARS else ""
    return (
        f"counts {match[0]!r} in the calendar {calendar!r}{julian}, which is not supported. "
        "Convert it to 'proleptic_gregorian', as xarray's convert_calendar does, or leave it out "
        "by naming the features."
    )


def _origin(text: str) -> int:
    import pandas as pd

    padded = re.sub(r"^\d{1,3}(?=-)", lambda year: year[0].zfill(4), text.strip())  # not 2001
    origin = pd.Timestamp(padded)
    return int(origin.as_unit("us").asm8.view("i8")) * 1000 + origin.nanosecond
