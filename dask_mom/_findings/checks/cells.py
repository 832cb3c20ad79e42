"""Checks of how a column is filled, whatever it holds."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dask_mom._findings import wording
from dask_mom._findings.checks.base import Case, Check, by_column
from dask_mom._findings.finding import Finding
from dask_mom._findings.quantiles import TRIM
from dask_mom._findings.roles import UNSCORED
from dask_mom._findings.wording import percent


class Nulls(Check):
    name, unit = "nulls", "share"
    remedy = "Check the feed or the join that fills this column."
    FLOOR = 0.3  # some gaps are part of life

    def past(self) -> dict[str, np.ndarray]:
        return by_column(self.baseline, self.baseline.nulls)

    def findings(self, case: Case) -> Iterator[Finding]:
        for j in np.flatnonzero(case.file.nulls > self.FLOOR):
            name, observed = self.baseline.columns[j], case.file.nulls[j]
            limits = self.budget.rise(self.band(name, case), self.FLOOR, case.file.n_rows)
            # A column that was nearly always filled is dead however few the rows are.
            n_gapped = np.count_nonzero(self.baseline.nulls[:, j] > self.FLOOR)
            filled = n_gapped <= TRIM * self.baseline.n_files and not limits.usual > self.FLOOR
            dead = bool(observed == 1 and filled)
            if dead or limits.exclude(observed):
                where = "every row" if observed == 1 else f"{percent(observed)} of the rows"
                message = f"{name} is null in {where}"
                if name in self.statistics:
                    message += f"; {limits.usually} in {percent(limits.usual)}"
                fails = dead or self.history.is_established
                yield self.finding(case, name, observed, limits, f"{message}.", fails)


class Stuck(Check):
    name, unit = "stuck", "share"
    remedy = "Look for a stuck sensor, or a default in place of the real values."
    follows_rows = True
    FLOOR = 0.3  # some ties are part of life

    def past(self) -> dict[str, np.ndarray]:
        stuck = by_column(self.baseline, self.baseline.stuck)
        if self.history.is_established:
            return stuck
        # One file may have held many dates.
        return {n: v for n, v in stuck.items() if self.baseline.roles.get(n) not in UNSCORED}

    def findings(self, case: Case) -> Iterator[Finding]:
        file, columns = case.file, case.file.columns
        for j in np.flatnonzero(columns.mode_share > self.FLOOR):
            name, observed = self.baseline.columns[j], columns.mode_share[j]
            limits = self.budget.rise(self.band(name, case), self.FLOOR, int(columns.count[j]))
            if not limits.exclude(observed):
                continue
            value = wording.cell(columns.mode[j])
            if np.isnan(columns.mode[j]):
                value = wording.label(file.levels[name].most_common(1)[0][0])
            where = "throughout" if observed == 1 else f"in {percent(observed)} of the rows"
            message = (
                f"{name} is {value} {where}; "
                f"{limits.usually} no value fills over {percent(limits.usual)}."
            )
            yield self.finding(case, name, observed, limits, message, self.is_shown(name))


class RepeatedKeys(Check):
    name, unit = "repeated_keys", "share"
    remedy = "Look for a join that multiplied the rows, or keys that were rounded or cut short."
    yields_to = ("duplicates", "stuck")
    #: The least rise in a key that is unique, and in one that repeats anyway, as a customer's does.
    UNIQUE, SHARED = 0.01, 0.3

    def past(self) -> dict[str, np.ndarray]:
        return self.baseline.repeats

    def findings(self, case: Case) -> Iterator[Finding]:
        for name, observed in case.file.repeats.items():
            band = self.band(name, case)
            is_unique = np.sin(band.expected) ** 2 < self.UNIQUE
            floor = self.UNIQUE if is_unique else self.SHARED
            limits = self.budget.rise(band, floor, case.file.n_rows)
            if limits.exclude(observed):
                message = (
                    f"{name} repeats an earlier value in {percent(observed)} of the rows; "
                    f"{limits.usually} in {percent(limits.usual)}."
                )
                fails = is_unique or self.is_shown(name)
                yield self.finding(case, name, observed, limits, message, fails)
