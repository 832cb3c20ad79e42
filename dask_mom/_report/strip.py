"""The geometry of a finding's plot: each file of the history in turn, and then this one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_mom._findings.finding import Finding
from dask_mom._findings.wording import number, percent

WIDTH, HEIGHT = 320, 104
#: The history's panel, and the place of this file beside it.
LEFT, RIGHT, TOP, BOTTOM, NOW = 50, 268, 8, 84, 294
_SHARES = ("duplicates", "nulls", "stuck", "new_levels")
_SIZES = ("rows", "spread")
_LABEL_GAP = 13


class Strip(NamedTuple):
    points: list[tuple[float, float]]
    now: float  # the height of this file's value
    usual: float
    band: tuple[float, float]  # the top and the height of what the limits allow
    labels: list[tuple[float, str]]


def strip(finding: Finding) -> Strip | None:
    """None for a finding that has no history."""
    if finding.history is None or finding.limits is None:
        return None
    history, (usual, low, high) = finding.history, finding.limits[:3]
    known = np.flatnonzero(np.isfinite(history))
    values = np.r_[history[known], finding.observed, usual]
    logarithmic = finding.check in _SIZES and values.min() > 0

    def scaled(x: np.ndarray | float) -> np.ndarray:
        return (
            np.log(np.maximum(x, 1e-300)) if logarithmic else np.asarray(x) / 2
        )  # cannot overflow

    # A bad file in the history must not flatten the plot, so it is drawn at the edge.
    shown = np.r_[finding.observed, usual, np.clip(values, low, high)]
    least, span = scaled(shown).min(), np.ptp(scaled(shown)) or 1.0

    def height(x: float) -> float:
        share = np.clip((scaled(x) - least) / span, -0.06, 1.06)
        return round(float(BOTTOM - 5 - share * (BOTTOM - TOP - 10)), 1)

    def text(x: float) -> str:
        return percent(x) if finding.check in _SHARES else _short(x)

    places = LEFT + (RIGHT - LEFT) * (known + 0.5) / len(history)
    labels = [(height(finding.observed), text(finding.observed))]
    if abs(height(usual) - labels[0][0]) >= _LABEL_GAP:
        labels.append((height(usual), text(usual)))
    return Strip(
        [(round(float(x), 1), height(y)) for x, y in zip(places, history[known], strict=True)],
        height(finding.observed),
        height(usual),
        (height(high), round(height(low) - height(high), 1)),
        labels,
    )


def _short(value: float) -> str:
    return number(value, 3) if abs(value) < 1e5 else f"{value:.2g}"
