"""A scanned table: the data set that fits run on."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from dask_mom._engine.blas import single_threaded_blas
from dask_mom._engine.data import Data, add
from dask_mom._engine.kept import KeptChunks
from dask_mom._engine.session import Session
from dask_mom._io.source import Source
from dask_mom._schema.draw import Sampling
from dask_mom._schema.learn import ClassWeight, Designer, better_sampling, check_rows, learn
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema
from dask_mom._schema.survey import Observer, Sieve, Surveyor

T = TypeVar("T")


@contextmanager
def scanned(source: Source, *, keep: bool = True, **options: Any) -> Iterator[ScannedTable]:
    """Scan `source`, and keep its chunks at hand until the context ends.

    With ``keep=False`` there is a schema and a sample, and no further pass.

    BLAS has one thread meanwhile, on the driver too: its rounding depends on the thread count.
    """
    with Session(source, keep=keep) as session, single_threaded_blas():
        table = ScannedTable(session, **options)
        yield table
        for step in table.after_fit:
            step(table)


class ScannedTable:
    """Implements `Data`.

    A fitted model's `schema` is used in place of a new one. `keys` admits string columns of IDs.
    What `observer` gathers on the way is `observed`. A `designer` chooses the columns that are
    built. With a `sieve`, the scan leaves `summed` and `rest`, and a first pass reads again.
    """

    def __init__(
        self,
        session: Session,
        *,
        missing: str = "raise",
        seed: int = 0,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        schema: Schema | None = None,
        keys: bool = False,
        observer: Observer | None = None,
        designer: Designer | None = None,
        sieve: Sieve | None = None,
    ) -> None:
        source, layout = session.source, session.source.layout
        self._session, self.source = session, source
        self.after_fit: list[Callable[[ScannedTable], None]] = []  # run if the context ends well
        self.n_reads = 1.0  # of the source
        sampling = Sampling(np.zeros(len(layout.numeric)), source.n_rows or 0)
        self._plain = Surveyor(layout, sampling, seed, missing == "keep", keys)
        surveyor = replace(self._plain, observer=observer, sieve=sieve)
        groups, bundles, first = session.read(surveyor.visit, surveyor.combine, "scan")
        survey = first = check_rows(first, layout, missing, keys)
        self.observed, self.summed = first.observed, first.summed
        drawn = sampling.thin(survey.drawn, survey.tally)
        if better := better_sampling(drawn, survey.tally, sampling):
            sampling, again = better, replace(self._plain, sampling=better)
            with Session(source, keep=False) as unkept:
                survey = unkept.read(again.visit, again.combine, "scan")[2]
            survey = check_rows(survey, layout, missing, keys)
            drawn = sampling.thin(survey.drawn, survey.tally)
            self.n_reads += 1
        self.schema, self.sample = learn(
            survey, drawn, sampling, layout, fit_intercept, class_weight, schema, designer
        )
        self.tally, self._pieces = survey.tally, survey.pieces
        self.n_rows, self.n_dropped = survey.tally.n_rows, survey.tally.n_dropped
        self.counts = np.array([piece.n_rows for piece in survey.pieces])
        self.sources: Sequence[str] = [piece.source for piece in survey.pieces]
        self._kept: list[KeptChunks] = []  # by the scan, then by a read after a sieve
        self._has_all = sieve is None
        if session.keep:
            pieces = [replace(p, n_rows=p.n_kept) for p in first.pieces if p.n_kept]
            select = replace(self._plain, sieve=sieve).select
            self._kept.append(KeptChunks(session, self.schema, pieces, groups, bundles, select))

    @property
    def n_passes(self) -> float:
        return self.n_reads + sum(k.n_passes * k.counts.sum() for k in self._kept) / self.n_rows

    @property
    def rest(self) -> Data:
        """The rows that the sieve has kept."""
        return self._kept[0]

    def reduce(
        self,
        function: Callable[[Rows], T],
        combine: Callable[[T, T], T] = add,
        *,
        chunks: Collection[int] | None = None,
        stage: str = "pass",
    ) -> T:
        if not self._has_all:
            session, select = self._session, self._plain.select
            groups, bundles, _ = session.read(self._plain.keep, add, "scan")
            self._kept.append(
                KeptChunks(session, self.schema, self._pieces, groups, bundles, select)
            )
            self.n_reads, self._has_all = self.n_reads + 1, True
        return self._kept[-1].reduce(function, combine, chunks=chunks, stage=stage)
