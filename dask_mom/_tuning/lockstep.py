"""Many fits side by side, so that one pass over the table serves them all.

A solver asks its data for a pass and waits for the answer. Here each fit runs in a thread that
stands still at that point; once all are waiting, their requests become one pass. Only one thread
ever runs at a time, so they serve as coroutines, and results do not depend on timing.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dask_mom._engine.data import Data, add
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample
from dask_mom._tuning.folding import Folding

T = TypeVar("T")


@dataclass(frozen=True)
class Training:
    """Where the rows outside one fold lie, in chunks that are numbered without the empty ones."""

    folding: Folding
    fold: int
    chunks: np.ndarray  # each one's number in the table
    counts: np.ndarray

    @classmethod
    def of(cls, data: Data, folding: Folding, fold: int) -> Training:
        edges = np.concatenate([[0], np.cumsum(data.counts)])
        counts = np.diff(edges - folding.count_before(edges, fold))
        return cls(folding, fold, np.flatnonzero(counts), counts[counts > 0])

    def rows(self, rows: Rows) -> Rows:
        """A chunk of the table without the fold."""
        held = self.folding.count_before(np.array(rows.start), self.fold)
        return replace(
            rows.take(np.flatnonzero(self.folding.of(rows) != self.fold)),
            chunk=int(np.searchsorted(self.chunks, rows.chunk)),
            start=rows.start - int(held),
        )

    def sample(self, sample: Sample) -> Sample:
        """The table's sample without the fold."""
        kept = np.flatnonzero(self.folding.at(sample.positions) != self.fold)
        positions, expansion = sample.positions[kept], sample.expansion[kept]
        n_rows = int(self.counts.sum())
        return replace(
            sample,
            rows=sample.rows.take(kept),
            n_uniform=int(np.sum(kept < sample.n_uniform)),
            expansion=expansion * (n_rows / expansion.sum()),
            chunks=np.searchsorted(self.chunks, sample.chunks[kept]),
            positions=positions - self.folding.count_before(positions, self.fold),
            n_rows=n_rows,
        )


class _Request(NamedTuple):
    function: Callable[[Rows], Any]
    combine: Callable[[Any, Any], Any]
    training: Training
    chunks: frozenset[int]  # by their numbers in the table


class _Outcome(NamedTuple):
    value: Any
    error: BaseException | None = None


class _Abandoned(BaseException):
    """Unwinds a waiting fit after another one has failed."""


class _Fiber:
    """One fit, and the `Data` that it sees."""

    def __init__(self, data: Data, training: Training, work: Callable[[Data], Any]) -> None:
        self.schema, self.counts, self.n_passes = data.schema, training.counts, 0
        self.sources: Sequence[str] = [data.sources[chunk] for chunk in training.chunks]
        self._training = training
        self._answers: SimpleQueue[Any] = SimpleQueue()
        self._messages: SimpleQueue[_Request | _Outcome] = SimpleQueue()
        Thread(target=self._run, args=(work,), name="dask-mom-fold", daemon=True).start()

    def reduce(
        self,
        function: Callable[[Rows], T],
        combine: Callable[[T, T], T] = add,
        *,
        chunks: Collection[int] | None = None,
        stage: str = "pass",
    ) -> T:
        wanted = self._training.chunks[slice(None) if chunks is None else list(chunks)]
        self.n_passes += len(wanted) == len(self.counts)
        self._messages.put(_Request(function, combine, self._training, frozenset(wanted.tolist())))
        return self._wait()

    def resume(self, answer: Any) -> _Request | _Outcome:
        """Let the fit run to its next request, or to its end."""
        self._answers.put(answer)
        return self._messages.get()

    def abandon(self) -> None:
        self._answers.put(_Abandoned)

    def _wait(self) -> Any:
        if (answer := self._answers.get()) is _Abandoned:
            raise _Abandoned
        return answer

    def _run(self, work: Callable[[Data], Any]) -> None:
        try:
            self._wait()
            self._messages.put(_Outcome(work(self)))
        except BaseException as error:
            self._messages.put(_Outcome(None, error))


def run_together(data: Data, jobs: Sequence[tuple[Training, Callable[[Data], T]]]) -> list[T]:
    """Call each function on its training rows, and return the results in order."""
    fibers = [_Fiber(data, training, work) for training, work in jobs]
    results: dict[int, T] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(jobs)))
    try:
        while True:
            requests = {}
            for i, answer in answers.items():
                message = fibers[i].resume(answer)
                if isinstance(message, _Request):
                    requests[i] = message
                elif message.error is not None:
                    raise message.error
                else:
                    results[i] = message.value
            if not requests:
                return [results[i] for i in range(len(jobs))]
            answers = _serve(data, requests)
    finally:
        for fiber in fibers:
            fiber.abandon()


def _serve(data: Data, requests: dict[int, _Request]) -> dict[int, Any]:
    combines = {i: request.combine for i, request in requests.items()}
    chunks = frozenset().union(*(request.chunks for request in requests.values()))
    found = data.reduce(
        partial(_visit, requests), partial(_combine, combines), chunks=chunks, stage="search"
    )
    return {i: found[i] for i in requests}


def _visit(requests: dict[int, _Request], rows: Rows) -> dict[int, Any]:
    """A chunk's training rows are copied once per fold, and one fold at a time."""
    found, fold, training_rows = {}, None, rows
    for i, request in sorted(requests.items(), key=lambda item: item[1].training.fold):
        if rows.chunk in request.chunks:
            if request.training.fold != fold:
                fold, training_rows = request.training.fold, request.training.rows(rows)
            found[i] = request.function(training_rows)
    return found


def _combine(
    combines: dict[int, Callable], left: dict[int, Any], right: dict[int, Any]
) -> dict[int, Any]:
    return left | right | {i: combines[i](left[i], right[i]) for i in left.keys() & right.keys()}
