"""From a judge's wrong cells to the edits that clean a chunk, and the list of those changes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dask_mom._design.learn import admitting_gaps
from dask_mom._io.copies import Copy
from dask_mom._io.editing import Edit, as_type, cells_as_text
from dask_mom._judge.causes import Far, File
from dask_mom._judge.cells import Cells
from dask_mom._judge.judge import Judge
from dask_mom._judge.verdicts import cause_names, column_names, wrong_cells
from dask_mom._schema.chunk import Chunk, Coded, is_dense
from dask_mom._schema.missing import usable
from dask_mom._schema.rows import encode
from dask_mom._schema.schema import Schema

if TYPE_CHECKING:
    import pandas as pd

#: A cell that is merely far must lie this many times as far as its limit. Real tails pass a limit
#: now and then, and to lose a true extreme costs a learner more than to keep a mild error.
_GROSS = 2.0
CHANGES = pa.schema(
    {"source": pa.string(), "row": pa.int64()}
    | dict.fromkeys(["column", "old", "new", "cause"], pa.string())
)


@dataclass(frozen=True)
class Cleaning:
    judge: Judge
    repair: bool
    spared: frozenset[str] = frozenset()  # columns that cannot change, such as folder keys

    def edits(self, chunk: Chunk) -> list[Edit]:
        """A cell that is wrong for several causes is changed for the first."""
        found: dict[int, list[tuple[np.ndarray, ...]]] = {}
        for column, rows, cause, values in (*_infinities(chunk), *self._wrong(chunk)):
            gap = np.nan if self._is_number(column) else None
            values = np.full(len(rows), gap) if values is None else values
            found.setdefault(column, []).append((rows, values, np.full(len(rows), cause, object)))
        edits = []
        for column in sorted(found):
            rows, values, causes = map(np.concatenate, zip(*found[column], strict=True))
            rows, first = np.unique(rows, return_index=True)
            edits.append(Edit(self._names[column], rows, values[first], causes[first]))
        return [edit for edit in edits if edit.column not in self.spared]

    def _wrong(self, chunk: Chunk) -> Iterator[tuple[int, np.ndarray, str, np.ndarray | None]]:
        """For each column and cause: the rows, and their right values if those are wanted and
        known. A row that lacks its target is judged by its features, and in a file that lost the
        vote no target counts."""
        whole, parts = usable(chunk, gaps=True), [(np.arange(len(chunk)), chunk)]
        if not whole.all():
            bare = replace(chunk, target=None, weights=None, offset=None)
            sides = (np.flatnonzero(whole), chunk), (np.flatnonzero(~whole), bare)
            parts = [(places, own.take(places)) for places, own in sides if len(places)]
        judge, names = self.judge, cause_names(self.judge)
        for places, part in parts:
            cells = Cells.of(encode(part, self._with_gaps), judge.schema, part.coded)
            wrong = wrong_cells(judge, cells)
            wrong = wrong.where(
                (np.array(names) != Far.name)[wrong.causes] | (wrong.reach > _GROSS)
            )
            for column, cause, rows in wrong.groups():
                undone = None
                if self.repair and cause >= 0:
                    undone = judge.causes[cause].undo(cells.take(rows), column)
                if column != cells.target or part.target is not None:
                    yield column, places[rows], names[cause], undone
            files = [cause for cause in judge.causes if isinstance(cause, File)]
            if (outvoted := File.any_of(files, cells)).any():
                yield cells.target, places[outvoted], File.name, None

    def changes(self, chunk: Chunk) -> pd.DataFrame:
        """The chunk's changes, with the values as the judge read them."""
        edits = self.edits(chunk)
        old = [self._as_read(chunk, edit) for edit in edits]
        new = [as_type(edit.values, pa.string()) for edit in edits]
        return changes_frame(_listed(chunk, edits, old, new))

    def _as_read(self, chunk: Chunk, edit: Edit) -> pa.Array:
        column, p = self._names.index(edit.column), chunk.numeric.shape[1]
        if column < p:
            values = np.asarray(chunk.numeric[edit.rows, np.full(len(edit.rows), column)]).ravel()
            return pa.array(values).cast(pa.string())
        own: Any = (chunk.target, chunk.offset, *chunk.coded)[column - p][edit.rows]
        if isinstance(own, Coded):
            return pa.array([str(own.labels[code]) for code in own.codes], pa.string())
        return pa.array(own).cast(pa.string())

    def _is_number(self, column: int) -> bool:
        p = self.judge.schema.n_numeric
        return column < p + 2 and (column != p or self.judge.schema.classes is None)

    @cached_property
    def _names(self) -> list[str]:
        return column_names(self.judge.schema)

    @cached_property
    def _with_gaps(self) -> Schema:
        return admitting_gaps(self.judge.schema)


def _infinities(chunk: Chunk) -> Iterator[tuple[int, np.ndarray, str, None]]:
    """The judge takes them for gaps. A word among numbers is read as one too."""
    x = chunk.numeric
    if is_dense(x):
        rows, columns = (
            np.nonzero(infinite) if (infinite := np.isinf(x)).any() else np.zeros((2, 0))
        )
    else:
        entries = np.flatnonzero(np.isinf(x.data))
        rows, columns = np.searchsorted(x.indptr, entries, side="right") - 1, x.indices[entries]
    for column in np.unique(columns).tolist():
        yield column, rows[columns == column], Far.name, None
    for column, values in enumerate((chunk.target, chunk.offset), x.shape[1]):
        if isinstance(values, np.ndarray) and len(rows := np.flatnonzero(np.isinf(values))):
            yield column, rows, Far.name, None


def copied_changes(chunk: Chunk, edits: Sequence[Edit], cleaned: Copy) -> pa.Table:
    """The changes of a chunk that carries a copy, with the values as they are written."""
    old, new = ([cells_as_text(copy.table, e) for e in edits] for copy in (chunk.carried, cleaned))
    return _listed(chunk, edits, old, new)


def changes_frame(changes: pa.Table) -> pd.DataFrame:
    import pandas as pd

    return changes.to_pandas(types_mapper={pa.string(): pd.StringDtype("pyarrow")}.get)


def _listed(
    chunk: Chunk, edits: Sequence[Edit], old: Sequence[pa.Array], new: Sequence[pa.Array]
) -> pa.Table:
    """In the order of the rows."""
    batches = [
        pa.record_batch(
            [
                pa.repeat(chunk.source, len(edit.rows)),
                chunk.first_row + edit.rows.astype(np.int64),
                pa.repeat(edit.column, len(edit.rows)),
                *cells,
                pa.array(edit.causes, pa.string()),
            ],
            schema=CHANGES,
        )
        for edit, *cells in zip(edits, old, new, strict=True)
    ]
    return pa.Table.from_batches(batches, CHANGES).sort_by("row")
