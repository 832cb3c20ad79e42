"""All that a report says about a table, in a record that does not grow with its rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dask_mom._findings import wording
from dask_mom._findings.finding import FAIL, Finding
from dask_mom._findings.flags import Flags, total
from dask_mom._findings.inspection import Diagnosis
from dask_mom._schema.chunk import Chunk, Coded
from dask_mom._screening.cloud import Cloud
from dask_mom._screening.files import file_record
from dask_mom._screening.judge import REASONS, Verdicts, cause_names
from dask_mom._screening.screener import Screener, blamed_values

WORST_FILES, WORST_ROWS = 10, 15
_PRIOR_ROWS = 50  # keeps a file of a few rows from leading the ranking by chance
_TEXT_LENGTH = 200
_UNDONE = {"factor": "in the usual units", "sign": "with its sign", "swap": "swapped back"}


class WorstRow(NamedTuple):
    score: float
    reason: str
    column: str | None
    value: float | str | None  # what the row holds in that column
    residual: float
    leverage: float
    source: str
    row: int
    id: str | None
    expected: float  # what the rest of the row suggests for that column
    cause: str

    @property
    def sentence(self) -> str:
        if self.column is None or self.value is None:
            return "no one cell is to blame"
        if isinstance(self.value, str):
            why = (
                "is mistyped or does not fit"
                if self.cause == "label"
                else "is rare or does not fit"
            )
            return f"{self.column} is {wording.label(self.value)}, which {why}"
        said = f"{self.column} is {wording.cell(self.value)}"
        if self.cause == "code":
            return f"{said}, which is a code for a missing value"
        if np.isnan(self.expected):
            return said
        if self.cause in _UNDONE:
            return f"{said}; {_UNDONE[self.cause]} it would be {wording.cell(self.expected)}"
        return f"{said}; rows like this have about {wording.about(self.expected, self.value)}"


@dataclass(frozen=True)
class Digest:
    """The rows' part merges from chunk to chunk. `diagnosed` adds the files' part."""

    threshold: float
    reasons: np.ndarray  # rows by reason
    cloud: Cloud
    rows: list[WorstRow]  # the worst first
    files: tuple[Flags, ...] = ()  # in table order
    findings: tuple[Finding, ...] = ()
    accepted: tuple[Finding, ...] = ()  # by the user, with `ignore`
    n_deliveries: int = 0  # unlike `files`, with the empty ones, and without the chunks of a table

    @classmethod
    def of_nothing(cls, threshold: float) -> Digest:
        nothing = np.zeros(0, np.int64)
        return cls(threshold, np.zeros(len(REASONS), np.int64), Cloud(nothing, nothing), [])

    @classmethod
    def of(
        cls, screener: Screener, chunk: Chunk, verdicts: Verdicts, plotted: bool = True
    ) -> Digest:
        """Unless it is to be `plotted`, its cloud is empty."""
        seen = verdicts if plotted else verdicts.take(slice(0))
        return cls(
            screener.threshold,
            np.bincount(verdicts.reason, minlength=len(REASONS)),
            Cloud.of(seen.reason, seen.leverage, seen.score, seen.residual),
            _worst_rows(screener, chunk, verdicts),
        )

    def merge(self, other: Digest) -> Digest:
        """With the digest of the rows that follow."""
        reasons, cloud = self.reasons + other.reasons, self.cloud.merge(other.cloud)
        return Digest(self.threshold, reasons, cloud, _examples(self.rows + other.rows))

    def diagnosed(self, diagnosis: Diagnosis) -> Digest:
        return replace(
            self,
            files=tuple(diagnosis.flags),
            findings=tuple(diagnosis.findings),
            accepted=tuple(diagnosis.accepted),
            n_deliveries=diagnosis.n_deliveries,
        )

    @cached_property
    def total(self) -> Flags:
        return total(self.files)

    @property
    def n_files(self) -> int:
        return len(self.files)

    @property
    def worst_files(self) -> list[Flags]:
        return sorted(self.files, key=_rank)[:WORST_FILES]

    def exceeds(self, max_outlier_rate: float | None) -> bool:
        return max_outlier_rate is not None and self.total.gated_share > max_outlier_rate

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == FAIL]

    def as_dict(self) -> dict[str, Any]:
        """Plain values that strict JSON can hold."""
        total = self.total
        return {
            "n_rows": total.n_rows,
            "n_missing": total.n_missing,
            "n_outliers": total.n_outliers,
            "outlier_rate": total.share,
            "threshold": self.threshold,
            "reasons": dict(zip(REASONS, self.reasons.tolist(), strict=True)),
            "columns": dict(total.blamed.most_common()),
            "new_levels": dict(total.new_levels),
            "causes": total.causes(),
            "n_files": self.n_files,
            "worst_files": [file_record(file) for file in self.worst_files],
            "findings": list(map(_record, self.findings)),
            "accepted": list(map(_record, self.accepted)),
            "worst_rows": [
                {name: _finite(value) for name, value in row._asdict().items()} for row in self.rows
            ],
        }


def _rank(file: Flags) -> tuple[bool, float]:
    return not (file.multiples or file.swaps), -file.n_outliers / (file.n_judged + _PRIOR_ROWS)


def _record(finding: Finding) -> dict[str, Any]:
    return {name: _finite(value) for name, value in finding.record().items()}


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not np.isfinite(value) else value


def _examples(rows: list[WorstRow]) -> list[WorstRow]:
    """The worst first. Columns take turns, so that one fault does not crowd out the others."""
    rows = sorted(rows, key=lambda row: -row.score)
    names = [row.column for row in rows]
    turns = [names[:i].count(name) for i, name in enumerate(names)]
    return [rows[i] for i in np.sort(np.argsort(turns, kind="stable")[:WORST_ROWS])]


def _worst_rows(screener: Screener, chunk: Chunk, verdicts: Verdicts) -> list[WorstRow]:
    """The chunk's own `_examples`."""
    rows = np.flatnonzero(verdicts.is_outlier)
    rows = rows[np.argsort(-verdicts.score[rows], kind="stable")]
    by_column = np.argsort(verdicts.column[rows], kind="stable")
    ordered, turns = verdicts.column[rows][by_column], np.empty(len(rows), np.intp)
    turns[by_column] = np.arange(len(rows)) - np.searchsorted(ordered, ordered)
    rows = rows[np.sort(np.argsort(turns, kind="stable")[:WORST_ROWS])]
    columns, causes = verdicts.column[rows], cause_names(screener.judge.judge)
    return [
        WorstRow(
            float(verdicts.score[i]),
            REASONS[verdicts.reason[i]],
            screener.names[j] if j >= 0 else None,
            _label(chunk, int(i), int(j)) if np.isnan(value) else float(value),
            float(verdicts.residual[i]),
            float(verdicts.leverage[i]),
            chunk.source,
            chunk.first_row + int(i),
            None if chunk.ids is None else str(chunk.ids[i])[:_TEXT_LENGTH],
            float(verdicts.expected[i]),
            causes[verdicts.cause[i]],
        )
        for i, j, value in zip(rows, columns, blamed_values(chunk, rows, columns), strict=True)
    ]


def _label(chunk: Chunk, row: int, column: int) -> str | None:
    place = column - chunk.numeric.shape[1]
    labels = (*chunk.coded, chunk.target)[place] if place >= 0 else None
    if not isinstance(labels, Coded) or labels.codes[row] < 0:
        return None
    return str(labels.labels[labels.codes[row]])[:_TEXT_LENGTH]
