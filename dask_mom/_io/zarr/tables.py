"""A zarr group as a table: a column for each 1-D array, and for each column of a 2-D one."""

from __future__ import annotations

import base64
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import zarr
from zarr.storage import FsspecStore, LocalStore

from dask_mom._errors import DataError
from dask_mom._io.columns import EXACT_FLOAT, Column, as_column
from dask_mom._io.matrices import as_matrix
from dask_mom._io.paths.location import Location
from dask_mom._io.paths.names import ZARR_MARKS, natural
from dask_mom._io.plan import Request, refuse_repeats, refuse_width, require
from dask_mom._io.storage import Batch, Storage, Types, Unit, row_edges
from dask_mom._io.zarr import OWN
from dask_mom._io.zarr.grids import Grid, Tile, grid_dimensions, named_by
from dask_mom._io.zarr.values import DAMAGE, Decoded, check

#: The subgroup of such a group that marks nulls, for the columns whose type has no NaN.
NULLS = "_nulls"
_BAD_METADATA = (*DAMAGE, TypeError, KeyError)


def open_store(location: Location, read_only: bool) -> Any:
    if location.local:
        return LocalStore(location.path, read_only=read_only)
    return FsspecStore.from_mapper(location.fs.get_mapper(location.path), read_only=read_only)


def open_node(location: Location) -> Any:
    with location.reading(*_BAD_METADATA):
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


def _open_group(node: Any, store: Location | None) -> _Group | Grid:
    name = store.name if store else "The zarr group"
    group = _Group(name)
    with (store or Location(None, "", name)).reading(*_BAD_METADATA):
        if isinstance(node, zarr.Array):
            group.add("X", Decoded(node, store))
        elif OWN in node.attrs:
            group.add_own(node, store)
        else:
            members = dict(sorted(node.arrays(), key=lambda item: natural(item[0])))
            coordinates = named_by("coordinates", [node, *members.values()])
            # A scalar is a column if it labels the rows, and not if it describes a projection.
            labels = coordinates - named_by("grid_mapping", members.values())
            arrays = {k: Decoded(a, store) for k, a in members.items() if a.ndim or k in labels}
            if dimensions := grid_dimensions(arrays, coordinates):
                return Grid(name, arrays, dimensions)
            for key, decoded in arrays.items():
                group.add(key, decoded)
    if not any(field.array.array.ndim for field in group.fields.values()):
        inside = ", ".join(sorted(node.group_keys())) if isinstance(node, zarr.Group) else ""
        raise DataError(f"{name} holds no arrays of rows. Its groups: {inside or 'none'}.")
    return group


class _Group:
    """Arrays whose first dimension counts the rows."""

    in_order = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.fields: dict[str, _Field] = {}
        self.hidden: list[str] = []

    @property
    def names(self) -> list[str]:
        return list(self.fields)

    def add(self, name: str, decoded: Decoded) -> None:
        array = decoded.array
        if array.ndim == 2 and (name == "X" or array.shape[1] != 1):
            refuse_width(array.shape[1])
            prefix = "x" if name == "X" else name
            new = {f"{prefix}{j}": _Field(decoded, j) for j in range(array.shape[1])}
        else:
            new = {name: _Field(decoded, 0 if array.ndim == 2 else None)}
        if not self.fields.keys().isdisjoint(new):
            refuse_repeats([*self.fields, *new], self.name)
        self.fields |= new
        if decoded.dimensions == (name,):
            self.hidden.append(name)  # xarray's coordinate: an index, not a measurement

    def add_own(self, group: Any, store: Location | None) -> None:
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(group.attrs[OWN]["schema"])))
        arrays = {unquote(name): Decoded(array, store) for name, array in group.arrays()}
        nulls = {unquote(name): Decoded(array, store) for name, array in group[NULLS].arrays()}
        require(schema.names, list(arrays), self.name)
        for name, dtype in zip(schema.names, schema.types, strict=True):
            self.fields[name] = _Field(arrays[name], None, nulls.get(name), dtype)

    def _used(self, names: Sequence[str]) -> dict[str, _Field]:
        """These columns, once it is certain that they form a table."""
        require(names, list(self.fields), self.name)
        fields = {name: self.fields[name] for name in names}
        first, *others = dict.fromkeys(self._with_rows(fields.values()))
        for array in (first, *others):
            if array.array.ndim > 2 or len(array) != len(first):
                against = "" if array is first else f", and {first.location.name} {len(first)} rows"
                raise DataError(
                    f"{array.location.name} has the shape {array.array.shape}{against}. Columns "
                    "need one length, and one or two dimensions; name the features to use."
                )
        return fields

    def _with_rows(self, fields: Iterable[_Field]) -> list[Decoded]:
        """Their arrays, less the scalars. Where none is left, any other counts the rows."""
        own = [field.array for field in fields if field.array.array.ndim]
        return own or [next(f.array for f in self.fields.values() if f.array.array.ndim)]

    def types(self, names: Sequence[str]) -> dict[str, pa.DataType]:
        fields = self._used(names)
        known = {field.array: field for field in fields.values()}
        types = {array: field.type for array, field in known.items()}
        return {name: types[field.array] for name, field in fields.items()}

    def arrays(self, names: Sequence[str]) -> list[Decoded]:
        return [self.fields[name].array for name in names]

    def units(
        self,
        names: Sequence[str],
        numeric: Sequence[str],
        step: int,
        checked: dict[Decoded, Decoded],
    ) -> Iterator[Band]:
        fields = {n: replace(f, array=checked[f.array]) for n, f in self._used(names).items()}
        matrix = _side_by_side([fields[name] for name in numeric])
        varying = [name for name in numeric if fields[name].array.array.ndim]
        # The features decide, as they are most of what is read.
        arrays = Counter(self._with_rows(fields[name] for name in varying or fields))
        heights: Counter[int] = Counter()
        for decoded, n_columns in arrays.items():
            heights[decoded.array.chunks[0]] += n_columns
        main = next(iter(arrays)).array
        split = len(arrays) > 1 or main.chunks[1:] < main.shape[1:]
        edges = row_edges(main.shape[0], heights.most_common(1)[0][0], split, step)
        for start, stop in pairwise(edges):
            yield Band(fields, matrix, self.name, start, stop - start)


class ZarrStorage(Storage):
    title = "The zarr group"

    def __init__(self, nodes: Sequence[tuple[Any, Location | None]], absent_chunks: str) -> None:
        self._groups = [_open_group(node, store) for node, store in nodes]
        self._marks = [mark for _, store in nodes if store for mark in _stamped_marks(store)]
        self._absent_chunks = absent_chunks
        self.named = not isinstance(nodes[0][0], zarr.Array)
        self.hidden = self._groups[0].hidden
        names = dict.fromkeys(name for group in self._groups for name in group.names)
        self.names = [name for name in names if name not in self.hidden]

    def types(self, names: Sequence[str], request: Request) -> dict[str, pa.DataType]:
        schemas = [pa.schema(group.types(names)) for group in self._groups]
        try:
            schema = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise DataError(f"The zarr stores hold different types: {error}") from None
        types = dict(zip(schema.names, schema.types, strict=True))
        for name in set(names) - (request.modelled - {request.id_column}):
            mixed = {own.field(name).type for own in schemas} == {pa.int64(), pa.float64()}
            if mixed and _are_long_ids([a for g in self._groups for a in g.arrays([name])]):
                types[name] = pa.int64()
        return types

    def units(self, types: Types, numeric: Sequence[str], step: int) -> Sequence[Unit]:
        for mark in self._marks:
            with mark.reading():
                mark.check_unchanged()
        names = list(types)
        checked = check((a for g in self._groups for a in g.arrays(names)), self._absent_chunks)
        units: list[Band | Tile] = []
        for group in self._groups:
            units += group.units(names, numeric, step, checked)
        if len(self._groups) > 1:
            return units
        return [replace(unit, source=f"chunk {number}") for number, unit in enumerate(units)]

    def check_order(self, side: str) -> None:
        if not all(group.in_order for group in self._groups):
            raise DataError(
                f"The grid's rows come chunk by chunk, not in its arrays' order, so {side} cannot "
                "be paired with them by position. Store it in the group, and pass its name."
            )


def _stamped_marks(store: Location) -> list[Location]:
    """A store's top metadata, whose version changes when the store is written anew."""
    with store.reading():
        marks = [store / name for name in ZARR_MARKS]
        return [m.stamped(m.fs.info(m.path)) for m in marks if m.fs.exists(m.path)]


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
            if not field.array.array.ndim:
                return field.column(field.array.box(()).repeat(self.n_rows), rows)
            values = (
                field.array[rows] if field.place is None else block(field.array)[:, field.place]
            )
            return field.column(values, rows)

        matrix = None
        if self.matrix is not None:
            matrix = as_matrix(block(self.matrix[0])[:, self.matrix[1]])
        yield Batch(self.n_rows, read, matrix)


def _are_long_ids(arrays: Sequence[Decoded]) -> bool:
    """Whether floats would merge the integers, and the floats are whole numbers or gaps."""

    def bands(kind: str) -> Iterator[np.ndarray]:
        return (band for array in arrays if array.dtype.kind == kind for band in array.bands())

    def is_whole(band: np.ndarray) -> bool:
        return bool((np.isnan(band) | ((band == np.floor(band)) & (abs(band) < 2.0**63))).all())

    long = any(np.ma.filled(abs(band) > EXACT_FLOAT, False).any() for band in bands("i"))
    return long and all(map(is_whole, bands("f")))
