"""Tells the rows that are gross for their class from those in its ordinary tail."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_mom._judge.causes.far import good_range

#: A class with fewer rows does not tell its own spread.
_CLASS_ROWS = 20
#: The least limit, in median distances. It holds where distances are few or tied.
_LEAST = 2.0


class Ball(NamedTuple):
    """A radius around each class's centre, in one metric."""

    factor: np.ndarray  # (k, k)
    centres: np.ndarray  # (classes, k), after the factor
    radii: np.ndarray  # (classes,)

    @classmethod
    def fit(cls, places: np.ndarray, classes: np.ndarray, factor: np.ndarray) -> Ball:
        """Every class must have a row. They share one tail, each at a scale of its own."""
        moved = places @ factor
        members = np.split(np.argsort(classes), np.cumsum(np.bincount(classes))[:-1])
        centres = np.array([np.median(moved[rows], axis=0) for rows in members])
        distances = np.linalg.norm(moved - centres[classes], axis=1)
        usual = typical(distances)
        scales = np.array(
            [typical(distances[rows]) if len(rows) >= _CLASS_ROWS else usual for rows in members]
        )
        ratios = (distances / scales[classes])[distances > 0]
        return cls(
            factor, centres, scales * max(good_range(ratios)[1] if len(ratios) else 0.0, _LEAST)
        )

    def holds(self, places: np.ndarray, classes: np.ndarray) -> np.ndarray:
        gaps = places @ self.factor - self.centres[classes]
        return np.einsum("ij,ij->i", gaps, gaps) <= self.radii[classes] ** 2


def typical(sizes: np.ndarray) -> float:
    """The median without the zeros, which are most rows of a sparse table."""
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
