"""Which numeric targets are wrong: those beyond the tail of the residuals."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_mom._families.base import Family, robust_scale
from dask_mom._judge.cells import Cells, learn_cells
from dask_mom._judge.judge import Doubt, Judge, doubt_of, with_codes, without_luck
from dask_mom._judge.reference import fit_reference
from dask_mom._judge.spread import Spread, learn_spread
from dask_mom._judge.tails import CORE, GAP, fit_tails
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample

GAUSSIAN_LIMIT = 4.5  # deviations that Gaussian noise exceeds in 7 rows of a million
_TELLING = 10.0  # scales by which a cell must move the prediction for the target to vouch for it
_TIED = 0.1  # a value that this share of the targets hold is a mass of its own, such as "no claim"
_RESOLUTION = 1e-6  # the least scale, beside the target's spread: float32 keeps no more


@dataclass(frozen=True)
class Residuals:
    """Implements `Target`."""

    spread: Spread
    limits: tuple[float, float]  # for negative and for positive residuals, in scales
    tie: float = np.nan  # a value that is never wrong
    span: tuple[float, float] = (-np.inf, np.inf)  # of ordinary targets
    middle: float = 0.0  # the median target

    @property
    def threshold(self) -> float:
        return max(self.limits)

    @property
    def scale(self) -> float:
        return self.spread.scale

    def scales(self, rows: Rows, eta: np.ndarray) -> np.ndarray:
        return self.spread.at(rows, eta)

    def standardised(self, rows: Rows, eta: np.ndarray, doubt: Doubt) -> np.ndarray:
        """The signed distance from the nearest prediction that `doubt` allows, in scales."""
        residual = rows.target - eta
        if np.ndim(doubt.bend):
            bend = doubt.bend
            residual -= np.clip(residual, np.minimum(-bend, 0), np.maximum(-bend, 0))
        scales = self.spread.at(rows, eta) * np.sqrt(1 + doubt.error**2)
        return residual / (np.hypot(scales, doubt.gaps) if np.ndim(doubt.gaps) else scales)

    def score(self, rows: Rows, eta: np.ndarray, doubt: Doubt) -> np.ndarray:
        residual = self.standardised(rows, eta, doubt)
        score = np.abs(residual)
        # Past the Gaussian range the lighter tail catches up, so one threshold serves.
        start = min(GAUSSIAN_LIMIT, *self.limits)
        far = np.flatnonzero(score > start)
        limit = np.where(residual[far] < 0, *self.limits)
        share = np.minimum((score[far] - start) / np.maximum(limit - start, 1e-300), 1.0)
        score[far] += (self.threshold - limit) * share
        score = np.maximum(score, self.threshold * self.unexplained(rows, eta))
        score[(score > start) & (rows.target == self.tie)] = start
        return score

    def unexplained(self, rows: Rows, eta: np.ndarray) -> np.ndarray:
        """Above 1 for a target beyond the span, unless `eta` goes half of the way to it or the row
        is of a group that noisy. A far row's wide scale excuses no such target. Elsewhere 0."""
        out = np.zeros(len(rows))
        far = np.flatnonzero(outside(rows.target, self.span))
        if len(far):
            y, noise = rows.target[far], self.spread.named(rows.schema).at(rows, eta)[far]
            allowed = np.maximum(np.abs(y - self.middle) / 2, GAUSSIAN_LIMIT * noise)
            misses = np.abs(y - eta[far]) / allowed
            out[far] = np.where(misses <= 1, 0.0, misses)
        return out

    def sure(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        y, room = rows.target, 0.999 * min(self.limits) * self.spread.least(rows)
        low = y - room
        low[outside(y, self.span)] = np.nan
        return low, y + room

    def is_unusual(self, score: np.ndarray) -> np.ndarray:
        return score > GAUSSIAN_LIMIT

    def tells(self, rows: Rows, eta: np.ndarray, effect: np.ndarray) -> np.ndarray:
        return (np.abs(effect) > _TELLING * self.spread.at(rows, eta)) & self._borne_out(
            rows, eta, effect
        )

    def _borne_out(self, rows: Rows, eta: np.ndarray, effect: np.ndarray) -> np.ndarray:
        return np.abs(rows.target - eta) < np.abs(effect) / 2

    def explains(self, rows: Rows, eta: np.ndarray, effect: np.ndarray) -> np.ndarray:
        return np.abs(rows.target - eta + effect) < np.abs(rows.target - eta) / 2

    def expected(self, rows: Rows, eta: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return (rows.target - eta) * slopes / (slopes**2 + self.spread.at(rows, eta) ** 2)


def judge_numbers(sample: Sample, family: Family, seed: int, handed: list[np.ndarray]) -> Judge:
    """Learn the judge of a numeric target. The `handed` models compete to be its reference."""
    rows, y, expansion = sample.rows, sample.rows.target, float(sample.expansion.max())
    cells = cells_beside(sample, np.ones(len(y), dtype=bool))
    suspect, wrong = (cells.reach(rows.raw.numeric, box) > 1 for box in (cells.edge, cells.limit))
    tie = _tie(y[: sample.n_uniform][~suspect[: sample.n_uniform]], y[~suspect])
    used = _most(~wrong & (y != tie))
    span = span_of(y[used], expansion)
    floor = least_scale(y[_most(used & ~suspect & ~outside(y, span))], tie)
    judge = fit_residuals(rows.take(used), cells, span, floor, expansion, seed, handed)
    assert isinstance(judge.target, Residuals)
    judge = without_luck(replace(judge, target=replace(judge.target, tie=tie)), rows)
    return with_codes(judge, rows.take(outside(y, span)))


def cells_beside(sample: Sample, telling: np.ndarray) -> Cells:
    """The limits of the cells, with the targets as evidence. The `telling` ones give their unit."""
    y = sample.rows.target
    middle = float(np.median(y[telling]))
    return learn_cells(sample, ((y - middle) / robust_scale(y[telling] - middle))[:, None], [])


def fit_residuals(
    rows: Rows,
    cells: Cells,
    span: tuple[float, float],
    floor: float,
    expansion: float,
    seed: int,
    handed: list[np.ndarray],
) -> Judge:
    """The reference fit, its residuals' spread, which is `floor` at least, and their tails."""
    wrong = cells.reach(rows.raw.numeric, cells.limit) > 1
    some = rows.take(_most(~wrong)) if wrong.any() else rows
    y = some.target
    suspect = (cells.reach(some.raw.numeric, cells.edge) > 1) | outside(y, span)
    suspect &= suspect.mean() < 0.9
    theta, eta, scale, fitted = fit_reference(some, suspect, floor, seed, handed)
    known = cells.spread * np.sqrt(_centred_squares(some.raw, fitted) + 1)
    doubt = doubt_of(some, theta, cells, known)
    spread = learn_spread(some, eta, suspect, scale, floor, doubt.gaps)
    target = Residuals(spread, (CORE, CORE), span=span, middle=float(np.median(y)))
    z = np.nan_to_num(target.standardised(some, eta, doubt), nan=np.inf)
    z[target.unexplained(some, eta) > 1] = 0.0
    tails = fit_tails((z > 0).astype(np.intp), np.abs(z), np.full(2, CORE), expansion)
    below, above = np.maximum(tails.limit, GAUSSIAN_LIMIT - 0.5).tolist()
    return Judge(rows.schema, theta, cells, replace(target, limits=(below, above)), known, True)


def _most(rows: np.ndarray) -> np.ndarray:
    """This mask, unless it leaves too few rows to learn from."""
    return rows if rows.sum() >= 3 else np.ones_like(rows)


def outside(y: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    return (y < span[0]) | (y > span[1])


def span_of(y: np.ndarray, expansion: float) -> tuple[float, float]:
    """Where the target's own tails end, whatever the features say."""
    middle = float(np.median(y))
    gaps = y[y != middle] - middle
    if not len(gaps):
        return -np.inf, np.inf
    unit = robust_scale(gaps)
    below, above = fit_tails(1 * (gaps > 0), np.abs(gaps) / unit, np.full(2, CORE), expansion).limit
    return middle - unit * below, middle + unit * above


def _centred_squares(rows: Rows, weights: np.ndarray) -> np.ndarray:
    return rows.take(weights > 0).squares(weights[weights > 0])[: rows.schema.n_numeric]


def _tie(uniform: np.ndarray, sampled: np.ndarray) -> float:
    """The value that many targets hold, unless it looks like a code; NaN if there is none."""
    if not len(uniform):
        return np.nan
    values, counts = np.unique(uniform, return_counts=True)
    mode, share = float(values[counts.argmax()]), counts.max() / len(uniform)
    others = sampled[sampled != mode]
    if share < _TIED or counts.max() < 3 or len(others) < 3:
        return np.nan
    low, middle, high = np.quantile(others, [0.1, 0.5, 0.9])
    return mode if share > 0.5 or abs(mode - middle) <= GAP * (high - low) else np.nan


def least_scale(y: np.ndarray, tie: float) -> float:
    """Half a discrete target's step, or half the way from its tie; else the size of rounding."""
    values, counts = np.unique(y, return_counts=True)
    common = counts >= max(3, len(y) / 100)
    step = (
        np.diff(values[common]).min()
        if common.sum() > 1 and counts[common].sum() > len(y) / 2
        else 0.0
    )
    middle = float(np.median(y))
    spread = robust_scale(y - middle) if len(values) > 1 else 0.0
    step = np.fmax(step, np.median(np.abs(y - tie)))
    return float(max(step / 2, _RESOLUTION * spread, 1e-13 * abs(middle)) or _RESOLUTION)
