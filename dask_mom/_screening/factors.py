"""Finds columns whose values are a constant multiple of their usual size: a change of units."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dask_mom._schema.chunk import Chunk, is_dense
from dask_mom._screening.judge import MISSING, Verdicts
from dask_mom._screening.profile import common_step, log_sizes, measured, quartiles, row_budget
from dask_mom._screening.screener import Screener

_MIN_ROWS = 12
_GLANCE = 96  # rows that show whether a chunk with few outliers deserves a closer look
_FLAGGED_ROWS = 1024
_MANY_FLAGGED = 0.2
_CURED = 0.25  # undoing a real factor leaves at most this share of the outliers
_SMALL, _LARGE = np.log(1.2), np.log(8.0)  # a large factor needs no outliers to confirm it
_SAME = np.log(2.5)  # the sizes of real columns differ by this much from file to file
_SHAPE = 0.35  # by how much of their own span the quartiles may disagree on the factor
_PROFILE_ROWS = 2048
_MAX_COLUMNS = 8


class Factor(NamedTuple):
    log: float
    error: float  # the standard error of `log`; 0 where the values' common divisor gives it
    n_rows: int

    def merge(self, other: Factor) -> Factor:
        if abs(self.log - other.log) > _SAME / 2:
            return max(self, other, key=lambda factor: factor.n_rows)
        error = min(self.error, other.error)
        if error == 0:
            log = self.log if self.error == 0 else other.log
        else:
            log = np.average([self.log, other.log], weights=[self.error**-2, other.error**-2])
        return Factor(float(log), error, self.n_rows + other.n_rows)

    @property
    def value(self) -> float:
        """The factor, or its reciprocal, with no more digits than its error supports."""
        size = float(np.exp(min(abs(self.log), 700.0)))
        roundings = [float(f"{size:.{digits}g}") for digits in range(1, 9)]
        close = [r for r in roundings if abs(np.log(r / size)) <= 2.5 * self.error + 1e-7]
        return close[0] if self.log > 0 else 1 / close[0]


def find_factors(screener: Screener, chunk: Chunk, verdicts: Verdicts) -> dict[int, Factor]:
    """Factors by column number, in the whole chunk, or else in its outliers."""
    present = np.flatnonzero(verdicts.reason != MISSING)
    flagged = np.flatnonzero(verdicts.is_outlier)
    if len(present) < _MIN_ROWS:
        return {}
    found: dict[int, Factor] = {}
    usual, many = screener.judge.profile, len(flagged) >= _MANY_FLAGGED * len(present)
    glance = np.abs(_shifts(screener, _values(chunk, _spaced(present, _GLANCE)))[1])
    if many or ((glance > _LARGE / 2) & usual.steady[: len(glance)]).any():
        found = _candidates(screener, chunk, present, _PROFILE_ROWS)
        cure = _confirmed(screener, chunk, present, found) if many else {}
        found = cure or {j: f for j, f in found.items() if abs(f.log) > _LARGE and usual.steady[j]}
    if not found and len(flagged) >= _MIN_ROWS:
        blamed = verdicts.column[flagged]
        rows = flagged[blamed == np.bincount(blamed + 1).argmax() - 1]
        found = _confirmed(screener, chunk, rows, _candidates(screener, chunk, rows, _FLAGGED_ROWS))
    n_features = chunk.numeric.shape[1] if is_dense(chunk.numeric) else 0
    return {j if j < n_features else len(screener.names) - 1: f for j, f in found.items()}


def _spaced(rows: np.ndarray, limit: int) -> np.ndarray:
    return rows if len(rows) <= limit else rows[np.arange(limit) * len(rows) // limit]


def _values(chunk: Chunk, rows: np.ndarray) -> np.ndarray:
    target = chunk.target if isinstance(chunk.target, np.ndarray) else None
    return measured(chunk.numeric, target, rows)


def _shifts(screener: Screener, values: np.ndarray) -> np.ndarray:
    """How far each quartile of log|x| lies from its usual place, shape (3, columns)."""
    return quartiles(log_sizes(values)) - screener.judge.profile.quartiles[:, : len(values)]


def _candidates(
    screener: Screener, chunk: Chunk, rows: np.ndarray, limit: int
) -> dict[int, Factor]:
    """The columns whose distribution in `rows` has the usual shape but another size.

    Whole numbers with a new common divisor need not have the shape.
    """
    usual = screener.judge.profile
    values = _values(chunk, _spaced(rows, min(limit, row_budget(chunk.numeric.shape[1]))))
    shifts = _shifts(screener, values)
    logs, counts = shifts.mean(axis=0), np.count_nonzero(np.nan_to_num(values), axis=1)
    spans = np.ptp(usual.quartiles[:, : len(values)], axis=0)
    share = np.maximum(counts, 1) / values.shape[1]
    errors = 0.8 * spans * np.sqrt((1 / values.shape[1] + 1 / _PROFILE_ROWS) / share) + 1e-9
    same_shape = np.ptp(shifts, axis=0) <= _SHAPE * spans + 4 * errors + 0.02 * np.abs(logs)
    columns = np.flatnonzero((counts >= _MIN_ROWS) & (np.abs(logs) > _SMALL + 4 * errors))
    found = {}
    for j, step in zip(columns, common_step(values[columns]), strict=True):
        multiple = step / usual.step[j] if usual.step[j] else 0.0
        varied = len(np.unique(values[j][np.isfinite(values[j])])) > 1
        if varied and multiple > 1 and abs(np.log(multiple) - logs[j]) < _SAME:
            found[int(j)] = Factor(float(np.log(multiple)), 0.0, len(rows))
        elif same_shape[j] and (varied or not spans[j]):
            found[int(j)] = Factor(float(logs[j]), float(errors[j]), len(rows))
    return _shared(found)


def _shared(found: dict[int, Factor]) -> dict[int, Factor]:
    """Columns with about the same large factor share one cause: take the best measured."""
    if not found:
        return found
    best = min(found.values(), key=lambda factor: (abs(factor.log) < _LARGE, factor.error))
    return {
        j: best if f.error and abs(best.log) > _LARGE and abs(f.log - best.log) < _SAME / 2 else f
        for j, f in found.items()
    }


def _confirmed(
    screener: Screener, chunk: Chunk, rows: np.ndarray, found: dict[int, Factor]
) -> dict[int, Factor]:
    """The factors whose undoing clears the outliers among `rows`; none if it does not."""
    if not found:
        return found
    chunk = chunk.take(_spaced(rows, min(256, row_budget(chunk.numeric.shape[1]))))

    def n_outliers(factors: dict[int, Factor]) -> int:
        return int(screener.verdicts(_undone(chunk, factors)).is_outlier.sum())

    large = {j: f for j, f in found.items() if abs(f.log) > _LARGE}
    small = sorted(found.keys() - large.keys(), key=lambda j: -abs(found[j].log))[:_MAX_COLUMNS]
    kept = large | {j: found[j] for j in small}
    before, after = n_outliers({}), n_outliers(kept)
    for column in reversed(small):  # a small factor may be the file's own character
        others = {j: f for j, f in kept.items() if j != column}
        if (without := n_outliers(others)) <= after + before // 20:
            kept, after = others, without
    return kept if after <= _CURED * before and before else {}


def _undone(chunk: Chunk, factors: dict[int, Factor]) -> Chunk:
    n_features = chunk.numeric.shape[1] if is_dense(chunk.numeric) else 0
    scales = np.ones(n_features + 1)
    scales[list(factors)] = [1 / factor.value for factor in factors.values()]
    if n_features:
        chunk = replace(chunk, numeric=(chunk.numeric * scales[:-1]).astype(chunk.numeric.dtype))
    if isinstance(chunk.target, np.ndarray):
        chunk = replace(chunk, target=chunk.target * scales[-1])
    return chunk
