"""The scan as a reduction: what one chunk contributes, and how two contributions combine."""

from __future__ import annotations

from dataclasses import dataclass

from dask_mom._schema.chunk import Chunk, Layout
from dask_mom._schema.draw import Drawn, Sampling
from dask_mom._schema.tally import Tally, count

_MAX_RUNS = 64  # thinning copies the rows, so it waits until runs or rows have piled up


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


@dataclass(frozen=True)
class Surveyor:
    layout: Layout
    sampling: Sampling
    seed: int

    def visit(self, chunk: Chunk, place: tuple[int, int]) -> tuple[Chunk, Survey]:
        """The chunk's usable rows, and its survey."""
        kept, tally = count(chunk, self.layout, self.sampling.usual)
        tally.check_limits(self.layout)
        drawn = self.sampling.draw(kept, tally, self.seed, *place)
        pieces = [Piece(*place, len(kept), chunk.source)] if len(kept) else []
        return kept, Survey(tally, pieces, [drawn], len(drawn))

    def measure(self, chunk: Chunk, place: tuple[int, int]) -> Survey:
        return self.visit(chunk, place)[1]

    def combine(self, left: Survey, right: Survey) -> Survey:
        tally = left.tally + right.tally
        tally.check_limits(self.layout)
        drawn, settled = left.drawn + right.drawn, max(left.settled, right.settled)
        allowance = 1.5 * max(settled, self.sampling.size(drawn[0].chunk) / 2)
        if len(drawn) > _MAX_RUNS or sum(map(len, drawn)) > allowance:
            drawn = [self.sampling.thin(drawn, tally)]
            settled = len(drawn[0])
        return Survey(tally, left.pieces + right.pieces, drawn, settled)
