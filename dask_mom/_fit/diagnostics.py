"""What an analyst should know before trusting a fit. Figures are exact where the sample is the
whole table, and are marked as estimates where it is not."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dask_mom._families import Family
from dask_mom._fit.problem import Fit, Problem
from dask_mom._judge.judge import Judge
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.sample import Sample

_TOO_MANY = 1 / 3  # of the rows set aside: near the point where the bad rows would be the bulk
_FEWEST = 5  # sampled rows that make a group worth naming
_END = 0.01, 0.3  # the least and the greatest share of a column that count as its end
_REPEATED = 0.05  # of the table
_DOMINANT = 0.01  # the share of the rows that should not hold most of the squared error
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
    elif groups := list(_Groups(sample.of_cells, fit.weighting.judge, aside).lost()):
        more = f"; and {len(groups) - _NAMED:,} more" * (len(groups) > _NAMED)
        yield (
            f"The fit set aside most of {'; of '.join(groups[:_NAMED])}{more}. If those rows are "
            "right, the model lacks a term for them and will predict them badly. Look at them "
            "with screen."
        )
    yield from _repeated(sample, aside)
    yield from _dominant(sample, fit, aside)


def describe_far_values(sample: Sample, judge: Judge) -> list[str]:
    """A sentence on the columns of which a sizeable far end was taken for errors."""
    rows, cells = sample.rows, judge.cells
    far = np.flatnonzero(cells.reach(rows.raw.numeric, cells.edge) > 1)
    far = far[~judge.kept(rows.take(far))]
    rows = rows.raw
    x = rows.numeric[far]
    columns = cells.worst(x, cells.edge)[1]
    gaps = cells.gaps(x, columns)
    ends, found = 2 * columns + (gaps > 0), []
    totals = np.bincount(ends, sample.expansion[far])
    for end in np.argsort(-totals, kind="stable")[:_NAMED]:
        own, j = ends == end, end // 2
        if own.sum() >= _FEWEST and totals[end] >= _END[0] * sample.n_rows:
            nearest = cells.centre[j] + gaps[own][np.abs(gaps[own]).argmin()]
            found.append(
                f"{_about(sample)}{totals[end]:,.0f} rows where {rows.schema.layout.numeric[j]!r} "
                f"is {nearest:.6g} or {'more' if end % 2 else 'less'}"
            )
    return [
        f"The fit set aside {', and '.join(found)}: far from the column's other values, with "
        "nothing in their rows to bear them out. If they are right, give them their own column."
    ] * bool(found)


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
            ordinary = self.judge.cells.reach(rows.numeric, self.judge.cells.edge) <= 1
            for j, name in enumerate(schema.layout.numeric):
                if name in schema.layout.timestamps:
                    yield from self._period(name, rows.numeric[:, j])
                elif (self.aside & ordinary).sum() >= _FEWEST:
                    yield from self._ends(name, rows.numeric[:, j], ordinary)

    def _mostly_aside(self, groups: np.ndarray) -> np.ndarray:
        return np.flatnonzero(2 * np.bincount(groups, self.aside) > np.bincount(groups))

    def _ends(self, name: str, values: np.ndarray, ordinary: np.ndarray) -> Iterator[str]:
        """Far values are named elsewhere, so these are the ends of the ordinary ones."""
        for sign, word in ((-1, "less"), (1, "more")):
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


def _dominant(sample: Sample, fit: Fit, aside: np.ndarray) -> Iterator[str]:
    """A tail so long that errors could hide in it, and that decides the fit."""
    assert fit.weighting is not None
    rows = sample.rows.take(~aside)
    family = fit.weighting(rows)[0]
    squares = (
        family.gradient(rows.target, rows.predict(fit.theta)).reshape(len(rows), -1) ** 2
    ).sum(axis=1)
    counts = sample.expansion[~aside]
    if fit.estimand != "mean" or len(rows) < _FEWEST / _DOMINANT or not squares.any():
        return
    far = squares > np.quantile(squares, 1 - _DOMINANT, weights=counts, method="inverted_cdf")
    share = counts[far] @ squares[far] / (counts @ squares)
    if (
        share > 2 / 3
        and np.sqrt(squares[far].min())
        > 1e3 * np.finfo(np.float32).eps * np.abs(rows.target[far]).min()
    ):
        yield (
            f"{_about(sample).capitalize()}{counts[far].sum():,.0f} of the rows that were kept "
            f"hold {share:.0%} of the squared error. No gap parts them from the rest, so they "
            "count as a "
            "long tail, but errors such as a change of units could hide among them. Check the "
            "largest targets, or fit the typical row with estimand='bulk'."
        )


def _about(sample: Sample) -> str:
    return "" if sample.complete else "about "
