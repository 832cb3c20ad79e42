"""One thing that is wrong with a file, and the user's list of those to accept."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dask_mom._findings.limits import Limits

if TYPE_CHECKING:
    import pandas as pd

WARN, FAIL = "warn", "fail"
CHECKS = (
    "baseline",
    "missing_column",
    "retyped_column",
    "new_column",
    "quotes",
    "rows",
    "duplicates",
    "period",
    "nulls",
    "stuck",
    "repeated_keys",
    "new_levels",
    "shares",
    "centre",
    "spread",
    "residual",
    "flagged",
)
_FIELDS = {
    "source": "string",
    "column": object,  # None compares as False, where pandas' NA would raise
    "check": "string",
    "observed": "float64",
    "usual": "float64",
    "severity": "string",
    "message": "string",
}


class Finding(NamedTuple):
    source: str
    column: str | None
    check: str
    observed: float
    usual: float
    severity: str
    message: str
    remedy: str = ""  # what the table's owner should look for
    history: np.ndarray | None = None  # the same statistic in the history's files, for a plot
    limits: Limits | None = None
    unit: str = ""  # of the statistic: "share", "size" or "seconds", or empty for the column's own
    factor: float = np.nan  # by which the whole column exceeds its usual size, if it does
    follows: bool = False  # whether the file's lost rows may be the only cause

    @property
    def ignore_entry(self) -> str:
        return f"{self.column or ''}:{self.check}"

    def record(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIELDS}


def findings_frame(findings: Sequence[Finding]) -> pd.DataFrame:
    import pandas as pd

    records = [finding.record() for finding in findings]
    return pd.DataFrame(records, columns=list(_FIELDS), dtype=object).astype(_FIELDS)


class Ignored:
    """Entries ``COLUMN``, ``COLUMN:CHECK`` and ``:CHECK``. A column's name may hold a colon."""

    def __init__(self, entries: str | Iterable[str], columns: Collection[str] = ()) -> None:
        self._entries = {entries} if isinstance(entries, str) else set(entries)
        for entry in self._entries:
            if not (isinstance(entry, str) and entry):
                raise ValueError(f"ignore takes COLUMN, COLUMN:CHECK or :CHECK, not {entry!r}.")
            column, colon, check = entry.rpartition(":")
            names_check = colon and entry not in columns and (not column or column in columns)
            if names_check and check not in CHECKS:
                raise ValueError(
                    f"There is no check {check!r} to ignore. The checks are {', '.join(CHECKS)}."
                )

    def __contains__(self, finding: Finding) -> bool:
        return not self._entries.isdisjoint(
            [finding.column, finding.ignore_entry, f":{finding.check}"]
        )
