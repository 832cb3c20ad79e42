"""The scan's exact counts over a run of chunks."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from dask_mom._errors import DataError
from dask_mom._schema.census import Census
from dask_mom._schema.chunk import Chunk, Coded, Label, Layout, is_dense
from dask_mom._schema.limits import MAX_CLASSES, MAX_LEVELS
from dask_mom._schema.missing import count_gaps, count_missing, usable


@dataclass(frozen=True)
class Tally:
    """Counts over the usable rows, but for `n_dropped` and `missing`."""

    n_rows: int
    n_dropped: int
    missing: Counter[str]
    unusual: np.ndarray  # (p,) values other than the column's usual one, gaps included
    first: np.ndarray  # (p,) the column's first value; NaN if it has gaps alone
    varied: np.ndarray  # (p,) whether any value differs from it
    levels: tuple[Counter[Label], ...]
    classes: Counter[Label]
    class_totals: Counter[Label]  # sums of sample weights
    nonzero_targets: int
    total_weight: float
    gaps: Counter[str] = field(default_factory=Counter)  # per feature, under missing="keep"
    #: The coded features that have too many levels to count. Their entries in `levels` are empty.
    crowded: tuple[int, ...] = ()

    def __add__(self, other: Tally) -> Tally:
        mine, theirs = (~np.isnan(each.first) & (each.n_rows > 0) for each in (self, other))
        crowded = tuple(sorted({*self.crowded, *other.crowded}))
        pairs = enumerate(zip(self.levels, other.levels, strict=True))
        return Tally(
            self.n_rows + other.n_rows,
            self.n_dropped + other.n_dropped,
            self.missing + other.missing,
            self.unusual + other.unusual,
            np.where(mine, self.first, other.first),
            self.varied | other.varied | (mine & theirs & (self.first != other.first)),
            tuple(Counter() if j in crowded else a + b for j, (a, b) in pairs),
            self.classes + other.classes,
            self.class_totals + other.class_totals,
            self.nonzero_targets + other.nonzero_targets,
            self.total_weight + other.total_weight,
            self.gaps + other.gaps,
            crowded,
        )

    def without_crowded(self) -> Tally:
        """With the counts given up for each feature that has more levels than the limit."""
        over = {j for j, levels in enumerate(self.levels) if len(levels) > MAX_LEVELS}
        levels = tuple(Counter() if j in over else each for j, each in enumerate(self.levels))
        return replace(self, levels=levels, crowded=tuple(sorted({*self.crowded, *over})))

    def check_limits(self, layout: Layout) -> None:
        for name, levels in zip(layout.coded, self.levels, strict=True):
            if len(levels) > MAX_LEVELS:
                raise DataError(
                    f"Column {name!r} has more than {MAX_LEVELS:,} different values, the limit for "
                    "a string column. If it is an ID or free text, leave it out of the features."
                )
        if len(self.classes) > MAX_CLASSES:
            raise DataError(
                f"Unknown label type: the target has more than {MAX_CLASSES:,} different values, "
                "the limit for classes. If it is continuous, fit a regression."
            )


def counted_rows(chunk: Chunk, present: np.ndarray) -> Chunk:
    """The rows that a fit uses: those that are `present` and whose weight is not zero."""
    if chunk.weights is not None:
        if (chunk.weights[present] < 0).any():
            raise DataError(f"sample_weight has negative values in {chunk.source or 'the data'}.")
        present = present & (chunk.weights > 0)
    return chunk if present.all() else chunk.take(np.flatnonzero(present))


def count(
    chunk: Chunk, layout: Layout, usual: np.ndarray, gaps: bool = False
) -> tuple[Chunk, Tally]:
    """The chunk's usable rows and their tally. A chunk with no missing value is read once.

    With `gaps`, a row that lacks only features is usable, and stays as it is.
    """
    present = usable(chunk, gaps=gaps)
    kept = counted_rows(chunk, present)
    unusual, varied, first = _count_columns(kept, usual)
    target = kept.target
    tally = Tally(
        n_rows=len(kept),
        n_dropped=0,
        missing=Counter(),
        unusual=unusual,
        first=first,
        varied=varied,
        levels=tuple(_count_labels(column) for column in kept.coded),
        classes=_count_labels(target),
        class_totals=_count_labels(target, kept.weights),
        nonzero_targets=int(np.count_nonzero(target)) if isinstance(target, np.ndarray) else 0,
        total_weight=float(len(kept) if kept.weights is None else kept.weights.sum()),
        gaps=count_gaps(kept, layout) if gaps else Counter(),
    )
    if not present.all():
        missing = count_missing(chunk, layout, gaps=gaps)
        tally = replace(tally, n_dropped=int((~present).sum()), missing=missing)
    return kept, tally


def _count_columns(chunk: Chunk, usual: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tally's `unusual`, `varied` and `first`."""
    x, p = chunk.numeric, len(usual)
    if not is_dense(x):
        nonzero = np.bincount(x.indices[x.data != 0], minlength=p)
        return nonzero, nonzero > 0, np.zeros(p)
    census = Census.of(x, usual) if usual.any() else chunk.census
    if census.gaps.any():
        return census.unusual, *_among_gaps(x)
    return census.unusual, census.varied, census.first


def _among_gaps(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether a column's values differ from the first one that is there, and that one."""
    there = np.isfinite(x)
    first = np.where(there.any(axis=0), x[there.argmax(axis=0), np.arange(x.shape[1])], np.nan)
    return (there & (x != first)).any(axis=0), first.astype(np.float64)


def _count_labels(column: object, weights: np.ndarray | None = None) -> Counter[Label]:
    if not isinstance(column, Coded):
        return Counter()
    totals = np.bincount(column.codes + 1, weights)[1:]
    return Counter({column.labels[i]: totals[i].item() for i in np.flatnonzero(totals)})
