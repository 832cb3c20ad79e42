"""Which counts and amounts are wrong: the judge of numbers, on the logarithms of those above 0."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_mom._errors import DataError
from dask_mom._families import Family
from dask_mom._judge.judge import Doubt, Judge, with_codes, without_luck
from dask_mom._judge.residuals import (
    Residuals,
    cells_beside,
    fit_residuals,
    least_scale,
    outside,
    span_of,
)
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample

_SHARES = np.linspace(1.0, 0.0, 5)


@dataclass(frozen=True)
class Amounts:
    """Implements `Target`. A zero is never wrong where the family can have one."""

    logs: Residuals
    zeros: bool  # whether the family can
    #: How much of the offset the positive targets follow. Where most targets are 0, a longer
    #: exposure makes more of them positive, and hardly makes those larger.
    share: float = 1.0
    offsets: tuple[float, float] = (-np.inf, np.inf)  # the span of ordinary ones

    @property
    def threshold(self) -> float:
        return self.logs.threshold

    @property
    def scale(self) -> float:
        return self.logs.scale

    def scales(self, rows: Rows, eta: np.ndarray) -> np.ndarray:
        return self.logs.scales(rows, eta)

    def score(self, rows: Rows, eta: np.ndarray, doubt: Doubt) -> np.ndarray:
        score = self.logs.score(self.logged(rows, eta), eta, doubt)
        return np.where(self._valid(rows), score, np.inf)

    def sure(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        low, high = self.logs.sure(self.logged(rows, np.zeros(len(rows))))
        zero = rows.target == 0
        low, high = np.where(zero, -np.inf, low), np.where(zero, np.inf, high)
        return np.where(self._valid(rows), low, np.nan), high

    def _valid(self, rows: Rows) -> np.ndarray:
        valid = rows.target >= 0 if self.zeros else rows.target > 0
        if rows.offset is not None:  # nothing in a zero bears out a huge exposure
            valid &= (rows.target > 0) | (rows.offset <= self.offsets[1])
        return valid

    def is_unusual(self, score: np.ndarray) -> np.ndarray:
        return self.logs.is_unusual(score)

    def tells(self, rows: Rows, eta: np.ndarray, effect: np.ndarray) -> np.ndarray:
        return self.logs.tells(self.logged(rows, eta), eta, effect) & (rows.target > 0)

    def explains(self, rows: Rows, eta: np.ndarray, effect: np.ndarray) -> np.ndarray:
        return self.logs.explains(self.logged(rows, eta), eta, effect)

    def expected(self, rows: Rows, eta: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return self.logs.expected(self.logged(rows, eta), eta, slopes)

    def logged(self, rows: Rows, otherwise: np.ndarray) -> Rows:
        return _logged(rows, otherwise, self.share, self.offsets)


def judge_amounts(sample: Sample, family: Family, seed: int, handed: list[np.ndarray]) -> Judge:
    """Learn the judge of a target whose family has a log link."""
    rows, y, expansion = sample.rows, sample.rows.target, float(sample.expansion.max())
    positive = y > 0
    _check(sample, family)
    share, offsets = 1.0, (-np.inf, np.inf)
    if rows.offset is not None:
        logs, offset = np.log(y[positive]), rows.offset[positive]
        offsets = span_of(rows.offset, expansion)
        gaps = logs - _SHARES[:, None] * np.clip(offset, *offsets)
        share = _SHARES[np.abs(gaps.T - np.median(gaps, axis=1)).mean(axis=0).argmin()]
    logged = _logged(rows, np.full(len(y), np.log(y[positive].min()) - 1), share, offsets)
    cells = cells_beside(replace(sample, rows=logged), positive)
    # A gap that logarithms shrink may be plain among the amounts themselves.
    logs, middle = logged.target[positive], np.median(logged.target[positive])
    least, most = span_of(logs, expansion)
    ratios = np.exp(np.minimum(logs - middle, 600.0))
    span = least, min(most, float(middle + np.log(span_of(ratios, expansion)[1])))
    floor = least_scale(y[positive], np.nan) / float(np.median(y[positive]))
    judge = fit_residuals(logged.take(positive), cells, span, floor, expansion, seed, handed)
    assert isinstance(judge.target, Residuals)
    target = Amounts(judge.target, bool(family.is_valid(np.zeros(1))[0]), float(share), offsets)
    rows = rows.take(positive)
    judge = without_luck(replace(judge, target=target), rows)
    return with_codes(judge, rows.take(outside(logs, span)))


def _logged(rows: Rows, otherwise: np.ndarray, share: float, span: tuple[float, float]) -> Rows:
    positive = rows.target > 0
    logs = np.log(np.where(positive, rows.target, 1.0))
    if rows.offset is not None:
        logs += (1 - share) * np.clip(rows.offset, *span)
    return replace(rows, target=np.where(positive, logs, otherwise))


def _check(sample: Sample, family: Family) -> None:
    y = sample.rows.target
    invalid = ~family.is_valid(y)
    if (share := np.average(invalid, weights=sample.expansion)) >= 0.5:
        raise DataError(
            f"{share:.0%} of the targets, such as {y[invalid][0]:g}, are outside the valid range "
            f"of loss={family.name!r}. loss='tweedie' takes zeros, and loss='squared' any number."
        )
    if not (y > 0).any():
        raise DataError(f"loss={family.name!r} needs some targets above 0, and there are none.")
