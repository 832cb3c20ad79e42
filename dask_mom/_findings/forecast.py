"""What one statistic of a file should be at a given time, from its values in the history.

The series is taken apart by medians, as in median polish (Tukey, 1977): an effect for each group
of like files, a resistant line, and a running median around that. The error comes from forecasting
the history's own files from as far back as the new file lies ahead.
"""

from __future__ import annotations

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dask_mom._findings.dates import DAY
from dask_mom._findings.quantiles import MIN_FILES, TRIM, median, quantiles
from dask_mom._findings.timeline import Season, Timeline

_MAD = 0.6745  # of a standard normal variable
#: A group's effect, or a line's rise, counts if it is this many standard errors.
_ERRORS = 4.0
#: The fewest like files whose effect is believed. Fewer may all be bad.
_LIKE_FILES = 3


class Band(NamedTuple):
    expected: float
    leeway: tuple[float, float]  # how far below and above that the trend alone may lead
    errors: tuple[float, float]  # the standard error below, and above
    n_files: int
    like: str = ""  # the like files, such as "on a Tuesday", where they differ from others
    hint: float = 0.0  # the effect in like files that are too few to be believed


class Forecast:
    """`values` has an entry for each file of the `timeline`; without one, time plays no part."""

    def __init__(self, values: np.ndarray, timeline: Timeline | None = None) -> None:
        times = np.arange(len(values), dtype=np.float64) if timeline is None else timeline.times
        files = np.flatnonzero(np.isfinite(values) & ~np.isnan(times))
        self._files = files[np.argsort(times[files], kind="stable")]
        self._timeline, self._t = timeline, times[self._files]
        self._y = values[self._files].astype(np.float64)
        self._effects: list[tuple[Season, dict[int, float], dict[int, float]]] = []
        self.drifts, self._slope = False, 0.0
        if timeline is not None and len(files) >= MIN_FILES and np.ptp(self._y) > 0:
            self._remove_seasons(timeline)
            self.drifts = drifts(self._y)
        if self.drifts:
            recent = slice(-max(len(files) // 2, 2 * MIN_FILES), None)
            self._slope = sure_slope(self._t[recent], self._y[recent])
            self._y -= self._slope * (self._t - self._t[-1])
            # The window is long enough for the last files to be all the bad ones.
            self._window = max(MIN_FILES, 2 * int(np.ceil(TRIM * len(files))) + 1)
            self._levels = np.median(sliding_window_view(self._y, self._window), axis=1)
        self._level = median(self._y)
        self._errors = _errors(self._y - self._level, len(files))

    def at(self, time: float) -> Band:
        """A `time` of NaN is some time soon, and one of -inf any time in the history."""
        band = Band(self._level, (0.0, 0.0), self._errors, len(self._y))
        if self.drifts:
            band = self._on_trend(time)
        for season, effects, hints in self._effects:
            assert self._timeline is not None
            if not np.isfinite(time):  # it may be a file of any group
                least, most = min(0, 0, *effects.values()), max(0, 0, *effects.values())
                band = band._replace(leeway=(band.leeway[0] - least, band.leeway[1] + most))
                continue
            group = int(self._timeline.groups(season, np.array([time]))[0])
            band = band._replace(
                expected=band.expected + effects.get(group, 0.0),
                hint=hints.get(group, band.hint),
                like=season.phrase(group) if group in effects | hints else band.like,
            )
        return band

    def _remove_seasons(self, timeline: Timeline) -> None:
        if not timeline.seasons:
            return
        rest = self._y - resistant_slope(self._t, self._y) * (self._t - self._t[-1])
        weeks = 21 * DAY * len(rest) / timeline.span
        rest -= _running_median(rest, int(np.clip(weeks, MIN_FILES, len(rest))))
        seasons = [(season, groups[self._files]) for season, groups in timeline.seasons]
        while seasons:  # the season that explains most comes first, as the groups overlap
            tried = [_group_effects(rest, groups, season.n_rare) for season, groups in seasons]
            best = int(np.argmin([np.abs(rest - fitted).sum() for _, _, fitted in tried]))
            effects, hints, fitted = tried[best]
            if not effects:
                pairs = zip(seasons, tried, strict=True)
                self._effects += [(s, {}, found[1]) for (s, _), found in pairs if found[1]]
                return
            self._effects.append((seasons.pop(best)[0], effects, hints))
            rest, self._y = rest - fitted, self._y - fitted

    def _on_trend(self, time: float) -> Band:
        """The trend may stop or double, and is followed no further than the history is long."""
        t, levels, n = self._t, self._levels, len(self._y)
        span = t[-1] - t[0]
        if time == -np.inf:
            line = self._y + self._slope * (t - t[-1])
            low, middle, high = quantiles(line, [0.02, 0.5, 0.98]).tolist()
            return Band(middle, (middle - low, high - middle), self._backtest(0.0), n)
        if time <= t[-1]:
            place = np.clip(np.searchsorted(t, time) - self._window // 2, 0, len(levels) - 1)
            expected = levels[place] + self._slope * (max(time, t[0]) - t[-1])
            return Band(float(expected), (0.0, 0.0), self._backtest(0.0), n)
        ahead = span / 2 if np.isnan(time) else time - t[-1]
        rise = float(self._slope * min(ahead, span))
        if np.isnan(time):
            leeway = max(-2 * rise, 0.0), max(2 * rise, 0.0)
            return Band(float(levels[-1]), leeway, self._backtest(ahead), n)
        return Band(float(levels[-1]) + rise, (abs(rise), abs(rise)), self._backtest(ahead), n)

    def _backtest(self, ahead: float) -> tuple[float, float]:
        """Past a third of the history, the error goes on growing as it did up to there.

        That is a power of the distance: 0 where the level returns, and 1/2 for a random walk.
        """
        tested = min(ahead, (self._t[-1] - self._t[0]) / 3)
        error = self._error_at(tested)
        if ahead > tested > 0 and error > 0:
            growth = np.clip(error / max(self._error_at(tested / 4), error / 2), 1.0, 2.0)
            error *= float(min(ahead / tested, 100.0) ** (np.log2(growth) / 2))
        return error, error

    def _error_at(self, ahead: float) -> float:
        t, y = self._t, self._y
        before = np.minimum(np.searchsorted(t, t - ahead, side="right"), np.arange(len(t)))
        levels = self._levels[np.maximum(before - self._window, 0)]
        return max(_errors((y - levels)[before >= min(self._window, len(t)) // 2], len(t)))


def resistant_slope(t: np.ndarray, y: np.ndarray) -> float:
    """The median slope between files a third or a half of the series apart (Theil, 1950)."""
    lags = {max(len(t) // 3, 1), max(len(t) // 2, 1)}
    runs, rises = (np.concatenate([x[lag:] - x[:-lag] for lag in lags]) for x in (t, y))
    return float(np.median(rises[runs > 0] / runs[runs > 0])) if (runs > 0).any() else 0.0


def sure_slope(t: np.ndarray, y: np.ndarray, errors: float = _ERRORS) -> float:
    """0 unless the line rises by this many deviations of the values around it."""
    slope = resistant_slope(t, y)
    rest = y - slope * (t - t[-1])
    deviation = median(abs(rest - median(rest))) / _MAD
    return slope if abs(slope) * (t[-1] - t[0]) > errors * deviation else 0.0


def drifts(history: np.ndarray) -> bool:
    """Whether neighbouring files are surely more alike than files far apart.

    It is the rank version of von Neumann's ratio (Bartels, 1982), three errors below its mean of 2.
    """
    values = history[~np.isnan(history)]
    if len(values) < MIN_FILES:
        return False
    ordered = np.sort(values)
    ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, side="right")
    steps, spread = np.sum(np.diff(ranks) ** 2), np.sum((ranks - ranks.mean()) ** 2)
    return bool(steps < max(2 - 6 / np.sqrt(len(values)), 0.5) * spread)


def _errors(residuals: np.ndarray, n_files: int) -> tuple[float, float]:
    """The deviation on each side, from a quantile that the bad ones of `n_files` do not reach."""
    trim = min(TRIM * n_files / max(len(residuals), 1), 0.25) or TRIM
    low, high = quantiles(residuals, [trim, 1 - trim]) / NormalDist().inv_cdf(1 - trim)
    both = median(abs(residuals)) / _MAD
    return float(max(-low, both)), float(max(high, both))


def _running_median(values: np.ndarray, window: int) -> np.ndarray:
    inner = np.median(sliding_window_view(values, window), axis=1)
    return inner[np.clip(np.arange(len(values)) - window // 2, 0, len(inner) - 1)]


def _group_effects(
    rest: np.ndarray, groups: np.ndarray, n_rare: int
) -> tuple[dict[int, float], dict[int, float], np.ndarray]:
    """The effects that are believed, those of too few files, and each file's believed effect.

    A group has an effect if three quarters of its files show at least half of it.
    """
    order = np.lexsort((rest, groups))
    names, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    ordered, quarter = rest[order], sizes // 4
    middle = (ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]) / 2
    lower, upper = ordered[starts + quarter], ordered[starts + sizes - 1 - quarter]
    # A group's median lies nearer to its own files than to a new one.
    own, size = np.repeat(middle, sizes), np.repeat(sizes, sizes)
    within = (abs(ordered - own) * size / np.maximum(size - 1.25, 0.75))[size > 1]
    deviation = min(median(abs(rest)), median(within) if len(within) else np.inf) / _MAD
    sure = abs(middle) > _ERRORS * 1.25 * deviation / np.sqrt(sizes)
    sure &= np.where(middle > 0, lower, -upper) >= abs(middle) / 2
    sure &= (names >= 0) & (sizes >= n_rare)
    believed = sure & (sizes >= _LIKE_FILES)
    effects, hints = (
        dict(zip(names[mask].tolist(), middle[mask].tolist(), strict=True))
        for mask in (believed, sure & ~believed)
    )
    return effects, hints, (middle * believed)[np.searchsorted(names, groups)]
