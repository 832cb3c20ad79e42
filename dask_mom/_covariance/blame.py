"""Which cell of an outlying row is the wrong one, and what it should have been."""

from __future__ import annotations

import numpy as np

from dask_mom._covariance.gaps import fill_far
from dask_mom._covariance.measures import THRESHOLD, Gauge


def blame(gauge: Gauge, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cell to blame, and its expected value on the normal scale.

    The cell is the one whose replacement by its conditional mean takes most off the row's distance.
    Cells that are far by themselves go first, and have no say in what is expected of another, as in
    DetectDeviatingCells (Rousseeuw and Van den Bossche, 2018).
    """
    far = np.abs(z) > THRESHOLD + gauge.allowance
    suspects = np.where(far.any(axis=1, keepdims=True), far, ~np.isnan(z))
    columns = np.where(suspects, np.abs(gauge.misfits(z)), -1.0).argmax(axis=1)
    cells = np.arange(len(z)), columns
    far[cells] = True
    centred = z - gauge.shape.centre
    fill_far(gauge.shape, centred, far)
    return columns, centred[cells] + gauge.shape.centre[columns]
