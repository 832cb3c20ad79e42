"""Columns that are stored in folder names, such as ``year=2024``."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from dask_mom._io.columns import LEVELS

Keys = Mapping[str, str | None]
NULL = "__HIVE_DEFAULT_PARTITION__"


def keys_in(path: str) -> Keys:
    """The keys of the folders that lead to a file. The innermost wins."""
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder)
    return {unquote(key): None if value == NULL else unquote(value) for key, value in pairs}


def key_types(keys: Sequence[Keys], labels: Collection[str] = ()) -> dict[str, pa.DataType]:
    """A key is a number or a date if all its values are; otherwise it holds levels.

    Those known to be `labels` always do, and so keep their spelling.
    """
    names = dict.fromkeys(name for own in keys for name in own)
    return {n: LEVELS if n in labels else _type([own.get(n) for own in keys]) for n in names}


def _type(values: list[str | None]) -> pa.DataType:
    whole = all(value is None or value.isdigit() for value in values)  # floats would merge long IDs
    for dtype in (pa.int64(), *[pa.float64()] * (not whole), pa.bool_(), pa.timestamp("us")):
        try:
            pa.array(values, pa.string()).cast(dtype)
        except pa.ArrowInvalid:
            continue
        return dtype
    return LEVELS


def key_column(value: str | None, dtype: pa.DataType, n_rows: int) -> pa.Array:
    if value is None:
        return pa.nulls(n_rows, dtype)
    return pa.array([value], pa.string()).cast(dtype).take(np.zeros(n_rows, np.int32))
