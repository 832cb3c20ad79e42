"""Plots of a fit and of a screening. Each draws on `ax`, or on new axes, and returns them."""

from __future__ import annotations

import functools as _functools
from typing import TYPE_CHECKING

import dask as _dask
import numpy as _np

from dask_mom._report import charts as _charts
from dask_mom._screening.cloud import Cloud as _Cloud

if TYPE_CHECKING:
    from typing import Any

    import pandas as pd
    from matplotlib.axes import Axes

__all__ = ["coefficients", "convergence", "flags_by_file", "residual_leverage", "worst_rows"]


def flags_by_file(summary: pd.DataFrame, ax: Axes | None = None, *, limit: int = 20) -> Axes:
    """The share of outliers in the worst files.

    Parameters
    ----------
    summary : pandas.DataFrame
        The result of ``model.screen_summary``.
    ax : matplotlib.axes.Axes, optional
    limit : int
        The most files to show.
    """
    ax, worst = _axes(ax), summary.nlargest(limit, "outlier_share")
    ax.barh(range(len(worst)), 100 * worst["outlier_share"], color=_charts.COLOURS["bad_leverage"])
    _charts.label_rows(ax, worst["source"])
    ax.set(xlabel="Rows flagged (%)", xlim=(0, None))
    return ax


def residual_leverage(
    screened: Any, ax: Axes | None = None, *, threshold: float | None = None
) -> Axes:
    """Each row's score, signed as its residual, against its leverage, coloured by reason.

    Rows are counted on a grid where they lie, so a table of any size can be drawn.

    Parameters
    ----------
    screened : pandas or Dask frame
        The result of ``model.screen``.
    ax : matplotlib.axes.Axes, optional
    threshold : float, optional
        Drawn as a line.
    """
    if _dask.is_dask_collection(screened):
        clouds = _dask.compute(*map(_dask.delayed(_Cloud.of_frame), screened.to_delayed()))
        cloud = _functools.reduce(_Cloud.merge, clouds)
    else:
        cloud = _Cloud.of_frame(screened)
    ax = _axes(ax)
    _charts.draw_cloud(ax, cloud, threshold)
    return ax


def worst_rows(screened: Any, ax: Axes | None = None, *, limit: int = 20) -> Axes:
    """The highest scores, each with its file, row and the column to blame.

    Parameters
    ----------
    screened : pandas or Dask frame
        The result of ``model.screen``.
    ax : matplotlib.axes.Axes, optional
    limit : int
        The most rows to show.
    """
    (worst,) = _dask.compute(screened.nlargest(limit, "score"))
    ax, worst = _axes(ax), worst.dropna(subset="score")
    colours = [_charts.COLOURS[reason] for reason in worst["reason"]]
    ax.barh(range(len(worst)), worst["score"].clip(upper=1e30), color=colours, log=len(worst) > 0)
    places = zip(worst["source"], worst["row"], worst["column"], strict=True)
    _charts.label_rows(
        ax,
        (f"{file}, row {row}" + f": {name}" * isinstance(name, str) for file, row, name in places),
    )
    ax.set_xlabel("Score")
    return ax


def coefficients(summary: Any, ax: Axes | None = None, *, limit: int = 30) -> Axes:
    """The slopes with their intervals, beside the non-robust fit where the summary has it.

    Parameters
    ----------
    summary : Summary or fitted model
        The result of ``model.summary``, or the model itself.
    ax : matplotlib.axes.Axes, optional
    limit : int
        The most slopes to show. The largest are kept.
    """
    table = (summary.summary() if hasattr(summary, "summary") else summary).table
    table = table[table.index.get_level_values("term") != "intercept"]
    table = table.iloc[_np.sort(_np.argsort(-table["coef"].abs().to_numpy())[:limit])]
    ax, places = _axes(ax), range(len(table))
    ax.axvline(0, color=_charts.COLOURS["ok"], linewidth=0.8)
    robust = _charts.COLOURS["good_leverage"]
    ax.hlines(places, table["lower"], table["upper"], color=robust)
    ax.plot(table["coef"], places, "o", color=robust, label="robust")
    if "non_robust" in table:
        ax.plot(
            table["non_robust"], places, "x", color=_charts.COLOURS["target"], label="non-robust"
        )
        ax.legend(frameon=False)
    _charts.label_rows(
        ax, (": ".join(map(str, key)) if isinstance(key, tuple) else key for key in table.index)
    )
    ax.set_xlabel("Coefficient")
    return ax


def convergence(model: Any, ax: Axes | None = None) -> Axes:
    """How far each round or pass of the fit moved the model.

    Parameters
    ----------
    model : fitted model with ``history_``
    ax : matplotlib.axes.Axes, optional
    """
    history = model.history_
    ax = _axes(ax)
    _charts.draw_history(ax, history)
    return ax


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]
