"""A centre and a scatter matrix that stay usable on collinear and on wide data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dask_mom._schema.scaling import NORMAL_MAD

#: Scoring costs this many products per value at most.
MAX_RANK = 256
#: The least variance along any axis: exact relations then hold to a thousandth of a deviation.
_FLOOR = 1e-6


@dataclass(frozen=True)
class Shape:
    """The scatter has the variances `along` on the orthonormal `axes`, and `rest` across them."""

    centre: np.ndarray  # (p,)
    axes: np.ndarray  # (p, k)
    along: np.ndarray  # (k,)
    rest: float

    @classmethod
    def fit(cls, z: np.ndarray, ties: np.ndarray) -> Shape:
        """The mean and covariance of `z`, without the axes that its rows are too few to tell.

        A value that ties with its column's centre is only known to be ordinary. Each column so
        gets the square of its `ties` as variance, or a mostly-zero one would magnify its values.
        """
        n, p = z.shape
        centre = z.mean(axis=0)
        centred = z - centre
        if n > 2 * p:
            values, axes = np.linalg.eigh(centred.T @ centred / (n - 1) + np.diag(ties**2))
            values = np.maximum(values, _FLOOR)
            if p <= MAX_RANK:
                return cls(centre, axes, values, 1.0)
            return cls._most_distinct(centre, axes, values)
        values, left = np.linalg.eigh(centred @ centred.T / max(n - 1, 1))
        total = values.sum() + ties @ ties
        # Noise alone spreads the eigenvalues up to this edge (Marchenko and Pastur).
        edge = max(total / p, _FLOOR) * (1 + np.sqrt(p / max(n - 1, 1))) ** 2
        kept = np.flatnonzero(values > edge)[-MAX_RANK:]
        axes = centred.T @ left[:, kept] / np.sqrt(values[kept] * (n - 1))
        rest = max((total - values[kept].sum()) / (p - len(kept)), _FLOOR)
        # Among so many columns, a few far rows make an axis of their own: measure it robustly.
        places = centred @ axes
        middle = np.median(places, axis=0)
        along = (np.median(abs(places - middle), axis=0) / NORMAL_MAD) ** 2
        return cls(centre + axes @ middle, axes, np.maximum(along, rest), float(rest))

    @classmethod
    def _most_distinct(cls, centre: np.ndarray, axes: np.ndarray, values: np.ndarray) -> Shape:
        order = np.argsort(-abs(np.log(values / np.median(values))), kind="stable")
        kept = order[:MAX_RANK]
        return cls(centre, axes[:, kept], values[kept], float(values[order[MAX_RANK:]].mean()))

    @classmethod
    def round(cls, p: int) -> Shape:
        return cls(np.zeros(p), np.zeros((p, 0)), np.zeros(0), 1.0)

    @cached_property
    def _weighted_axes(self) -> np.ndarray:
        return np.ascontiguousarray((self.axes * (1 / self.along - 1 / self.rest)).T)

    @cached_property
    def _precision(self) -> np.ndarray:
        return self.axes @ self._weighted_axes + np.eye(len(self.centre)) / self.rest

    @cached_property
    def conditional_deviation(self) -> np.ndarray:
        """(p,) each column's standard deviation, given all the others."""
        return (np.einsum("pk,kp->p", self.axes, self._weighted_axes) + 1 / self.rest) ** -0.5

    def solve(self, centred: np.ndarray) -> np.ndarray:
        """Rows times the inverse of the scatter, stored by column."""
        if len(self.centre) <= MAX_RANK:
            return (self._precision @ centred.T).T
        return (self.axes @ (self._weighted_axes @ centred.T)).T + centred / self.rest

    def precision_lines(self, columns: np.ndarray) -> np.ndarray:
        """These lines of the scatter's inverse, which need not fit in memory whole."""
        p = len(self.centre)
        if p <= MAX_RANK:
            return self._precision[columns]
        own = columns[..., None] == np.arange(p)
        return self.axes[columns] @ self._weighted_axes + own / self.rest

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Rows from the normal law with this centre and scatter."""
        noise, rest = rng.standard_normal((n, len(self.centre))), np.sqrt(self.rest)
        along = noise @ self.axes * (np.sqrt(self.along) - rest)
        return self.centre + rest * noise + along @ self.axes.T

    def squared_distances(self, z: np.ndarray) -> np.ndarray:
        centred = z - self.centre
        return np.maximum(np.einsum("ij,ij->i", centred, self.solve(centred)), 0.0)

    def whiten(self, z: np.ndarray, most: int) -> np.ndarray:
        """Coordinates of unit variance along the `most` longest axes."""
        longest = np.argsort(-self.along, kind="stable")[:most]
        return (z - self.centre) @ (self.axes[:, longest] / np.sqrt(self.along[longest]))
