"""The one model of tails: how far good values go, and where errors begin.

The usual laws, from the normal to Student's and Pareto's, are log-concave in the logarithm of the
distance from their centre: their tails thin out at least as fast as any power that fits further
in. A tail is followed outwards for as long as that holds. It comes out narrow for Gaussian values
and wide for heavy ones, and ends at a gap, or where far more values lie than it allows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

#: Robust deviations within which no value is in doubt; a normal one is beyond once in 400 times.
CORE = 3.0
#: The least and the most by which a tail goes on past its last value.
_NARROWEST, GAP = 1.5, 4.0
_RISK = 0.02  # that a table has a good value beyond a limit
_EXCESS = 10.0  # times what a tail allows; mixtures of real groups reach about half of this
_OCTAVE = 8  # bins for each doubling of the distance
_FIRST, _LAST = -2, 60  # the grid's ends, in octaves
_LINES, _TILE = 2048, 2**17  # lines and values at a time, which bounds the memory


class Tails(NamedTuple):
    limit: np.ndarray  # values beyond it are not of the tail
    last: np.ndarray  # about the farthest value within the limit


def fit_tails(
    lines: np.ndarray,
    distances: np.ndarray,
    floors: np.ndarray,
    expansion: float,
    repeats: np.ndarray | None = None,
) -> Tails:
    """The tail of each line, such as one side of a column, from its positive `distances`.

    `lines` gives each distance's line, and `repeats` how often it occurs.
    No limit is below its entry of `floors`, and each sampled
    value stands for up to `expansion` values of the table.
    """
    bins = _bin(distances)
    n_bins = int(max(bins.max(initial=0), _bin(floors).max(initial=0))) + 2
    found = [np.empty((2, 0))]
    for first in range(0, len(floors), _LINES):
        own = floors[first : first + _LINES]
        used = slice(None) if len(own) == len(floors) else lines // _LINES == first // _LINES
        places = (lines[used] - first) * n_bins + bins[used]
        counts = np.bincount(places, None if repeats is None else repeats[used], len(own) * n_bins)
        found.append(np.array(_fit(counts.reshape(len(own), n_bins), own, expansion)))
    return Tails(*np.hstack(found))


def tally(x: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, ...]:
    """The `lines`, `distances` and `repeats` of a tall matrix, with one entry for each bin. The
    first lines are the columns' sides below their centres."""
    p, n_bins = len(centre), (_LAST - _FIRST) * _OCTAVE + 1
    counts, step = np.zeros(2 * p * n_bins), max(_TILE // max(p, 1), n_bins)
    for start in range(0, len(x), step):
        gaps = (x[start : start + step] - centre) / spread
        places = _bin(np.abs(gaps)) + n_bins * np.arange(p) + n_bins * p * (gaps > 0)
        counts += np.bincount(places.ravel("K"), (gaps != 0).ravel("K"), len(counts))
    lines, bins = np.divmod(np.flatnonzero(counts), n_bins)
    return lines, _edge(bins - 0.5), counts[counts > 0]


def _bin(distances: np.ndarray) -> np.ndarray:
    octaves = np.log2(np.clip(distances, 2.0**_FIRST, 2.0**_LAST).astype(np.float32))
    return np.ceil((octaves - _FIRST) * _OCTAVE).astype(np.intp)


def _edge(bins: np.ndarray) -> np.ndarray:
    """The distance at which each of these bins ends."""
    return 2.0 ** (_FIRST + bins / _OCTAVE)


def _fit(counts: np.ndarray, floors: np.ndarray, expansion: float) -> Tails:
    """Move each limit out from its floor, for as long as the values inside promise more."""
    bins, lines = np.arange(counts.shape[1]), np.arange(len(counts))
    within, moments = counts.cumsum(axis=1), (counts * (bins - 0.5)).cumsum(axis=1)
    occupied = np.maximum.accumulate(np.where(counts > 0, bins, 0), axis=1)
    ceiling, limit = np.maximum(_valley(within, _bin(floors)), floors), floors
    while True:
        top = np.minimum(_bin(limit), bins[-1])
        last, total = _edge(occupied[lines, top]), within[lines, top]
        # Hill's (1975) estimate of the tail's index, from the root of as many values as there are.
        base = np.maximum((within <= (total - np.sqrt(total))[:, None]).sum(axis=1) - 1, 0)
        k = np.maximum(total - within[lines, base], 1)
        index = ((moments[lines, top] - moments[lines, base]) / k - base) * np.log(2) / _OCTAVE
        index = np.clip(index, 0.0, 1.0)
        reach = np.clip(_edge(base) * (k / _RISK) ** index, _NARROWEST * last, GAP * last)
        moved = np.clip(reach, limit, ceiling)
        if (moved == limit).all():
            return Tails(np.clip(reach * expansion**index, limit, ceiling), last)
        limit = moved


def _valley(within: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Where each line is thinnest before a crowd that its tail cannot explain; else infinity."""
    bins = np.arange(within.shape[1])

    def between(low: int, high: int) -> np.ndarray:
        ends = np.clip([bins + low, bins + high], 0, bins[-1])
        return within[:, ends[1]] - within[:, ends[0]]

    # Each pair of octaves gives a power that bounds the tail beyond it, taken on the high side.
    outer = (np.sqrt(between(-_OCTAVE, 0)) + 1) ** 2
    ratio = outer / (between(-2 * _OCTAVE, -_OCTAVE) + 1)
    allowed, decay = np.full(within.shape, np.inf), np.ones(len(within))
    for j in range(2 * _OCTAVE, len(bins)):
        falls = ratio[:, j] < 1
        own = np.divide(
            outer[:, j] * ratio[:, j], 1 - ratio[:, j], where=falls, out=allowed[:, j].copy()
        )
        carried = allowed[:, j - 1] * decay
        decay = np.where(own < carried, ratio[:, j] ** (1 / _OCTAVE), decay)
        allowed[:, j] = np.minimum(own, carried)
    excess = np.where(bins >= floors[:, None], within[:, -1:] - within - _EXCESS * allowed, 0.0)
    crowd = (excess >= 0.95 * excess.max(axis=1, keepdims=True))[:, ::-1].argmax(axis=1)
    search = (bins >= floors[:, None]) & (bins <= bins[-1] - crowd[:, None])
    density = np.where(search, between(-_OCTAVE // 4, _OCTAVE // 4), np.inf)
    least = density.min(axis=1, keepdims=True)
    # Errors that fill the valley go on beneath the tail, up to where they are half of the values.
    middle = ((density == least) * bins).sum(axis=1) // (density == least).sum(axis=1)
    middle = np.where(least[:, 0] > 0, (density <= 2 * least).argmax(axis=1), middle)
    return np.where(excess.max(axis=1) > 3, _edge(middle), np.inf)
