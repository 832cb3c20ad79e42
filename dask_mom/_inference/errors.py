"""What a fit knows of its own uncertainty."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._inference.noise import RowNoise
from dask_mom._schema.limits import MAX_HESSIAN
from dask_mom._schema.schema import Schema


@dataclass(frozen=True)
class Errors:
    """In the user's units and order, the intercept last: (width,), or (classes, width)."""

    values: np.ndarray | None  # NaN for a coefficient that has no valid error
    degrees: float = np.inf  # of freedom, of the whole fit
    why_none: str = ""
    final: bool = False  # True where the fit's own weights are lost, so no pass can improve on them
    weighted: bool = False  # whether the rows had weights
    deviance: float = np.nan
    dispersion: float = np.nan
    target_set_aside: float = np.nan
    #: Each coefficient's effective degrees of freedom; 0 where it rests on a single row.
    own_degrees: np.ndarray | None = None
    #: ``root @ root.T`` is the sandwich of the `reported` coefficients; classes vary fastest.
    root: np.ndarray | None = None
    notes: tuple[str, ...] = ()  # why some coefficients have no error
    noise: RowNoise | None = None  # of a regression's new rows
    widening: np.ndarray | float = 1.0  # undoes the bias of clustered errors, in intervals


def reported(schema: Schema) -> np.ndarray:
    """The mask of the coefficients that get errors, in the user's order with the intercept last.

    The terms with the most levels are fitted but left out, until the rest is few enough.
    """
    mask, starts = np.ones(schema.width, dtype=bool), schema.level_starts
    for feature in np.argsort(-np.diff(starts), kind="stable"):
        if mask.sum() > MAX_HESSIAN:
            mask[starts[feature] : starts[feature + 1]] = False
    return np.append(mask[schema.user_order], True)


def reported_entries(schema: Schema) -> np.ndarray:
    """The places in `theta` of those coefficients."""
    return np.append(schema.user_order, schema.width - 1)[reported(schema)]
