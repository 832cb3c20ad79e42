"""From a new input to its findings: what to gather on the way through it, and what that shows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dask_mom._findings.baseline import Baseline
from dask_mom._findings.checks import REGISTRY
from dask_mom._findings.checks.base import Case, History
from dask_mom._findings.checks.rows import RowCount
from dask_mom._findings.dates import HOUR, date_in_path, date_text, duration_text
from dask_mom._findings.finding import FAIL, WARN, Finding, Ignored
from dask_mom._findings.flags import Flags
from dask_mom._findings.observer import FileObserver, Files, whole_name
from dask_mom._findings.quantiles import MIN_FILES, TRIM, median
from dask_mom._findings.receipts import own_receipt, receipt_row, tail
from dask_mom._findings.statistics import MAX_NUMERIC, FileStatistics
from dask_mom._findings.units import GROSS
from dask_mom._io.deliveries import Delivery
from dask_mom._io.paths.hive import keys_in
from dask_mom._io.source import Source
from dask_mom._schema.chunk import Chunk
from dask_mom._schema.schema import Schema

ALL_FILES = "all files"  # the source of a finding about the model
_HOLDS = {"number": "numbers", "time": "times", "text": "text", "other": "nested values"}
_REMEDIES = {
    "missing_column": "Ask whether the column was dropped or renamed at the source.",
    "retyped_column": "Look for a word among the numbers, or a change in the export.",
    "new_column": "Tell those who use the table, and fit again to have it checked.",
}


class Diagnosis(NamedTuple):
    findings: list[Finding]  # in the order of the files, after any that concerns them all
    accepted: list[Finding]  # those that the user has asked to ignore
    flags: list[Flags]  # of each file or chunk that has rows
    n_deliveries: int  # the files that were checked, with rows or without


class Inspection:
    """`residuals` and `flags` apply the model to a chunk."""

    def __init__(
        self,
        baseline: Baseline | None,
        schema: Schema,
        source: Source,
        deliveries: Sequence[Delivery],
        residuals: Callable[[Chunk], np.ndarray],
        flags: Callable[[Chunk], Flags],
        ignored: Ignored,
    ) -> None:
        self._schema, self._source, self._ignored = schema, source, ignored
        self._deliveries = deliveries
        self._baseline = baseline or Baseline.of_no_files(FileObserver(schema.layout).columns)
        self.observer = FileObserver(
            schema.layout,
            whole_name(source),
            familiar={name: frozenset(each) for name, each in self._baseline.familiar.items()},
            keys=tuple(self._baseline.repeats),
            residuals=None if self._baseline.residual is None else residuals,
            flags=flags,
        )

    def diagnose(self, observed: Files | None) -> Diagnosis:
        files, whole = self.observer.finish(observed), self.observer.whole or "the table"
        deliveries = {each.source or whole: each for each in self._deliveries}
        names = self._source.file_names or (whole,)
        cases = [self._case(file, len(files)) for file in files]
        found = list(self._about_baseline(names[0] if len(names) == 1 else ALL_FILES, cases))
        with_rows = {file.source for file in files}
        for name in names:
            if name not in with_rows and (self._source.file_names or not files):
                found.append(self._empty(name, alone=not files))
            elif name in deliveries:
                found += self._columns(name, deliveries[name])
        levels = [*self._schema.levels, self._schema.classes or ()]
        seen = dict(zip(self.observer.columns[-len(levels) :], map(set, levels), strict=True))
        history, flags = History(self._baseline, seen, REGISTRY), []
        for case in cases:
            delivery = deliveries.get(case.file.source) or deliveries.get(whole)
            own = _checked(history, case, delivery.lost if delivery else set(), self._ignored)
            found += (own := self._allowing_for_clocks(history, case, own))
            flags += [
                part.diagnosed(_units(own), self._baseline.is_odd) for part in case.file.flags
            ]
        order = {name: i for i, name in enumerate(names)}
        found.sort(key=lambda f: -1 if f.check == "baseline" else order.get(f.source, 0))
        accepted = [finding for finding in found if finding in self._ignored]
        return Diagnosis(
            [f for f in found if f not in self._ignored],
            accepted,
            flags,
            max(len(names), len(files)),
        )

    def _allowing_for_clocks(
        self, history: History, case: Case, found: list[Finding]
    ) -> list[Finding]:
        """Where summer time may have moved the hours, what suits a neighbouring one only warns."""
        failed = any(finding.severity == FAIL for finding in found)
        if not (failed and self._baseline.timeline.clocks_may_change(case.time)):
            return found
        for step in (-HOUR, HOUR):
            other = _checked(history, replace(case, time=case.time + step), set(), self._ignored)
            if all(finding.severity != FAIL for finding in other):
                note = " That would be usual if the clocks have changed."
                return [
                    f._replace(severity=WARN, message=f.message + note) if f.severity == FAIL else f
                    for f in found
                ]
        return found

    def _case(self, file: FileStatistics, n_files: int) -> Case:
        baseline, timeline = self._baseline, self._baseline.timeline
        is_stored = self._source.kind == "table"
        receipt = own_receipt(
            baseline.receipts, receipt_row(file.source, file.checksum, baseline.depth)
        )
        # A date further up, as of the folder that a job works in, is not the file's.
        path = tail(file.source, baseline.depth) if timeline.has_paths and is_stored else ""
        path_date = date_in_path(path)
        if timeline.clocks:
            by_path = path_date + median(timeline.times - baseline.path_dates)
            time = file.dates.get(timeline.clocks[0], (by_path,))[0]
            time = by_path if abs(time - by_path) > timeline.period / 2 else time
        elif timeline.dated:
            time = path_date
        elif not baseline.by_file:
            time = -np.inf  # the order of partitions is seldom that of time
        else:
            time = np.nan if receipt is None else receipt
        return Case(file, is_stored or n_files == 1, is_stored, receipt, path_date, time)

    def _about_baseline(self, source: str, cases: Sequence[Case]) -> Iterator[Finding]:
        baseline, timeline, n_files = (
            self._baseline,
            self._baseline.timeline,
            self._baseline.n_files,
        )
        messages = []
        if not n_files:
            messages.append(
                "The model has no baseline, as it comes from a stream or an older release, so only "
                "missing, retyped and empty columns, doubled files and mostly flagged ones are "
                "found. Fit it again on the history's files."
            )
        elif n_files < MIN_FILES:
            messages.append(
                f"The history had {n_files} file{'s' * (n_files != 1)}, too few for a baseline, "
                f"which needs {MIN_FILES}. Row counts and spreads are not checked, and most other "
                "findings only warn."
            )
        elif (sparse := np.isnan(baseline.nulls[0, 0])) or self._schema.n_numeric > MAX_NUMERIC:
            which = "sparse columns" if sparse else f"numbers past column {MAX_NUMERIC}"
            messages.append(f"The baseline leaves out {which}, so they are not checked.")
        age = max((c.time - timeline.last for c in cases if np.isfinite(c.time)), default=0.0)
        if timeline.dated and age > timeline.span:
            messages.append(
                f"The model is too old to follow trends and seasons: it learnt from "
                f"{duration_text(timeline.span)} up to {date_text(timeline.last)}, and this data "
                f"is {duration_text(age)} later. Fit it again on recent files."
            )
        for message in messages:
            yield Finding(source, None, "baseline", n_files, MIN_FILES, WARN, message)

    def _empty(self, source: str, alone: bool) -> Finding:
        """Some writers leave empty files as a habit, which the history then shows."""
        baseline = self._baseline
        usual = median(baseline.rows.astype(np.float64)) if baseline.by_file else np.nan
        habit = not alone and baseline.n_empty > TRIM * len(baseline.receipts)
        severity, message = WARN if habit else FAIL, "The file has no rows."
        return Finding(source, None, "rows", 0, usual, severity, message, RowCount.remedy)

    def _columns(self, source: str, delivery: Delivery) -> Iterator[Finding]:
        """A column fails only if the model needs it."""

        def finding(name: str, check: str, fails: bool, message: str) -> Finding:
            severity = FAIL if fails else WARN
            return Finding(source, name, check, np.nan, np.nan, severity, message, _REMEDIES[check])

        known = self._baseline.input_columns
        # A folder's key is a column only where several such folders are read together.
        keys = {key.casefold() for key in keys_in(source)}
        present = keys | {name.casefold() for name in delivery.columns}
        absent = [name for name in known if name.casefold() not in present]
        for name in dict.fromkeys([*delivery.missing, *absent]):
            message = f"The column {name} is missing."
            yield finding(name, "missing_column", name in delivery.missing, message)
        for name, (was, now) in delivery.retyped.items():
            message = f"{name} holds {_HOLDS[now]}; in the history it held {_HOLDS[was]}."
            yield finding(name, "retyped_column", name in delivery.lost, message)
        expected = keys | {name.casefold() for name in (*known, *self.observer.columns)}
        for name in delivery.columns if known else ():
            if name.casefold() not in expected:
                yield finding(name, "new_column", False, f"The column {name} is new.")


def _units(findings: Sequence[Finding]) -> dict[str, float]:
    """The factor of each column that the findings put in other units."""
    return {f.column: f.factor for f in findings if f.column and not np.isnan(f.factor)}


def _checked(history: History, case: Case, lost: set[str], ignored: Ignored) -> list[Finding]:
    """`lost` are the columns that the file lacks, or that could not be read."""
    found: list[Finding] = []
    failed: set[tuple[str | None, str]] = set()
    is_short = False
    for check in history.checks:
        for finding in check.findings(case):
            causes = {(c, name) for c in (finding.column, None) for name in check.yields_to}
            if finding.column in lost or causes & failed:
                continue
            if is_short and check.follows_rows and not abs(np.log(finding.factor)) >= GROSS:
                finding = finding._replace(severity=WARN, factor=np.nan, follows=True)
            # A row count that is accepted holds no file, and so must excuse nothing else.
            is_accepted = finding.check == "rows" and finding in ignored
            if (finding.severity == FAIL and not is_accepted) or finding.check == "stuck":
                failed.add((finding.column, finding.check))
                is_short |= finding.check == "rows" and finding.observed < finding.usual
            if (finding.column, "period") in failed and np.isnan(case.path_date):
                case = replace(case, time=np.nan)  # its own date says nothing of what to expect
            found.append(finding)
    return found
