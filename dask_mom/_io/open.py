"""The one normaliser: fit, predict and screen all see their input through `open_source`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import pyarrow as pa

from dask_mom._errors import DataError
from dask_mom._io.arrow.streams import as_arrow_table, is_arrow
from dask_mom._io.arrow.tables import DatasetStorage, TableStorage, stored_fragments
from dask_mom._io.containers import memory
from dask_mom._io.plan import ROLES, Request
from dask_mom._io.sides import Sides, as_vector, is_a, is_lazy, is_stored
from dask_mom._io.source import Source
from dask_mom._io.spelling import spelled
from dask_mom._schema.chunk import Label, Layout


def open_source(
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    features: Sequence[str | int] | None = None,
    classes: bool = False,
    like: Layout | None = None,
    like_classes: Sequence[Label] | None = None,
    keep_index: bool = False,
    id_column: str | None = None,
    offset: Any = None,
    cluster: Any = None,
    **of_formula: Any,
) -> Source:
    """Any supported input as parts that give chunks.

    `y`, `sample_weight`, `offset` and `cluster` are values, or names of columns of `X`; an offset
    of 0 is none. With `classes` the target holds labels. `like` is a fitted model's layout: its
    columns are matched by name and read as they were at the fit, and all others are ignored.
    `like_classes` are that model's classes. A formula gives a `Request`'s `levels` and `width`.

    Lazy input is not computed, unless it has unknown sizes and must be paired with an unrelated
    `y`: then its rows are counted first.
    """
    offset = None if isinstance(offset, Real) and offset == 0 else offset
    given = {"y": y, "sample_weight": sample_weight, "offset": offset, "cluster": cluster}
    names = {role: value for role, value in given.items() if isinstance(value, str)}
    sides = {
        role: as_vector(value, role)
        for role, value in given.items()
        if value is not None and role not in names
    }
    roles: dict[str, Any] = {ROLES[role]: name for role, name in names.items()} | of_formula
    request = Request(
        features, id_column=id_column, classes=classes, like=like, keep_index=keep_index, **roles
    )
    request = replace(request, text_target=any(isinstance(c, str) for c in like_classes or ()))
    X = as_table(X)
    files = tuple(file.name for file in X._files) if is_a(X, "dask_mom._io.table", "Table") else ()
    source = replace(_open(X, sides, request), columns=input_columns(X), file_names=files)
    target = getattr(sides.get("y"), "name", None)
    if like is None and isinstance(target, str) and not is_a(y, "dask.array", "Array"):
        source = replace(source, layout=replace(source.layout, target=target))
    if like is None and offset is not None:
        source = replace(source, layout=replace(source.layout, offset=names.get("offset", "")))
    if like is None and sample_weight is not None:
        name = names.get("sample_weight", "")
        source = replace(source, layout=replace(source.layout, weights=name))
    return source


def fitted_weights(layout: Layout, sample_weight: Any) -> Any:
    """The weights that are given, or else the column that the fit took its own from."""
    if sample_weight is None and layout.weights == "":
        raise ValueError(
            "The model was fitted with weights that were no column, so it needs sample_weight= "
            "here too. Pass sample_weight=1 to weigh every row alike."
        )
    if isinstance(sample_weight, Real) and sample_weight == 1:
        return None
    return layout.weights if sample_weight is None else sample_weight


def fitted_offset(layout: Layout, offset: Any) -> Any:
    """The `offset` that is given, or else the column that the fit took its own from."""
    if offset is None and layout.offset == "":
        raise ValueError(
            "The model was fitted with an offset that was no column, so it needs offset= here "
            "too. Pass offset=0 to leave it out."
        )
    return layout.offset if offset is None else offset


def input_columns(X: Any) -> tuple[str, ...]:
    """The names of a frame's or a table's columns; none for an array."""
    names = list(X.column_names if hasattr(X, "column_names") else getattr(X, "columns", ()))
    return () if names == list(range(len(names))) else tuple(map(str, names))


def has_column(X: Any, name: str) -> bool:
    """Whether `X` is a frame or table with a column of this name."""
    X = as_table(X)
    names = X.column_names if hasattr(X, "column_names") else getattr(X, "columns", ())
    names = list(map(str, names))
    return spelled([name], names)[0] in names


def as_table(X: Any) -> Any:
    """Stored data as a `Table`, other Arrow data as an Arrow table, and the rest as it is.

    This runs a query, so a method that looks at `X` more than once calls it first.
    """
    if isinstance(X, str | os.PathLike) or is_a(X, "zarr", "Group"):
        from dask_mom._io.table import read_table

        return read_table(X)
    if not is_arrow(X):
        return X
    if (fragments := stored_fragments(X)) is not None:
        from dask_mom._io.table import Table

        return Table(DatasetStorage(X.schema, fragments), None, None)
    return as_arrow_table(X)


def _open(X: Any, sides: Sides, request: Request) -> Source:
    if is_a(X, "dask_mom._io.table", "Table"):
        return X._open(_computed(sides), request)
    if is_a(X, "zarr", "Array"):
        from dask_mom._io.containers.zarr_arrays import open_zarr_array

        return open_zarr_array(X, sides, request)
    if is_a(X, "dask.dataframe", "Series"):
        raise DataError("Expected a 2D input for X, got a Series. Reshape your data: X.to_frame().")
    if is_lazy(X):
        from dask_mom._io.containers import lazy

        opener = lazy.open_dask_frame if hasattr(X, "columns") else lazy.open_dask_array
        return opener(X, sides, request)
    opener = memory.open_frame if is_a(X, "pandas", "DataFrame") else memory.open_array
    opener = _open_arrow if isinstance(X, pa.Table) else opener
    held = {name: values[:] if is_stored(values) else values for name, values in sides.items()}
    return opener(X, _computed(held), request)


def _open_arrow(X: pa.Table, sides: Sides, request: Request) -> Source:
    import pandas as pd

    from dask_mom._io.table import Table

    source = Table(TableStorage(X), None, None)._open(sides, request)
    return replace(source, kind="arrow", index=pd.RangeIndex(len(X)), divisions=None)


def _computed(sides: Sides) -> Sides:
    return {name: values.compute() if is_lazy(values) else values for name, values in sides.items()}
