"""The history's files in time, and the calendar's groups of like files.

A file's time is that of its date column, else a date in its path, else its place in the order.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dask_mom._findings.dates import DAY, HOUR, YEAR
from dask_mom._findings.quantiles import MIN_FILES, TRIM, median, n_known, quantiles

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
#: A date orders the files if their dates differ this many times more than those within a file.
_BETWEEN = 2.0
#: The files come once a day, at one hour, if the mean resultant length of their hours exceeds it.
_ONE_HOUR = 0.7
#: A pause this many times the longer of the usual ones cuts a few files off as misdated.
_PAUSE = 7.0
#: The days of the year, give or take one, on which some country's clocks change.
_CHANGEOVERS = ((64, 98), (243, 312))


class Season(NamedTuple):
    """One way to group like files."""

    group: Callable[[np.ndarray], np.ndarray]  # of each time; -1 for none
    phrase: Callable[[int], str]
    n_rare: int  # a group of fewer files than this, if all are odd, is given no credit at all


def _weekday(times: np.ndarray) -> np.ndarray:
    return (times // DAY + 3).astype(np.int64) % 7  # 1970 began on a Thursday


def _hour(times: np.ndarray) -> np.ndarray:
    return (times % DAY // HOUR).astype(np.int64)


def _month_edge(times: np.ndarray) -> np.ndarray:
    days = (times // DAY).astype(np.int64).astype("datetime64[D]")
    month, before, after = ((days + step).astype("datetime64[M]") for step in (0, -1, 1))
    return np.select([before != month, after != month], [0, 1], -1)


def _working_edge(times: np.ndarray) -> np.ndarray:
    """The first or last working day of a month, where a weekend keeps that from its edge."""
    weekday, edge = _weekday(times), _month_edge(times)
    first = (weekday == 0) & ((_month_edge(times - DAY) == 0) | (_month_edge(times - 2 * DAY) == 0))
    last = (weekday == 4) & ((_month_edge(times + DAY) == 1) | (_month_edge(times + 2 * DAY) == 1))
    return np.select([weekday > 4, first, last], [-1, 0, 1], edge)


_EDGES = ("first", "last")
_BY_HOUR = (
    Season(_hour, "at {:02}:00".format, 2),
    Season(
        lambda times: _hour(times) + 24 * (_weekday(times) > 4),
        lambda group: f"at {group % 24:02}:00 on a {'weekend' if group > 23 else 'working day'}",
        2,
    ),
)
_BY_DAY = (
    Season(lambda times: np.where(_weekday(times) > 4, 0, -1), lambda _: "on a weekend", 2),
    Season(_weekday, lambda group: f"on a {_WEEKDAYS[group]}", 2),
    Season(_month_edge, lambda group: f"on the {_EDGES[group]} day of a month", 1),
    Season(_working_edge, lambda group: f"on the {_EDGES[group]} working day of a month", 1),
)


class Timeline:
    """
    Parameters
    ----------
    dates
        Per date column, shape (files, 2): each file's median and interdecile range, in seconds.
    path_dates, places : arrays of shape (files,)

    Attributes
    ----------
    clocks : list of str
        The date columns that tell the files apart. The first gives their times.
    times : array of shape (files,)
        NaN for a file whose date is missing, or cut off from all others.
    """

    def __init__(
        self, dates: Mapping[str, np.ndarray], path_dates: np.ndarray, places: np.ndarray
    ) -> None:
        within = {name: median(each[:, 1]) for name, each in dates.items()}
        clocks = [name for name, each in dates.items() if _orders(each[:, 0], within[name])]
        self.clocks = sorted(clocks, key=lambda name: max(within[name], DAY))
        self.has_paths = _orders(path_dates, 0.0)
        self.dated = bool(self.clocks) or self.has_paths
        times = dates[self.clocks[0]][:, 0] if self.clocks else path_dates
        self.times = _without_strays(times) if self.dated else places.astype(np.float64)
        self.first, self.last = quantiles(self.times, [0, 1]).tolist()
        pause = np.nan_to_num(median(np.diff(np.unique(self.times))), nan=1.0)
        #: The time that one delivery stands for.
        self.period = float(max(pause, within[self.clocks[0]] / 0.8 if self.clocks else 0.0))

    @property
    def span(self) -> float:
        return self.last - self.first + self.period

    @cached_property
    def seasons(self) -> list[tuple[Season, np.ndarray]]:
        """Each with the group of every file."""
        if not self.dated or self.period > 5 * DAY:
            return []
        seasons = (*_BY_HOUR, *_BY_DAY) if self.period < DAY / 2 else _BY_DAY
        return [(season, self.groups(season, self.times)) for season in seasons]

    def groups(self, season: Season, times: np.ndarray) -> np.ndarray:
        known = abs(times) < 1e12
        return np.where(known, season.group(np.where(known, times + self._shift, 0.0)), -1)

    def clocks_may_change(self, time: float) -> bool:
        """For hourly files, whether summer time may begin or end between the first and `time`."""
        if not (self.seasons and self.period < DAY / 2 and self.first < time < 1e12):
            return False
        days = (np.arange(self.first, min(time, self.first + YEAR), DAY) % YEAR) / DAY
        return any(((days >= first) & (days <= last)).any() for first, last in _CHANGEOVERS)

    @cached_property
    def _shift(self) -> float:
        """Moves daily files to noon, so that no time zone puts them on both sides of midnight."""
        mean = np.nanmean(np.exp(2j * np.pi * (self.times % DAY) / DAY))
        if abs(mean) < _ONE_HOUR:
            return 0.0
        return float(DAY / 2 - (np.angle(mean) / (2 * np.pi) * DAY + 60) % DAY)


def _orders(times: np.ndarray, within: float) -> bool:
    if n_known(times) < max(MIN_FILES, (1 - 2 * TRIM) * len(times)):
        return False
    early, late = quantiles(times, [TRIM, 1 - TRIM])
    return bool(late - early > _BETWEEN * within)


def _without_strays(times: np.ndarray) -> np.ndarray:
    early, late = quantiles(times, [TRIM, 1 - TRIM])
    known = np.unique(times[~np.isnan(times)])
    pauses = np.diff(known)
    inner = pauses[(known[:-1] >= early) & (known[1:] <= late)]
    long = pauses > max(_PAUSE * quantiles(inner, [1 - TRIM])[0], TRIM * (late - early))
    first = known[1:][long & (known[1:] <= early)].max(initial=-np.inf)
    last = known[:-1][long & (known[:-1] >= late)].min(initial=np.inf)
    return np.where((times >= first) & (times <= last), times, np.nan)
