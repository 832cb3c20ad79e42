"""The window of residuals that a fit keeps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._schema.rows import Rows
from dask_mom._solvers.quadratic import pseudo_inverse
from dask_mom._stored import stored

#: Windows as their end, in scales, and the share of it in which the weight is 1. The first is 99%
#: efficient under Gaussian noise; those with no flat part suit heavy tails.
_SHAPES = ((4.5, 0.45), (3.6, 0.45), (6.0, 0.45), (3.8, 0.0), (4.7, 0.0), (6.0, 0.0), (8.0, 0.0))
_NARROW = ((3.2, 0.45), (2.9, 0.45), (2.6, 0.45))  # for less bias, at a price in variance
_SMALL = (4.685, 0.0)  # Tukey's biweight: where the scale is unsure, no weight should hinge on it
_SHOULDER = (3.5, 7.0)  # in scales: past the clean rows, and still near the window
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


def most_precise(residuals: np.ndarray, scale: float, overlap: float = 0.0) -> Window:
    """The window under which the fit would err the least, going by these residuals.

    `overlap` is what `overlap_bias` found. Without one, the error is the variance alone.
    """
    if len(residuals) < _FEWEST:
        return Window(_SMALL[0] * scale, _SMALL[0] * scale, _SMALL[1])
    shapes = _SHAPES + _NARROW * (overlap > 0)
    sizes = np.abs(residuals) / scale
    sizes = sizes[sizes < max(end for end, _ in shapes)]
    errors = []
    for end, flat in shapes:
        window, grid = Window(end, end, flat), np.linspace(-end, end, 101)
        weights = window.weights(sizes)
        slope = max(float(np.sum(weights + window.bends(sizes))), 1e-9)
        leak = np.trapezoid(window.weights(grid) * grid**2, grid)
        errors.append((np.sum((weights * sizes) ** 2) + overlap * leak**2) / slope**2)
    errors[0] /= 1.0 + _EVIDENCE / np.sqrt(len(residuals))
    end, flat = shapes[int(np.argmin(errors))]
    return Window(end * scale, end * scale, flat)


def overlap_bias(rows: Rows, residuals: np.ndarray, gram: np.ndarray, expansion: float) -> float:
    """How hard bad rows inside the window pull, beside the noise of the whole table.

    Rows of another model cross the fit, so their pull on either side of the window shows the pull
    of those hidden in it. Noise that is heavy, skewed or uneven gives sides that do not agree.
    The `residuals` are in scales, `gram` is over the rows that fit, and each row stands for
    `expansion` of the table's.
    """
    near, far = _SHOULDER
    sides = [(side > near) & (side < far) for side in (residuals, -residuals)]
    pulls = [rows.take(side).tdot(residuals[side]) for side in sides]
    if gram[-1, -1] > 0:  # a pull on the intercept is skew
        pulls = [pull - gram[-1] * pull[-1] / gram[-1, -1] for pull in pulls]
    agreement = len(rows) * pulls[0] @ pseudo_inverse(gram) @ pulls[1]
    chance = np.sqrt(len(gram) * np.prod([residuals[side] @ residuals[side] for side in sides]))
    excess = max(float(agreement - _EVIDENCE * chance), 0.0)
    return excess * expansion / len(gram) / ((far**3 - near**3) / 3) ** 2
