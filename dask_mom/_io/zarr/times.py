"""Times stored as numbers, by the CF conventions: "days since 2000-01-01", in some calendar."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

_SECOND = 10**9
#: Nanoseconds in each unit of UDUNITS, under its names and symbols. Any of them may take an "s".
_NANOSECONDS = {
    spelling: length
    for spellings, length in {
        "week": 7 * 86_400 * _SECOND,
        "day d": 86_400 * _SECOND,
        "hour hr h": 3_600 * _SECOND,
        "minute min": 60 * _SECOND,
        "second sec s": _SECOND,
        "millisecond millisec msec ms": 10**6,
        "microsecond microsec usec us µs": 10**3,
        "nanosecond nanosec nsec ns": 1,
    }.items()
    for spelling in spellings.split()
}
_UNITS = re.compile(
    r"(?P<unit>[^\W\d]+)(?:(?:\s+(?:since|(?:after|from|ref)(?=\s+\d+-))\s+|\s*@\s*(?=\d+-))"
    r"(?P<origin>\d.*))?",
    re.IGNORECASE,
)
_ORIGIN = re.compile(
    r"(?:(?P<packed>\d{8})|(?P<year>\d{1,4})(?:-(?P<month>\d\d?)(?:-(?P<day>\d\d?))?)?)"
    r"(?:(?:T|\s+)(?P<hour>\d\d?)(?::?(?P<minute>\d\d?)"
    r"(?::?(?P<second>\d\d?)(?:\.(?P<fraction>\d*))?)?)?)?"
    r"\s*(?:Z|UTC|GMT)?"
    r"(?:(?:\s*(?P<sign>[-+])|\s+)(?P<zone_hours>\d\d??)(?::?(?P<zone_minutes>\d\d))?)?",
    re.IGNORECASE,
)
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


class UnknownTimes(ValueError):
    """The numbers stand for times, but not for ordinary dates."""


def time_scale(attrs: dict[str, Any]) -> TimeScale | None:
    """What an array's attributes say of its numbers; None if they are no times."""
    match = _UNITS.fullmatch(str(attrs.get("units", "")).strip())
    if match is None or not (match["origin"] or str(attrs.get("dtype")).startswith("timedelta")):
        return None
    name = match["unit"].lower()
    unit = _NANOSECONDS.get(name) or _NANOSECONDS.get(name.removesuffix("s"))
    if unit is None:
        raise UnknownTimes(
            f"counts {match[0]!r}, and only units from nanoseconds to weeks have a fixed length. "
            "Store it in days"
        )
    if not match["origin"]:
        return TimeScale(unit, None)
    origin, calendar = _origin(match["origin"]), str(attrs.get("calendar", "standard")).lower()
    mixed = calendar in _MIXED_CALENDARS
    if calendar != "proleptic_gregorian" and not (mixed and (origin is None or origin >= _REFORM)):
        raise UnknownTimes(
            f"counts {match[0]!r} in the calendar {calendar!r}{', from a Julian date' * mixed}, "
            "which is not supported. Convert it to 'proleptic_gregorian', as xarray's "
            "convert_calendar does"
        )
    if origin is None:
        raise UnknownTimes(
            f"counts {match[0]!r}, which names no date. Write the date as 2024-12-31 00:00:00"
        )
    return TimeScale(unit, origin)


def _origin(text: str) -> int | None:
    """Nanoseconds from 1970 UTC, if the text is a date."""
    match = _ORIGIN.fullmatch(text)
    if match is None:
        return None
    packed = match["packed"]
    day = (packed[:4], packed[4:6], packed[6:]) if packed else match.group("year", "month", "day")
    year, month, day_of_month = (int(part or 1) for part in day)
    clock = match.group("hour", "minute", "second", "zone_hours", "zone_minutes")
    hour, minute, second, zone_hours, zone_minutes = (int(part or 0) for part in clock)
    try:
        date = np.datetime64(f"{year:04}-{month:02}-{day_of_month:02}", "s")
    except ValueError:
        return None
    ahead = (-1 if match["sign"] == "-" else 1) * (60 * zone_hours + zone_minutes)
    seconds = int(date.astype(np.int64)) + 60 * (60 * hour + minute - ahead) + second
    return seconds * _SECOND + int((match["fraction"] or "").ljust(9, "0")[:9])
