"""The scan as a reduction: what one chunk contributes, and how two contributions combine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from dask_mom._schema.chunk import Chunk, Layout
from dask_mom._schema.draw import Drawn, Sampling
from dask_mom._schema.missing import usable
from dask_mom._schema.tally import Tally, count, counted_rows

_MAX_RUNS = 64  # thinning copies the rows, so it waits until runs or rows have piled up


class Observer(Protocol):
    """A second reduction that shares the scan's read. It sees every row, usable or not."""

    def visit(self, chunk: Chunk, place: tuple[int, int]) -> Any: ...

    def combine(self, left: Any, right: Any) -> Any: ...


class Sieve(Protocol):
    """Does a fit's work during the scan, so that only a few of the usable rows need be kept."""

    def sift(self, chunk: Chunk, part: int) -> tuple[np.ndarray, Any]:
        """The places of the rows to keep, and what is gathered of them all."""

    def combine(self, left: Any, right: Any) -> Any: ...


@dataclass(frozen=True)
class Piece:
    """A chunk that has usable rows."""

    part: int
    piece: int
    n_rows: int
    source: str
    n_kept: int  # all of them, or those that a sieve left


@dataclass(frozen=True)
class Survey:
    tally: Tally
    pieces: list[Piece]
    drawn: list[Drawn]
    settled: int  # how many of the drawn rows thinning would probably keep
    observed: Any = None
    summed: Any = None


@dataclass(frozen=True)
class Surveyor:
    layout: Layout
    sampling: Sampling
    seed: int
    gaps: bool = False  # whether rows that lack features are usable
    keys: bool = False  # whether a string column may have any number of levels
    observer: Observer | None = None
    sieve: Sieve | None = None

    def visit(
        self, chunk: Chunk, place: tuple[int, int], earlier: Sequence[Survey] = ()
    ) -> tuple[Chunk, Survey]:
        """The rows to keep, and the chunk's survey. The `earlier` counts of other chunks spare
        drawing rows only to thin them: by its own, a chunk finds each of many levels rare."""
        rows, tally = count(chunk, self.layout, self.sampling.usual, self.gaps)
        known = tally = self._within_limits(tally)
        if earlier:
            known = self._within_limits(max(earlier, key=lambda s: s.tally.n_rows).tally + tally)
        drawn = self.sampling.draw(rows, known, self.seed, *place)
        observed = self.observer and self.observer.visit(chunk, place)
        kept, summed = self._sifted(rows, place[0])
        pieces = [Piece(*place, len(rows), chunk.source, len(kept))] if len(rows) else []
        return kept, Survey(tally, pieces, [drawn], len(drawn), observed, summed)

    def select(self, chunk: Chunk, part: int) -> Chunk:
        """The rows that `visit` keeps."""
        return self._sifted(counted_rows(chunk, usable(chunk, gaps=self.gaps)), part)[0]

    def keep(self, chunk: Chunk, place: tuple[int, int], _: object) -> tuple[Chunk, None]:
        """A visit with no survey."""
        return self.select(chunk, place[0]), None

    def measure(self, chunk: Chunk, place: tuple[int, int]) -> Survey:
        return self.visit(chunk, place)[1]

    def combine(self, left: Survey, right: Survey) -> Survey:
        tally = self._within_limits(left.tally + right.tally)
        drawn, settled = left.drawn + right.drawn, max(left.settled, right.settled)
        allowance = 1.5 * max(settled, self.sampling.size(drawn[0].chunk) / 2)
        if len(drawn) > _MAX_RUNS or sum(map(len, drawn)) > allowance:
            drawn = [self.sampling.thin(drawn, tally)]
            settled = len(drawn[0])
        observed = self.observer and self.observer.combine(left.observed, right.observed)
        summed = self.sieve and self.sieve.combine(left.summed, right.summed)
        return Survey(tally, left.pieces + right.pieces, drawn, settled, observed, summed)

    def _sifted(self, rows: Chunk, part: int) -> tuple[Chunk, Any]:
        if self.sieve is None:
            return rows, None
        rest, summed = self.sieve.sift(rows, part)
        return rows.take(rest), summed

    def _within_limits(self, tally: Tally) -> Tally:
        tally = tally.without_crowded() if self.keys else tally
        tally.check_limits(self.layout)
        return tally
