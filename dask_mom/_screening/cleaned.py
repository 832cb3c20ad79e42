"""Writes a table without its wrong cells, and the list of those, in one read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dask_mom._engine.once import reduce_source
from dask_mom._io.carry import empty_copy, partitions, parts_ending
from dask_mom._io.edited import open_to_edit
from dask_mom._io.editing import edited_copy
from dask_mom._io.paths.location import PathLike
from dask_mom._io.table import Table
from dask_mom._io.writing.write import Output, Writer
from dask_mom._schema.chunk import Chunk
from dask_mom._screening.cleaning import CHANGES, Cleaning, copied_changes


class Changed(NamedTuple):
    n_rows: int
    n_rows_changed: int
    cells: Counter[tuple[str, str, bool]]  # by column, cause, and whether they were repaired

    def merge(self, other: Changed) -> Changed:
        return Changed(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))  # type: ignore[operator]


def write_cleaned(
    cleaning: Cleaning,
    table: Table,
    output: PathLike,
    changes: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Changed:
    """The cleaned table is put in place last, as its arrival tells the next job to start."""
    source = open_to_edit(table, cleaning.judge.schema, "copy")
    outputs = [] if changes is None else [Output(changes, CHANGES.empty_table())]
    outputs.append(Output(output, partial(empty_copy, table), parts_ending(table)))
    with Writer(source, outputs, reduce_source, storage_options, partitions(table)) as writer:
        changed = writer.write(partial(_clean, cleaning, changes is not None), Changed.merge)
        writer.commit()
    return changed or Changed(0, 0, Counter())


def _clean(cleaning: Cleaning, listed: bool, chunk: Chunk, place: Any) -> tuple[list[Any], Changed]:
    edits = cleaning.edits(chunk)
    cleaned = edited_copy(chunk.carried, edits)
    changes = copied_changes(chunk, edits, cleaned)
    kinds = changes["column"], changes["cause"], changes["new"].is_valid()
    cells = Counter(zip(*(column.to_pylist() for column in kinds), strict=True))
    changed = Changed(len(chunk), len(np.unique(changes["row"])), cells)
    return [changes, cleaned] if listed else [cleaned], changed
