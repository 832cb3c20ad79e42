"""The density of the noise at a quantile, which sets that quantile's standard errors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from dask_mom._families import Quantile
from dask_mom._families.base import ramp_gradient

_TIED = 3  # rows that share a target
_EVERYWHERE = 100.0  # times its surroundings: a heap that no coefficient escapes


@dataclass(frozen=True)
class Density:
    """Powell's (1991) kernel estimate, with the bandwidth of Hall and Sheather (1988)."""

    family: Quantile  # as it was smoothed for the fit
    bandwidth: float  # the scale of a logistic kernel
    ties: np.ndarray  # the targets that several rows share
    discount: float  # undoes the excess of the rows that the fit passes through
    coarse: bool  # whether the targets' steps exceed both the predictions' range and their error

    @classmethod
    def of(
        cls, family: Quantile, y: np.ndarray, eta: np.ndarray, counts: np.ndarray, width: int
    ) -> Density:
        normal, level = NormalDist(), family.quantile
        z = normal.inv_cdf(level)
        reach = (1.96**2 * 1.5 * normal.pdf(z) ** 2 / (2 * z**2 + 1) / len(y)) ** (1 / 3)
        reach = min(reach, 0.9 * level, 0.9 * (1 - level))
        levels, weights = [level - reach, level + reach], counts + 1e-300
        low, high = np.quantile(y - eta, levels, weights=weights, method="inverted_cdf")
        values, places, sizes = np.unique(y, return_inverse=True, return_counts=True)
        step = 0.0  # of rounded targets, which the kernel must bridge
        near = places[(low <= y - eta) & (y - eta <= high)]
        if len(values) > 1 and np.mean(sizes[near] >= _TIED) > 0.5:
            gaps = np.r_[np.inf, np.diff(values), np.inf]
            step = float(np.median(np.minimum(gaps[near], gaps[near + 1])))
        bandwidth = max((high - low) / (2 * np.pi), step / 3, 2 * family.width)
        kernel = replace(family, width=bandwidth).hessian
        discount = max(1 - width * kernel(y[:1], y[:1])[0] / (counts @ kernel(y, eta)), 0.5)
        coarse = step > max(2 * float(eta.std()), 8 * family.width)
        return cls(family, float(bandwidth), values[sizes >= _TIED], discount, coarse)

    def terms(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's gradient and curvature, and the fit's own curvature at tied targets."""
        share = ramp_gradient(eta - y, self.family.width)
        tied = 2 * share * (1 - share) / self.family.width * np.isin(y, self.ties)
        curvature = replace(self.family, width=self.bandwidth).hessian(y, eta) * self.discount
        tied = np.maximum(tied, _EVERYWHERE * curvature) if self.coarse else tied
        return self.family.sharpened()[-1].gradient(y, eta), curvature, tied
