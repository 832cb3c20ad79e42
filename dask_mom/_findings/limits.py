"""How far a file's statistic may lie from its forecast.

A limit is the wider of two: the distance that keeps a good file within its budget of false alarms,
and a floor of practical size.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from dask_mom._findings.forecast import Band

#: The chance that a good file passes any limit, where the statistics are normal about their
#: forecasts. It is shared equally by all of them (Bonferroni), as in Tu et al. (KDD 2023).
FALSE_ALARMS = 0.005
#: An error that is read from quantiles is as uncertain as a deviation of this share of the files.
_EFFICIENCY = 0.6
#: The most standard errors to a limit. It binds below about ten files, where the floors take over.
_MAX_ERRORS = 10.0
_DECILE = 1.2816  # of a standard normal variable
#: A share that is all of the rows is past its limit if even the upper decile makes it so rare.
_CHANCE = 1e-3
#: However much sizes vary, an order of magnitude beyond the decile is past the limit.
_MAGNITUDE = np.log(10.0)


class Limits(NamedTuple):
    usual: float
    low: float
    high: float
    like: str = ""  # the files that `usual` is of, such as "on a Tuesday"; empty for all
    #: The limits if the one or two like files of the history were good.
    hinted: tuple[float, float] = (np.nan, np.nan)

    def exclude(self, observed: float) -> bool:
        """False where either is NaN."""
        return bool(observed < self.low or observed > self.high)

    def excuse(self, observed: float) -> bool:
        return bool(self.hinted[0] <= observed <= self.hinted[1])

    @property
    def usually(self) -> str:
        return f"{self.like} usually" if self.like and np.isnan(self.hinted[0]) else "usually"


class Budget(NamedTuple):
    """The false alarms of one file, shared by `n_statistics`."""

    n_statistics: int

    def linear(self, band: Band, floor: float, error: float = 0.0) -> Limits:
        """`error` is the statistic's own sampling error in the new file."""
        return _limits(band, self._widths(band, floor, error), float)

    def ratio(self, band: Band, factor: float, error: float = 0.0) -> Limits:
        """For a size, whose `band` is of logarithms. `factor` is the floor."""
        widths = self._widths(band, np.log(factor), error)
        widths = [
            min(w, _DECILE * e + _MAGNITUDE) for w, e in zip(widths, band.errors, strict=True)
        ]
        return _limits(band, widths, lambda log: float(np.exp(min(log, 700.0))))

    def share(self, band: Band, floor: float, n_rows: int) -> Limits:
        """For a share of `n_rows` rows, whose `band` is of `angle`s. `floor` is in angles too."""
        error = 1 / (2 * np.sqrt(max(n_rows, 1)))
        return _limits(band, self._widths(band, floor, error), _share)

    def rise(self, band: Band, floor: float, n_rows: int) -> Limits:
        """For a share that is bad only when high. `floor` is the least rise that counts."""
        limits = self.share(band, 0.0, n_rows)
        high = float(np.clip(limits.high, limits.usual + floor, 1.0))
        if _share(band.expected + band.leeway[1] + _DECILE * band.errors[1]) ** n_rows < _CHANCE:
            high = min(high, 1 - 0.5 / n_rows)
        return limits._replace(low=0.0, high=high)

    def _widths(self, band: Band, floor: float, error: float) -> list[float]:
        chance = FALSE_ALARMS / (2 * max(self.n_statistics, 1))
        learnt = _errors_to_limit(chance, _EFFICIENCY * max(band.n_files, 1))
        known = _errors_to_limit(chance, np.inf)
        least = max(floor, known * error)
        return [np.nan if math.isnan(least) else max(learnt * own, least) for own in band.errors]


def angle(shares: np.ndarray | float) -> np.ndarray:
    """The arcsine of the root gives a share the same error at every size (Anscombe, 1948)."""
    return np.arcsin(np.sqrt(np.clip(shares, 0.0, 1.0)))


def log_size(sizes: np.ndarray) -> np.ndarray:
    return np.log(np.where(sizes > 0, sizes, np.nan))


def _share(angle: float) -> float:
    return round(float(np.sin(np.clip(angle, 0.0, np.pi / 2)) ** 2), 12)


@cache
def _errors_to_limit(chance: float, degrees: float) -> float:
    from scipy.special import stdtrit

    return min(-float(stdtrit(min(degrees, 1e6), chance)), _MAX_ERRORS)


def _limits(band: Band, widths: list[float], undo: Callable[[float], float]) -> Limits:
    low = band.expected - widths[0] - band.leeway[0]
    high = band.expected + widths[1] + band.leeway[1]
    hinted = (undo(low + band.hint), undo(high + band.hint)) if band.hint else (np.nan, np.nan)
    return Limits(undo(band.expected), undo(low), undo(high), band.like, hinted)
