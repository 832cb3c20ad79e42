"""Screens a table, checks its files, writes its scores and splits it, all in one read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dask_mom._engine.once import reduce_source
from dask_mom._errors import DataError
from dask_mom._findings.observer import FileObserver, Files
from dask_mom._io.beside import beside
from dask_mom._io.carry import Carried, carried_names, pandas_notes
from dask_mom._io.paths.listing import format_of
from dask_mom._io.paths.location import PathLike, public
from dask_mom._io.writing.write import write_outputs
from dask_mom._schema.chunk import Chunk
from dask_mom._screening.digest import Digest
from dask_mom._screening.files import tally
from dask_mom._screening.judge import MISSING, Verdicts
from dask_mom._screening.screener import COLUMNS, Screener

#: What the quarantine says of each row, after the input's own columns.
_WHY = ["reason", "column", "value", "expected", "score", "source", "row"]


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
    `quarantine`, and `with_input` puts them beside the scores.
    With `mend`, a missing or retyped column is a finding, and no error. `plotted`
    says that a page will be made of the digest.
    """
    # The clean rows come last, as their arrival tells the next job to start.
    given = {"output": output, "quarantine": quarantine, "clean": clean}
    paths = {name: path for name, path in given.items() if path is not None}
    whole = [name for name in paths if with_input or name != "output"]
    formats = {format_of(public(str(paths[name]))) for name in whole}
    id_column = None if with_input else id_column
    carried: Carried | None = ("text" if formats == {"csv"} else "table") if formats else None
    screener, source, inspection = model._open_inspection(
        X, y, threshold, ignore, id_column=id_column, offset=offset, mend=mend, carried=carried
    )
    names = tuple(carried_names(X)) if carried else ()
    job = _Job(
        screener, inspection.observer, tuple(paths), names, only_outliers, with_input, plotted
    )
    if paths:
        empty = pa.table({name: pa.nulls(0) for name in names})
        empty = empty.replace_schema_metadata(pandas_notes(X) if carried else None)
        metas = [empty if name in whole else screener.meta(source.id_dtype) for name in paths]
        found = write_outputs(
            source,
            job.write,
            list(zip(paths.values(), metas, strict=True)),
            storage_options=storage_options,
            reduce=reduce_source,
            combine=job.combine,
        )
    else:
        found = reduce_source(source, job.measure, job.combine, "screen")
    if found is None and not mend:
        raise DataError("There are no rows to screen.")
    digest, files = found or (Digest.of_nothing(screener.threshold), None)
    return digest.diagnosed(inspection.diagnose(files))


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
        return tables, (digest, self.observer.visit(chunk, place, flags))

    def measure(self, chunk: Chunk, place: tuple[int, int]) -> tuple[Digest, Files]:
        return self.write(chunk, place)[1]

    def combine(self, left: tuple[Digest, Files], right: tuple[Digest, Files]) -> Any:
        return left[0].merge(right[0]), self.observer.combine(left[1], right[1])

    def _table(self, output: str, chunk: Chunk, verdicts: Verdicts) -> pa.Table:
        if output == "output":
            kept = verdicts.is_outlier if self.only_outliers else np.ones(len(chunk), dtype=bool)
            if self.with_input:
                return self._explained(chunk, verdicts, kept, COLUMNS)
            return self.screener.table(chunk, verdicts, np.flatnonzero(kept))
        held = verdicts.is_outlier | (verdicts.reason == MISSING)  # nothing vouches for those
        if output == "quarantine":
            return self._explained(chunk, verdicts, held, _WHY)
        return chunk.carried.filter(~held) if held.any() else chunk.carried

    def _explained(
        self, chunk: Chunk, verdicts: Verdicts, mask: np.ndarray, results: Sequence[str]
    ) -> pa.Table:
        """The input's rows under `mask`, and these results beside them."""
        why = replace(self.screener, id_column=None).table(chunk, verdicts, np.flatnonzero(mask))
        table = chunk.carried.filter(mask)
        for name, own in zip(results, beside(self.input_columns, results), strict=True):
            table = table.append_column(own, why[name])
        return table
