"""Passes over the chunks that a first read kept."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from dask_mom._engine.data import add
from dask_mom._engine.session import Session
from dask_mom._engine.tasks import Binding, Pass, Place, Selection
from dask_mom._engine.tree import Tree, merge
from dask_mom._events import emit
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema
from dask_mom._schema.survey import Piece

T = TypeVar("T")


class KeptChunks:
    """Implements `Data`. `select` finds the same rows again, in a chunk that must be read anew."""

    def __init__(
        self,
        session: Session,
        schema: Schema,
        pieces: list[Piece],
        groups: list[list[int]],
        bundles: list[Any],
        select: Selection,
    ) -> None:
        """Number the chunks, and gather them into about one bundle per thread."""
        self._session, self.schema, self._select = session, schema, select
        self.counts = np.array([piece.n_rows for piece in pieces], dtype=np.int64)
        self.sources: Sequence[str] = [piece.source for piece in pieces]
        self.n_passes = 0.0
        self._places: dict[int, tuple[Place, ...]] = defaultdict(tuple)
        offset = 0
        for number, piece in enumerate(pieces):
            self._places[piece.part] += (Place(number, offset, piece.n_rows),)
            offset += piece.n_rows
        self._bundles: list[Any] = []
        self._bundle_of = np.empty(len(pieces), dtype=np.intp)
        for run in session.runner.gather_up(bundles):
            binding = self._binding([part for i in run for part in groups[i]])
            if binding.places:
                numbers = [place.number for places in binding.places.values() for place in places]
                self._bundle_of[numbers] = len(self._bundles)
                self._bundles.append(session.runner.bind(binding.run, [bundles[i] for i in run]))

    def reduce(
        self,
        function: Callable[[Rows], T],
        combine: Callable[[T, T], T] = add,
        *,
        chunks: Collection[int] | None = None,
        stage: str = "pass",
    ) -> T:
        wanted = None if chunks is None else frozenset(map(int, chunks))
        bundles = self._bundles
        if wanted is not None:
            bundles = [bundles[i] for i in np.unique(self._bundle_of[list(wanted)])]
        visited = self.counts if wanted is None else self.counts[list(wanted)]
        self.n_passes += visited.sum() / self.counts.sum()
        job = Pass(function, combine, wanted, self._session.retries)
        emit(stage)
        tree = self._session.runner.reduce(job.run, bundles, stage)
        if tree.missed:
            tree = merge(tree, self._through_graph(job, tree.missed, stage))
        return tree.result()

    def _binding(self, parts: list[int]) -> Binding:
        places = {p: self._places[p] for p in parts if p in self._places}
        return Binding(self.schema, places, self._select)

    def _through_graph(self, job: Pass, parts: list[int], stage: str) -> Tree:
        """Run `job` on parts that nothing holds, from the Dask graph that makes them."""
        session = self._session
        trees = [
            session.task(
                "pass", partial(job.run_on, self._binding([p]), p), session.source.parts[p]
            )
            for p in sorted(parts)
        ]
        return session.runner.compute([], session.merged(trees), stage)[1]
