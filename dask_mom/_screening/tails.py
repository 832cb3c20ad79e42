"""The automatic threshold: where the noise's own tail ends and gross errors begin."""

import numpy as np

#: Robust deviations that Gaussian noise exceeds in 7 rows of a million.
GAUSSIAN_LIMIT = 4.5
_TAIL_RATE = 1e-4  # the share of clean rows that a heavier tail may put beyond its limit, per side
_EDGES = np.linspace(0.0, 5.0, 21)  # the shoulder, from which the tail is extrapolated
_DEGREES = np.array([1000, 30, 15, 10, 7, 5.5, 4.5, 3.7, 3, 2.5, 2.1, 1.7, 1.4])  # lightest first
_WIDTHS = np.geomspace(0.4, 2.5, 40)
_FLOORS = np.array([1e-5, 0.003, 0.01, 0.02, 0.04, 0.07, 0.12, 0.2])  # bad rows' share in there
_EVIDENCE = 2.0  # the log-likelihood that a heavier tail must gain
_MODEL_ERROR = 5.0  # the factor by which an extrapolated count may be too low
_MIN_EXCESS = 10


def tail_limit(sizes: np.ndarray, n_rows: int) -> float:
    """The limit for one side's residuals, given as positive `sizes`, out of `n_rows` on both.

    A Student tail is fitted to the shoulder alone, on top of a flat floor that stands for bad rows.
    Gross errors so have no say in it, however many they are.
    """
    from scipy.special import stdtr, stdtrit

    counts = np.histogram(sizes, _EDGES)[0]
    if not counts.any():
        return GAUSSIAN_LIMIT
    degrees, width, floor = _fit_shoulder(counts)
    inside = stdtr(degrees, _EDGES[-1] / width) - 0.5
    mass = counts.sum() * (1 - floor) / inside  # rows under the whole curve, mirror image included
    limit = -width * stdtrit(degrees, min(_TAIL_RATE * n_rows / mass, 0.5))
    if limit <= GAUSSIAN_LIMIT:
        return GAUSSIAN_LIMIT
    cuts = np.geomspace(GAUSSIAN_LIMIT, limit, 30)
    return best_cut(cuts, sizes, mass * stdtr(degrees, -cuts / width))


def best_cut(cuts: np.ndarray, scores: np.ndarray, expected: np.ndarray) -> float:
    """The last of the ascending `cuts`, unless a lower one adds rows that are mostly bad.

    `expected` is the number of clean rows beyond each cut.
    """
    observed = len(scores) - np.searchsorted(np.sort(scores), cuts, side="right")
    excess = observed - _MODEL_ERROR * expected
    best = int(np.argmax(excess))
    return float(cuts[best if excess[best] - excess[-1] >= _MIN_EXCESS else -1])


def _fit_shoulder(counts: np.ndarray) -> tuple[float, float, float]:
    """Degrees of freedom, width and floor: the lightest tail that explains `counts` about best."""
    middles = (_EDGES[1:] + _EDGES[:-1]) / 2
    degrees = _DEGREES[:, None, None]
    shapes = (1 + (middles / _WIDTHS[:, None]) ** 2 / degrees) ** (-(degrees + 1) / 2)
    shapes /= shapes.sum(axis=-1, keepdims=True)
    floors = _FLOORS[:, None]
    likelihood = np.log((1 - floors) * shapes[:, :, None] + floors / len(middles)) @ counts
    by_degrees = likelihood.max(axis=(1, 2))
    chosen = int(np.argmax(by_degrees >= by_degrees.max() - _EVIDENCE))
    width, floor = np.unravel_index(likelihood[chosen].argmax(), likelihood.shape[1:])
    return float(_DEGREES[chosen]), float(_WIDTHS[width]), float(_FLOORS[floor])
