"""The drawing that the page and `dask_mom.plot` share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from dask_mom._findings.wording import distinct
from dask_mom._screening.cloud import Cloud
from dask_mom._screening.judge import REASONS

#: Cool for rows that are fine and warm for outliers; all differ in lightness too.
COLOURS = {
    "ok": "#8593a3",
    "good_leverage": "#2a7fb8",
    "heavy_tail": "#3aa58c",
    "missing": "#c3cad3",
    "target": "#e08a00",
    "bad_leverage": "#c8322b",
    "feature": "#7b3f9d",
}
_GRID = "#e4e8ed"
_LABEL_LENGTH = 40
_PROGRESS = ("change", "step", "loss")  # the first that a record of the history has is drawn


def draw_cloud(ax: Axes, cloud: Cloud, threshold: float | None = None) -> None:
    reasons, leverage, score = cloud.points()
    signed = bool((score < 0).any())
    darkness = 0.35 + 0.65 * np.log1p(cloud.counts) / np.log1p(cloud.counts.max(initial=1))
    handles = []
    for code in np.unique(reasons):
        name, cells = REASONS[code], reasons == code
        colours = np.column_stack(
            [np.tile(to_rgb(COLOURS[name]), (cells.sum(), 1)), darkness[cells]]
        )
        size = 14 if len(reasons) > 200 else 30
        ax.scatter(leverage[cells], score[cells], s=size, c=colours, linewidths=0, zorder=2)
        label = f"{name} ({cloud.counts[cells].sum():,})"
        handles.append(Line2D([], [], color=COLOURS[name], marker="o", linestyle="", label=label))
    if threshold is not None and np.isfinite(threshold):
        for height in (threshold, -threshold)[: 1 + signed]:
            line = ax.axhline(height, color="#444c56", linestyle="--", linewidth=0.8, zorder=3)
        line.set_label(f"threshold {threshold:.3g}")
        handles.append(line)
    ax.set_xscale("function", functions=(np.arcsinh, np.sinh))
    ax.set_yscale("function", functions=(np.arcsinh, np.sinh))
    ax.set_xlim(_padded(np.append(leverage, [0, 6]), ax.xaxis))
    ax.set_ylim(_padded(np.append(score, [0, min(threshold or 1, 1e9), -signed]), ax.yaxis))
    ax.set_xlabel("Leverage: how far the features lie from the centre (robust deviations)")
    ax.set_ylabel("Score, with the residual's sign" if signed else "Score")
    if handles:
        ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1.0, 1.0), frameon=False)
    tidy(ax, "both")


def draw_history(ax: Axes, history: Sequence[Mapping[str, Any]]) -> None:
    series = progress(history)
    for label, (steps, values) in series.items():
        ax.plot(steps, values, marker="o" if len(steps) < 40 else "", label=label)
    if series and all(min(values) > 0 for _, values in series.values()):
        ax.set_yscale("log")
    if series:
        ax.legend(frameon=False)
    else:
        ax.text(0.5, 0.5, "The fit needed no pass", ha="center", transform=ax.transAxes)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlabel("Round or pass")
    tidy(ax, "y")


def progress(history: Sequence[Mapping[str, Any]]) -> dict[str, tuple[list[int], list[float]]]:
    """Per stage, the steps' numbers and a quantity that falls as the fit converges."""
    series: dict[str, tuple[list[int], list[float]]] = {}
    drawn = ((r, key) for r in history if (key := next(filter(r.__contains__, _PROGRESS), None)))
    for number, (record, key) in enumerate(drawn, start=1):
        if np.isfinite(record[key]):
            steps, values = series.setdefault(f"{record['stage']}: {key}", ([], []))
            steps.append(number)
            values.append(record[key])
    return series


def label_rows(ax: Axes, labels: Iterable[object]) -> None:
    """Name the positions 0, 1, ... from the top down, with text that is never read as markup."""
    whole = list(map(str, labels))
    short = distinct(whole, _LABEL_LENGTH)
    texts = [short[label] for label in whole]
    ax.set_yticks(range(len(texts)), texts, parse_math=False, usetex=False)
    ax.set_ylim(max(len(texts), 1) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    tidy(ax, "x")


def tidy(ax: Axes, grid: Any) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid, color=_GRID, linewidth=0.7)
    ax.set_axisbelow(True)


def _padded(values: np.ndarray, axis: Axis) -> tuple[float, float]:
    """Put round ticks on an arcsinh axis, and return limits that leave the values a margin."""
    low, high = np.arcsinh([values.min(), values.max()])
    span = high - low
    decades = 10.0 ** np.arange(0 if span < 14 else 1, 10, 1 if span < 28 else 2)
    sizes = np.outer(decades, [1, 3] if span < 8 else [1]).ravel()
    axis.set_ticks(np.r_[-sizes[::-1], 0, sizes])
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(
        FuncFormatter(lambda v, _: f"{v:,.0f}" if abs(v) < 1e6 else f"{v:.0e}")
    )
    return float(np.sinh(low - 0.03 * span)), float(np.sinh(high + 0.03 * span))
