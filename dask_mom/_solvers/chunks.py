"""Which chunks the median chunk rejects."""

from __future__ import annotations

import numpy as np

from dask_mom._schema.scaling import NORMAL_MAD

_FAR = 6.0
_FEWEST = 3


def rejected(scores: np.ndarray, counts: np.ndarray) -> list[int]:
    """The chunks that are far from the median chunk, judged by the spread between chunks.

    `scores`, of shape (n_chunks, m), holds each chunk's mean of m statistics that are bounded by
    about 1, and `counts` its rows.
    """
    if len(counts) < _FEWEST:
        return []
    gaps = np.abs(scores - np.median(scores, axis=0))
    spread = np.maximum(np.median(gaps, axis=0) / NORMAL_MAD, 0.25 / np.sqrt(counts)[:, None])
    return np.flatnonzero((gaps > _FAR * spread).any(axis=1)).tolist()
