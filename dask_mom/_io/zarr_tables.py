"""A zarr group as a table: a column for each 1-D array, and for each column of a 2-D one."""

from __future__ import annotations

import base64
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import zarr
from zarr.storage import FsspecStore, LocalStore

from dask_mom._errors import DataError
from dask_mom._io.columns import Column, as_column
from dask_mom._io.destination import OWN
from dask_mom._io.listing import natural
from dask_mom._io.location import Location
from dask_mom._io.matrices import as_matrix
from dask_mom._io.plan import Request, refuse_repeats, refuse_width, require
from dask_mom._io.storage import Batch, Types
from dask_mom._io.zarr_arrays import DAMAGE, Decoded, row_edges

#: The subgroup of such a group that marks nulls, for the columns whose type has no NaN.
NULLS = "_nulls"


def open_store(location: Location, read_only: bool) -> Any:
    if location.local:
        return LocalStore(location.path, read_only=read_only)
    return FsspecStore.from_mapper(location.fs.get_mapper(location.path), read_only=read_only)


def open_node(location: Location) -> Any:
    with location.reading(*DAMAGE, TypeError, KeyError):
        return zarr.open(open_store(location, read_only=True), mode="r")


@dataclass(frozen=True)
class _Field:
    """Where a column is stored."""

    array: Decoded
    place: int | None = None  # in a 2-D array
    nulls: Decoded | None = None
    written_as: pa.DataType | None = None

    @property
    def type(self) -> pa.DataType:
        return self.written_as or self.array.arrow_type

    def column(self, values: np.ndarray, rows: slice) -> Column:
        if self.written_as is None:
            return as_column(values, self.array.location.name)
        plain = values.astype(object) if values.dtype.kind == "T" else values
        column = pa.array(plain, mask=None if self.nulls is None else self.nulls[rows])
        return column.cast(self.written_as)


class _Group:
    def __init__(self, node: Any, store: Location | None) -> None:
        self.name = store.name if store else "The zarr group"
        self.fields: dict[str, _Field] = {}
        self.hidden: list[str] = []
        with (store or Location(None, "", self.name)).reading(*DAMAGE):
            if isinstance(node, zarr.Array):
                self._add("X", Decoded(node, store))
            elif OWN in node.attrs:
                self._add_own(node, store)
            else:
                for name, array in sorted(node.arrays(), key=lambda item: natural(item[0])):
                    self._add(name, Decoded(array, store))
        if not self.fields:
            inside = ", ".join(sorted(node.group_keys())) if isinstance(node, zarr.Group) else ""
            raise DataError(f"{self.name} holds no arrays of rows. Its groups: {inside or 'none'}.")

    def _add(self, name: str, decoded: Decoded) -> None:
        array = decoded.array
        if array.ndim == 0:
            return
        if array.ndim == 2 and (name == "X" or array.shape[1] != 1):
            refuse_width(array.shape[1])
            prefix = "x" if name == "X" else name
            new = {f"{prefix}{j}": _Field(decoded, j) for j in range(array.shape[1])}
        else:
            new = {name: _Field(decoded, 0 if array.ndim == 2 else None)}
        if not self.fields.keys().isdisjoint(new):
            refuse_repeats([*self.fields, *new], self.name)
        self.fields |= new
        dimensions = getattr(array.metadata, "dimension_names", None)
        if list(dimensions or array.attrs.get("_ARRAY_DIMENSIONS", [])) == [name]:
            self.hidden.append(name)  # xarray's coordinate: an index, not a measurement

    def _add_own(self, group: Any, store: Location | None) -> None:
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(group.attrs[OWN]["schema"])))
        arrays = {unquote(name): Decoded(array, store) for name, array in group.arrays()}
        nulls = {unquote(name): Decoded(array, store) for name, array in group[NULLS].arrays()}
        require(schema.names, list(arrays), self.name)
        for name, dtype in zip(schema.names, schema.types, strict=True):
            self.fields[name] = _Field(arrays[name], None, nulls.get(name), dtype)

    def used(self, names: Sequence[str]) -> dict[str, _Field]:
        """These columns, once it is certain that they form a table."""
        require(names, list(self.fields), self.name)
        fields = {name: self.fields[name] for name in names}
        first, *others = dict.fromkeys(field.array for field in fields.values())
        for array in (first, *others):
            if array.array.ndim > 2 or len(array) != len(first):
                against = "" if array is first else f", and {first.location.name} {len(first)} rows"
                raise DataError(
                    f"{array.location.name} has the shape {array.array.shape}{against}. Columns "
                    "need one length, and one or two dimensions; name the features to use."
                )
        return fields


class ZarrStorage:
    def __init__(self, nodes: Sequence[tuple[Any, Location | None]]) -> None:
        self._groups = [_Group(node, store) for node, store in nodes]
        self.named = not isinstance(nodes[0][0], zarr.Array)
        self.hidden = self._groups[0].hidden
        names = dict.fromkeys(name for group in self._groups for name in group.fields)
        self.names = [name for name in names if name not in self.hidden]

    def types(self, names: Sequence[str], request: Request) -> dict[str, pa.DataType]:
        schemas = []
        for group in self._groups:
            fields = group.used(names)
            known = {field.array: field for field in fields.values()}
            types = {array: field.type for array, field in known.items()}
            schemas.append(pa.schema({name: types[field.array] for name, field in fields.items()}))
        try:
            schema = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise DataError(f"The zarr stores hold different types: {error}") from None
        return dict(zip(schema.names, schema.types, strict=True))

    def units(self, types: Types, numeric: Sequence[str], step: int) -> list[Band]:
        units = []
        for group in self._groups:
            fields = group.used(list(types))
            matrix = _side_by_side([fields[name] for name in numeric])
            # The features decide, as they are most of what is read.
            arrays = Counter(fields[name].array for name in numeric or fields)
            heights: Counter[int] = Counter()
            for decoded, n_columns in arrays.items():
                heights[decoded.array.chunks[0]] += n_columns
            main = next(iter(arrays)).array
            split = len(arrays) > 1 or main.chunks[1:] < main.shape[1:]
            edges = row_edges(main.shape[0], heights.most_common(1)[0][0], split, step)
            for number, (start, stop) in enumerate(pairwise(edges)):
                source = group.name if len(self._groups) > 1 else f"chunk {number}"
                units.append(Band(fields, matrix, source, start, stop - start))
        return units


def _side_by_side(fields: list[_Field]) -> tuple[Decoded, Any] | None:
    """The 2-D array that holds all these columns, if one does, and their places in it."""
    if not fields or any(f.array is not fields[0].array or f.place is None for f in fields):
        return None
    places = [field.place for field in fields]
    whole = places == list(range(fields[0].array.array.shape[1]))
    return fields[0].array, slice(None) if whole else np.array(places)


@dataclass(frozen=True, repr=False)
class Band:
    """Rows of a group that are stored in the same chunks."""

    fields: dict[str, _Field]
    matrix: tuple[Decoded, Any] | None
    source: str
    first_row: int
    n_rows: int

    def batches(self) -> Iterator[Batch]:
        rows = slice(self.first_row, self.first_row + self.n_rows)
        blocks: dict[Decoded, np.ndarray] = {}

        def block(array: Decoded) -> np.ndarray:
            if array not in blocks:
                blocks[array] = array[rows]
            return blocks[array]

        def read(name: str) -> Column:
            field = self.fields[name]
            values = (
                field.array[rows] if field.place is None else block(field.array)[:, field.place]
            )
            return field.column(values, rows)

        matrix = None
        if self.matrix is not None:
            matrix = as_matrix(block(self.matrix[0])[:, self.matrix[1]])
        yield Batch(self.n_rows, read, matrix)
