"""A gridded zarr group, as xarray writes it: a row for each grid point."""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np
import pyarrow as pa

from dask_mom._errors import DataError, DataWarning
from dask_mom._io.columns import Column, as_column
from dask_mom._io.plan import listed, require
from dask_mom._io.storage import Batch, row_edges
from dask_mom._io.zarr.values import Decoded

# Small chunks that lie side by side are read together up to this many points. The order of the
# rows follows from it, so it must not depend on which columns are read.
_TILE_POINTS = 2**18


def named_by(attribute: str, nodes: Iterable[Any]) -> set[str]:
    """The arrays that these zarr arrays or groups list in a CF attribute."""
    return {name for node in nodes for name in str(node.attrs.get(attribute) or "").split()}


def grid_dimensions(arrays: Mapping[str, Decoded], coordinates: Collection[str]) -> tuple[str, ...]:
    """The grid's dimensions, or none if the group is a table that has a matrix among its columns.

    Such a matrix is called X, or is alone in its shape and comes with a column of its length.
    The `coordinates`, such as the latitude of each station, label a dimension and are no such
    column.
    """
    variables = {n: a for n, a in _measured(arrays).items() if a.dimensions not in ((), (n,))}
    if not variables or ("X" in arrays and arrays["X"].array.ndim == 2):
        return ()
    dimensions = max(variables.values(), key=lambda a: (a.array.size, a.array.ndim)).dimensions
    if len(dimensions) < 2:
        return ()
    alone = sum(set(a.dimensions) == set(dimensions) for a in variables.values()) == 1
    has_column = any(
        array.dimensions == dimensions[:1] and name not in coordinates
        for name, array in variables.items()
    )
    labelled_cube = len(dimensions) > 2 and all(name in arrays for name in dimensions)
    return () if alone and has_column and not labelled_cube else dimensions


def _measured(arrays: Mapping[str, Decoded]) -> dict[str, Decoded]:
    """All but the arrays that hold the edges of a coordinate's cells."""
    edges = named_by("bounds", (a.array for a in arrays.values()))
    return {name: array for name, array in arrays.items() if name not in edges}


class Grid:
    """Each array on some of the grid's dimensions is a column, repeated along the others."""

    def __init__(
        self, name: str, arrays: Mapping[str, Decoded], dimensions: tuple[str, ...]
    ) -> None:
        self.name, self._dimensions = name, dimensions
        on_grid = {
            name: decoded
            for name, decoded in arrays.items()
            if len(decoded.dimensions) == decoded.array.ndim
            and set(decoded.dimensions) <= set(dimensions)
        }
        self._arrays = {n: on_grid[n] for n in dimensions if n in on_grid} | on_grid
        self.hidden = [n for n in dimensions if n not in on_grid]  # positions, for want of labels
        self.names = [*self._arrays, *self.hidden]
        main = next(a for a in on_grid.values() if a.dimensions == dimensions).array
        self._shape, self._tile = main.shape, _tile_shape(main.shape, main.chunks)
        self._check_shapes()
        apart = [
            n for n, a in _measured(arrays).items() if n not in on_grid and a.dimensions != (n,)
        ]
        if apart:
            message = f"These arrays of {name} are not on its grid {dimensions}, so are not read"
            warnings.warn(f"{message}: {listed(apart)}.", DataWarning, stacklevel=2)

    def _check_shapes(self) -> None:
        sizes = dict(zip(self._dimensions, self._shape, strict=True))
        for decoded in self._arrays.values():
            if decoded.array.shape != tuple(sizes[name] for name in decoded.dimensions):
                raise DataError(
                    f"{decoded.location.name} has the shape {decoded.array.shape}, but the grid "
                    f"has the sizes {sizes}."
                )

    @property
    def in_order(self) -> bool:
        """Whether the rows come in the order of the flattened arrays."""
        cut = [j for j, size in enumerate(self._tile) if size < self._shape[j]]
        return not cut or math.prod(self._tile[: cut[-1]]) == 1

    def types(self, names: Sequence[str]) -> dict[str, pa.DataType]:
        require(names, self.names, self.name)
        return {n: self._arrays[n].arrow_type if n in self._arrays else pa.int64() for n in names}

    def arrays(self, names: Sequence[str]) -> list[Decoded]:
        return [self._arrays[name] for name in names if name in self._arrays]

    def units(
        self,
        names: Sequence[str],
        numeric: Sequence[str],
        step: int,
        checked: dict[Decoded, Decoded],
    ) -> Iterator[Tile]:
        arrays = {name: checked[self._arrays[name]] for name in names if name in self._arrays}
        first_row = 0
        for spans in self._spans(step):
            tile = Tile(
                arrays, dict(zip(self._dimensions, spans, strict=True)), self.name, first_row
            )
            first_row += tile.n_rows
            yield tile

    def _spans(self, step: int) -> Iterator[tuple[slice, ...]]:
        """The tiles. A large one is cut along the first dimension, which keeps the rows' order."""
        cuts = [
            [slice(start, min(start + size, n)) for start in range(0, n, size)]
            for n, size in zip(self._shape, self._tile, strict=True)
        ]
        layers = max(1, step // math.prod(self._tile[1:]))
        for first, *rest in product(*cuts):
            height = first.stop - first.start
            for start, stop in pairwise(row_edges(height, height, True, layers)):
                yield slice(first.start + start, first.start + stop), *rest


def _tile_shape(shape: tuple[int, ...], chunks: tuple[int, ...]) -> tuple[int, ...]:
    """A chunk, widened by whole chunks from the last dimension to the second."""
    tile = [max(1, min(n, size)) for n, size in zip(shape, chunks, strict=True)]
    for j in range(len(shape) - 1, 0, -1):
        tile[j] = max(1, min(shape[j], tile[j] * max(1, _TILE_POINTS // math.prod(tile))))
    return tuple(tile)


@dataclass(frozen=True, repr=False)
class Tile:
    """The grid points within a span of each dimension."""

    arrays: dict[str, Decoded]
    spans: dict[str, slice]
    source: str
    first_row: int

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(span.stop - span.start for span in self.spans.values())

    @property
    def n_rows(self) -> int:
        return math.prod(self.shape)

    def batches(self) -> Iterator[Batch]:
        yield Batch(self.n_rows, self._column)

    def _column(self, name: str) -> Column:
        if name in self.arrays:
            own = self.arrays[name].dimensions
            values = self.arrays[name].box(tuple(self.spans[dimension] for dimension in own))
        else:
            own, values = (name,), np.r_[self.spans[name]]
        values = values.transpose([own.index(d) for d in self.spans if d in own])
        for axis, (dimension, size) in enumerate(zip(self.spans, self.shape, strict=True)):
            if dimension not in own:
                values = np.expand_dims(values, axis).repeat(size, axis)
        return as_column(values.reshape(-1), name)
