"""Labels that are mistyped, or that cannot go with another label of their row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import ClassVar

import numpy as np

from dask_mom._judge.causes.base import Cause
from dask_mom._judge.cells import Cells
from dask_mom._judge.evidence import Evidence, Proposal, Strength
from dask_mom._judge.tails import FEWEST, MOST, RISK
from dask_mom._schema.chunk import Coded

_MAX_LABELS = 256  # a column with more common ones holds names, which are near each other by chance
_RARER = 20  # times, that a wrong label is rarer than the right one
_CLOSED = 5e-5  # the share of rare labels below which a column has a fixed list of them


@dataclass(frozen=True)
class Spelling(Cause):
    usual: tuple[str, ...]  # a label that is spelt nearly like one of these is mistyped
    closed: bool  # whether any label is wrong that is no level of the column
    others: tuple[str, ...] = ()  # levels that are right, though they are near a usual one

    name: ClassVar[str] = "label"
    coded: ClassVar[bool] = True

    @classmethod
    def propose(cls, evidence: Evidence, column: int) -> Iterator[Proposal]:
        """Words that are far apart, if the column's rare labels are mostly near one of them."""
        read = _labels(evidence.cells, column)
        counts = np.bincount(read.codes + 1, minlength=len(read.labels) + 1)[1:]
        common = {str(read.labels[i]): counts[i] for i in np.flatnonzero(counts >= FEWEST)}
        usual: list[str] = []
        others = []
        for label in sorted(common, key=lambda label: -common[label])[:_MAX_LABELS]:
            near = _nearest(label, usual)
            if near is not None and common[label] * _RARER > common[near]:
                others.append(label)
            elif near is None and not any(map(str.isdigit, label)):
                usual.append(label)
        rare = [str(read.labels[i]) for i in np.flatnonzero((counts > 0) & (counts < FEWEST))]
        rare = rare[:: 1 + len(rare) // _MAX_LABELS]
        n_near = sum(_nearest(label, usual) is not None for label in rare)
        if (
            len(common) > _MAX_LABELS
            or FEWEST * len(others) > len(usual)
            or n_near < MOST * len(rare)
        ):
            usual, others = [], []
        closed = evidence.novelty.get(column, 1.0) < _CLOSED
        if usual or closed:
            cause = cls(column, tuple(usual), closed, tuple(others))
            yield Proposal(cause, cause.cells(evidence.cells), 0.0, Strength.CERTAIN)

    def cells(self, cells: Cells) -> np.ndarray:
        if not cells.labels:
            return np.zeros(len(cells), dtype=bool)
        read = _labels(cells, self.column)
        wrong = self._meant(read) != None  # noqa: E711
        if self.closed:
            return wrong | read.is_new(cells.rows.schema.levels[self.column - cells.target - 2])
        return np.asarray(wrong)

    def describe(self, names: list[str]) -> str:
        return f"{names[self.column]!r} has a label that is mistyped, or is none of its usual ones."

    def undo(self, cells: Cells, column: int) -> np.ndarray:
        return self._meant(_labels(cells, column))

    def _meant(self, read: Coded) -> np.ndarray:
        """For each row the usual label that it misspells, or None."""
        meant, right = np.full(len(read.labels) + 1, None), {*self.usual, *self.others}
        for code in np.unique(read.codes[read.codes >= 0]) if self.usual else ():
            if read.labels[code] not in right:
                meant[code] = _nearest(str(read.labels[code]), self.usual)
        return meant[read.codes]


@dataclass(frozen=True)
class Dependency(Cause):
    given: int  # the column whose label decides this one's
    keys: tuple[str, ...]
    labels: tuple[str, ...]  # the one that goes with each key

    name: ClassVar[str] = "label"
    coded: ClassVar[bool] = True

    @classmethod
    def propose(cls, evidence: Evidence, column: int) -> Iterator[Proposal]:
        """The other column that decides this one in most rows, as a country does its currency."""
        cells, found = evidence.cells.take(slice(2**13)), []
        own, first = _labels(cells, column), cells.target + 2
        if np.bincount(own.codes + 1).max() > (1 - 1 / FEWEST) * len(cells):
            return  # any column predicts one that is almost constant
        for given in range(first, first + min(len(cells.labels), 64)):
            if given != column and given not in evidence.ignored:
                found.append((*_mapping(_labels(cells, given), own), given))
        n_rows, mapping, given = max(found, key=lambda entry: entry[0], default=(0, {}, 0))
        if n_rows > MOST * len(cells) and len(set(mapping.values())) > 1:
            cause = cls(column, given, tuple(mapping), tuple(mapping.values()))
            yield Proposal(cause, cause.cells(evidence.cells), 0.0, Strength.CERTAIN)

    def cells(self, cells: Cells) -> np.ndarray:
        if not cells.labels:
            return np.zeros(len(cells), dtype=bool)
        numbers = {label: i for i, label in enumerate(dict.fromkeys(self.labels))}
        wanted = {key: numbers[label] for key, label in zip(self.keys, self.labels, strict=True)}
        own, expected = _labels(cells, self.column), _labels(cells, self.given).recode(wanted, -1)
        # Of two labels that contradict each other, the first to be blamed is enough.
        known = (expected >= 0) & (own.codes >= 0) & ~cells.blank.get(self.given, np.False_)
        return np.asarray(known & (own.recode(numbers, -1) != expected))

    def describe(self, names: list[str]) -> str:
        return f"{names[self.column]!r} is not the one that goes with {names[self.given]!r}."

    def undo(self, cells: Cells, column: int) -> np.ndarray:
        places = {key: i for i, key in enumerate(self.keys)}
        return np.array([*self.labels, None])[_labels(cells, self.given).recode(places, -1)]


def _labels(cells: Cells, column: int) -> Coded:
    return cells.labels[column - cells.target - 2]


def _nearest(label: str, usual: Sequence[str]) -> str | None:
    """The usual label that has two thirds of its letters in common, and about its length."""
    plain = label.strip().casefold()
    alike = {word.casefold(): word for word in usual if abs(len(word) - len(plain)) <= 1}
    matches = get_close_matches(plain, alike, 1, 0.66)
    return alike[matches[0]] if matches else None


def _mapping(given: Coded, own: Coded) -> tuple[int, dict[str, str]]:
    """For each common key its usual label, and the rows that they cover; none if the dependency
    has more exceptions than errors would make."""
    both, width = (given.codes >= 0) & (own.codes >= 0), max(len(own.labels), 1)
    pairs, counts = np.unique(
        given.codes[both].astype(np.int64) * width + own.codes[both], return_counts=True
    )
    order = np.argsort(-counts, kind="stable")
    (keys, labels), counts = np.divmod(pairs[order], width), counts[order]
    usual = np.zeros(len(keys), dtype=bool)
    usual[np.unique(keys, return_index=True)[1]] = True
    covered = np.isin(keys, keys[usual & (counts >= FEWEST)])
    # An exception whose label is right elsewhere may be real, so those must be very few.
    exceptions, total = covered & ~usual, counts[covered].sum()
    familiar = np.isin(labels, labels[usual & covered]) | (counts >= FEWEST)
    if (
        counts[exceptions & familiar].sum() > RISK / 2 * total
        or counts[exceptions].sum() > total / FEWEST
    ):
        return 0, {}
    chosen = np.flatnonzero(usual & covered)
    mapping = {str(given.labels[keys[i]]): str(own.labels[labels[i]]) for i in chosen}
    return int(counts[chosen].sum()), mapping
