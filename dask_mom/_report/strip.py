"""The geometry of a finding's plot: each file of the history in turn, and then this one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_mom._findings.dates import duration_text
from dask_mom._findings.finding import Finding
from dask_mom._findings.quantiles import TRIM, quantiles
from dask_mom._findings.wording import number, percent

WIDTH, HEIGHT = 320, 104
#: The history's panel ends at RIGHT. This file stands beside it, on the range that it is allowed.
RIGHT, TOP, BOTTOM, NOW = 262, 8, 84, 294
_LABEL_GAP = 13
_CHARACTER = 8.2  # the width of a bold digit in the widest common font


class Strip(NamedTuple):
    left: float  # where the labels end
    points: list[tuple[float, float]]
    now: float  # the height of this file's value
    usual: float
    band: tuple[float, float]  # the top and the height of what the limits allow
    labels: list[tuple[float, str]]


def strip(finding: Finding) -> Strip | None:
    """None for a finding that has no history."""
    if finding.history is None or finding.limits is None or np.isnan(finding.limits.usual):
        return None
    history, (usual, low, high) = finding.history, finding.limits[:3]
    known = np.flatnonzero(np.isfinite(history))
    values = np.r_[history[known], finding.observed, usual]
    logarithmic = finding.unit == "size" and values.min() > 0

    def scaled(x: np.ndarray | float) -> np.ndarray:
        """Halved, so that no difference overflows."""
        return np.log(np.maximum(x, 1e-300)) if logarithmic else np.asarray(x) / 2

    # A bad file in the history must not flatten the plot, so it is drawn at the edge.
    lower, upper = quantiles(history[known], [TRIM, 1 - TRIM])
    shown = np.r_[finding.observed, usual, np.clip(values, min(low, lower), max(high, upper))]
    least, span = scaled(shown).min(), np.ptp(scaled(shown)) or 1.0

    def height(x: float) -> float:
        share = np.clip((scaled(x) - least) / span, -0.06, 1.06)
        return round(float(BOTTOM - 5 - share * (BOTTOM - TOP - 10)), 1)

    labels = [(height(finding.observed), _label(finding.observed, finding.unit))]
    if abs(height(usual) - labels[0][0]) >= _LABEL_GAP:
        labels.append((height(usual), _label(usual, finding.unit)))
    left = round(_CHARACTER * max(len(text) for _, text in labels) + 4, 1)
    places = left + 6 + (RIGHT - left - 6) * (known + 0.5) / len(history)
    return Strip(
        left,
        [(round(float(x), 1), height(y)) for x, y in zip(places, history[known], strict=True)],
        height(finding.observed),
        height(usual),
        (height(high), round(height(low) - height(high), 1)),
        labels,
    )


def _label(value: float, unit: str) -> str:
    if unit == "share":
        return percent(value)
    if unit == "seconds":
        return "−" * bool(value <= -30) + duration_text(value)
    text = number(value, 3) if abs(value) < 1e7 else f"{value:.3g}"
    return "−" + text[1:] if text.startswith("-") else text
