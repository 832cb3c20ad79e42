"""Numbers and names as a sentence gives them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import groupby

import numpy as np

LABEL_LENGTH, _NAMED = 60, 4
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
    return f"'{shortened(value, LABEL_LENGTH)}'"


def readable(text: object) -> str:
    """With escapes for the characters that could steer a terminal or reorder a line."""
    return "".join(
        c
        if c.isprintable() or c in _IN_WORDS or unicodedata.category(c) == "Zs"
        else ascii(c)[1:-1]
        for c in str(text)
    )


def appearance(text: str) -> str:
    """What the eye sees: every kind of space is alike, and joiners leave no trace."""
    return " ".join("".join(c for c in text if c not in _IN_WORDS).split())


def invisibles(text: str) -> str:
    """A remark on what sets a text apart from its `appearance`; empty if nothing does."""
    odd = [c for c in text if c in _IN_WORDS or (c.isspace() and c != " ")]
    if odd:
        return f" (with a {unicodedata.name(odd[0], 'control character').lower()})"
    return " (with an extra space)" * (text != appearance(text))


def shortened(text: object, length: int) -> str:
    """Cut in the middle, as labels and paths differ at their ends."""
    text = readable(text)
    return text if len(text) <= length else f"{text[: length // 3]}…{text[-2 * length // 3 + 1 :]}"


def distinct(texts: Iterable[object], length: int) -> dict[str, str]:
    """Each text at about this length, cut so that no two different ones look alike."""
    alike = defaultdict(list)
    for text in dict.fromkeys(map(str, texts)):
        alike[appearance(shortened(text, length))].append(text)
    shown = {}
    for group in alike.values():
        if len(group) == 1:
            shown[group[0]] = shortened(group[0], length)
            continue
        # The words that all of them share say nothing, and can go.
        words = [re.split(r"(?<=[\W_])", readable(text)) for text in group]
        shared = set.intersection(*map(set, words)) if max(map(len, group)) > length else ()
        cut = ["".join(own[:2] + elided(own[2:], shared)) for own in words]
        looks = Counter(map(appearance, cut))
        for text, short in zip(group, cut, strict=True):
            is_twin = looks[appearance(short)] > 1
            shown[text] = readable(text) + invisibles(text) if is_twin else short
    return shown


def elided(parts: list[str], shared: Collection[str]) -> list[str]:
    """An ellipsis stands for each run of shared parts."""
    runs = groupby(parts, key=shared.__contains__)
    return [part for is_shared, run in runs for part in (["…"] if is_shared else run)]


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
