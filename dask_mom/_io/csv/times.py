"""Dates and times from text, in ISO 8601 or in a `strptime` format."""

from __future__ import annotations

import re

import pyarrow as pa
import pyarrow.compute as pc

TIME = pa.timestamp("us")  # nanoseconds would end in the year 2262, so their digits are cut off
_ZONE = r":\d\d(\.\d+)?(Z|[-+]\d\d(:?\d\d)?)$"
#: What a directive matches. Arrow's parser has no %f, and would take 24 for a year of %Y.
_DIRECTIVES = {
    "%Y": r"\d{4}",
    "%d": r"(?P<day>\d\d?)",
    "%f": r")(?P<fraction>\d+)(?P<after>",
    **dict.fromkeys(["%y", "%m", "%H", "%I", "%M", "%S"], r"\d\d?"),
}


def parse_times(cells: pa.Array, date_format: str | None) -> pa.Array:
    """Times in UTC. Raises `ArrowInvalid` for a cell that is neither in the format nor ISO 8601."""
    if date_format is None:
        return _iso(cells)
    times = _formatted(cells, date_format)
    if times.null_count == cells.null_count:
        return times
    if date_format.startswith("%Y-%d"):  # it looks like ISO 8601, with day and month exchanged
        raise pa.ArrowInvalid(f"A cell is not in the format {date_format}.")
    return pc.coalesce(times, _iso(pc.if_else(times.is_null(), cells, None)))


def _iso(cells: pa.Array) -> pa.Array:
    cells = pc.replace_substring_regex(cells, r"(:\d\d\.\d{6})\d+", r"\1")
    zoned = pc.match_substring_regex(cells, _ZONE)
    aware = pc.if_else(zoned, cells, None).cast(pa.timestamp("us", "UTC"))
    return pc.coalesce(aware.cast(TIME), pc.if_else(zoned, None, cells).cast(TIME))


def _formatted(cells: pa.Array, date_format: str) -> pa.Array:
    """Null where a cell is not in the format."""
    found = pc.extract_regex(cells, _pattern(date_format))
    parts = dict(zip((field.name for field in found.type), found.flatten(), strict=True))
    text = pc.binary_join_element_wise(parts["before"], parts.get("after", ""), "")
    times = pc.strptime(text, date_format.replace("%f", ""), "us", error_is_null=True).cast(TIME)
    if "day" in parts and "%z" not in date_format:  # pyarrow 20 takes 31 February for 2 March
        times = pc.if_else(pc.equal(pc.day(times), parts["day"].cast(pa.int64())), times, None)
    if "fraction" in parts:
        digits = pc.utf8_slice_codeunits(pc.utf8_rpad(parts["fraction"], 6, "0"), 0, 6)
        times = pc.add(times, digits.cast(pa.int64()).cast(pa.duration("us")))
    return times


def _pattern(date_format: str) -> str:
    """A regular expression that finds the day, and the text around the fraction of a second."""

    def translated(token: re.Match[str]) -> str:
        if token[0].startswith("%"):
            return r"\s*" + _DIRECTIVES.get(token[0], ".+?")
        return r"\s*" if token[0].isspace() else re.escape(token[0])

    return f"^(?P<before>{re.sub('%?.', translated, date_format)})$"
