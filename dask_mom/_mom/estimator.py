"""A fit by MOM rounds: choose the blocks, run the rounds, and judge the result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dask_mom._fit.problem import Fit, Problem
from dask_mom._mom.excerpt import largest_block, read_excerpt
from dask_mom._mom.lepski import fit_by_lepski
from dask_mom._mom.n_blocks import choose_n_blocks
from dask_mom._mom.rounds import Rounds
from dask_mom._mom.settings import RoundSettings

_ROWS_PER_COLUMN = 10  # with fewer, a robust start can fit half of the rows by chance


def run_rounds(problem: Problem, settings: RoundSettings) -> Fit:
    n_rows = int(problem.data.counts.sum())
    if not isinstance(settings.n_blocks, str) and settings.n_blocks > n_rows:
        raise ValueError(
            f"n_blocks={settings.n_blocks} is more than the {n_rows:,} rows (n_samples={n_rows})."
        )
    excerpt = None
    if settings.n_blocks == "auto":
        excerpt = read_excerpt(problem, settings) if largest_block(problem, settings) else None
        settings = replace(settings, n_blocks=choose_n_blocks(problem, settings, excerpt))
    if settings.n_blocks == "lepski":
        fit = fit_by_lepski(problem, settings)
    else:
        fit = Rounds(problem, settings, excerpt).fit()
    if settings.n_blocks == 1:  # the classical fit, as asked
        return fit
    return replace(fit, warnings=(*fit.warnings, *_warnings(problem, fit)))


def _warnings(problem: Problem, fit: Fit) -> Iterator[str]:
    """Rounds converge just as well when the median block is of no use."""
    sample, size = problem.sample, problem.data.counts.sum() / (fit.n_blocks or 1)
    least = 1.0 - 0.5 ** (1 / size)  # the share of the rows that half of the blocks lack
    if problem.family.rarest_share(sample.rows.target, sample.expansion) < least:
        yield (
            f"Most blocks of about {size:.0f} rows hold the commonest class or target alone, so "
            "the median block ignores the others. Use fewer blocks, or refine=True."
        )
    elif fit.converged and _is_beaten(problem, fit.theta):
        yield (
            f"The MOM rounds ended far from a robust fit of a sample, so most of their "
            f"{fit.n_blocks:,} blocks probably hold bad rows, or are not alike. Use more "
            "blocks, shuffle them, or use refine=True."
        )
    schema, rare = sample.rows.schema, []
    for feature, (name, labels) in enumerate(zip(schema.layout.coded, schema.levels, strict=True)):
        shares = np.bincount(sample.rows.level_numbers(feature), sample.expansion) / sample.n_rows
        rare += [
            (shares[i], name, labels[i]) for i in np.flatnonzero((shares > 0) & (shares < least))
        ]
    if rare:
        share, name, label = min(rare)
        others = f", as it does {len(rare) - 1:,} other levels" * (len(rare) > 1)
        yield (
            f"The level {label!r} of {name!r} is in {100 * share:.2g}% of the rows, so a typical "
            f"block of about {size:.0f} rows lacks it{others}. The rounds may never learn its "
            "effect. Use fewer blocks, or refine=True."
        )


def _is_beaten(problem: Problem, theta: np.ndarray) -> bool:
    """Whether the reference fits the bulk of the sample far better than `theta` does."""
    rows, models = problem.sample.uniform(), (theta, problem.reference.theta)
    return len(rows) >= _ROWS_PER_COLUMN * rows.schema.width and problem.family.loses(
        rows.target, [rows.predict(m) for m in models], [problem.penalty.value(m) for m in models]
    )
