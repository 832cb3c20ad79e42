"""The scan as a reduction: what one chunk contributes, and how two contributions combine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

from dask_mom._schema.chunk import Chunk, Layout
from dask_mom._schema.draw import Drawn, Sampling
from dask_mom._schema.tally import Tally, count

_MAX_RUNS = 64  # thinning copies the rows, so it waits until runs or rows have piled up


class Observer(Protocol):
    """A second reduction that shares the scan's read. It sees every row, usable or not."""

    def visit(self, chunk: Chunk, place: tuple[int, int]) -> Any: ...

    def combine(self, left: Any, right: Any) -> Any: ...


@dataclass(frozen=True)
class Piece:
    """A chunk that has usable rows."""

    part: int
    piece: int
    n_rows: int
    source: str


@dataclass(frozen=True)
class Survey:
    tally: Tally
    pieces: list[Piece]
    drawn: list[Drawn]
    settled: int  # how many of the drawn rows thinning would probably keep
    observed: Any = None


@dataclass(frozen=True)
class Surveyor:
    layout: Layout
    sampling: Sampling
    seed: int
    gaps: bool = False  # whether rows that lack features are usable
    keys: bool = False  # whether a string column may have any number of levels
    observer: Observer | None = None

    def visit(self, chunk: Chunk, place: tuple[int, int]) -> tuple[Chunk, Survey]:
        """The chunk's usable rows, and its survey."""
        kept, tally = count(chunk, self.layout, self.sampling.usual, self.gaps)
        tally = self._within_limits(tally)
        drawn = self.sampling.draw(kept, tally, self.seed, *place)
        pieces = [Piece(*place, len(kept), chunk.source)] if len(kept) else []
        observed = self.observer and self.observer.visit(chunk, place)
        return kept, Survey(tally, pieces, [drawn], len(drawn), observed)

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
        return Survey(tally, left.pieces + right.pieces, drawn, settled, observed)

    def _within_limits(self, tally: Tally) -> Tally:
        tally = tally.without_crowded() if self.keys else tally
        tally.check_limits(self.layout)
        return tally
