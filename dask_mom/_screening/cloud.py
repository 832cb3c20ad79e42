"""Score against leverage as counts on a fixed grid, which any number of rows fits in."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dask_mom._screening.judge import MISSING, REASONS

_ACROSS, _UP = 0.06, 0.08  # a cell's sides, on the scale of arcsinh
_N_ACROSS, _N_UP = 360, 270  # cells out to about 1e9; rows beyond land on the edge
_SHAPE = (len(REASONS), _N_ACROSS, 2 * _N_UP)


class Cloud(NamedTuple):
    cells: np.ndarray  # ascending flat positions in the grid
    counts: np.ndarray

    @classmethod
    def of(
        cls, reason: np.ndarray, leverage: np.ndarray, score: np.ndarray, residual: np.ndarray
    ) -> Cloud:
        """Scores count as negative where the residual is."""
        across = np.fmin(_arcsinh(leverage) / _ACROSS, _N_ACROSS - 1).astype(np.int32)
        up = np.fmin(_arcsinh(score) / _UP, _N_UP - 1).astype(np.int32)
        up = np.where(residual < 0, _N_UP - 1 - up, _N_UP + up)
        cells = (reason.astype(np.int32) * _SHAPE[1] + across) * _SHAPE[2] + up
        return cls(*np.unique(cells[reason != MISSING], return_counts=True))

    @classmethod
    def of_frame(cls, screened: Any) -> Cloud:
        """From rows of the result of `screen`, even after a trip through a file."""
        reason = screened["reason"].astype("category").cat.set_categories(REASONS).cat.codes
        numbers = screened[["leverage", "score", "residual"]].to_numpy(float, na_value=np.nan)
        return cls.of(reason.to_numpy(), *numbers.T)

    def merge(self, other: Cloud) -> Cloud:
        cells, places = np.unique(np.append(self.cells, other.cells), return_inverse=True)
        counts = np.bincount(places, np.append(self.counts, other.counts), len(cells))
        return Cloud(cells, counts.astype(np.int64))

    def points(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each cell's reason, and the leverage and signed score at its middle."""
        reason, across, up = np.unravel_index(self.cells, _SHAPE)
        return reason, np.sinh((across + 0.5) * _ACROSS), np.sinh((up - _N_UP + 0.5) * _UP)


def _arcsinh(values: np.ndarray) -> np.ndarray:
    return np.arcsinh(np.clip(values, 0.0, 1e30).astype(np.float32))  # single precision vectorises
