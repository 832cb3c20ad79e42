"""Where a new row's target may lie: a model of the noise, learnt from the sample's kept rows.

The residuals are those of fits that leave each row out, so that they are as large as a new row's.
Their size follows the features and the weight. Their shape follows the prediction: the rows are cut
into bands by it, and each band has its own quantiles, as in Mondrian conformal prediction (Boström
and Johansson, 2020).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_mom._families import Family
from dask_mom._fit.problem import Fit
from dask_mom._optimize.hessians import factorise, is_tall
from dask_mom._optimize.quadratic import pseudo_inverse
from dask_mom._penalties import ElasticNet
from dask_mom._schema.limits import MAX_HESSIAN
from dask_mom._schema.rows import Rows

SCORES = np.linspace(-4.0, 4.0, 33)  # the normal scores at which quantiles are stored
_MIN_ROWS, _ROWS_PER_BAND, _MAX_BANDS = 5, 200, 16
_MAX_LEVERAGE = 0.9  # a row that the fit follows more closely says nothing of the noise
_SHRINKAGE = 7.0  # a prior deviation of about 0.3 on each column's effect on the log of the size
_SCORING_STEPS, _LARGEST_RATIO = 6, 5.0  # a residual counts for at most so many usual ones
_LEAST_POWER = 0.1  # a weight that matters less is a sampling weight, and no precision
_HEAP = 0.01  # of the rows: a target that so many share at an end of the range is a bound


@dataclass(frozen=True)
class RowNoise:
    slopes: np.ndarray  # (width,) of the logarithm of the noise's size, over the family's own
    span: tuple[float, float]  # of that logarithm among the sampled rows
    power: float  # the size is in proportion to the weight to minus this power
    ends: tuple[float, float]  # of the targets' range
    knots: np.ndarray  # (bands,) the middle of each band
    quantiles: np.ndarray  # (bands, scores) of the residuals over their size
    at_ends: np.ndarray  # (2, bands) the shares of the targets that lie at each end

    @np.errstate(all="ignore")
    def interval(self, family: Family, theta: np.ndarray, level: float, rows: Rows) -> np.ndarray:
        """(n, 2). Each tail holds half of the misses, unless an end of the range holds them."""
        from scipy.special import ndtri

        eta, tail = rows.predict(theta), (1 - level) / 2
        if self.power:  # a row of weight 0 could have any target
            rows = replace(rows, weights=np.maximum(rows.weigh(np.ones(len(rows))), 1e-200))
        places, sizes = self.places(family, rows, eta), self.sizes(family, rows, eta)
        at_ends = np.array([np.interp(places, self.knots, shares) for shares in self.at_ends])
        # Of two heaped ends, the lighter one is left out if the misses can hold it.
        heaped = (at_ends > tail) & ((at_ends > 2 * tail) | (at_ends >= at_ends[::-1]))
        bounds = []
        for side, sign in enumerate((1, -1)):
            tight, even = (
                np.interp(places, self.knots, self._at(sign * ndtri(share)))
                for share in (2 * tail, tail)
            )
            found = family.mean(eta) + sizes * np.where(heaped[1 - side], tight, even)
            # Rounding must not lose a tied target.
            found -= sign * 1e-9 * (np.abs(found) + np.abs(found - family.mean(eta)))
            bounds.append(np.where(heaped[side], self.ends[side], found))
        return np.sort(np.clip(np.column_stack(bounds), *self.ends), axis=1)

    def sizes(self, family: Family, rows: Rows, eta: np.ndarray) -> np.ndarray:
        own = np.exp(np.clip(rows.dot(self.slopes), *self.span))
        return own * _usual_size(family, eta) * rows.weigh(np.ones(len(rows))) ** -self.power

    def places(self, family: Family, rows: Rows, eta: np.ndarray) -> np.ndarray:
        """What the bands go by. The shape of a rate's noise follows its expected count."""
        if not (family.log_link and self.power):
            return eta
        return eta + 2 * self.power * np.log(rows.weigh(np.ones(len(rows))))

    def _at(self, score: float) -> np.ndarray:
        return np.array([_extended(np.array([score]), SCORES, own, 2)[0] for own in self.quantiles])


@np.errstate(all="ignore")
def learn_noise(
    rows: Rows, counts: np.ndarray, fit: Fit, family: Family, penalty: ElasticNet
) -> RowNoise | None:
    """Each of the sampled `rows` stands for `counts`. None if too few of them tell anything."""
    kept = family.is_valid(rows.target) if fit.weighting is None else fit.weighting(rows)[1] > 0
    if kept.sum() < _MIN_ROWS:
        return None
    rows, counts = (rows, counts) if kept.all() else (rows.take(kept), counts[kept])
    eta, leverage = _left_out(rows, counts, fit.theta, family, penalty)
    telling = (leverage < _MAX_LEVERAGE) & np.isfinite(family.mean(eta))
    if telling.sum() < _MIN_ROWS:
        return None
    if not telling.all():
        rows, counts, eta = rows.take(telling), counts[telling], eta[telling]
    y = rows.target
    residuals = family.residual(y, eta) / _usual_size(family, eta)
    slopes, logs, power = _size_model(rows, residuals)
    residuals /= np.exp(logs) * rows.weigh(np.ones(len(rows))) ** -power
    ends, nothing = _ends(family, y, counts), np.empty(0)
    noise = RowNoise(slopes, (float(logs.min()), float(logs.max())), power, ends, *[nothing] * 3)
    places = noise.places(family, rows, rows.predict(fit.theta))
    n_bands = int(np.clip(len(y) // _ROWS_PER_BAND, 1, _MAX_BANDS))
    edges = np.quantile(places, np.arange(1, n_bands) / n_bands, method="lower")
    numbers = np.searchsorted(np.unique(edges[edges < places.max()]), places)
    bands = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
    return replace(
        noise,
        knots=np.array([np.median(places[own]) for own in bands]),
        quantiles=np.array([_quantiles(residuals[own], counts[own]) for own in bands]),
        at_ends=np.array(
            [[np.average(y[own] == end, weights=counts[own]) for own in bands] for end in ends]
        ),
    )


def _usual_size(family: Family, eta: np.ndarray) -> np.ndarray:
    return np.sqrt(np.nan_to_num(family.variance(eta), nan=1.0))


def _left_out(
    rows: Rows, counts: np.ndarray, theta: np.ndarray, family: Family, penalty: ElasticNet
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's prediction by one Newton step to the fit without it, and its leverage."""
    y, eta, smooth = rows.target, rows.predict(theta), family.classical
    curvature = rows.weigh(smooth.hessian(y, eta))
    free = (theta != 0) | (penalty.l1 == 0)
    ridge = penalty.l2 * rows.weigh(counts).sum()
    leverage = np.minimum(_leverage(rows, curvature, counts, ridge, free), 1.0)
    step = smooth.gradient(y, eta) / smooth.step_hessian(y, eta)
    return eta + np.nan_to_num(step * leverage / (1 - leverage)), leverage


def _leverage(
    rows: Rows, curvature: np.ndarray, counts: np.ndarray, ridge: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """In a fit of the `free` columns. Where they are too many, each is taken by itself."""
    if rows.schema.width <= MAX_HESSIAN:
        hessian = (rows.gram(curvature * counts) + np.diag(ridge)) * free * free[:, None]
        inverse = pseudo_inverse(np.nan_to_num(hessian))
        parts = (rows.take(span) for span in rows.spans())
        forms = [np.einsum("ij,ij->i", part.dot(inverse), part.dense()) for part in parts]
        return curvature * np.concatenate(forms)
    squares, p = rows.squares(curvature * counts), rows.schema.n_numeric
    inverse = np.nan_to_num(free / (squares + ridge), posinf=0.0)
    # The numeric columns' degrees of freedom d solve d = sum(s / (s + ridge / (1 - d / n))).
    share, n = 0.0, counts.sum()
    for _ in range(30):
        degrees = np.nansum((free * squares / (squares + ridge / (1 - share)))[:p])
        share = (share + min(degrees / n, 0.99)) / 2
    return share + curvature * np.append(inverse[:-1], 0.0)[rows.slots].sum(axis=0)


def _size_model(rows: Rows, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """A Gamma regression of the residuals' sizes, with a ridge: its slopes, its linear prediction
    for each row without that row, and the power of the weight."""
    sizes, ones, schema = np.abs(residuals), np.ones(len(rows)), rows.schema
    weights = np.log(rows.weigh(ones))
    power = _weight_power(sizes, weights) if weights.std() > 1e-6 else 0.0
    sizes = sizes * np.exp(power * weights)
    if not sizes.any() or (schema.width > MAX_HESSIAN and not is_tall(rows)):
        return schema.empty(), 0 * ones, power
    ridge = np.r_[np.full(schema.width - 1, _SHRINKAGE + schema.n_numeric), 0.0]
    solve = factorise(rows.gram() if schema.width <= MAX_HESSIAN else rows.sparse_gram(ones), ridge)
    sizes, logs = sizes / sizes.mean(), 0 * ones
    for _ in range(_SCORING_STEPS):
        working = logs + np.minimum(sizes * np.exp(-logs), _LARGEST_RATIO) - 1
        logs = rows.dot(slopes := solve(rows.tdot(working)))
    leverage = np.minimum(
        _leverage(rows, ones, ones, ridge, np.ones(schema.width, bool)), _MAX_LEVERAGE
    )
    without = working - (working - logs) / (1 - leverage)
    spread = without - without.mean()
    trust = np.clip(np.nan_to_num(spread @ working / (spread @ spread)), 0.0, 1.0)
    if not (trust and np.isfinite(slopes).all()):
        return schema.empty(), 0 * ones, power
    return trust * slopes, trust * without, power


def _weight_power(sizes: np.ndarray, logs: np.ndarray) -> float:
    """The most likely under Gaussian noise: 0.5 for a precision, and 0 for a sampling weight."""
    powers, centred = np.linspace(0.0, 0.5, 11), logs - logs.mean()
    relative = sizes / (sizes.mean() or 1.0)
    best = powers[np.argmin([np.mean((relative * np.exp(p * centred)) ** 2) for p in powers])]
    return float(best) if best > _LEAST_POWER else 0.0


def _ends(family: Family, y: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    low, high = (
        float(end)
        if np.sum(y == end) >= _MIN_ROWS and np.average(y == end, weights=counts) > _HEAP
        else bound
        for end, bound in zip(
            (y.min(), np.inf if family.log_link else y.max()), family.support, strict=True
        )
    )
    return low, high


def _quantiles(residuals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """At `SCORES`. A new row falls below the i-th of n with the chance i / (n + 1)."""
    from scipy.special import ndtri

    order = np.argsort(residuals)
    counts = counts[order] / counts.mean()
    scores = ndtri((np.cumsum(counts) + (1 - counts) / 2) / (len(counts) + 1))
    return _extended(SCORES, scores, residuals[order], max(len(order) // 30, 2))


def _extended(x: np.ndarray, xs: np.ndarray, ys: np.ndarray, n_outer: int) -> np.ndarray:
    """Interpolation that goes on past each end, at the slope of the `n_outer` points there."""
    n = min(n_outer, len(xs))
    low, high = (
        np.nan_to_num((ys[a] - ys[b]) / (xs[a] - xs[b])) for a, b in ((0, n - 1), (-1, -n))
    )
    return np.interp(x, xs, ys) + low * np.minimum(x - xs[0], 0) + high * np.maximum(x - xs[-1], 0)
