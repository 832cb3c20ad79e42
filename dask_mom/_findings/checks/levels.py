"""Checks of the levels in a column of text, codes or flags."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dask_mom._findings import wording
from dask_mom._findings.checks.base import Case, Check
from dask_mom._findings.finding import Finding
from dask_mom._findings.forecast import drifts
from dask_mom._findings.limits import angle
from dask_mom._findings.wording import percent
from dask_mom._schema.chunk import Label


class NewLevels(Check):
    name, unit, timed = "new_levels", "share", False
    remedy = "Look for a change of spelling or of codes."
    FLOOR, NAMED = 0.05, 3

    def past(self) -> dict[str, np.ndarray]:
        return self.baseline.new_levels

    def findings(self, case: Case) -> Iterator[Finding]:
        file = case.file
        for name, labels in file.strange.items():
            if not labels:
                continue
            n_values = round(file.n_rows * (1 - file.nulls[self.history.position[name]]))
            observed = file.unfamiliar[name] / n_values
            limits = self.budget.rise(self.band(name, case), self.FLOOR, n_values)
            shown, beyond = [label for label, _ in labels.most_common()], limits.exclude(observed)
            if not beyond:
                is_new = limits.usual == 0 and case.receipt is None
                shown = [n for n in shown if is_new and n not in self.history.seen[name]]
            if not shown:
                continue
            named = ", ".join(self._named(name, shown[: self.NAMED]))
            message = (
                f"{name} has levels that the history seldom or never had, such as {named}, in "
                f"{percent(observed)} of the rows; usually in {percent(limits.usual)}."
            )
            # Where levels turn over, the time will come when all of them are new.
            turns = limits.usual > self.FLOOR and drifts(self.statistics[name])
            fails = beyond and self.history.is_established and not turns
            yield self.finding(case, name, observed, limits, message, fails)

    def _named(self, name: str, labels: list[Label]) -> Iterator[str]:
        """A level that looks like a familiar one is said to differ from it."""
        familiar = {wording.appearance(str(each)) for each in self.baseline.familiar[name]}
        for text, short in wording.distinct(labels, wording.LABEL_LENGTH).items():
            is_twin = wording.appearance(text) in familiar and short == wording.readable(text)
            yield f"'{short}'{wording.invisibles(text) * is_twin}"


class Shares(Check):
    """A level that has vanished or swollen. A column has one finding, for its worst level."""

    name, unit = "shares", "share"
    remedy = "Look for a source that is missing from the file, or a filter that has changed."
    yields_to, follows_rows = ("stuck", "new_levels"), True
    #: In angles, the least change that warns and the least that fails. The second is a fall from
    #: 50% to 31%, or from 4% to nothing.
    FLOOR, FAILS = 0.1, 0.2

    def past(self) -> dict[tuple[str, Label], np.ndarray]:
        return {
            (name, level): shares
            for name, levels in self.baseline.common.items()
            for level, shares in zip(levels, self.baseline.shares[name].T, strict=True)
        }

    def findings(self, case: Case) -> Iterator[Finding]:
        for name, levels in self.baseline.common.items():
            if name in case.file.levels and self.is_shown((name, levels[0])):
                found = [each for level in levels for each in self._of_level(case, name, level)]
                yield from sorted(found, key=lambda f: -self._change(f.observed, f.usual))[:1]

    def _of_level(self, case: Case, name: str, level: Label) -> Iterator[Finding]:
        n_values = int(case.file.columns.count[self.history.position[name]])
        observed = case.file.levels[name][level] / n_values
        limits = self.budget.share(self.band((name, level), case), self.FLOOR, n_values)
        if limits.exclude(observed):
            value = wording.label(level) if isinstance(level, str) else level
            where = f"{percent(observed)} of the rows" if observed else "no row"
            message = f"{name} is {value} in {where}; {limits.usually} in {percent(limits.usual)}."
            fails = self._change(observed, limits.usual) > self.FAILS
            yield self.finding(case, name, observed, limits, message, fails, (name, level))

    @staticmethod
    def _change(observed: float, usual: float) -> float:
        return float(abs(angle(observed) - angle(usual)))
