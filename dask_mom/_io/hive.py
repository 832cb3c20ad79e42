"""Columns that are stored in folder names, such as ``year=2024``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

Keys = Mapping[str, str | None]


def key_types(keys: Sequence[Keys]) -> dict[str, pa.DataType]:
    """A key is a number or a date if all its values are; otherwise it holds levels."""
    names = dict.fromkeys(name for own in keys for name in own)
    return {name: _type([own.get(name) for own in keys]) for name in names}


def _type(values: list[str | None]) -> pa.DataType:
    for dtype in (pa.int64(), pa.float64(), pa.bool_(), pa.timestamp("us")):
        try:
            pa.array(values, pa.string()).cast(dtype)
        except pa.ArrowInvalid:
            continue
        return dtype
    return pa.dictionary(pa.int32(), pa.string())


def key_column(value: str | None, dtype: pa.DataType, n_rows: int) -> pa.Array:
    return pa.array([value], pa.string()).cast(dtype).take(np.zeros(n_rows, np.int32))
