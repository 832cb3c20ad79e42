"""The size of the clean rows' residuals: overall, and in groups that are far noisier."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._schema.rows import Rows
from dask_mom._schema.scaling import NORMAL_MAD
from dask_mom._stored import stored

#: The biweight's cut-off at which an M-scale is consistent and resists half of the rows.
S_CUT = 1.547
_CUT, _CUT_VARIANCE = 2.5, 0.9113  # a Gaussian's variance within that many deviations
_NOISY_SHARE, _NOISY_FACTOR = 0.25, 2.0
_FEWEST = 10  # rows that give a group a scale of its own


def m_scale(residuals: np.ndarray, n_fitted: int, floor: float) -> float:
    """The scale of an S-estimator, corrected for the `n_fitted` coefficients."""
    sizes, n = np.abs(residuals), len(residuals)
    goal = 0.5 * max(n - n_fitted, 1)
    middle = min((n + n_fitted) // 2, n - 1)
    scale = max(float(np.partition(sizes, middle)[middle]) / NORMAL_MAD, floor)
    for _ in range(30):
        rest = 1.0 - np.minimum(sizes * (1.0 / (S_CUT * scale)), 1.0) ** 2
        squares = rest * rest
        loss, slope = n - squares @ rest, 6.0 * (squares.sum() - squares @ rest)
        step = float(np.clip((loss - goal) / max(slope, 1e-9), -0.5, 0.5))  # Newton, in its log
        scale *= np.exp(step)
        if abs(step) < 0.01 or scale < floor:
            break
    return max(float(scale), floor)


def noise_scale(residuals: np.ndarray, n_fitted: int, floor: float) -> float:
    """The clean rows' deviation.

    Bad rows inflate an M-scale, twofold when they are 40%. The deviation of the rows near the fit
    ignores them, but can shrink onto a few rows, so it counts for less in a small table.
    """
    scale = m_scale(residuals, n_fitted, floor)
    margin = 1.0 + 3.0 / np.sqrt(max(len(residuals) - n_fitted, 1))
    return max(min(scale, margin * _core(np.abs(residuals) / scale, n_fitted) * scale), floor)


def _core(sizes: np.ndarray, n_fitted: int) -> float:
    """The deviation of the sizes within a cut that follows it, from 1 on."""
    ordered = np.sort(sizes[sizes < 10 * _CUT])
    squares, scale = np.cumsum(ordered**2), 1.0
    for _ in range(20):
        count = int(np.searchsorted(ordered, _CUT * scale))
        if count <= n_fitted:
            break
        scale = float(np.sqrt(squares[count - 1] / (count - n_fitted) / _CUT_VARIANCE))
    return scale


@stored("noisy-groups")
@dataclass(frozen=True)
class NoisyGroups:
    """By how much the noise is larger in some levels, and at some values of indicator columns."""

    levels: tuple[np.ndarray, ...]  # per coded feature, a factor for each level
    indicators: tuple[tuple[int, float, float], ...]  # a column, its value there, and the factor

    def stretch(self, rows: Rows) -> np.ndarray:
        """Each row's largest factor."""
        out = np.ones(len(rows))
        for feature, factors in enumerate(self.levels):
            np.maximum(out, factors[rows.level_numbers(feature)], out=out)
        for column, value, factor in self.indicators:
            np.maximum(out, factor * (rows.numeric[:, column] == value), out=out)
        return out


def noisy_groups(rows: Rows, sizes: np.ndarray) -> NoisyGroups | None:
    """From the residuals' `sizes` in scales. None if no group stands out."""
    schema, far = rows.schema, sizes > _CUT
    levels = []
    for feature, labels in enumerate(schema.levels):
        numbers, factors = rows.level_numbers(feature), np.ones(len(labels))
        counts = np.bincount(numbers, minlength=len(labels))
        for level in np.flatnonzero(np.bincount(numbers, far, len(labels)) > _NOISY_SHARE * counts):
            factors[level] = _factor(sizes[numbers == level])
        levels.append(factors)
        sizes = sizes / factors[numbers]
        far = sizes > _CUT
    indicators = []
    for column in np.flatnonzero(schema.indicator):
        for value in (1.0, 0.0):
            group = rows.numeric[:, column] == value
            suspect = far[group].sum() > _NOISY_SHARE * group.sum()
            if suspect and (factor := _factor(sizes[group])) > 1:
                indicators.append((int(column), value, factor))
    if not indicators and all((factors == 1).all() for factors in levels):
        return None
    return NoisyGroups(tuple(levels), tuple(indicators))


def _factor(sizes: np.ndarray) -> float:
    if len(sizes) < _FEWEST:
        return 1.0
    factor = noise_scale(sizes, 0, 1.0)
    return factor if factor > _NOISY_FACTOR * (1.0 + 2.0 / np.sqrt(len(sizes))) else 1.0
