"""Quantiles over the history's files, of which some may be bad."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

#: A week of daily files. With fewer, how much files differ is not known.
MIN_FILES = 7
#: The share of the history's files that may be bad on either side of any one statistic.
TRIM = 0.1


def quantiles(values: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """Along the first axis, of the values other than NaN; NaN if there are none.

    Each is one of the values, chosen so that even among few files the worst has no say.
    """
    if not len(values):
        return np.full((len(shares), *values.shape[1:]), np.nan)
    ordered = np.sort(values, axis=0)
    last = np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0)
    places = np.rint(np.multiply.outer(shares, last)).astype(np.intp)
    return np.take_along_axis(ordered, places, axis=0)


def median(values: np.ndarray) -> float:
    return float(quantiles(values, [0.5])[0])


def n_known(values: np.ndarray) -> int:
    return int(np.count_nonzero(~np.isnan(values)))
