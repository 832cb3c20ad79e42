"""Checks that a file's dates are those of its own period."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dask_mom._findings.checks.base import Case, Check
from dask_mom._findings.dates import DAY, YEAR, date_text, duration_text
from dask_mom._findings.finding import Finding
from dask_mom._findings.limits import Limits
from dask_mom._findings.quantiles import median, n_known
from dask_mom._findings.receipts import MAX_RECEIPTS

_REMEDY = "Check the period that the export asked for, and the format of its dates."


class Lag(Check):
    """A date column against the date in the path, or else against the column of the time."""

    name, unit, remedy = "period", "seconds", _REMEDY
    yields_to = ("duplicates",)
    FLOOR = 0.75  # of a period, so that yesterday's rows lie beyond it

    def past(self) -> dict[tuple[str, str | None], np.ndarray]:
        """By the column, and the column that it is compared with; None for the path."""
        dates, timeline = self.baseline.dates, self.baseline.timeline
        others: dict[str | None, np.ndarray] = {n: dates[n][:, 0] for n in timeline.clocks[:1]}
        if timeline.has_paths:
            others[None] = self.baseline.path_dates
        pairs = ((name, other) for name in dates for other in others if name != other)
        return {(name, other): dates[name][:, 0] - others[other] for name, other in pairs}

    def findings(self, case: Case) -> Iterator[Finding]:
        dates, timeline = case.file.dates, self.baseline.timeline
        for name, other in self.statistics:
            if name not in dates or (other is None) == np.isnan(case.path_date):
                continue
            reference = case.path_date if other is None else dates.get(other, (np.nan,))[0]
            is_clock, spread = name in timeline.clocks, median(self.baseline.dates[name][:, 1])
            floor = self.FLOOR * max(timeline.period, spread)
            limits = self.budget.linear(self.band((name, other), case), floor)
            if limits.exclude(lag := dates[name][0] - reference):
                off = lag - limits.usual
                message = (
                    f"{name} is around {date_text(dates[name][0], timeline.period < DAY / 2)}, "
                    f"which is {duration_text(off)} too {'late' if off > 0 else 'early'} for "
                    f"{other or 'the date in the path'}."
                )
                yield self.finding(case, name, lag, limits, message, is_clock, (name, other))


class Sequence(Check):
    """A file with no date in its path must follow the history."""

    name, remedy = "period", _REMEDY
    yields_to = ("duplicates",)
    #: A date this many years, and as many times the history's length, after it is no real one.
    FAR = 10

    def findings(self, case: Case) -> Iterator[Finding]:
        timeline = self.baseline.timeline
        named = case.receipt is not None or not np.isnan(case.path_date)
        if named or not (case.is_file and self.baseline.by_file and timeline.clocks):
            return
        name, period = timeline.clocks[0], timeline.period
        time = case.file.dates.get(name, (np.nan,))[0]
        # Where a period has several files, more may come for the last one.
        several = n_known(timeline.times) * period > 1.5 * timeline.span
        earliest = timeline.last + period * (-1 if several else 0.5)
        latest = timeline.last + self.FAR * max(YEAR, timeline.span)
        limits = Limits(timeline.last + period, earliest, latest)
        within = timeline.first - period < time < earliest
        if not limits.exclude(time) or (within and len(self.baseline.receipts) == MAX_RECEIPTS):
            return
        is_late = within and not (abs(timeline.times - time) < period / 2).any()  # fills a hole
        now, first, last = (
            date_text(each, period < DAY / 2) for each in (time, timeline.first, timeline.last)
        )
        message = f"{name} is around {now}, but the history runs from {first} to {last}."
        yield self.finding(case, name, time, limits, message, not is_late)


class Span(Check):
    """Some of the rows are from another period, so that the file's times lie too far apart."""

    name, unit, remedy = "period", "seconds", _REMEDY
    yields_to = ("period", "rows")
    FLOOR = 3.0  # periods: a Monday's file may hold the weekend

    def past(self) -> dict[str, np.ndarray]:
        clocks = self.baseline.timeline.clocks[:1] if self.baseline.by_file else []
        return {name: self.baseline.dates[name][:, 1] for name in clocks}

    def findings(self, case: Case) -> Iterator[Finding]:
        for name in self.statistics.keys() & case.file.dates.keys() if case.is_file else ():
            floor, span = self.FLOOR * self.baseline.timeline.period, case.file.dates[name][1]
            limits = self.budget.linear(self.band(name, case), floor)._replace(low=0.0)
            if limits.exclude(span):
                message = (
                    f"The middle 80% of {name} spans {duration_text(span)}; "
                    f"{limits.usually} {duration_text(limits.usual)}."
                )
                yield self.finding(case, name, span, limits, message, True)
