"""Compares one file's statistics with the baseline."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from dask_mom._findings import wording
from dask_mom._findings.baseline import MIN_FILES, TRIM, Baseline
from dask_mom._findings.finding import FAIL, WARN, Finding
from dask_mom._findings.limits import Limits, drifts, linear_limits, ratio_limits, share_limits
from dask_mom._findings.roles import UNSCORED
from dask_mom._findings.statistics import FileStatistics
from dask_mom._findings.wording import number, percent
from dask_mom._schema.chunk import Label

# The floors: the least change that is worth stopping a delivery for, however steady the history.
#: Of the row count. Half a delivery and a double one both lie beyond it.
_ROWS_FACTOR = 1.75
#: Of a spread. The smallest common change of units, between metres and feet, lies beyond it.
_SPREAD_FACTOR = 3.0
#: Of a share of the rows. Some gaps and ties are part of life, but repeated
#: rows and strange levels are not.
_NULLS = _STUCK = 0.3
_DUPLICATES = _NEW_LEVELS = 0.05
#: Of the range of ordinary values: about one deviation, for normal ones.
_SHIFT = 0.25
#: Busy days are commoner than quiet ones, so too many rows only warn up to this times the limit.
_BUSY = 1.5
#: The fewest values that give a spread to within a factor of about 2.
_SPREAD_VALUES = 10
_NAMED_LEVELS = 3


@dataclass(frozen=True)
class Comparison:
    baseline: Baseline
    file: FileStatistics
    seen: Mapping[str, Collection[Label]]  # every level of the history, familiar or not
    is_file: bool  # False for one of several chunks or partitions
    #: What the history alone decides, by column. The files of one run share it.
    known: dict[int, tuple[Limits, bool, Limits]]

    def findings(self, skipped: set[str]) -> Iterator[Finding]:
        """`skipped` are the columns that the file lacks, or that could not be read."""
        found = [self._rows(), self._duplicates()]
        for j, name in enumerate(self.baseline.columns):
            if name not in skipped and not np.isnan(self.file.nulls[j]):
                found += [self._nulls(j), self._new_levels(j), stuck := self._stuck(j)]
                if stuck is None and self.baseline.roles.get(name) not in UNSCORED:
                    found += [self._centre(j), self._spread(j)]
        return filter(None, [*found, self._residual()])

    @property
    def _established(self) -> bool:
        return self.baseline.n_files >= MIN_FILES

    def _finding(
        self,
        column: int | None,
        check: str,
        observed: float,
        history: np.ndarray,
        limits: Limits,
        message: str,
        fails: bool | None = None,
    ) -> Finding:
        """By default it fails if enough files have shown the statistic."""
        if fails is None:
            fails = self._is_shown(history)
        name = None if column is None else self.baseline.columns[column]
        severity, source = FAIL if fails else WARN, self.file.source
        return Finding(
            source, name, check, float(observed), limits.usual, severity, message, history, limits
        )

    def _rows(self) -> Finding | None:
        if not (self.is_file and self.baseline.by_file and self._established):
            return None
        history, observed = self.baseline.rows.astype(np.float64), self.file.n_rows
        limits = ratio_limits(history, _ROWS_FACTOR)
        if limits.low <= observed <= limits.high:
            return None
        message = f"The file has {wording.rows(observed)}; files usually have {limits.usual:,.0f}."
        fails = not limits.low <= observed <= _BUSY * limits.high
        return self._finding(None, "rows", observed, history, limits, message, fails)

    def _duplicates(self) -> Finding | None:
        history, observed = self.baseline.duplicates, self.file.duplicates
        limits = share_limits(history, _DUPLICATES, self.file.n_rows)
        # Where rows often repeat, the share alone may hide a second delivery.
        copied = self.file.n_copies > 1 and observed > limits.usual + _DUPLICATES
        if not (copied or observed > limits.high):
            return None
        what = f"{percent(observed)} of the rows repeat another"
        if copied:
            what = f"The file holds every row {self.file.n_copies} times, so {what}"
        message = f"{what}; usually {percent(limits.usual)} do."
        # Rows that never repeat in a long table do not in a short one either.
        fails = self._established or limits.usual < _DUPLICATES
        return self._finding(None, "duplicates", observed, history, limits, message, fails)

    def _nulls(self, j: int) -> Finding | None:
        history, observed = self.baseline.nulls[:, j], self.file.nulls[j]
        if observed <= _NULLS:
            return None
        limits = share_limits(history, _NULLS, self.file.n_rows)
        dead = bool(observed == 1 and np.mean(history > _NULLS) <= TRIM)  # however few the rows
        if not (dead or observed > limits.high):
            return None
        where = "every row" if observed == 1 else f"{percent(observed)} of the rows"
        message = (
            f"{self.baseline.columns[j]} is null in {where}; usually in {percent(limits.usual)}."
        )
        fails = self._established or dead
        return self._finding(j, "nulls", observed, history, limits, message, fails)

    def _stuck(self, j: int) -> Finding | None:
        name, columns = self.baseline.columns[j], self.file.columns
        if not self._established and self.baseline.roles.get(name) in UNSCORED:
            return None  # one file may have held many dates
        history, observed = self.baseline.stuck[:, j], columns.mode_share[j]
        if observed <= _STUCK:
            return None
        limits = share_limits(history, _STUCK, int(columns.count[j]))
        if not observed > limits.high:
            return None
        modes = self.file.modes
        value = wording.label(modes[name]) if name in modes else wording.cell(columns.mode[j])
        where = "throughout" if observed == 1 else f"in {percent(observed)} of the rows"
        message = f"{name} is {value} {where}; usually no value fills over {percent(limits.usual)}."
        return self._finding(j, "stuck", observed, history, limits, message)

    def _new_levels(self, j: int) -> Finding | None:
        name = self.baseline.columns[j]
        if not (labels := self.file.labels.get(name)):
            return None
        n_values = round(self.file.n_rows * (1 - self.file.nulls[j]))
        history, observed = self.baseline.new_levels[name], self.file.unfamiliar[name] / n_values
        limits = share_limits(history, _NEW_LEVELS, n_values)
        unseen = [label for label, _ in labels.most_common() if label not in self.seen[name]]
        beyond = observed > limits.high
        if not (beyond or (unseen and limits.usual == 0)):
            return None
        shown = [label for label, _ in labels.most_common()] if beyond else unseen
        named = ", ".join(map(wording.label, shown[:_NAMED_LEVELS]))
        message = (
            f"{name} has levels that the history seldom or never had, such as {named}, in "
            f"{percent(observed)} of the rows; usually in {percent(limits.usual)}."
        )
        # Where levels turn over, the time will come when all of them are new.
        fails = (
            beyond and self._established and not (limits.usual > _NEW_LEVELS and drifts(history))
        )
        return self._finding(j, "new_levels", observed, history, limits, message, fails)

    def _centre(self, j: int) -> Finding | None:
        """It fails only where most of the file lies outside the range of ordinary values.

        A centre that drifts has not shown all its seasons, so the range counts threefold.
        """
        history, observed = self.baseline.centre[:, j], self.file.columns.centre[j]
        low, high = self.baseline.ordinary[:, j]
        limits, drifting, _ = self._of_history(j)
        margin = (high - low) * drifting
        far = not low - margin <= observed <= high + margin
        # With one value a file, no spread would show a change to larger units.
        alone = low > 0 and self.file.columns.spread[j] == 0
        if alone and 0 < observed < (least := ratio_limits(history, _SPREAD_FACTOR).low):
            limits, far = limits._replace(low=max(least, limits.low)), True
        if not _is_beyond(observed, limits):
            return None
        message = (
            f"{self.baseline.columns[j]} has a median of {number(observed)}; "
            f"files usually have {number(limits.usual)}."
        )
        fails = far and self._is_shown(history)
        return self._finding(j, "centre", observed, history, limits, message, fails)

    def _spread(self, j: int) -> Finding | None:
        history, observed = self.baseline.spread[:, j], self.file.columns.spread[j]
        limits = self._of_history(j)[2]
        judged = self._established and self.file.columns.count[j] >= _SPREAD_VALUES and observed > 0
        if not (judged and _is_beyond(observed, limits)):
            return None
        message = (
            f"The middle 80% of {self.baseline.columns[j]} spans {number(observed, 3)}; "
            f"in most files about {number(limits.usual, 3)}."
        )
        return self._finding(j, "spread", observed, history, limits, message)

    def _of_history(self, j: int) -> tuple[Limits, bool, Limits]:
        """The limits of a column's centre, whether that drifts, and the limits of its spread."""
        if j not in self.known:
            centres, (low, high) = self.baseline.centre[:, j], self.baseline.ordinary[:, j]
            self.known[j] = (
                linear_limits(centres, max(_SHIFT * (high - low), 1e-6 * abs(high))),
                drifts(centres),
                ratio_limits(self.baseline.spread[:, j], _SPREAD_FACTOR),
            )
        return self.known[j]

    def _residual(self) -> Finding | None:
        history, observed = self.baseline.residual, self.file.residual.mean[0]
        if history is None:
            return None
        limits = linear_limits(history, _SHIFT * self.baseline.residual_range)
        if not _is_beyond(observed, limits):
            return None
        message = (
            f"The model's mean residual for {self.baseline.columns[-1]} is {number(observed, 3)}; "
            f"files usually have {number(limits.usual, 3)}."
        )
        return self._finding(-1, "residual", observed, history, limits, message)

    @staticmethod
    def _is_shown(history: np.ndarray) -> bool:
        return bool(np.count_nonzero(~np.isnan(history)) >= MIN_FILES)


def _is_beyond(observed: float, limits: Limits) -> bool:
    """False where either is NaN."""
    return bool(observed < limits.low or observed > limits.high)
