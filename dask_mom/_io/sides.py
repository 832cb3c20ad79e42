"""A target or weights given beside X, and their pairing with its rows."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np

from dask_mom._errors import DataError
from dask_mom._io import columns
from dask_mom._io.matrices import as_array, is_sparse
from dask_mom._io.plan import ROLES, read_role
from dask_mom._io.source import Reader
from dask_mom._schema.chunk import Chunk

#: The arguments in `ROLES`, where they are given as values and not as names of columns.
Sides = Mapping[str, Any]


def is_a(value: Any, module: str, *names: str) -> bool:
    """`isinstance`, without importing a library that the caller does not use."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, n) for n in names))


def is_lazy(value: Any) -> bool:
    return is_a(value, "dask.array", "Array") or is_a(
        value, "dask.dataframe", "DataFrame", "Series"
    )


def is_stored(value: Any) -> bool:
    """Whether it is a zarr array, which is read a slice at a time."""
    return is_a(value, "dask_mom._io.zarr.values", "Decoded")


def as_vector(values: Any, name: str) -> Any:
    """A one-dimensional NumPy, pandas, Dask or zarr container. A single column is unwrapped."""
    if is_sparse(values):
        raise DataError(f"{name} must be dense, not a sparse matrix.")
    if is_a(values, "pandas", "DataFrame") or is_a(values, "dask.dataframe", "DataFrame"):
        if len(values.columns) != 1:
            raise DataError(f"{name} should be a 1d array, got {len(values.columns)} columns.")
        return values[values.columns[0]]
    if is_a(values, "pandas", "Series") or is_a(values, "dask.dataframe", "Series"):
        return values
    stored = is_a(values, "zarr", "Array")
    if not (stored or is_lazy(values)):
        array = as_array(values, name)
        # NumPy would spell a NaN among strings as the label "nan".
        text = isinstance(values, list | tuple) and array.dtype.kind == "U"
        values = np.array(values, dtype=object) if text else array
    if values.ndim != 1 and values.shape[1:] != (1,):
        raise DataError(f"{name} should be a 1d array, got an array of shape {values.shape}.")
    if stored:
        from dask_mom._io.zarr.values import Decoded

        return Decoded(values, vector=True).checked()
    return values if values.ndim == 1 else values[:, 0]


def check_length(n_rows: int, length: int, name: str, where: str = "") -> None:
    if n_rows != length:
        raise DataError(
            f"Found inconsistent numbers of samples{where}: X has {n_rows} rows, "
            f"but {name} has {length}."
        )


def check_index(index: Any, values: Any, name: str) -> None:
    """Rows are paired by position, so refuse labels that say that this would be wrong.

    A default index says nothing, unless the other one is a reordering of it.
    """
    if index is None or not is_a(values, "pandas", "Series") or index.equals(values.index):
        return
    default = any(
        is_a(labels, "pandas", "RangeIndex") and (labels.start, labels.step) == (0, 1)
        for labels in (index, values.index)
    )
    if not default or (
        index.is_unique and values.index.is_unique and index.isin(values.index).all()
    ):
        raise DataError(
            f"X and {name} have different indexes, so their rows may not correspond. Align them, "
            f"or pass {name}.values to pair the rows by position."
        )


def cut(values: Any, start: int, stop: int) -> Any:
    return values.iloc[start:stop] if hasattr(values, "iloc") else values[start:stop]


def attach(chunk: Chunk, sides: Sides, classes: bool) -> Chunk:
    """`chunk` with the values in `sides`, which hold its rows alone."""
    changes: dict[str, Any] = {}
    for name, values in sides.items():
        check_length(len(chunk), len(values), name, f" in {chunk.source}")
        column = columns.as_column(values, name)
        changes[ROLES[name]] = read_role(ROLES[name], column, name, classes)
    return replace(chunk, **changes)


@dataclass(frozen=True, repr=False)
class Paired:
    """A reader whose chunks take their target and weights from `sides`, from row `start` on."""

    reader: Reader
    sides: Sides
    start: int
    classes: bool

    def __call__(self) -> Iterator[Chunk]:
        start = self.start
        for chunk in self.reader():
            stop = start + len(chunk)
            own = {name: cut(values, start, stop) for name, values in self.sides.items()}
            yield attach(chunk, own, self.classes)
            start = stop


def pair(readers: Sequence[Reader], sizes: Sequence[int], sides: Sides, classes: bool) -> list[Any]:
    """Give each reader its own rows of the sides; it reads those of a zarr array itself."""
    for name, values in sides.items():
        check_length(sum(sizes), len(values), name)
    paired = list(readers)
    for name, values in sides.items():
        for i, (stop, size) in enumerate(zip(accumulate(sizes), sizes, strict=True)):
            start = stop - size
            own, offset = (values, start) if is_stored(values) else (cut(values, start, stop), 0)
            paired[i] = Paired(paired[i], {name: own}, offset, classes)
    return paired
