"""Numbers and names as a sentence gives them."""

import unicodedata
from collections.abc import Collection

import numpy as np

_LABEL_LENGTH, _NAMED = 60, 4
#: Joiners, marks of direction and tags are part of ordinary words and emoji.
_IN_WORDS = {*"\u00ad\u200c\u200d\u200e\u200f\u061c", *map(chr, range(0xE0020, 0xE0080))}


def percent(share: float) -> str:
    """Three digits at most, and never 0% or 100% unless that is exact."""
    if 0.9995 <= share < 1:
        return "over 99.9%"
    return np.format_float_positional(100 * share, 3, fractional=False, trim="-") + "%"


def number(value: float, digits: int = 4) -> str:
    """With no exponent at everyday sizes, and every digit before the point."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def cell(value: float) -> str:
    """As a user would search for it."""
    return f"{value:.10g}"


def about(estimate: float, value: float) -> str:
    """An estimate with as few digits as show its distance from `value`, and at least two."""
    gap = abs(value - estimate)
    if not (0 < gap < np.inf and 0 < abs(estimate) < np.inf):
        return number(estimate, 2)
    digits = np.floor(np.log10(abs(estimate))) - np.floor(np.log10(gap)) + 2
    return number(estimate, int(np.clip(digits, 2, 15)))


def label(value: object) -> str:
    return f"'{shortened(value, _LABEL_LENGTH)}'"


def readable(text: object) -> str:
    """With escapes for the characters that could steer a terminal or reorder a line."""
    return "".join(
        c
        if c.isprintable() or c in _IN_WORDS or unicodedata.category(c) == "Zs"
        else ascii(c)[1:-1]
        for c in str(text)
    )


def shortened(text: object, length: int) -> str:
    """Cut in the middle, as labels and paths differ at their ends."""
    text = readable(text)
    return text if len(text) <= length else f"{text[: length // 3]}…{text[-2 * length // 3 + 1 :]}"


def listed(names: Collection[str]) -> str:
    shown = list(names)
    if len(shown) > _NAMED:
        shown[_NAMED - 1 :] = ["other columns"]
    return shown[0] if len(shown) == 1 else f"{', '.join(shown[:-1])} and {shown[-1]}"


def multiple(names: Collection[str], factor: float) -> str:
    size = f"{factor:,.8g}" if factor > 1 else f"1/{1 / factor:,.8g}"
    verb, own = ("is", "its") if len(names) == 1 else ("are", "their")
    return f"{listed(names)} {verb} {size} × {own} usual size"


def rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
