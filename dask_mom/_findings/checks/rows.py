"""Checks of a file's rows as a whole."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dask_mom._findings import wording
from dask_mom._findings.checks.base import Case, Check, History
from dask_mom._findings.finding import Finding
from dask_mom._findings.flags import total
from dask_mom._findings.limits import Limits
from dask_mom._findings.quantiles import TRIM
from dask_mom._findings.receipts import receipt_row, tail
from dask_mom._findings.statistics import MIN_VALUES
from dask_mom._findings.wording import percent


class RowCount(Check):
    name, unit = "rows", "size"
    remedy = "Check that the export ran once, and to its end."
    #: The least change. Half a delivery and a double one both lie beyond it.
    FACTOR = 1.75
    #: Busy days are commoner than quiet ones, so up to this times the limit they only warn.
    BUSY = 1.5

    def past(self) -> dict[None, np.ndarray]:
        return {None: self.baseline.rows.astype(np.float64)} if self.baseline.by_file else {}

    def findings(self, case: Case) -> Iterator[Finding]:
        if not (case.is_file and self.is_shown(None)):
            return
        band, observed = self.band(None, case), case.file.n_rows
        limits = self.budget.ratio(band, self.FACTOR, error=np.exp(-band.expected / 2))  # Poisson
        if limits.exclude(observed):
            message = (
                f"The file has {wording.rows(observed)}; "
                f"files {limits.usually} have {limits.usual:,.0f}."
            )
            fails = not limits.low <= observed <= self.BUSY * limits.high
            yield self.finding(case, None, observed, limits, message, fails)


class Duplicates(Check):
    name, unit = "duplicates", "share"
    remedy = "Check whether the rows were loaded twice, or multiplied by a join."
    FLOOR = 0.05

    def past(self) -> dict[None, np.ndarray]:
        return {None: self.baseline.duplicates}

    def findings(self, case: Case) -> Iterator[Finding]:
        file, observed = case.file, case.file.duplicates
        limits = self.budget.rise(self.band(None, case), self.FLOOR, file.n_rows)
        usual = np.nan_to_num(limits.usual)
        # Where rows often repeat, the share alone may hide a second delivery.
        copied = file.n_copies > 1 and observed > usual + self.FLOOR
        if not (copied or limits.exclude(observed)):
            return
        message = f"{percent(observed)} of the rows repeat another"
        if copied:
            message = f"The file holds every row {file.n_copies} times, so {message}"
        message += f"; {limits.usually} {percent(usual)} do." if self.statistics else "."
        # Rows that never repeat in a long table do not in a short one either.
        fails = self.history.is_established or usual < self.FLOOR
        yield self.finding(case, None, observed, limits, message, fails)


class Redelivery(Check):
    """A file that has the rows of another, in this run or in the history."""

    name = "duplicates"
    remedy = "Check whether an old export was sent again."

    def __init__(self, history: History) -> None:
        super().__init__(history)
        self._first: dict[int, str] = {}
        checksums = self.baseline.receipts[:, 0]
        checksums = checksums[checksums != 0]
        # A snapshot of a table that seldom changes is often the same as the last.
        self._is_habit = len(checksums) - len(set(checksums.tolist())) > TRIM * len(checksums)

    def findings(self, case: Case) -> Iterator[Finding]:
        file, receipts = case.file, self.baseline.receipts
        if not file.checksum or self._is_habit:
            return
        row = receipt_row(file.source, file.checksum, self.baseline.depth)
        same = receipts[receipts[:, 0] == file.checksum] == row
        first = self._first.setdefault(file.checksum, file.source)
        if first != file.source:
            depth = next(
                (d for d in range(1, len(first)) if tail(first, d) != tail(file.source, d)), 1
            )
            message, fails = f"The file has the same rows as {tail(first, depth)}.", True
        elif len(same) and not same[:, 2].any() and (case.is_stored or self.baseline.by_file):
            # With the same name in another folder, it may only have been moved.
            message = "The file has the same rows as a file of the history."
            fails = case.is_stored and self.history.is_established and not same[:, 1].any()
        else:
            return
        yield self.finding(case, None, 1.0, Limits(0.0, 0.0, 0.0), message, fails)


class Quotes(Check):
    """Two stray quotes in a CSV file make one cell of all the rows between them."""

    name = "quotes"
    remedy = "Have the quotes in this column doubled or removed at the source."

    def findings(self, case: Case) -> Iterator[Finding]:
        for row, column, n_lines in case.file.swallowed:
            message = (
                f"A quoted cell of {column}, in row {row:,}, holds {n_lines:,} lines that look "
                "like rows."
            )
            yield self.finding(case, column, n_lines, Limits(0.0, 0.0, 0.0), message, True)


class MostlyFlagged(Check):
    """It needs no history: a judge takes most of the rows that it learnt from for good."""

    name, unit = "flagged", "share"
    remedy = "Look for a change of units or of meaning. If the change is real, fit again."
    LIMIT = 0.5

    def findings(self, case: Case) -> Iterator[Finding]:
        flags = total(case.file.flags)
        if flags.n_outliers < MIN_VALUES or flags.share <= self.LIMIT:
            return
        blamed = [name for name, n in flags.blamed.most_common(3) if n > TRIM * flags.n_outliers]
        where = f", most often for {wording.listed(blamed)}" if blamed else ""
        message = f"{flags.n_outliers:,} of {wording.rows(flags.n_judged)} are flagged{where}."
        limits = Limits(np.nan, 0.0, self.LIMIT)
        yield self.finding(case, next(iter(blamed), None), flags.share, limits, message, True)
