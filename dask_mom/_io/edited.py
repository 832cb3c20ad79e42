"""An input with some cells changed, in its own kind of container, and lazy if that is."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import dask
import numpy as np
import pyarrow as pa

from dask_mom._io.beside import _typed
from dask_mom._io.carry import Carried
from dask_mom._io.deliveries import Delivered
from dask_mom._io.editing import Edit, edited_frame, edited_matrix, edited_table, nullable
from dask_mom._io.matrices import as_array, is_sparse
from dask_mom._io.open import has_column, input_columns, open_source
from dask_mom._io.output import map_frame
from dask_mom._io.plan import Request, default_names
from dask_mom._io.sides import is_a, is_lazy
from dask_mom._io.source import Source
from dask_mom._io.spelling import spelled
from dask_mom._io.table import Table
from dask_mom._schema.chunk import Chunk
from dask_mom._schema.schema import Schema


def open_to_edit(X: Any, schema: Schema, carried: Carried | None = None) -> Source:
    """`X` as a fit read it, with the target if it has that. A column that it lacks is all gaps."""
    layout, known = schema.layout, schema.classes
    y = layout.target if layout.target and has_column(X, layout.target) else None
    offset = layout.offset if y and layout.offset else None
    weights = layout.weights if y and layout.weights and has_column(X, layout.weights) else None
    delivered = Delivered(X, layout, y, known is not None, offset)
    absent = [set(file.missing) for file in delivered.files]
    mend = all(
        file.lost == own < set(layout.features)
        for file, own in zip(delivered.files, absent, strict=True)
    )
    readable = delivered.readable(mend=mend, carried=carried)
    options = {"like": layout, "like_classes": known, "keep_index": True, "offset": offset}
    return open_source(readable, y, weights, classes=known is not None, **options)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Editor:
    """Finds an input's edits, and makes them.

    Attributes
    ----------
    open : callable
        From an input to its source. The chunks of a `Table` must carry its columns as a frame.
    edits : callable
        From a chunk to its edits, whose columns bear the names of the source's layout.
    gapped : collection of str
        The columns that are expected to get gaps. A Dask frame must state its types beforehand.
    """

    open: Callable[[Any], Source]
    edits: Callable[[Chunk], Sequence[Edit]]
    gapped: Collection[str]

    def apply(self, X: Any) -> Any:
        """A `Table` gives a Dask frame, and a zarr array a Dask array."""
        if isinstance(X, Table):
            types = X._storage.types(X.columns, Request())
            meta = _typed(types, pa.Table.from_batches([], pa.schema(types)))
            return map_frame(self.open(X), partial(self._of_table, types), meta)
        if is_a(X, "zarr", "Array"):
            import dask.array as da

            X = da.from_zarr(X)
        if not is_lazy(X):
            return self(X)
        self.open(X)  # which refuses the wrong columns now, and not in a task
        if not hasattr(X, "columns"):
            dtype = X.dtype if X.dtype.kind == "f" else np.float64
            X = X.astype(dtype) if X.numblocks[1] == 1 else X.astype(dtype).rechunk({1: -1})
            return X.map_blocks(_Call(self), meta=X._meta)
        labels = dict(zip(_names(X), X.columns, strict=True))
        gapped = [
            labels[name] for name in spelled(list(self.gapped), list(labels)) if name in labels
        ]
        types = {label: nullable(X.dtypes[label]) for label in gapped}
        with dask.config.set({"dataframe.convert-string": False}):
            X = X.astype({label: own for label, own in types.items() if own is not X.dtypes[label]})
            return X.map_partitions(_Call(self), meta=X._meta, enforce_metadata=False)

    def __call__(self, X: Any) -> Any:
        """For data that this process holds."""
        source = self.open(X)
        edits = _joined([self._placed(chunk) for part in source.parts for chunk in part()])
        if isinstance(X, pa.Table):
            return edited_table(X, edits)
        X = X if is_sparse(X) or is_a(X, "pandas", "DataFrame") else as_array(X, "X")
        names, layout = _names(X), source.layout
        own = spelled([edit.column for edit in edits], names)
        by_name = set(own) <= set(names) and (layout.named or not input_columns(X))
        places = [
            names.index(name) if by_name else layout.features.index(edit.column)
            for name, edit in zip(own, edits, strict=True)
        ]
        return (edited_frame if hasattr(X, "iloc") else edited_matrix)(X, edits, places)

    def _placed(self, chunk: Chunk) -> list[Edit]:
        edits = self.edits(chunk) if len(chunk) else ()
        return [edit._replace(rows=edit.rows + chunk.first_row) for edit in edits]

    def _of_table(self, types: dict[str, pa.DataType], chunk: Chunk) -> Any:
        frame = _typed(types, edited_table(chunk.carried, self.edits(chunk)))
        return frame.set_axis(chunk.index)


class _Call:
    """Hides an editor from Dask, which would hash the model inside it."""

    def __init__(self, editor: Editor) -> None:
        self.editor, self.token = editor, uuid4().hex

    def __call__(self, block: Any) -> Any:
        return self.editor(block) if block.shape[0] else block

    def __dask_tokenize__(self) -> str:
        return self.token


def _names(X: Any) -> list[str]:
    return list(input_columns(X) or default_names(X.shape[1]))


def _joined(chunks: list[list[Edit]]) -> list[Edit]:
    """One edit for each column."""
    by_column: dict[str, list[Edit]] = {}
    for edit in (edit for edits in chunks for edit in edits):
        by_column.setdefault(edit.column, []).append(edit)
    return [
        Edit(name, *map(np.concatenate, zip(*(edit[1:] for edit in edits), strict=True)))
        for name, edits in by_column.items()
    ]
