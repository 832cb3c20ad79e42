"""What went wrong in one file, as a small record that merges across the file's chunks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from dask_mom._findings.wording import percent
from dask_mom._findings.wording import rows as _rows
from dask_mom._schema.chunk import Chunk
from dask_mom._screening.factors import Factor, find_factors
from dask_mom._screening.judge import MISSING, Verdicts
from dask_mom._screening.screener import Screener, blamed_values
from dask_mom._screening.swaps import find_swaps

if TYPE_CHECKING:
    import pandas as pd

K = TypeVar("K")
_KEPT = 64  # entries in each of a record's counters
_NAMED = 4  # columns that one sentence names
_MIN_REPEATS = 3
_SENTINEL_SHARE = 0.3  # of the outliers blamed on its column
_FIELDS = {
    "source": "string",
    "n_rows": "int64",
    "n_missing": "int64",
    "n_outliers": "int64",
    "outlier_share": "float64",
    "column": "string",
    "sentinel": "float64",
    "factor": "float64",
    "problem": "string",
}


@dataclass(frozen=True)
class FileTally:
    source: str
    n_rows: int = 0
    n_missing: int = 0
    n_outliers: int = 0
    blamed: Counter[str] = field(default_factory=Counter)  # outliers by column
    repeats: Counter[tuple[str, float]] = field(default_factory=Counter)  # and by its value
    factors: dict[str, Factor] = field(default_factory=dict)
    new_levels: Counter[str] = field(default_factory=Counter)
    swaps: Counter[tuple[str, str]] = field(default_factory=Counter)  # outliers by pair of columns
    n_unseen: int = 0  # of `n_missing`, those in chunks where they are most of the rows

    def merge(self, other: FileTally) -> FileTally:
        factors = dict(self.factors)
        for name, factor in other.factors.items():
            factors[name] = factors[name].merge(factor) if name in factors else factor
        return FileTally(
            self.source,
            self.n_rows + other.n_rows,
            self.n_missing + other.n_missing,
            self.n_outliers + other.n_outliers,
            _largest(self.blamed + other.blamed),
            _largest(self.repeats + other.repeats),
            dict(list(factors.items())[:_KEPT]),
            _largest(self.new_levels + other.new_levels),
            _largest(self.swaps + other.swaps),
            self.n_unseen + other.n_unseen,
        )

    @property
    def share(self) -> float:
        """Outliers among the rows that could be judged."""
        return self.n_outliers / max(self.n_rows - self.n_missing, 1)

    @property
    def gated_share(self) -> float:
        """The same, but where most rows could not be judged, those count as outliers too."""
        n_counted = self.n_rows - self.n_missing + self.n_unseen
        return (self.n_outliers + self.n_unseen) / max(n_counted, 1)

    def sentinels(self) -> dict[float, Counter[str]]:
        """Values that a column's outliers keep repeating, the commonest first, with their rows."""
        found: dict[float, Counter[str]] = {}
        for (name, value), count in self.repeats.items():
            if name in self.blamed and count >= _SENTINEL_SHARE * self.blamed[name]:
                found.setdefault(value, Counter())[name] = count
        ranked = sorted(found.items(), key=lambda item: -item[1].total())
        return {value: rows for value, rows in ranked if max(rows.values()) >= _MIN_REPEATS}

    def multiples(self) -> dict[float, Counter[str]]:
        """Each factor with its columns and their rows, the commonest first."""
        found: dict[float, Counter[str]] = {}
        for name, factor in self.factors.items():
            found.setdefault(factor.value, Counter())[name] = factor.n_rows
        return dict(sorted(found.items(), key=lambda item: -item[1].total()))

    def causes(self) -> list[str]:
        """A phrase for each cause that has a name."""
        phrases = [
            f"{first} and {second} seem swapped in {_rows(n_rows)}"
            for (first, second), n_rows in self.swaps.most_common(_NAMED)
        ]
        for factor, rows in list(self.multiples().items())[:_NAMED]:
            size = f"{factor:,.8g}" if factor > 1 else f"1/{1 / factor:,.8g}"
            verb, own = ("is", "its") if len(rows) == 1 else ("are", "their")
            n_rows = max(rows.values())
            where = f" in {_rows(n_rows)}" if n_rows < self.n_rows - self.n_missing else ""
            phrases.append(f"{_listed(rows)} {verb} {size} × {own} usual size{where}")
        for value, rows in list(self.sentinels().items())[:_NAMED]:
            phrases.append(f"{value:.10g} repeats in {_listed(rows)} ({_rows(rows.total())})")
        if self.new_levels:
            phrases.append(f"new levels in {_listed(self.new_levels)}")
        return phrases

    @property
    def column(self) -> str | None:
        """The column most to blame, among those with a named cause if there are any."""
        named = chain(self.swaps, self.multiples().values(), self.sentinels().values())
        suspects: Iterable[str] = next(named, self.blamed)
        return max(suspects, key=self.blamed.__getitem__, default=None)

    @property
    def details(self) -> str:
        phrases = self.causes() or [f"most often in {self.column}"] * bool(self.blamed)
        if self.n_missing:
            phrases.append(f"missing values in {_rows(self.n_missing)}")
        return "; ".join(phrases)

    @property
    def problem(self) -> str:
        flagged = f"{percent(self.share)} flagged" if self.n_outliers else ""
        return "; ".join(filter(None, [flagged, self.details]))

    def record(self) -> dict[str, Any]:
        """A row of the summary, in plain Python values."""
        counts = self.n_rows, self.n_missing, self.n_outliers, self.share
        sentinel, factor = next(iter(self.sentinels()), None), next(iter(self.multiples()), None)
        values = self.source, *counts, self.column, sentinel, factor, self.problem
        return dict(zip(_FIELDS, values, strict=True))


def tally(screener: Screener, chunk: Chunk, verdicts: Verdicts) -> FileTally:
    names, flagged = screener.names, np.flatnonzero(verdicts.is_outlier)
    n_outliers = len(flagged)
    flagged = flagged[verdicts.column[flagged] >= 0]
    columns = verdicts.column[flagged]
    numbers, counts = np.unique(columns, return_counts=True)
    with np.errstate(all="ignore"):
        swaps = find_swaps(screener, chunk, verdicts)
        factors = {} if swaps else find_factors(screener, chunk, verdicts)
    n_missing = int(np.count_nonzero(verdicts.reason == MISSING))
    return FileTally(
        chunk.source,
        len(chunk),
        n_missing,
        n_outliers,
        _largest(Counter({names[j]: int(n) for j, n in zip(numbers, counts, strict=True)})),
        _repeats(screener, columns, blamed_values(chunk, flagged, columns)),
        {names[j]: factor for j, factor in list(factors.items())[:_KEPT]},
        screener.count_new_levels(chunk),
        Counter({(names[j], names[k]): n_rows for (j, k), n_rows in swaps.items()}),
        n_missing if n_missing > len(chunk) / 2 else 0,
    )


def join(left: list[FileTally], right: list[FileTally]) -> list[FileTally]:
    """Two neighbouring runs of files, of which the last and the first may be the same file."""
    if left and right and left[-1].source == right[0].source:
        return [*left[:-1], left[-1].merge(right[0]), *right[1:]]
    return left + right


def tally_chunk(screener: Screener, chunk: Chunk, _place: object) -> list[FileTally]:
    return [tally(screener, chunk, screener.verdicts(chunk))]


def summary_frame(files: Sequence[FileTally]) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame([file.record() for file in files], columns=list(_FIELDS)).astype(_FIELDS)


def _repeats(
    screener: Screener, columns: np.ndarray, values: np.ndarray
) -> Counter[tuple[str, float]]:
    """The commonest blamed values, leaving out those of a column's everyday size."""
    usual = np.exp(screener.judge.profile.quartiles).T.tolist()
    known = ~np.isnan(values)
    pairs, counts = np.unique(columns[known] + 1j * values[known], return_counts=True)
    found: Counter[tuple[str, float]] = Counter()
    for at in np.argsort(-counts, kind="stable")[:_KEPT]:
        column, value = int(pairs[at].real), float(pairs[at].imag)
        sizes = usual[min(column, len(usual) - 1)] if usual else (0, 0, 0)
        if not sizes[0] * (1 - 1e-9) <= value <= sizes[2] * (1 + 1e-9) or value == 0:
            found[screener.names[column], value] = int(counts[at])
    return found


def _largest(counts: Counter[K]) -> Counter[K]:
    return Counter(dict(counts.most_common(_KEPT)))


def _listed(counts: Counter[str]) -> str:
    names = list(counts)
    if len(names) > _NAMED:
        names[_NAMED - 1 :] = ["other columns"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
