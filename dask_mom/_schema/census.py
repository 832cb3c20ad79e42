"""What one sweep over a chunk's numbers tells the scan, the checks of files and screening."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_mom._kernels.census import census, mix
from dask_mom._kernels.compile import strided


class Census(NamedTuple):
    hashes: np.ndarray  # (n,) of the rows
    gaps: np.ndarray  # (p,) values that are not finite
    unusual: np.ndarray  # (p,) values other than the usual one, gaps included
    varied: np.ndarray  # (p,) whether any value differs from the first
    first: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, usual: np.ndarray | None = None, start: int = 0) -> Census:
        """By default the usual value is 0. `start` is the number of the first column, which a
        cell's hash depends on."""
        n, p = x.shape
        first = x[0].astype(np.float64) if n else np.zeros(p)
        salts = mix(np.arange(start + 1, start + p + 1, dtype=np.uint64))
        usual = np.zeros(p) if usual is None else usual
        hashes, gaps, unusual, varied = census(strided(x), usual, first, salts)
        return cls(hashes, gaps, unusual, varied > 0, first)
