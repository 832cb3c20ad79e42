"""A scanned table: the data set that fits run on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from dask_mom._engine.blas import single_threaded_blas
from dask_mom._engine.data import add
from dask_mom._engine.once import reduce_source
from dask_mom._engine.session import Session
from dask_mom._engine.tasks import Binding, Pass, Place
from dask_mom._engine.tree import Tree, merge
from dask_mom._events import emit
from dask_mom._io.source import Source
from dask_mom._kernels.census import compile_for_scan
from dask_mom._schema.draw import Sampling
from dask_mom._schema.learn import ClassWeight, Designer, better_sampling, check_rows, learn
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema
from dask_mom._schema.survey import Observer, Survey, Surveyor

T = TypeVar("T")


@contextmanager
def scanned(
    source: Source,
    *,
    missing: str = "raise",
    seed: int = 0,
    fit_intercept: bool = True,
    class_weight: ClassWeight = None,
    keep: bool = True,
    schema: Schema | None = None,
    keys: bool = False,
    observer: Observer | None = None,
    designer: Designer | None = None,
) -> Iterator[ScannedTable]:
    """Scan `source`, and keep its chunks at hand until the context ends.

    With ``keep=False`` there is a schema and a sample, and no further pass. A fitted model's
    `schema` is used in place of a new one. `keys` admits string columns of IDs. What `observer`
    gathers on the way is the table's `observed`. A `designer` chooses the columns that are built.

    BLAS has one thread meanwhile, on the driver too: its rounding depends on the thread count.
    """
    with Session(source, keep=keep) as session, single_threaded_blas():
        table = ScannedTable(
            session, missing, seed, fit_intercept, class_weight, schema, keys, observer, designer
        )
        yield table
        for step in table.after_fit:
            step(table)


class ScannedTable:
    """Implements `Data`."""

    def __init__(
        self,
        session: Session,
        missing: str,
        seed: int,
        fit_intercept: bool,
        class_weight: ClassWeight,
        schema: Schema | None = None,
        keys: bool = False,
        observer: Observer | None = None,
        designer: Designer | None = None,
    ) -> None:
        source, layout = session.source, session.source.layout
        self._session, self.source, self._gaps = session, source, missing == "keep"
        self.after_fit: list[Callable[[ScannedTable], None]] = []  # run if the context ends well
        self.n_passes = 1.0
        sampling = Sampling(np.zeros(len(layout.numeric)), source.n_rows or 0)
        surveyor = Surveyor(layout, sampling, seed, self._gaps, keys, observer)
        compile_for_scan()
        groups, bundles, survey = session.read(surveyor.visit, surveyor.combine, "scan")
        survey = check_rows(survey, layout, missing, keys)
        self.observed = survey.observed
        drawn = sampling.thin(survey.drawn, survey.tally)
        if better := better_sampling(drawn, survey.tally, sampling):
            sampling, surveyor = better, replace(surveyor, sampling=better, observer=None)
            survey = reduce_source(source, surveyor.measure, surveyor.combine, "scan")
            survey = check_rows(survey, layout, missing, keys)
            drawn = sampling.thin(survey.drawn, survey.tally)
            self.n_passes += 1
        self.schema, self.sample = learn(
            survey, drawn, sampling, layout, fit_intercept, class_weight, schema, designer
        )
        self.tally = survey.tally
        self.n_rows, self.n_dropped = survey.tally.n_rows, survey.tally.n_dropped
        self.counts = np.array([piece.n_rows for piece in survey.pieces])
        self.sources: Sequence[str] = [piece.source for piece in survey.pieces]
        if session.keep:
            self._bind(survey, groups, bundles)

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

    def _bind(self, survey: Survey, groups: list[list[int]], bundles: list[Any]) -> None:
        """Number the chunks, and gather them into about one bundle per thread."""
        self._places: dict[int, tuple[Place, ...]] = defaultdict(tuple)
        offset = 0
        for number, piece in enumerate(survey.pieces):
            self._places[piece.part] += (Place(number, offset, piece.n_rows),)
            offset += piece.n_rows
        runner = self._session.runner
        self._bundles: list[Any] = []
        self._bundle_of = np.empty(len(survey.pieces), dtype=np.intp)
        for run in runner.gather_up(bundles):
            binding = self._binding([part for i in run for part in groups[i]])
            if binding.places:
                numbers = [place.number for places in binding.places.values() for place in places]
                self._bundle_of[numbers] = len(self._bundles)
                self._bundles.append(runner.bind(binding.run, [bundles[i] for i in run]))

    def _binding(self, parts: list[int]) -> Binding:
        places = {p: self._places[p] for p in parts if p in self._places}
        return Binding(self.schema, places, self._gaps)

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
