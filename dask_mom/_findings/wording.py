"""Numbers as a sentence gives them."""

import numpy as np

_LABEL_LENGTH = 40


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
    text = str(value)
    return repr(text if len(text) <= _LABEL_LENGTH else f"{text[:_LABEL_LENGTH]}…")


def rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
