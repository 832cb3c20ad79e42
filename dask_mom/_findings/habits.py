"""What a history of files shows to be usual in its columns, though its pooled rows would not."""

from __future__ import annotations

import numpy as np

from dask_mom._findings.baseline import Baseline
from dask_mom._findings.forecast import drifts
from dask_mom._findings.quantiles import MIN_FILES, TRIM, median
from dask_mom._findings.statistics import MAX_NUMERIC
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.sample import Sample

_ROWS = 4096  # of the sample
#: The share of the rows that must repeat their member's last value, which leaves room for errors.
_FIXED = 0.97


def drifting(baseline: Baseline) -> list[str]:
    """The columns whose level moves with time, as with seasons."""
    centres = zip(baseline.columns, baseline.centre.T, strict=True)
    return [name for name, own in centres if baseline.by_file and drifts(own)]


def retired(baseline: Baseline) -> list[str]:
    """The columns that varied once, and hold little but one value in most of the recent files."""
    shares = zip(baseline.columns, baseline.stuck.T, strict=True)
    return [
        name
        for name, own in shares
        if baseline.by_file and len(own) > MIN_FILES and median(own[-MIN_FILES:]) > 1 - TRIM
        if (own < 0.5).any()
    ]


def attributes(baseline: Baseline, sample: Sample) -> dict[str, tuple[float, float]]:
    """The numeric columns that describe a member of every file, such as a state's code.

    Each comes with the range of the members' values. However odd one is, it is usual.
    """
    raw, layout, found = sample.raw, sample.rows.schema.layout, {}
    if raw is None or not (baseline.by_file and baseline.n_files >= MIN_FILES):
        return {}
    rows = np.arange(min(sample.n_uniform, _ROWS))
    for column in raw.coded if is_dense(raw.numeric) else ():
        order = rows[np.argsort(column.codes[rows], kind="stable")]
        codes, values = column.codes[order], raw.numeric[order, :MAX_NUMERIC]
        follows = (codes[1:] == codes[:-1]) & (codes[1:] >= 0)
        if follows.mean() < 1 - 1 / MIN_FILES:
            continue
        pairs = np.isfinite(values[1:] + values[:-1]) & follows[:, None]
        same = pairs & (values[1:] == values[:-1])
        for j in np.flatnonzero(same.sum(axis=0) > _FIXED * pairs.sum(axis=0)):
            own, counts = np.unique(values[1:, j][same[:, j]], return_counts=True)
            if counts.max() < counts.sum() / 2:  # else it is only a column that seldom varies
                found[layout.numeric[j]] = float(own[0]), float(own[-1])
    return found
