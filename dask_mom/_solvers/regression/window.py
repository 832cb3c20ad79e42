"""The window of residuals that a fit keeps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._stored import stored

#: Windows as their end, in scales, and the share of it in which the weight is 1. The first is 99%
#: efficient under Gaussian noise; those with no flat part suit heavy tails.
_SHAPES = ((4.5, 0.45), (3.6, 0.45), (6.0, 0.45), (3.8, 0.0), (4.7, 0.0), (6.0, 0.0), (8.0, 0.0))
#: Another window must beat the first one's variance by this much over the root of the rows.
_EVIDENCE = 3.0
_FEWEST = 300


@stored("window")
@dataclass(frozen=True)
class Window:
    """A weight on the residual: 1 around zero, then falling smoothly to 0 at either end."""

    below: float  # the size of a negative residual at which the weight reaches 0
    above: float
    flat: float  # the share of either side in which the weight is 1

    @classmethod
    def usual(cls, scale: float) -> Window:
        end, flat = _SHAPES[0]
        return cls(end * scale, end * scale, flat)

    def weights(self, residuals: np.ndarray) -> np.ndarray:
        return (1.0 - self._descent(residuals) ** 2) ** 2

    def bends(self, residuals: np.ndarray) -> np.ndarray:
        """The residual times the weight's derivative."""
        t = self._descent(residuals)
        return -4.0 * t * (1.0 - t * t) * (t + self.flat / (1.0 - self.flat))

    def _descent(self, residuals: np.ndarray) -> np.ndarray:
        """From 0 where the weight starts to fall to 1 where it is gone, as for a NaN."""
        depth = np.maximum(residuals * (1.0 / self.above), residuals * (-1.0 / self.below))
        return np.maximum((np.fmin(depth, 1.0) - self.flat) / (1.0 - self.flat), 0.0)


def most_precise(residuals: np.ndarray, scale: float) -> Window:
    """The window under which the fit would vary the least, going by these residuals."""
    if len(residuals) < _FEWEST:
        return Window.usual(scale)
    sizes = np.abs(residuals) / scale
    sizes = sizes[sizes < max(end for end, _ in _SHAPES)]
    variances = []
    for end, flat in _SHAPES:
        window = Window(end, end, flat)
        weights = window.weights(sizes)
        slope = max(float(np.sum(weights + window.bends(sizes))), 1e-9)
        variances.append(np.sum((weights * sizes) ** 2) / slope**2)
    variances[0] /= 1.0 + _EVIDENCE / np.sqrt(len(residuals))
    end, flat = _SHAPES[int(np.argmin(variances))]
    return Window(end * scale, end * scale, flat)
