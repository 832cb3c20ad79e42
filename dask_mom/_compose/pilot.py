"""What lets the scan of a large table do the fit's work too: a rough fit to a few of its parts, or
the blocks that MOM rounds are going to need."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

import numpy as np

from dask_mom._compose.fit import Settings, judge_table
from dask_mom._engine.scanned import ScannedTable
from dask_mom._errors import DataError
from dask_mom._fit.problem import Problem
from dask_mom._fit.refit import TOLERANCE, refit
from dask_mom._fit.sieve import Pilot, Sieve, chance_error
from dask_mom._fit.weighting import Weighting
from dask_mom._io.source import Source
from dask_mom._io.storage import OVERSIZE, chunk_rows
from dask_mom._mom.excerpt import BlockSieve
from dask_mom._optimize.objective import Terms
from dask_mom._optimize.quadratic import pseudo_inverse
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.draw import MAX_ROWS
from dask_mom._schema.rows import Rows

#: A smaller table is quicker to keep whole. The cluster has no say, so that it changes no result.
MIN_VALUES = 2**28
_MIN_PARTS, _LARGEST_SHARE = 4, 1 / 8
#: Past these, summing the Hessian costs more than keeping the table.
_MAX_NUMERIC, _MAX_WIDTH = 128, 512
_TOLERANCE = 1.0  # of the pilot's own standard errors


def fit_pilot(
    source: Source,
    settings: Settings,
    scan: Callable[..., AbstractContextManager[ScannedTable]],
) -> tuple[Pilot | None, float]:
    """None where one read would not serve; and the passes that it took, in parts of the table."""
    family = settings.family
    classical = (
        family.convex and family.stages(1.0, 1.0) == [family] and settings.estimand != "bulk"
    )
    plain = classical and settings.rounds is None and settings.alpha is not None
    if not plain or (parts := _spread_parts(source)) is None:
        return None, 0.0
    assert source.n_rows
    share = (parts.n_rows or 0) / source.n_rows
    try:
        with scan(parts, observer=None) as table:
            return _fit(table, settings, source.n_rows), table.n_passes * share
    except DataError:  # the whole table may be fine, and if not, its own scan words the error
        return None, share


def plan_blocks(source: Source, settings: Settings) -> BlockSieve | None:
    """For unrefined rounds on a table whose every part is one chunk, and which keeps its rows."""
    rounds, sizes, n_features = settings.rounds, np.array(source.sizes), len(source.layout.features)
    if rounds is None or settings.refine or settings.alpha is None or not _is_large(source):
        return None
    if source.layout.weights is not None or not sizes.all():
        return None
    if sizes.max() > OVERSIZE * chunk_rows(source.layout.row_size):
        return None
    return BlockSieve.of(sizes, n_features, rounds, settings.seed)


def _is_large(source: Source) -> bool:
    """Only stored tables have parts that are cheap to read on their own, and counted rows."""
    is_stored = source.kind in ("table", "zarr") and source.sizes is not None
    return is_stored and (source.n_rows or 0) * source.layout.row_size >= MIN_VALUES


def _spread_parts(source: Source) -> Source | None:
    """From the first part to the last. A pilot that grows with the root of the table leaves the
    same error at any size."""
    n_parts, n_rows = len(source.parts), source.n_rows or 0
    if source.sizes is None or not _is_large(source) or len(source.layout.numeric) > _MAX_NUMERIC:
        return None
    count = max(_MIN_PARTS, int(np.sqrt(n_parts) / 2), -(-MAX_ROWS * n_parts // n_rows))
    chosen = np.unique(np.linspace(0, n_parts - 1, count).round().astype(int))
    sizes = [source.sizes[i] for i in chosen]
    if sum(sizes) > _LARGEST_SHARE * n_rows:
        return None
    parts: list = [source.parts[i] for i in chosen]
    return replace(source, parts=parts, sizes=sizes, n_rows=sum(sizes), largest=None)


def _fit(table: ScannedTable, settings: Settings, n_rows: int) -> Pilot | None:
    schema, sample = table.schema, table.sample
    simple = schema.n_outputs == 1 and schema.class_weights is None and schema.width <= _MAX_WIDTH
    if not (simple and is_dense(sample.rows.numeric)) or len(schema.classes or ()) == 1:
        return None
    data, sample, reference, *_ = judge_table(table, sample, settings)
    problem = settings.problem(data, sample, reference, settings.alpha or 0.0)
    fit = refit(replace(problem, tol=_TOLERANCE, max_iter=None))
    if fit.weighting is None or fit.weighting.family != settings.family or not fit.converged:
        return None
    if _foreseen_error(problem, fit.weighting, fit.theta, n_rows) > (settings.tol or TOLERANCE):
        return None
    assert sample.raw is not None
    sieve = Sieve.of(settings.family, reference, fit.theta, sample.rows)
    return Pilot(sieve, sample.raw)


def _foreseen_error(
    problem: Problem, weighting: Weighting, theta: np.ndarray, n_rows: int
) -> float:
    """That of one read, if the table's fit is as far from the pilot's as its chunks suggest."""
    gradients = np.array(problem.data.reduce(partial(_gradient, weighting, theta), stage="refine"))
    terms = Terms.of(weighting, theta, problem.on_table(weighting, 0.0).sample)
    pulls = pseudo_inverse(terms.hessian()) @ (gradients - gradients.mean(axis=0)).T
    distance = np.linalg.norm(terms.rows.dot(pulls), axis=1)
    rows = replace(terms.rows, weights=terms.weights * n_rows / problem.sample.n_rows)
    return chance_error(weighting.family, rows, terms.eta, terms.eta + distance)


def _gradient(weighting: Weighting, theta: np.ndarray, rows: Rows) -> list[np.ndarray]:
    return [weighting.sums(theta, False, rows).gradient]
