"""What every check shares: the history, the new file, and the way to a finding."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from dask_mom._findings.baseline import Baseline
from dask_mom._findings.finding import FAIL, WARN, Finding
from dask_mom._findings.forecast import Band, Forecast
from dask_mom._findings.limits import Budget, Limits, angle, log_size
from dask_mom._findings.quantiles import MIN_FILES, n_known
from dask_mom._findings.statistics import FileStatistics
from dask_mom._schema.chunk import Label


@dataclass(frozen=True)
class Case:
    """A new file, and how it stands to the history."""

    file: FileStatistics
    is_file: bool  # False for one of several chunks or partitions
    is_stored: bool  # whether its source is a path
    receipt: int | None  # the number of the history's file that it is
    path_date: float
    time: float  # as `Forecast.at` takes it


class History:
    """A baseline in use. `seen` has the levels that the model knows, familiar or not."""

    def __init__(
        self,
        baseline: Baseline,
        seen: Mapping[str, Collection[Label]],
        checks: Collection[type[Check]],
    ) -> None:
        self.baseline, self.seen = baseline, seen
        self.position = {name: j for j, name in enumerate(baseline.columns)}
        self.checks = [check(self) for check in checks]
        self.budget = Budget(sum(len(check.statistics) for check in self.checks))

    @property
    def is_established(self) -> bool:
        return self.baseline.n_files >= MIN_FILES


class Check:
    """One kind of fault in a file. An instance serves one run, and sees its files in order."""

    name: ClassVar[str]
    remedy: ClassVar[str]
    unit: ClassVar[str] = ""  # see `Finding`
    #: A failure of one of these checks, in the same column or in the whole file, explains this one.
    yields_to: ClassVar[tuple[str, ...]] = ()
    #: Whether the loss of most of a file's rows can cause this finding by itself.
    follows_rows: ClassVar[bool] = False
    timed: ClassVar[bool] = True  # whether the statistic has seasons and a trend

    def __init__(self, history: History) -> None:
        self.history, self.baseline = history, history.baseline
        self._forecasts: dict[Any, Forecast] = {}

    def past(self) -> Mapping[Any, np.ndarray]:
        """Each statistic's values in the history's files, by a key such as the column's name."""
        return {}

    def findings(self, case: Case) -> Iterator[Finding]:
        raise NotImplementedError

    @cached_property
    def statistics(self) -> dict[Any, np.ndarray]:
        """Those that some file has shown. Each takes its part of the budget of false alarms."""
        return {key: values for key, values in self.past().items() if n_known(values)}

    @property
    def budget(self) -> Budget:
        return self.history.budget

    def forecast(self, key: Any) -> Forecast:
        if key not in self._forecasts:
            values = self.statistics.get(key, np.full(self.baseline.n_files, np.nan))
            values = angle(values) if self.unit == "share" else values
            values = log_size(values) if self.unit == "size" else values
            self._forecasts[key] = Forecast(values, self.baseline.timeline if self.timed else None)
        return self._forecasts[key]

    def band(self, key: Any, case: Case) -> Band:
        return self.forecast(key).at(case.time)

    def is_shown(self, key: Any) -> bool:
        """Whether enough files have shown the statistic for it to fail one."""
        return key in self.statistics and n_known(self.statistics[key]) >= MIN_FILES

    def finding(
        self,
        case: Case,
        column: str | None,
        observed: float,
        limits: Limits,
        message: str,
        fails: bool,
        key: Any = ...,
    ) -> Finding:
        """The statistic's `key` is the column, unless it is given."""
        if limits.excuse(observed):
            fails = False
            message += f" The history's few files {limits.like} were like this one."
        return Finding(
            case.file.source,
            column,
            self.name,
            float(observed),
            limits.usual,
            FAIL if fails else WARN,
            message,
            self.remedy,
            self.statistics.get(column if key is ... else key),
            limits,
            self.unit,
        )


def by_column(baseline: Baseline, table: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(baseline.columns, table.T, strict=True))
