"""How many blocks Median-of-Means needs, and how far it can then be from the mean."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral


@dataclass(frozen=True)
class Bound:
    """With `n_blocks` blocks, the error exceeds `radius` with probability at most `delta`.

    Attributes
    ----------
    n_blocks : int
        The number of blocks to pass to `median_of_means`.
    delta : float
        The failure probability that the radius is stated for: never above the one asked for, and
        0.0 where it is too small for a float.
    radius : float
        The bound on the absolute error.
    log_delta : float
        The natural logarithm of `delta`, which does not underflow.
    """

    n_blocks: int
    delta: float
    radius: float
    log_delta: float


def median_of_means_bound(
    n: int, *, delta: float, outlier_share: float = 0.0, sigma: float, subgaussian: bool = False
) -> Bound:
    """The number of blocks and the deviation bound for a confidence level and an outlier share.

    With outliers, the published bounds hold only for a `delta` small enough to give more blocks
    than twice the outliers. A larger one is tightened to that, and the result reports it.

    Parameters
    ----------
    n : int
        The number of values, outliers included.
    delta : float
        The largest acceptable probability that the error exceeds the radius, in (0, 1).
    outlier_share : float, default=0.0
        An upper limit on the share of arbitrary values, in [0, 0.5).
    sigma : float
        An upper limit on the clean values' standard deviation or, with `subgaussian`, on their
        sub-Gaussian parameter.
    subgaussian : bool, default=False
        Whether the clean values are sub-Gaussian, which gives a smaller radius.

    Returns
    -------
    Bound
        With the attributes `n_blocks`, `delta`, `radius` and `log_delta`.

    Raises
    ------
    ValueError
        If an argument is out of range, or `n` values cannot give that confidence.
    """
    if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
        raise ValueError(f"n must be a positive integer, not {n!r}")
    if not 0 < delta < 1:
        raise ValueError(f"delta must lie strictly between 0 and 1, not {delta!r}")
    if not 0 <= outlier_share < 0.5:
        raise ValueError(f"outlier_share must be at least 0 and below 0.5, not {outlier_share!r}")
    if not 0 <= sigma < math.inf:
        raise ValueError(f"sigma must be finite and not negative, not {sigma!r}")

    asked = -math.log(delta)
    if subgaussian:
        n_blocks, level, radius = _subgaussian(int(n), asked, outlier_share)
    elif outlier_share:
        n_blocks, level, radius = _finite_variance(int(n), asked, outlier_share)
    else:
        n_blocks, level, radius = _without_outliers(int(n), asked)
    return Bound(n_blocks, delta if level == asked else math.exp(-level), sigma * radius, -level)


# Each case maps level = ln(1 / delta) to the blocks, the level used, and the radius for sigma = 1.


def _without_outliers(n: int, level: float) -> tuple[int, float, float]:
    """Devroye, Lerasle, Lugosi and Oliveira (2016)."""
    _check_reachable(n, level, 2 * n / 9 - 1)
    return math.ceil(4.5 * level), level, 3 * math.sqrt(6 * (1 + level) / n)


def _finite_variance(n: int, level: float, share: float) -> tuple[int, float, float]:
    """Laforgue, Staerman and Clémençon (2021), for a finite variance."""
    beta = 2 * (5 - 2 * share) / (1 - 2 * share)
    _check_reachable(n, level, n / beta)
    level = max(level, n * _alpha(share) / beta)
    constant = 12 * math.sqrt(5 * math.e) / (1 - 2 * share) ** 1.5
    return min(math.ceil(beta * level), n), level, constant * math.sqrt((1 + level) / n)


def _subgaussian(n: int, level: float, share: float) -> tuple[int, float, float]:
    """The same authors, for sub-Gaussian values. Without outliers it is the plain mean."""
    level = max(level, 4 * n * _alpha(share))
    radius = 4 * math.sqrt(5 / (1 - 2 * share) * level / n)
    return max(math.ceil(_alpha(share) * n), 1), level, radius


def _alpha(share: float) -> float:
    """Blocks per value: above twice the share of outliers, and below 1."""
    return share * (2.5 - share)


def _check_reachable(n: int, level: float, highest: float) -> None:
    if level > highest:
        advice = f"above {math.exp(-highest):.3g}" if highest > 0 else "more values"
        raise ValueError(
            f"n={n} is too small for delta={math.exp(-level):.3g}: the bound needs "
            f"{'a delta ' if highest > 0 else ''}{advice}"
        )
