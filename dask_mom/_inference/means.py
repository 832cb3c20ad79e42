"""Confidence intervals for the mean at given rows, by the delta method on the link's scale."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._families import Family
from dask_mom._fit.problem import Fit
from dask_mom._inference.errors import Errors, reported_entries
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema

_MOVED = 1e-4  # of the largest step of a coefficient: a row that moves more is separated


@dataclass(frozen=True)
class MeanErrors:
    """The arrays are in the order and units of `theta`."""

    family: Family
    theta: np.ndarray
    escape: np.ndarray | None
    root: np.ndarray  # (width, rank) of the covariance
    extra: np.ndarray  # (width,) the variance that a rare level is given beyond the sandwich's
    degrees: np.ndarray  # (width,)

    @classmethod
    def of(cls, schema: Schema, family: Family, fit: Fit, errors: Errors) -> MeanErrors:
        """Every coefficient must be reported."""
        assert errors.root is not None and errors.values is not None  # noqa: PT018
        assert errors.own_degrees is not None
        order, p = np.argsort(reported_entries(schema)), schema.n_numeric
        root = errors.root[order]
        extra = np.nan_to_num(errors.values[order] ** 2 - np.einsum("ij,ij->i", root, root))
        extra[:p] *= schema.indicator
        root[-1] += schema.shift @ root[:p]
        root[:p] *= schema.spread[:, None]
        return cls(family, fit.theta, fit.escape, root, extra.clip(0.0), errors.own_degrees[order])

    @np.errstate(all="ignore")
    def interval(self, level: float, rows: Rows) -> np.ndarray:
        """(n, 2); NaN for a row that is separated, or has a level with no degrees of freedom."""
        from scipy.special import stdtrit

        margins = np.empty(len(rows))
        for span in rows.spans():
            tile = rows.take(span)
            present, x = tile.dense() != 0, tile.numeric
            present[:, : x.shape[1]] = (x if is_dense(x) else x.toarray()) != 0
            variances = (tile.dot(self.root) ** 2).sum(axis=1) + present[:, :-1] @ self.extra[:-1]
            degrees = np.where(present, self.degrees, np.inf).min(axis=1)
            distinct, places = np.unique(degrees, return_inverse=True)
            margins[span] = stdtrit(distinct, (1 + level) / 2)[places] * np.sqrt(variances)
        if self.escape is not None:
            margins[np.abs(rows.dot(self.escape)) > _MOVED * np.abs(self.escape).max()] = np.nan
        return self.family.mean(rows.predict(self.theta)[:, None] + margins[:, None] * [-1, 1])
