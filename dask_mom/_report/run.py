"""Screens a table, checks its files, writes its scores and splits it, all in one read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_mom._engine.once import reduce_source
from dask_mom._errors import DataError
from dask_mom._findings.finding import Finding
from dask_mom._findings.observer import FileObserver, Files
from dask_mom._io.beside import beside
from dask_mom._io.carry import carried_names, empty_copy, partitions, parts_ending
from dask_mom._io.copies import Copy
from dask_mom._io.paths.location import PathLike
from dask_mom._io.table import Table
from dask_mom._io.writing.write import Output, Writer
from dask_mom._schema.chunk import Chunk
from dask_mom._screening.digest import Digest
from dask_mom._screening.files import tally
from dask_mom._screening.judge import MISSING, Verdicts
from dask_mom._screening.screener import COLUMNS, Screener

#: What the quarantine says of each row, after the input's own columns.
_WHY = ["reason", "column", "value", "expected", "score", "source", "row", "cause"]


def screen_table(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    output: PathLike | None = None,
    clean: PathLike | None = None,
    quarantine: PathLike | None = None,
    threshold: float | str = "auto",
    id_column: str | None = None,
    offset: str | None = None,
    only_outliers: bool = False,
    with_input: bool = False,
    ignore: Iterable[str] = (),
    mend: bool = False,
    plotted: bool = True,
    storage_options: Mapping[str, Any] | None = None,
) -> Digest:
    """The digest of `X` under a fitted `model`, with its findings.

    The scores go to `output`. The rows of `X`, which must then be a Table, go to `clean` or to
    `quarantine`, which also takes every row of a file that fails. For that, such a file is read
    again. `with_input` puts the rows beside the scores.
    With `mend`, a missing or retyped column is a finding, and no error. `plotted`
    says that a page will be made of the digest.
    """
    # The clean rows come last, as their arrival tells the next job to start.
    given = {"output": output, "quarantine": quarantine, "clean": clean}
    paths = {name: path for name, path in given.items() if path is not None}
    copied = [name for name in paths if with_input or name != "output"]
    screener, source, inspection = model._open_inspection(
        X,
        y,
        threshold,
        ignore,
        id_column=None if with_input else id_column,
        offset=offset,
        mend=mend,
        carried="copy" if copied else None,
    )
    names = tuple(carried_names(X)) if copied else ()
    job = _Job(
        screener, inspection.observer, tuple(paths), names, only_outliers, with_input, plotted
    )

    def digest_of(found: Any) -> Digest:
        if found is None and not mend:
            raise DataError("There are no rows to screen.")
        digest, files = found or (Digest.of_nothing(screener.threshold), None)
        return digest.diagnosed(inspection.diagnose(files))

    if not paths:
        return digest_of(reduce_source(source, job.measure, job.combine, "screen"))
    outputs = [
        Output(path, partial(job.empty, name, X), parts_ending(X))
        if name in copied
        else Output(path, screener.meta(source.id_dtype))
        for name, path in paths.items()
    ]
    with Writer(source, outputs, reduce_source, storage_options, partitions(X)) as writer:
        digest = digest_of(writer.write(job.write, job.combine))
        held = _held_files(digest.failures, writer.sources, source.file_names)
        sides = {"quarantine": partial(job.whole_file, held), "clean": None}
        writer.rewrite(held, {i: sides[name] for i, name in enumerate(paths) if name in sides})
        writer.commit()
    return digest


def _held_files(
    failures: Sequence[Finding], sources: set[str], file_names: Sequence[str]
) -> dict[str, Finding]:
    """The first failure of each file that has one, by what its chunks call the file.

    A failure that names no one of several files concerns them all.
    """
    held: dict[str, Finding] = {}
    files = {*file_names, *sources} if len(file_names) > 1 else set()
    for finding in failures:
        for name in {finding.source} & sources if finding.source in files else sources:
            held.setdefault(name, finding._replace(history=None))
    return held


@dataclass(frozen=True)
class _Job:
    """What a worker does with each chunk."""

    screener: Screener
    observer: FileObserver
    outputs: tuple[str, ...]
    input_columns: tuple[str, ...]
    only_outliers: bool
    with_input: bool
    plotted: bool

    def write(self, chunk: Chunk, place: tuple[int, int]) -> tuple[Iterable[pa.Table], Any]:
        """The tables are made one at a time, as they are taken."""
        verdicts = self.screener.verdicts(chunk)
        digest = Digest.of(self.screener, chunk, verdicts, self.plotted)
        tables = (self._table(name, chunk, verdicts) for name in self.outputs)
        flags = tally(self.screener, chunk, verdicts)
        return tables, (digest, self.observer.visit(chunk, place, (flags, verdicts.residual)))

    def measure(self, chunk: Chunk, place: tuple[int, int]) -> tuple[Digest, Files]:
        return self.write(chunk, place)[1]

    def combine(self, left: tuple[Digest, Files], right: tuple[Digest, Files]) -> Any:
        return left[0].merge(right[0]), self.observer.combine(left[1], right[1])

    def whole_file(self, held: Mapping[str, Finding], chunk: Chunk) -> Copy:
        """The quarantine's rows for a chunk of a file that fails."""
        verdicts, finding = self.screener.verdicts(chunk), held[chunk.source]
        why = self._results(chunk, verdicts, np.ones(len(chunk), dtype=bool))
        own = _is_held(verdicts)
        for name, text in (("reason", "file"), ("cause", "file"), ("column", finding.column)):
            cells = pc.if_else(own, why[name].cast(pa.string()), pa.scalar(text, pa.string()))
            why = why.set_column(why.column_names.index(name), name, cells.dictionary_encode())
        return self._beside(chunk.carried, why.select(_WHY))

    def empty(self, output: str, table: Table) -> Copy:
        """An output of a table that has no rows."""
        results = pa.Table.from_pandas(
            replace(self.screener, id_column=None).meta(None), preserve_index=False
        )
        wanted = {"output": COLUMNS, "quarantine": _WHY, "clean": ()}[output]
        return self._beside(empty_copy(table), results.select(list(wanted)))

    def _table(self, output: str, chunk: Chunk, verdicts: Verdicts) -> pa.Table | Copy:
        if output == "clean":
            return chunk.carried.filter(~_is_held(verdicts))
        if output == "quarantine":
            mask, wanted = _is_held(verdicts), _WHY
        else:
            mask = verdicts.is_outlier if self.only_outliers else np.ones(len(chunk), dtype=bool)
            if not self.with_input:
                return self.screener.table(chunk, verdicts, np.flatnonzero(mask))
            wanted = list(COLUMNS)
        results = self._results(chunk, verdicts, mask).select(wanted)
        return self._beside(chunk.carried.filter(mask), results)

    def _results(self, chunk: Chunk, verdicts: Verdicts, mask: np.ndarray) -> pa.Table:
        return replace(self.screener, id_column=None).table(chunk, verdicts, np.flatnonzero(mask))

    def _beside(self, rows: Copy, results: pa.Table) -> Copy:
        return rows.beside(results.rename_columns(beside(self.input_columns, results.column_names)))


def _is_held(verdicts: Verdicts) -> np.ndarray:
    """Nothing vouches for a row that was not judged."""
    return verdicts.is_outlier | (verdicts.reason == MISSING)
