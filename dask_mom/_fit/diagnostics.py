"""What an analyst should know before trusting a fit. Figures are exact where the sample is the
whole table, and are marked as estimates where it is not."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dask_mom._families import Family
from dask_mom._fit.problem import Fit, Problem
from dask_mom._judge.cells import Cells
from dask_mom._judge.judge import Judge
from dask_mom._judge.tails import CORE
from dask_mom._judge.verdicts import column_names
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.sample import Sample

_TOO_MANY = 1 / 3  # of the rows set aside: near the point where the bad rows would be the bulk
_FEWEST = 5  # sampled rows that make a group worth naming
_END = 0.01, 0.3  # the least and the greatest share of a column that count as its end
_REPEATED = 0.05  # of the table
_LARGE = 0.1  # of the target's total
_NAMED, _MAX_COLUMNS = 3, 300


def diagnose(problem: Problem, fit: Fit) -> Iterator[str]:
    assert fit.weighting is not None
    sample, n_kept = problem.sample, problem.sample.n_rows - fit.n_set_aside
    if not fit.converged:
        yield (
            f"The refit did not converge in {fit.n_iter} steps. Raise max_iter or tol, or add a "
            "penalty if the columns are nearly collinear."
        )
    if not problem.penalty and (width := problem.data.schema.width) > n_kept:
        yield (
            f"{n_kept:,} rows cannot determine {width:,} coefficients, so this is one of many "
            'exact fits; set alpha, or alpha="auto".'
        )
    aside = fit.weighting(sample.rows)[1] == 0
    if fit.n_set_aside > _TOO_MANY * sample.n_rows:
        yield (
            f"The fit set aside {fit.n_set_aside / sample.n_rows:.0%} of the rows, so it may "
            "describe only a part of the table. Look at them with screen."
        )
    elif groups := list(_Groups(sample.of_cells, fit.weighting.reference.judge, aside).lost()):
        more = f"; and {len(groups) - _NAMED:,} more" * (len(groups) > _NAMED)
        yield (
            f"The fit set aside most of {'; of '.join(groups[:_NAMED])}{more}. If those rows are "
            "right, the model lacks a term for them and will predict them badly. Look at them "
            "with screen."
        )
    yield from _repeated(sample, aside)


def describe_far_values(sample: Sample, judge: Judge) -> list[str]:
    """A sentence on the features of which a sizeable part is wrong;
    and one on the targets, if those that were set aside hold much of their total."""
    target, least = (
        column_names(judge.schema)[judge.schema.n_numeric],
        max(_FEWEST, _END[0] * sample.n_rows),
    )
    far = [
        f for f in judge.found if (f.column != target or f.cause == "sign") and f.n_rows >= least
    ]
    advice = "If they are right, name the column in trust=."
    notes = [
        f"The fit found wrong cells. {' '.join(f.message for f in far[:_NAMED])} {advice}"
    ] * bool(far)
    if judge.schema.classes is None and any(
        f.column == target and f.cause != "code" for f in judge.found
    ):
        rows, codes = (
            sample.rows,
            [f.value for f in judge.found if f.column == target and f.cause == "code"],
        )
        counts = sample.expansion * ~np.isin(rows.target, codes)
        sizes, aside = counts * np.abs(rows.target).clip(max=1e290), ~judge.kept(rows)
        if sizes @ aside > max(_LARGE, 2 * (counts @ aside) / counts.sum()) * sizes.sum():
            notes.append(
                f"The fit set aside {_about(sample)}{counts @ aside:,.0f} rows that hold "
                f"{sizes @ aside / sizes.sum():.0%} of the total of {target!r}; causes_ says "
                f"why. {advice}"
            )
    return notes


def describe_invalid_targets(sample: Sample, family: Family) -> list[str]:
    invalid = ~family.is_valid(sample.rows.target)
    return [
        f"The fit set aside {_about(sample)}{sample.expansion[invalid].sum():,.0f} rows whose "
        f"target, such as {example:g}, is impossible under loss={family.name!r}."
        + " If they are right, use loss='tweedie'."
        * bool(example == 0)
        for example in sample.rows.target[invalid][:1]
    ]


@dataclass(frozen=True)
class _Groups:
    sample: Sample
    judge: Judge
    aside: np.ndarray

    def lost(self) -> Iterator[str]:
        """Each level, class and end of a column of which most rows are set aside."""
        rows, schema = self.sample.rows, self.sample.rows.schema
        if self.aside.sum() < _FEWEST / 2:
            return
        for c, label in enumerate(schema.classes or ()):
            yield from self._name(f"the class {label!r}", rows.target == c)
        for feature, (name, labels) in enumerate(
            zip(schema.layout.coded, schema.levels, strict=True)
        ):
            numbers = rows.level_numbers(feature)
            for level in self._mostly_aside(numbers):
                yield from self._name(f"the level {labels[level]!r} of {name!r}", numbers == level)
        if is_dense(rows.numeric) and schema.n_numeric <= _MAX_COLUMNS:
            # Rows that are far in some features are named for those, and mark no column's end.
            far = np.abs(rows.numeric - schema.centre) > CORE * schema.spread
            ordinary = far.sum(axis=1) < 2
            wrong = self.judge.examine(Cells.of(rows, self.judge.schema)).wrong
            ordinary[wrong.rows[wrong.columns < schema.n_numeric]] = False
            for j, name in enumerate(schema.layout.numeric):
                if name in schema.layout.timestamps:
                    yield from self._period(name, rows.numeric[:, j])
                elif (self.aside & ordinary).sum() >= _FEWEST:
                    yield from self._ends(name, rows.numeric[:, j], ordinary)

    def _mostly_aside(self, groups: np.ndarray) -> np.ndarray:
        return np.flatnonzero(2 * np.bincount(groups, self.aside) > np.bincount(groups))

    def _ends(self, name: str, values: np.ndarray, ordinary: np.ndarray) -> Iterator[str]:
        """Far values are named elsewhere, so these are the ends of the ordinary ones."""
        lost, n = np.sort(values[self.aside & ordinary]), ordinary.sum()
        for sign, word in ((-1, "less"), (1, "more")):
            # No end can be lost that has over twice as many rows as the first few lost ones reach.
            nearest = sign * lost[::-sign][min(int(_END[0] * n / 4), len(lost) - 1)]
            if np.count_nonzero(sign * values > nearest) > min(
                2 * len(lost), _END[1] * len(values)
            ):
                continue
            inward, places = np.unique(-sign * values[ordinary], return_inverse=True)
            lead = np.cumsum(np.bincount(places, 2.0 * self.aside[ordinary] - 1))
            share = np.cumsum(np.bincount(places)) / len(places)
            lead[(share < _END[0]) | (share > _END[1])] = 0.0
            if lead.max() > 0:
                end = inward[lead.argmax()]
                words = f"the rows where {name!r} is {-sign * end + 0.0:.6g} or {word}"
                yield from self._name(words, ordinary & (-sign * values <= end))

    def _period(self, name: str, seconds: np.ndarray) -> Iterator[str]:
        """The longest run of fiftieths of the rows, in the order of time."""
        edges = np.unique(np.quantile(seconds, np.linspace(0, 1, 51)[1:-1]))
        parts = np.searchsorted(edges, seconds)
        if len(lost := self._mostly_aside(parts)):
            run = max(np.split(lost, np.flatnonzero(np.diff(lost) > 1) + 1), key=len)
            own = np.isin(parts, run)
            ends = np.clip([seconds[own].min(), seconds[own].max()], -1e13, 1e13)
            first, last = np.datetime_as_string(ends.astype("datetime64[s]"), unit="auto")
            yield from self._name(f"the period from {first} to {last} in {name!r}", own)

    def _name(self, words: str, group: np.ndarray) -> Iterator[str]:
        lost, total = (self.sample.expansion[rows].sum() for rows in (group & self.aside, group))
        if group.sum() >= _FEWEST and 2 * lost > total:
            yield f"{words} ({_about(self.sample)}{lost:,.0f} of {total:,.0f} rows)"


def _repeated(sample: Sample, aside: np.ndarray) -> Iterator[str]:
    """One row that is far commoner than any other, so not merely a discrete table's mode."""
    rows = sample.uniform(4096)
    probe = np.random.default_rng(0).standard_normal(rows.schema.width)
    with np.errstate(all="ignore"):
        marks = (rows.dot(probe) + 1j * rows.target).astype(np.complex64)
    _, firsts, counts = np.unique(marks, return_index=True, return_counts=True)
    second, most = np.sort(np.append(counts, 1))[-2:]
    if most >= max(_REPEATED * len(rows), 2 * _FEWEST * second) and len(counts) > len(rows) / 4:
        first = firsts[counts.argmax()]
        yield (
            f"One row is repeated in about {most / len(rows):.0%} of the table; its target is "
            f"{rows.target[first]:.6g}. "
            + (
                "It was set aside."
                if aside[first]
                else "Every copy counts in the fit. Drop the copies if they are a fault."
            )
        )


def _about(sample: Sample) -> str:
    return "" if sample.complete else "about "
