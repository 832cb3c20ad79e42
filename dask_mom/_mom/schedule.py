"""When to shorten the steps, and when to stop.

With random blocks the model never comes to rest, so a small step proves nothing. Rounds are judged
in windows instead. A model that ends a window nearer to its start than a random walk with the same
steps would is circling its answer: it has settled, and the rate is halved.
"""

from __future__ import annotations

import numpy as np

from dask_mom._mom.preconditioner import Preconditioner

#: A window lasts until its step lengths add up to this many full Newton steps.
HORIZON = 2.0
MIN_WINDOW = 10
#: The rounds have converged once they settle at this rate.
FINAL_RATE = 1 / 16
#: One block is the classical fit, whose only noise comes from kinks, and is held to more.
FINAL_RATE_OF_ONE_BLOCK = 1 / 128
#: They have also converged once a window moves predictions by less than this share of the scale.
DEFAULT_TOL = 1e-7


class Schedule:
    _start: np.ndarray
    _last: np.ndarray
    _path: float  # the window's sum of squared moves
    _time: float  # and of step lengths
    _rounds: int

    def __init__(
        self, theta: np.ndarray, design: Preconditioner, n_blocks: int, tol: float | None
    ) -> None:
        self.design = design
        self.tol = DEFAULT_TOL if tol is None else tol
        final_rate = FINAL_RATE if n_blocks > 1 else FINAL_RATE_OF_ONE_BLOCK
        self.final_rate = final_rate if tol is None else 0.0
        self.rate = 1.0
        self.converged = False
        self.drifting = True
        self._open_window(theta)

    def advance(self, theta: np.ndarray, step: float, scale: float) -> bool:
        """Take note of a round, and say whether it ends a window."""
        self._path += self.design.square(theta - self._last)
        self._last, self._time, self._rounds = theta, self._time + step, self._rounds + 1
        if self._rounds < MIN_WINDOW or self._time < HORIZON:
            return False
        net = self.design.square(theta - self._start)
        self.drifting = net > self._path
        at_rest = max(net, self._path / self._rounds) <= (self.tol * scale) ** 2
        self.converged |= at_rest or (not self.drifting and self.rate <= self.final_rate)
        if not (self.drifting or self.converged):
            self.rate /= 2
        self._open_window(theta)
        return True

    def _open_window(self, theta: np.ndarray) -> None:
        self._start = self._last = theta
        self._path = self._time = 0.0
        self._rounds = 0
