"""When to shorten the steps, and when to stop.

With random blocks the model never comes to rest, so a small step proves nothing. A model that ends
some rounds nearer to their start than a random walk with the same steps would is circling its
answer: it has settled, and the rate falls.
"""

from __future__ import annotations

import numpy as np

from dask_mom._mom.preconditioner import Preconditioner

#: A window lasts until its step lengths add up to this many full Newton steps.
HORIZON = 2.0
MIN_WINDOW = 10
#: The rounds have converged once they settle at this rate.
FINAL_RATE = 1 / 16
#: Rounds on an excerpt cost little, and go on to this rate if `max_iter` lets them.
FINAL_RATE_OF_EXCERPTS = 1 / 32
#: One block is the classical fit, whose only noise comes from kinks, and is held to more.
FINAL_RATE_OF_ONE_BLOCK = 1 / 128
#: They have also converged once a window moves predictions by less than this share of the scale.
DEFAULT_TOL = 1e-7
#: From a near start they end once the steps that they average hold the table's rows this often,
_COVERAGE = 1.5
#: or at this many turns, which leave less noise than `FINAL_RATE` does.
_MOST_TURNS = 24


class Halving:
    """Judges rounds in windows, and halves the rate after one in which the model has settled."""

    _start: np.ndarray
    _last: np.ndarray
    _path: float  # the window's sum of squared moves
    _time: float  # and of step lengths
    _rounds: int

    def __init__(
        self, theta: np.ndarray, design: Preconditioner, *rates: float, tol: float | None = None
    ) -> None:
        """Without `tol`, it has converged at the first of `rates`, and finished at the last."""
        self.design = design
        self.tol = DEFAULT_TOL if tol is None else tol
        self.rates = rates if tol is None else (0.0,)
        self.rate = 1.0
        self.converged = self.finished = False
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
        self.converged |= at_rest or (not self.drifting and self.rate <= self.rates[0])
        self.finished |= at_rest or (not self.drifting and self.rate <= self.rates[-1])
        if not (self.drifting or self.finished):
            self.rate /= 2
        self._open_window(theta)
        return True

    def _open_window(self, theta: np.ndarray) -> None:
        self._start = self._last = theta
        self._path = self._time = 0.0
        self._rounds = 0


class Harmonic:
    """For a start near the answer: the rate is 1 / k after the model has turned back k - 1 times.

    The model is then about the mean of its steps' answers, and a drift does not shorten its steps
    (Kesten, 1958). Each step uses this `share` of the table.
    """

    def __init__(self, theta: np.ndarray, design: Preconditioner, share: float) -> None:
        self.design, self.rate = design, 1.0
        self.converged = self.finished = False
        self.drifting = True
        self._last, self._move = theta, np.zeros_like(theta)
        self._turns, self._enough = 0, min(_COVERAGE / share, _MOST_TURNS)

    def advance(self, theta: np.ndarray, step: float, scale: float) -> bool:
        """Take note of a round. Each one is a window."""
        move = theta - self._last
        turned = not move.any() or np.vdot(move, self.design.times(self._move)) < 0
        self.converged = self.finished = self._turns + 1 >= self._enough
        self._last, self._move, self.drifting = theta, move, not turned
        self._turns += bool(turned)
        self.rate = 1 / (self._turns + 1)
        return True
