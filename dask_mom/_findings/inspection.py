"""From a new input to its findings: what to gather on the way through it, and what that shows."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from dask_mom._findings.baseline import MIN_FILES, TRIM, Baseline, name_hash
from dask_mom._findings.checks import Comparison
from dask_mom._findings.duplicates import MIN_DISTINCT
from dask_mom._findings.finding import FAIL, WARN, Finding, Ignored
from dask_mom._findings.statistics import (
    MAX_NUMERIC,
    FileObserver,
    Files,
    FileStatistics,
    whole_name,
)
from dask_mom._io.deliveries import Delivery
from dask_mom._io.source import Source
from dask_mom._schema.chunk import Chunk
from dask_mom._schema.schema import Schema

_HOLDS = {"number": "numbers", "time": "times", "text": "text", "other": "nested values"}


class Inspection:
    def __init__(
        self,
        baseline: Baseline | None,
        schema: Schema,
        source: Source,
        deliveries: Sequence[Delivery],
        residuals: Callable[[Chunk], np.ndarray],
        ignored: Ignored,
    ) -> None:
        self._baseline, self._schema, self._source = baseline, schema, source
        self._deliveries, self._ignored = deliveries, ignored
        self._known: dict[int, Any] = {}
        familiar = {} if baseline is None else baseline.familiar
        self.observer = FileObserver(
            schema.layout,
            whole_name(source),
            familiar={name: frozenset(levels) for name, levels in familiar.items()},
            residuals=None if baseline is None or baseline.residual is None else residuals,
        )

    def findings(self, observed: Files | None) -> list[Finding]:
        """In the order of the files, after any that concerns them all."""
        files = self.observer.finish(observed)
        whole = self.observer.whole or "the table"
        deliveries = {each.source or whole: each for each in self._deliveries}
        names = self._source.file_names or (whole,)
        order = {name: i for i, name in enumerate(names)}
        found = list(self._about_baseline(names[0] if len(names) == 1 else "all files"))
        with_rows = {file.source for file in files}
        for name in names:
            if name not in with_rows and (self._source.file_names or not files):
                found.append(self._empty(name, alone=not files))
            elif name in deliveries:
                found += self._columns(name, deliveries[name])
        for file in files:
            delivery = deliveries.get(file.source) or deliveries.get(whole)
            found += self._values(file, delivery.lost if delivery else set(), len(files))
        found += self._copies(files)
        found.sort(key=lambda f: -1 if f.check == "baseline" else order.get(f.source, 0))
        return [finding for finding in found if finding not in self._ignored]

    def _about_baseline(self, source: str) -> Iterator[Finding]:
        baseline, schema = self._baseline, self._schema
        n_files = 0 if baseline is None else baseline.n_files
        if baseline is None:
            message = (
                "The model has no baseline, as it comes from a stream or an older release, so only "
                "missing, retyped and empty columns are found. Fit it again on the history's files."
            )
        elif n_files < MIN_FILES:
            message = (
                f"The history had {n_files} file{'s' * (n_files != 1)}, too few for a baseline, "
                f"which needs {MIN_FILES}. Row counts and spreads are not checked, and most other "
                "findings only warn."
            )
        elif (sparse := np.isnan(baseline.nulls[0, 0])) or schema.n_numeric > MAX_NUMERIC:
            which = "sparse columns" if sparse else f"numbers past column {MAX_NUMERIC}"
            message = f"The baseline leaves out {which}, so they are not checked."
        else:
            return
        yield Finding(source, None, "baseline", n_files, MIN_FILES, WARN, message)

    def _empty(self, source: str, alone: bool) -> Finding:
        """Some writers leave empty files as a habit, which the history then shows."""
        baseline = self._baseline
        usual = np.median(baseline.rows) if baseline and baseline.by_file else np.nan
        habit = baseline and not alone and baseline.n_empty > TRIM * baseline.n_files
        return Finding(
            source, None, "rows", 0, usual, WARN if habit else FAIL, "The file has no rows."
        )

    def _columns(self, source: str, delivery: Delivery) -> Iterator[Finding]:
        """A column fails only if the model needs it."""
        known = self._baseline.input_columns if self._baseline else ()
        present = {name.casefold() for name in delivery.columns}
        absent = [name for name in known if name.casefold() not in present]
        for name in dict.fromkeys([*delivery.missing, *absent]):
            severity = FAIL if name in delivery.missing else WARN
            message = f"The column {name} is missing."
            yield Finding(source, name, "missing_column", np.nan, np.nan, severity, message)
        for name, (was, now) in delivery.retyped.items():
            severity = FAIL if name in delivery.lost else WARN
            message = f"{name} holds {_HOLDS[now]}; in the history it held {_HOLDS[was]}."
            yield Finding(source, name, "retyped_column", np.nan, np.nan, severity, message)
        expected = {name.casefold() for name in (*known, *self.observer.columns)}
        for name in delivery.columns if known else ():
            if name.casefold() not in expected:
                message = f"The column {name} is new."
                yield Finding(source, name, "new_column", np.nan, np.nan, WARN, message)

    def _values(self, file: FileStatistics, lost: set[str], n_files: int) -> Iterator[Finding]:
        if self._baseline is not None:
            levels = [*self._schema.levels, self._schema.classes or ()]
            seen = dict(zip(self.observer.columns[-len(levels) :], levels, strict=True))
            is_file = n_files == 1 or self._source.kind == "table"
            yield from Comparison(self._baseline, file, seen, is_file, self._known).findings(lost)
            return
        for name, nulls in zip(self.observer.columns, file.nulls, strict=True):
            if nulls == 1 and name not in lost:
                message = f"{name} is null in every row."
                yield Finding(file.source, name, "nulls", 1, np.nan, FAIL, message)

    def _copies(self, files: list[FileStatistics]) -> Iterator[Finding]:
        """A file that was delivered twice under two names. One from the history may be a rerun."""
        old = dict(self._baseline.checksums.tolist()) if self._baseline else {}
        first: dict[int, str] = {}
        for file in files:
            if not file.n_rows * (1 - file.duplicates) >= MIN_DISTINCT:
                continue
            other = first.setdefault(file.checksum, file.source)
            if other != file.source:
                message = f"The file has the same rows as {os.path.basename(other)}."
                yield Finding(file.source, None, "duplicates", 1, 0, FAIL, message)
            elif old.get(file.checksum, own := name_hash(file.source)) != own:
                message = "The file has the same rows as a file of the history."
                yield Finding(file.source, None, "duplicates", 1, 0, WARN, message)
