"""What the other cells of a row say of its gaps, under a normal law of the scores.

A column's close partner may be missing. Taking the partner for an ordinary value would blur the
relation, although a third column tells it nearly as well.
"""

from __future__ import annotations

import numpy as np

_MOST_GAPS = 4  # in a row; with more, each counts as an ordinary value


def given_gaps(
    precision: np.ndarray, z: np.ndarray, gaps: np.ndarray, slopes: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What to add to the mean and to the variance of each of k predictions that took every gap for
    an ordinary value. Each has shape (k, n).

    `z` and the mask `gaps` have shape (m, n), and `z` is 0 in a gap. `slopes` has shape (k, m).
    `own` gives each prediction's own line of `z`, which must not speak for the gaps; or -1.
    """
    mean, variance = np.zeros((2, len(slopes), z.shape[1]))
    counts, is_line = gaps.sum(axis=0), own >= 0
    for count in range(1, _MOST_GAPS + 1):
        if not len(rows := np.flatnonzero(counts == count)):
            continue
        places = np.nonzero(gaps[:, rows].T)[1].reshape(len(rows), count)
        covariance = np.linalg.inv(precision[places[:, :, None], places[:, None, :]])
        pulls = z[:, rows].T @ precision
        filled = -(covariance @ np.take_along_axis(pulls, places, axis=1)[:, :, None])
        weights, links = slopes.T[places], precision[:, own][places] * is_line  # (rows, count, k)
        # Take back what the prediction's own cell has said of the gaps.
        said = -covariance @ links
        left = np.maximum(np.diag(precision)[own] + np.sum(links * said, axis=1), 1e-9)
        surprise = (pulls[:, own] + np.sum(links * filled, axis=1)) / left
        through = np.sum(weights * said, axis=1) * ~gaps[own][:, rows].T
        mean[:, rows] = (np.sum(weights * filled, axis=1) - through * surprise).T
        spread = np.sum(weights * (covariance @ weights - weights), axis=1)
        variance[:, rows] = (spread + through**2 / left).T
    return mean, variance
