"""The judge of a numeric target."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_mom._schema.rows import Rows
from dask_mom._screening.errors import Errors
from dask_mom._screening.limits import Limits, Measures, learn_limits
from dask_mom._screening.linear import LinearJudge, Misfit
from dask_mom._screening.noise import Noise, learn_curves, learn_levels
from dask_mom._screening.pool import Pool
from dask_mom._screening.tails import GAUSSIAN_LIMIT, tail_limit
from dask_mom._stored import stored

_GROSS_REACH = 8.0  # some 50 Gaussian deviations: an error even where the target fits
_TELLING = 10.0  # scales by which a value must move the prediction for the target to vouch for it
_CHANCE = 0.03  # no more than this share of grossly wrong rows fit by luck
_MIN_GROSS = 30
_MODE_SHARE, _MIN_OTHERS = 0.25, 10
_RESOLUTION = 1e-6  # the least scale, beside the target's spread: float32 keeps no more
_ROUNDING = 1e-13  # and beside the target's size


@stored("regression_judge")
@dataclass(frozen=True)
class RegressionJudge(LinearJudge):
    noise: Noise
    tails: tuple[float, float]  # the limits for negative and for positive residuals, in scales
    n_rows: int  # of the fit; a prediction far from so few rows is itself uncertain
    vouches: bool  # whether a target that fits clears a gross feature value

    def misfit(self, rows: Rows, measures: Measures) -> Misfit:
        residual = rows.target - measures.eta
        scales = self.noise.at(rows, measures.eta)
        scales *= np.sqrt(1 + np.minimum(measures.leverage, 1e100) ** 2 / self.n_rows)
        score = np.abs(residual) / scales
        unusual = score > GAUSSIAN_LIMIT
        score[unusual] += self._handicap(score[unusual], residual[unusual])
        oddness = measures.reach / _GROSS_REACH
        gross = np.flatnonzero((oddness > 1) & (score <= self.threshold))
        if self.vouches and len(gross):
            far = rows.take(gross)
            effects = self._effects(far, self.limits.fences.worst(far.numeric)[1])
            oddness[gross[np.abs(effects) > _TELLING * scales[gross]]] = 0.0
        return Misfit(residual, score, unusual, oddness)

    def explains(self, rows: Rows, columns: np.ndarray, residual: np.ndarray) -> np.ndarray:
        return np.abs(residual + self._effects(rows, columns)) < np.abs(residual) / 2

    def _effects(self, rows: Rows, columns: np.ndarray) -> np.ndarray:
        return self.gaps(rows, columns) * self.theta[columns] / self.schema.spread[columns]

    def _handicap(self, sizes: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """What the side with the lighter tail is given, so that one threshold serves both."""
        limit = np.where(residual < 0, *self.tails)
        return (self.threshold - limit) * np.minimum(
            (sizes - GAUSSIAN_LIMIT) / np.maximum(limit - GAUSSIAN_LIMIT, 1e-300), 1.0
        )


def judge_regression(
    pool: Pool, theta: np.ndarray, errors: Errors, spared: np.ndarray | None = None
) -> RegressionJudge:
    """`spared` marks the rows that a fit of the mean kept: its long tail is no error."""
    rows, schema = pool.rows, pool.rows.schema
    eta = np.nan_to_num(rows.dot(theta))
    sizes = np.abs(rows.target - eta)
    varied = _varied(rows.target, pool.n_uniform)
    n_uniform = int(varied[: pool.n_uniform].sum()) or len(rows)
    noise = learn_levels(_under(rows, varied), eta[varied], n_uniform, _least_scale(rows, theta))
    telling = _TELLING * noise.scale * schema.spread / np.abs(theta[: schema.n_numeric])

    def limits_under(noise: Noise) -> tuple[Limits, np.ndarray]:
        fitting = sizes <= GAUSSIAN_LIMIT * noise.at(rows, eta)
        return learn_limits(pool.few, fitting[pool.in_few], telling), fitting

    limits, fitting = limits_under(noise)
    reach = limits.fences.reach(rows.numeric)
    ordinary = varied & (reach <= 1)
    curved = learn_curves(noise, _under(rows, ordinary), eta[ordinary], len(pool.few))
    if curved is not noise:
        limits, fitting = limits_under(curved)
    relative = (rows.target - eta) / curved.at(rows, eta)
    drawn = relative[varied][:n_uniform]
    tails = [tail_limit(side[side >= 0], n_uniform) for side in (-drawn, drawn)]
    if spared is not None:
        tails = [
            float(np.max(s * relative[spared], initial=t))
            for s, t in zip((-1, 1), tails, strict=True)
        ]
    gross = reach > _GROSS_REACH
    return RegressionJudge(
        schema,
        theta,
        limits,
        threshold=max(tails),
        profile=pool.profile(fitting & (reach <= 1)),
        errors=errors,
        noise=replace(curved, scale=curved.scale * _optimism(theta, pool.sample.n_rows)),
        tails=(tails[0], tails[1]),
        n_rows=pool.sample.n_rows,
        vouches=bool(gross.sum() < _MIN_GROSS or fitting[gross].mean() > _CHANCE),
    )


def _under(rows: Rows, mask: np.ndarray) -> Rows:
    return rows if mask.all() else rows.take(mask)


def _varied(target: np.ndarray, n_uniform: int) -> np.ndarray:
    """The rows that show the noise: not those that hold a target's one very common value."""
    values, counts = np.unique(target[:n_uniform], return_counts=True)
    others = target != values[counts.argmax()]
    common = counts.max() > _MODE_SHARE * n_uniform and others.sum() >= _MIN_OTHERS
    return others if common else np.ones(len(target), dtype=bool)


def _least_scale(rows: Rows, theta: np.ndarray) -> float:
    """The size of rounding errors, which are all that an exact fit leaves."""
    middle = np.median(rows.target)
    spread = np.median(np.abs(rows.target - middle))
    stored_to = np.finfo(rows.numeric.dtype).eps * np.abs(rows.schema.centre / rows.schema.spread)
    inherited = np.nan_to_num(stored_to @ np.abs(theta[: rows.schema.n_numeric]))
    return float(max(_RESOLUTION * spread, _ROUNDING * abs(middle), inherited) or _RESOLUTION)


def _optimism(theta: np.ndarray, n_rows: int) -> float:
    """How much larger a new row's residual is than those of the rows that were fitted."""
    return n_rows / max(n_rows - int(np.count_nonzero(theta)), n_rows / 3)
