"""pandas frames, whole or as the partitions of a Dask frame."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dask_mom._errors import DataError
from dask_mom._io import columns
from dask_mom._io.columns import Kind
from dask_mom._io.plan import (
    Plan,
    Request,
    choose_features,
    default_names,
    describe,
    make_plan,
    refuse_repeats,
)
from dask_mom._schema.chunk import Chunk, Layout

_OBJECT_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["floating", "integer", "mixed-integer-float", "decimal", "boolean"], "number"),
    **dict.fromkeys(["datetime", "datetime64", "date", "timedelta", "timedelta64", "time"], "time"),
    **dict.fromkeys(["string", "bytes", "mixed", "mixed-integer"], "text"),
    "empty": "empty",
}


def column_names(frame: Any) -> tuple[list[str], bool]:
    """The names that a frame's columns go by, and whether they are its own."""
    labels = frame.columns.tolist()
    if labels == list(range(len(labels))):
        return default_names(len(labels)), False
    names = [str(label) for label in labels]
    refuse_repeats(names, "the frame's columns")
    return names, True


def plan_frame(frame: pd.DataFrame, request: Request) -> tuple[Layout, Plan]:
    """`frame` need only have the right dtypes, and some values in its object columns."""
    names, named = column_names(frame)
    request = request.spelled_as(names)
    chosen = choose_features(names, named, request)
    kinds = column_kinds(frame, chosen)
    flags = [
        name
        for place, (name, dtype) in enumerate(zip(names, frame.dtypes, strict=True))
        if request.width and kinds.get(name) == "number" and dtype.kind in "bO"
        if pd.api.types.infer_dtype(frame.iloc[:, place].dropna()) == "boolean"
    ]
    return make_plan(chosen, kinds, named, request, flags)


def column_kinds(frame: pd.DataFrame, names: Iterable[str]) -> dict[str, Kind]:
    dtypes = dict(zip(column_names(frame)[0], enumerate(frame.dtypes), strict=True))
    return {name: _kind(frame, *dtypes[name], name) for name in names}


def _kind(frame: pd.DataFrame, place: int, dtype: Any, name: str) -> Kind:
    if isinstance(dtype, pd.CategoricalDtype):
        return "levels"
    if isinstance(dtype, pd.ArrowDtype):
        return columns.kind_of(dtype.pyarrow_dtype)
    if isinstance(dtype, pd.StringDtype):
        return "text"
    if dtype.kind == "c":
        raise DataError(f"{columns.COMPLEX}: column {name!r} holds complex numbers.")
    if dtype.kind in "fiub":
        return "float32" if dtype == np.float32 else "number"
    if dtype.kind in "mM":
        return "time"
    if not isinstance(dtype, np.dtype):
        return "other"
    values = frame.iloc[:, place].dropna()
    return _OBJECT_KINDS.get(pd.api.types.infer_dtype(values), "other")


def frame_chunk(frame: pd.DataFrame, plan: Plan, source: str, first_row: int) -> Chunk:
    """`frame`'s columns must bear the plan's names."""

    def read(names: Any) -> dict[str, pa.Array | np.ndarray]:
        return {name: columns.as_column(frame[name], describe(name, source)) for name in names}

    features = frame[list(plan.numeric)]
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in features.dtypes):
        numeric = features.to_numpy(plan.dtype)  # a view, where pandas holds them as one block
    else:
        numeric = plan.matrix(read(plan.numeric), len(frame), source)
    table = read([*plan.coded, *plan.roles.values()])
    index = frame.index if plan.keep_index else None
    ids = None if plan.id_column is None else frame[plan.id_column].array
    return plan.chunk(numeric, table, source, first_row, index=index, ids=ids)
