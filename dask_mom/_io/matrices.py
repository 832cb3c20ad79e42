"""Two-dimensional arrays without column names, dense or sparse."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_mom._errors import DataError
from dask_mom._io import columns
from dask_mom._io.plan import Request, choose_features, default_names, read_role
from dask_mom._schema.chunk import Chunk, Layout, Matrix

_LONG_IDS = {"int64": "Int64", "uint64": "UInt64"}  # floats would merge them


@dataclass(frozen=True)
class MatrixPlan:
    """How to make a chunk from a block of rows. It holds positions, as names may be millions."""

    features: np.ndarray | None  # None for every column, in order
    roles: dict[str, int]
    id_column: int | None
    classes: bool
    id_dtype: str

    def chunk(self, block: Any, source: str, first_row: int) -> Chunk:
        values = as_matrix(block)
        ids = None
        roles = {
            role: read_role(role, _column(values, j), f"The {role}", self.classes)
            for role, j in self.roles.items()
        }
        if self.id_column is not None:
            ids = self._ids(values if self.id_dtype == "Float64" else block, self.id_column)
        if self.features is not None:
            values = values[:, self.features]
        return Chunk(values, source=source, first_row=first_row, ids=ids, **roles)

    def _ids(self, block: Any, place: int) -> Any:
        import pandas as pd

        column = _column(block.tocsr() if hasattr(block, "tocsr") else block, place)
        ids = pd.array(np.ma.getdata(column), dtype=self.id_dtype)
        ids[np.ma.getmaskarray(column)] = pd.NA
        return ids


def plan_matrix(
    shape: tuple[Any, ...], dtype: np.dtype, request: Request
) -> tuple[Layout, MatrixPlan]:
    _check_shape(shape)
    names = default_names(shape[1])
    chosen = choose_features(names, False, request)
    like = request.like
    if like is not None and like.coded:
        raise DataError(
            f"The model reads levels from column {like.coded[0]!r}, so it needs a data frame or a "
            "table, not an array."
        )
    if request.levels:
        raise DataError("C() in a formula needs a data frame or a table, not an array.")
    named, target = chosen != names, request.target
    layout = like or Layout(tuple(chosen), named=named, target=target, width=request.width)
    features = None if chosen == names else np.array([int(name[1:]) for name in chosen])
    roles = {role: int(name[1:]) for role, name in request.roles.items()}
    id_column = None if request.id_column is None else int(request.id_column[1:])
    id_dtype = _LONG_IDS.get(dtype.name, "Float64")
    return layout, MatrixPlan(features, roles, id_column, request.classes, id_dtype)


def _check_shape(shape: tuple[Any, ...]) -> None:
    if len(shape) != 2:
        raise DataError(
            f"Expected a 2D array for X, got a {len(shape)}D array of shape {shape}. Reshape your "
            "data with X.reshape(-1, 1) for a single feature, or X.reshape(1, -1) for a single row."
        )
    if shape[1] == 0:
        raise DataError(
            f"Found an array with 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def is_sparse(values: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values)


def as_array(values: Any, name: str) -> np.ndarray:
    """Any array-like as a NumPy array, in which masked numbers are NaN."""
    if np.ma.isMaskedArray(values):
        numbers = values.dtype.kind in "fiub"
        return np.where(np.ma.getmaskarray(values), np.nan if numbers else None, values.data)  # type: ignore[arg-type]
    try:
        return np.asarray(values)
    except ValueError as error:
        raise DataError(f"{name} is not a rectangular array: {error}") from None


def as_matrix(block: Any) -> Matrix:
    """`block` as float32 or float64, dense or CSR. It is copied only if it is neither."""
    if hasattr(block, "tocsr"):
        from scipy.sparse import csr_array

        block = csr_array(block.tocsr())
        if not block.has_canonical_format:
            block = block.copy()
            block.sum_duplicates()
    else:
        block = as_array(block, "X")
    if block.dtype in (np.float32, np.float64):
        return block
    if block.dtype.kind == "c":
        raise DataError(f"{columns.COMPLEX}: X holds complex numbers.")
    if block.dtype.kind in "mM":
        origin = np.datetime64(0, "s") if block.dtype.kind == "M" else np.timedelta64(0, "s")
        return (block - origin) / np.timedelta64(1, "s")
    try:
        return block.astype(np.float64)
    except ValueError as error:
        raise DataError(
            f"X must hold numbers ({error}). Pass a data frame to use text as levels."
        ) from None


def _column(values: Matrix, j: int) -> np.ndarray:
    return values[:, [j]].toarray().ravel() if is_sparse(values) else values[:, j]
