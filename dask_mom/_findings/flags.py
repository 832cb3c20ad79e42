"""A file's flagged rows and their causes, as a small record that merges across its chunks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np

from dask_mom._findings import wording
from dask_mom._findings.units import round_factor

K = TypeVar("K")
KEPT = 64  # entries in each of a record's counters
_CODES = 8  # values of one column and sign that are followed
_NAMED = 4  # causes of one kind that a sentence names
_MIN_REPEATS, _MIN_MULTIPLES = 3, 12
#: A code is this share of the column's blamed cells that have its sign and an eighth of its size.
_CODE_SHARE, _OCTAVES = 0.3, 3
#: The cells of a factor agree on their ratios to the expected values better than on their
#: differences from them, by this many standard errors, and to this share of the ratio's logarithm.
_ERRORS, _AGREE = 4.0, 0.25
_BIAS = 0.02  # of a ratio to an expected value, however many cells there are
_SAID = ("code", "factor", "swap", "far")  # these have sentences with their values, or none
_PREDICATES = {
    "code": "holds a code for a missing value",
    "factor": "is off by a round factor",
    "sign": "has the wrong sign",
    "swap": "has changed places with another column",
    "label": "has a label that is mistyped or does not fit",
    "file": "is unlike what the other files give",
    "far": "is far out for no known cause",
}


class Cause(NamedTuple):
    kind: str  # a judge's cause, or "levels"
    columns: tuple[str, ...]
    phrase: str


@dataclass(frozen=True)
class Flags:
    source: str
    n_rows: int = 0
    n_missing: int = 0
    n_outliers: int = 0
    n_unseen: int = 0  # of `n_missing`, those in chunks where they are most of the rows
    blamed: Counter[str] = field(default_factory=Counter)  # outliers by column
    #: The next three are of the wrong cells for which the judge knows no cause.
    values: Counter[tuple[str, float]] = field(default_factory=Counter)  # by value
    sizes: Counter[tuple[str, int, int]] = field(default_factory=Counter)  # by sign and octave
    #: Per column, shape (2, at most KEPT): some of its blamed values, and those expected there.
    cells: dict[str, np.ndarray] = field(default_factory=dict)
    new_levels: Counter[str] = field(default_factory=Counter)
    swaps: Counter[tuple[str, str]] = field(default_factory=Counter)  # outliers by pair of columns
    multiples: Counter[tuple[str, float]] = field(default_factory=Counter)  # rows by factor
    #: Outliers by their column and the judge's cause.
    judged: Counter[tuple[str, str]] = field(default_factory=Counter)
    known_codes: Counter[tuple[str, float]] = field(default_factory=Counter)  # to the judge

    def merge(self, other: Flags) -> Flags:
        blamed = largest(self.blamed + other.blamed)
        cells = {
            name: np.hstack(parts)[:, :KEPT]
            for name in blamed
            if (parts := [each.cells[name] for each in (self, other) if name in each.cells])
        }
        return Flags(
            self.source,
            self.n_rows + other.n_rows,
            self.n_missing + other.n_missing,
            self.n_outliers + other.n_outliers,
            self.n_unseen + other.n_unseen,
            blamed,
            possible_codes(self.values + other.values),
            largest(self.sizes + other.sizes, KEPT * 16),
            cells,
            largest(self.new_levels + other.new_levels),
            largest(self.swaps + other.swaps),
            largest(self.multiples + other.multiples),
            largest(self.judged + other.judged),
            largest(self.known_codes + other.known_codes),
        )

    def diagnosed(self, units: Mapping[str, float], is_odd: Callable[[str, float], bool]) -> Flags:
        """Of a whole file, given the factors of its whole columns and a test of single values.

        Single rows may take such a factor for a swap. A value that is ordinary, in the usual
        units or in those, is no code.
        """
        swaps = Counter({pair: n for pair, n in self.swaps.items() if not units.keys() & set(pair)})
        multiples = Counter({key: n for key, n in self.multiples.items() if key[0] not in units})
        multiples.update(dict.fromkeys(units.items(), self.n_rows))
        for name, cells in () if units or swaps else self.cells.items():
            if not np.isnan(factor := _common_factor(*cells)):
                multiples[name, factor] += self.judged[name, "far"]
        values: Counter[tuple[str, float]] = Counter()
        for (name, value), count in self.values.items():
            if is_odd(name, value) and is_odd(name, value / units.get(name, 1.0)):
                values[name, value] = count
        return replace(self, values=values, multiples=multiples, swaps=swaps, cells={})

    @property
    def n_judged(self) -> int:
        return self.n_rows - self.n_missing

    @property
    def share(self) -> float:
        """Outliers among the rows that could be judged."""
        return self.n_outliers / max(self.n_judged, 1)

    @property
    def gated_share(self) -> float:
        """The same, but where most rows could not be judged, those count as outliers too."""
        return (self.n_outliers + self.n_unseen) / max(self.n_judged + self.n_unseen, 1)

    def codes(self) -> dict[float, Counter[str]]:
        """Values that a column's wrong cells repeat, the commonest first, with their rows."""
        found: dict[float, Counter[str]] = {}
        for (name, value), count in self.values.items():
            sign, octave = np.sign(value), np.frexp(value)[1] - _OCTAVES
            sizes = ((s, o, n) for (column, s, o), n in self.sizes.items() if column == name)
            rivals = sum(n for s, o, n in sizes if not value or (s == sign and o >= octave))
            if count >= _CODE_SHARE * rivals:
                found.setdefault(value, Counter())[name] = count
        found = {value: rows for value, rows in found.items() if max(rows.values()) >= _MIN_REPEATS}
        for (name, value), count in self.known_codes.items():
            found.setdefault(value, Counter())[name] += count
        return dict(sorted(found.items(), key=lambda item: -item[1].total()))

    def factors(self) -> dict[float, Counter[str]]:
        """Each factor with its columns and their rows, the commonest first."""
        found: dict[float, Counter[str]] = {}
        for (name, factor), n_rows in self.multiples.items():
            found.setdefault(factor, Counter())[name] = n_rows
        return dict(sorted(found.items(), key=lambda item: -item[1].total()))

    def named_causes(self) -> list[Cause]:
        causes = [
            Cause("swap", pair, f"{wording.listed(pair)} seem swapped in {wording.rows(n_rows)}")
            for pair, n_rows in self.swaps.most_common(_NAMED)
        ]
        for factor, rows in list(self.factors().items())[:_NAMED]:
            n_rows = max(rows.values())
            where = f" in {wording.rows(n_rows)}" if n_rows < self.n_judged else ""
            causes.append(Cause("factor", tuple(rows), wording.multiple(rows, factor) + where))
        for value, rows in list(self.codes().items())[:_NAMED]:
            where = f"{wording.listed(rows)} ({wording.rows(rows.total())})"
            verb = "repeats" if rows.total() > 1 else "is a code"
            causes.append(Cause("code", tuple(rows), f"{wording.cell(value)} {verb} in {where}"))
        others = [(*key, n) for key, n in self.judged.most_common() if key[1] not in _SAID]
        for name, kind, n_rows in others[:_NAMED]:
            phrase = f"{name} {predicate(kind)} in {wording.rows(n_rows)}"
            causes.append(Cause(kind, (name,), phrase))
        if names := tuple(self.new_levels):
            causes.append(Cause("levels", names, f"new levels in {wording.listed(names)}"))
        return causes

    def causes(self) -> list[str]:
        return [cause.phrase for cause in self.named_causes()]

    @property
    def column(self) -> str | None:
        """The column most to blame, among those with a named cause if there are any."""
        named = chain(self.swaps, self.factors().values(), self.codes().values())
        suspects: Iterable[str] = next(named, self.blamed)
        return max(suspects, key=self.blamed.__getitem__, default=None)

    @property
    def details(self) -> str:
        phrases = self.causes() or [f"most often in {self.column}"] * bool(self.blamed)
        if self.n_missing:
            phrases.append(f"missing values in {wording.rows(self.n_missing)}")
        return "; ".join(phrases)

    @property
    def problem(self) -> str:
        flagged = f"{wording.percent(self.share)} flagged" if self.n_outliers else ""
        return "; ".join(filter(None, [flagged, self.details]))


def predicate(cause: str) -> str:
    """What a judge's cause says of a column."""
    return _PREDICATES.get(cause, f"is wrong by the cause {cause!r}")


def join(left: Sequence[Flags], right: Sequence[Flags]) -> list[Flags]:
    """Two neighbouring runs, of which the last and the first may have one source."""
    if left and right and left[-1].source == right[0].source:
        return [*left[:-1], left[-1].merge(right[0]), *right[1:]]
    return [*left, *right]


def total(parts: Sequence[Flags]) -> Flags:
    return reduce(Flags.merge, parts) if parts else Flags("")


def largest(counts: Counter[K], limit: int = KEPT) -> Counter[K]:
    return Counter(dict(counts.most_common(limit)))


def possible_codes(values: Counter[tuple[str, float]]) -> Counter[tuple[str, float]]:
    """The commonest of each column and sign, so that one fault does not crowd out another."""
    kept: Counter[tuple[str, float]] = Counter()
    taken: Counter[tuple[str, bool]] = Counter()
    for (name, value), count in values.most_common():
        taken[name, value > 0] += 1
        if taken[name, value > 0] <= _CODES:
            kept[name, value] = count
    return largest(kept, KEPT * _CODES)


def _common_factor(values: np.ndarray, expected: np.ndarray) -> float:
    """NaN unless the values are one multiple of those expected, and no shift of them."""
    if len(values) < _MIN_MULTIPLES:
        return np.nan
    with np.errstate(all="ignore"):
        logs = np.log([values / expected, abs(values - expected)])
    known = np.isfinite(logs).all(axis=0)
    if known.sum() < max(_MIN_MULTIPLES, 0.75 * len(values)):
        return np.nan
    lower, middle, upper = np.quantile(logs[:, known], [0.25, 0.5, 0.75], axis=1)
    ratios, differences = upper - lower
    if ratios > min(differences * np.exp(-_ERRORS / np.sqrt(known.sum())), _AGREE * abs(middle[0])):
        return np.nan
    return round_factor(middle[0], ratios / np.sqrt(known.sum()) + _BIAS, known.sum() > KEPT / 2)
