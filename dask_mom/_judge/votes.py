"""Files and stored chunks as MOM blocks: which of them the median one outvotes.

A file in another currency has no row that is wrong by itself. But its mean residual is far from the
median file's. Real files differ too, so the measure is the spread between files.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dask_mom._families.base import NORMAL_MAD
from dask_mom._judge.causes import Code
from dask_mom._judge.cells import Cells
from dask_mom._judge.classes import Classes
from dask_mom._judge.judge import Judge
from dask_mom._judge.tails import CORE, FEWEST, MOST
from dask_mom._schema.rows import Rows

_PARTS = 4  # of a block, in the order of its rows
_BOUND = 8.0  # deviations: no row has a larger say
_FAR = 5.0  # times the spread between blocks
_LEAST = 0.3  # deviations of a row's residual: a smaller shift is not worth a file


@np.errstate(all="ignore")
def voted_on(judge: Judge, rows: Rows, usual_target: float) -> tuple[np.ndarray, np.ndarray]:
    """The lines that blocks vote on: those of the target, and those of single features.

    The last of the target's tells where it has its commonest value.
    """
    cells = _without_codes(judge, rows)
    found = [residuals(judge, cells)]
    if len(rows.raw.slots):  # a level that lies within a file takes in the file's shift
        unknown = {
            cells.target + 2 + j: np.ones(len(rows), bool) for j in range(len(rows.raw.slots))
        }
        slots = np.full_like(cells.rows.slots, -1)
        plain = Cells(replace(cells.rows, slots=slots), {**cells.blank, **unknown})
        found.append(residuals(judge, plain)[:1])
    columns = np.zeros(0, np.intp) if judge.features is None else judge.features.predictors.columns
    found.append(cells.rows.target[None] == usual_target)
    return np.vstack(found), judge.scale[columns].scores(cells.numbers(columns))


def voted_on_again(judge: Judge, known: list[np.ndarray], rows: Rows) -> tuple[np.ndarray]:
    """The target's residuals, in the rows whose levels are all among the `known` ones."""
    found = residuals(judge, _without_codes(judge, rows))
    for feature, levels in enumerate(known):
        found[:, ~levels[rows.raw.level_numbers(feature)]] = np.nan
    return (found,)


def _without_codes(judge: Judge, rows: Rows) -> Cells:
    cells = Cells.of(rows, judge.schema)
    for cause in judge.causes:
        if isinstance(cause, Code) and not cause.is_doubtful:
            cells = cells.without(cause.column, cause.cells(cells))
    return cells.filled()


@np.errstate(all="ignore")
def residuals(judge: Judge, cells: Cells) -> np.ndarray:
    """The target's, in deviations: as they are, which shows a shift; and signed by the side of the
    prediction, which shows another slope."""
    if isinstance(law := judge.target, Classes):
        return law.residuals(cells)
    if law is None:
        return np.full((1, len(cells)), np.nan)
    (mean, deviation), middle = law.expect(cells), judge.scale[law.columns].values(np.zeros((1, 1)))
    found = (law.response.scores(cells.numbers(law.columns)) - mean) / deviation
    return np.vstack([found, found * np.sign(mean - law.response.scores(middle))])


def ballots(residuals: np.ndarray, blocks: np.ndarray, places: np.ndarray, n: int) -> np.ndarray:
    """For each of `n` blocks and each of its parts, the count and the sum of each of the m lines of
    `residuals`: shape (n, parts, 2, m). `places` runs from 0 to 1 within a block."""
    parts = blocks * _PARTS + np.minimum(places * _PARTS, _PARTS - 1).astype(np.intp)
    there, bounded = ~np.isnan(residuals), np.nan_to_num(residuals).clip(-_BOUND, _BOUND)
    sums = [[np.bincount(parts, line, n * _PARTS) for line in own] for own in (there, bounded)]
    return np.reshape(sums, (2, len(residuals), n, _PARTS)).transpose(2, 3, 0, 1)


def suspects(of_target: np.ndarray, of_features: np.ndarray) -> np.ndarray:
    """A mask of the blocks that lose a vote, from their `ballots`. A block that differs in several
    features holds other rows, and not wrong ones."""
    n_features = _losses(of_features).sum(axis=0)
    lost = (_losses(of_target[..., :-1]).any(axis=0) | (n_features == 1)) & (n_features <= 1)
    sizes, n_usual = of_target[..., -1].sum(axis=1).T
    # Where a third of the blocks have one target throughout, the table is sorted by it.
    is_sorted = np.mean(n_usual == sizes) > 1 / CORE
    return lost & (sizes @ lost < MOST * sizes.sum() and not is_sorted)


def confirmed(suspected: np.ndarray, cast: np.ndarray) -> np.ndarray:
    """The suspects whose targets are far under a judge that has learnt without them, and any
    other blocks with the same shift."""
    counts, sums = np.moveaxis(cast.sum(axis=1), 1, 0)
    means, voters = sums / np.maximum(counts, 1), ~suspected & (counts[:, 0] >= FEWEST)
    if not voters.any():
        return suspected & False
    offsets = means - np.median(means[voters], axis=0)
    spread = np.median(np.abs(offsets[voters]), axis=0) / NORMAL_MAD
    sizes = np.abs(offsets) / np.maximum(spread, 1 / np.sqrt(counts + 1e-9))
    far = (sizes > CORE) & (np.abs(offsets) > _LEAST / 2) & suspected[:, None]
    if not far.any():
        return suspected & False
    # A fault that one file has shown takes less to show in another.
    line = far.sum(axis=0).argmax()
    alike = offsets[:, line] / np.median(offsets[far[:, line], line]) > 1 / 2
    lost = far.any(axis=1) | (alike & (sizes[:, line] > np.where(suspected, CORE / 2, _FAR - 1)))
    return np.asarray(
        lost if counts[lost, 0].sum() < MOST * counts[:, 0].sum() else far.any(axis=1)
    )


def _losses(cast: np.ndarray) -> np.ndarray:
    """For each line, a mask of the blocks that the median block outvotes."""
    lost = np.zeros((cast.shape[3], len(cast)), dtype=bool)
    for line, (counts, sums) in enumerate(np.moveaxis(cast, (3, 2), (0, 1))):
        voters = np.flatnonzero(counts.sum(axis=1) >= FEWEST)
        if len(voters) >= _PARTS:
            lost[line, voters] = _outvoted(counts[voters], sums[voters])
    return lost


def _outvoted(counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
    sizes = counts.sum(axis=1)
    means = sums.sum(axis=1) / sizes
    offsets = means - np.median(means)
    spread = np.maximum(np.median(np.abs(offsets)) / NORMAL_MAD, 1 / np.sqrt(sizes))
    lost = np.zeros(len(means), dtype=bool)
    for side in (1, -1):
        own = side * offsets
        parts = side * (sums / np.maximum(counts, 1) - np.median(means))
        far = own > np.maximum(_FAR * spread, _LEAST)
        # The far blocks must be cut off from the others, or they are the end of a wide range.
        top = np.sort(own[far])[::-1]
        below = np.append(top[1:], np.max((own - spread)[~far], initial=0.0))
        if len(cuts := np.flatnonzero(top > 2 * below[: len(top)])):
            lost |= _abrupt(far & (own >= top[cuts[-1]]), own, parts, CORE / np.sqrt(counts + 0.1))
    return lost


def _abrupt(
    far: np.ndarray, offsets: np.ndarray, parts: np.ndarray, errors: np.ndarray
) -> np.ndarray:
    """The runs of far blocks that start and end with their files.

    In a sorted or grouped table the shift grows, or begins and ends within a file.
    """
    places, lost = np.flatnonzero(far), np.zeros_like(far)
    for run in np.split(places, np.flatnonzero(np.diff(places) > 1) + 1):
        first, last, shift = run[0], run[-1], offsets[run].mean()
        ends = [(first, 0), (last, -1)]
        beside = [(first - 1, -1)] * int(first > 0) + [(last + 1, 0)] * int(last + 1 < len(far))
        inside = all(parts[at] > min(2 * shift / 3, shift - errors[at]) for at in ends)
        outside = all(
            parts[at] < max(shift / 2, errors[at] * 0.7)
            and offsets[at[0]] < max(shift / CORE, errors[at] / CORE)
            for at in beside
        )
        lost[run] = inside and outside
    return lost
