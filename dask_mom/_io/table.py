"""Tables in files, read lazily."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from dask_mom._io.columns import Column, kind_of, without_views
from dask_mom._io.paths.listing import Listing
from dask_mom._io.paths.location import PathLike
from dask_mom._io.plan import Plan, Request, choose_features, listed, make_plan, require
from dask_mom._io.sides import Sides, is_a, pair
from dask_mom._io.source import Source
from dask_mom._io.spelling import spelled
from dask_mom._io.storage import Batch, Storage, Types, Unit, chunk_rows
from dask_mom._schema.chunk import Chunk

if TYPE_CHECKING:
    import dask.dataframe as dd

_ABSENT_CHUNKS = ("auto", "warn", "raise", "fill")
_WITHOUT_ARROW_DTYPE = (
    pa.types.is_floating,
    pa.types.is_timestamp,
    pa.types.is_duration,
    pa.types.is_interval,  # pandas cannot print that Arrow type
)


def read_table(
    path: PathLike | Sequence[PathLike],
    *,
    columns: Sequence[str] | None = None,
    format: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    csv_options: Mapping[str, Any] | None = None,
    absent_chunks: str = "auto",
) -> Table:
    """Open parquet, Delta, zarr or CSV data lazily, to fit, predict or screen it.

    Only metadata is read here. Workers later read the rows, and only the columns in use.

    Parameters
    ----------
    path : str, path, list of them, or zarr.Group
        A file, folder or glob, local or at any URL that fsspec knows. In a zarr group each
        1-D array is a column, and a 2-D array ``X`` gives the columns ``x0``, ``x1``, ...
        A gridded group gives a row for each grid point, and a Delta table its current rows.
    columns : list of str, optional
        The columns to keep, the target included. By default, all but a stored index.
    format : {"parquet", "zarr", "csv", "delta"}, optional
        Needed only where the files do not tell.
    storage_options : dict, optional
        Passed to the fsspec file system: credentials or an endpoint, for instance.
    csv_options : dict, optional
        Any of ``sep``, ``decimal``, ``thousands``, ``encoding``, ``skip_rows``, ``na_values``,
        ``text_columns`` and ``date_format``.
    absent_chunks : {"auto", "warn", "raise", "fill"}, default "auto"
        Zarr reads a chunk that is not stored as the array's fill value, whether it held only that
        value or was lost. "auto" refuses such chunks, unless the fill value marks a gap or fills
        most of the stored chunks too. "warn" counts them, "raise" refuses all, "fill" is silent.

    Returns
    -------
    Table

    Raises
    ------
    DataError
        If a file is damaged, a name in `columns` is unknown, or the files alone do not give the
        table's rows.
    OSError
        If there is no such file, or the storage cannot be reached.
    """
    if absent_chunks not in _ABSENT_CHUNKS:
        raise ValueError(f"absent_chunks must be one of {_ABSENT_CHUNKS}, not {absent_chunks!r}.")
    if is_a(path, "zarr", "Group", "Array"):
        from dask_mom._io.zarr.tables import ZarrStorage

        return Table(ZarrStorage([(path, None)], absent_chunks), None, columns)
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    listing = Listing(paths, format, storage_options)
    reopen = partial(_storage, csv_options=csv_options or {}, absent_chunks=absent_chunks)
    return Table(reopen(listing), listing, columns, reopen)


def _storage(listing: Listing, csv_options: Mapping[str, Any], absent_chunks: str) -> Storage:
    """Each format is imported on use, as workers have little memory to spare."""
    if listing.format == "csv":
        from dask_mom._io.csv.files import CsvStorage

        return CsvStorage(listing, csv_options)
    if csv_options:
        raise ValueError(
            f"The CSV options {listed(list(csv_options))} do not apply to {listing.format} data."
        )
    if listing.format == "zarr":
        from dask_mom._io.zarr.tables import ZarrStorage, open_node

        return ZarrStorage([(open_node(store), store) for store in listing.files], absent_chunks)
    if listing.format == "delta":
        from dask_mom._io.parquet.delta import DeltaStorage

        return DeltaStorage(listing)
    from dask_mom._io.parquet.files import ParquetStorage

    return ParquetStorage(listing)


class Table:
    """A lazy table in files, as `read_table` returns it. Estimators take it in place of ``X``.

    Attributes
    ----------
    columns : list of str
        The names of its columns.
    """

    def __init__(
        self,
        storage: Storage,
        listing: Listing | None,
        columns: Sequence[str] | None,
        reopen: Any = None,
    ) -> None:
        self._listing, self._reopen = listing, reopen  # to open its files one by one
        self._storage = storage
        self._files = tuple(listing.files or listing.roots) if listing else ()
        self._inputs = (*self._files, *listing.roots) if listing else ()
        self._names, self._hidden = storage.names, storage.hidden
        if columns is not None:
            known = [*storage.names, *storage.hidden]
            asked = spelled([columns] if isinstance(columns, str) else list(columns), known)
            self._names, self._hidden = list(dict.fromkeys(asked)), []
            require(self._names, known, self._title)

    @property
    def columns(self) -> list[str]:
        return list(self._names)

    @property
    def _title(self) -> str:
        more = f" (with {len(self._files) - 1} more)" if len(self._files) > 1 else ""
        return self._files[0].name + more if self._files else self._storage.title

    def __repr__(self) -> str:
        return f"<Table {self._title}: {listed(self._names)}>"

    def to_dask(self) -> dd.DataFrame:
        """The table as a lazy Dask frame.

        Its index is the row's number in the table; for CSV, in its file. Integers, booleans and
        text get pandas' nullable types, so that every partition has the same ones.
        """
        from dask_mom._io.output import lazy_frame

        types = self._storage.types(self._names, Request())
        units = self._storage.units(types, (), chunk_rows(len(types))) or [_NoRows(types)]
        sizes = _sizes(units)
        meta = _partition(_NoRows(types), 0, types)
        readers = [_Partition(*each, types) for each in zip(units, _starts(units), strict=False)]
        return lazy_frame(readers, meta, _divisions(sizes))

    def _open(self, sides: Sides, request: Request) -> Source:
        storage, named = self._storage, self._storage.named
        request = request.spelled_as([*self._names, *self._hidden])
        require(request.reserved, [*self._names, *self._hidden], self._title)
        chosen = choose_features(self._names, named, request, self._hidden)
        needed = list(dict.fromkeys([*chosen, *request.reserved]))
        types = storage.types(needed, request.reading(chosen))
        kinds = {name: kind_of(dtype) for name, dtype in types.items()}
        flags = [name for name in chosen if request.width and pa.types.is_boolean(types[name])]
        layout, plan = make_plan(chosen, kinds, named, request, flags)
        units = storage.units(types, plan.numeric, chunk_rows(layout.row_size)) or [_NoRows(types)]
        id_type = None if plan.id_column is None else types[plan.id_column]
        parts = [
            _Reader(unit, plan, start, id_type)
            for unit, start in zip(units, _starts(units), strict=False)
        ]
        sizes = _sizes(units)
        if sides:
            storage.check_order(next(iter(sides)))
            counts = sizes or [sum(batch.n_rows for batch in unit.batches()) for unit in units]
            parts = pair(parts, counts, sides, request.classes)
        n_rows = None if sizes is None else sum(sizes)
        source = Source(layout, parts, "table", n_rows, sizes, files=self._inputs)
        id_dtype = None if id_type is None else _to_pandas(pa.nulls(0), id_type).dtype
        largest = _largest_row_group(units, len(needed))
        return replace(source, id_dtype=id_dtype, divisions=_divisions(sizes), largest=largest)


def _largest_row_group(units: Sequence[Unit], n_columns: int) -> tuple[str, int] | None:
    groups = [unit for unit in units if is_a(unit, "dask_mom._io.parquet.row_groups", "RowGroup")]
    if not groups:
        return None
    largest = max(groups, key=lambda unit: unit.n_rows or 0)
    return largest.source, 8 * n_columns * (largest.n_rows or 0)


def _sizes(units: Sequence[Unit]) -> list[int] | None:
    sizes = [unit.n_rows for unit in units if unit.n_rows is not None]
    return sizes if len(sizes) == len(units) else None


def _starts(units: Sequence[Unit]) -> list[int]:
    return [0, *accumulate(unit.n_rows or 0 for unit in units)]


def _divisions(sizes: list[int] | None) -> tuple[int, ...] | None:
    if not sizes or not all(sizes):
        return None
    return (0, *accumulate(sizes[:-1]), sum(sizes) - 1)


@dataclass(frozen=True)
class _NoRows:
    """Stands in for the units of an empty table, as every source has a part."""

    types: Types
    source: str = "an empty table"
    first_row: int = 0
    n_rows: int = 0

    def batches(self) -> Iterator[Batch]:
        yield Batch(0, lambda name: pa.nulls(0, self.types[name]))


@dataclass(frozen=True, repr=False)
class _Reader:
    unit: Unit
    plan: Plan
    start: int  # the unit's first row in the table
    id_type: pa.DataType | None

    def __call__(self) -> Iterator[Chunk]:
        done = 0
        for batch in self.unit.batches():
            chunk = self._chunk(batch, done)
            done += batch.n_rows
            del batch  # so that only the chunk stays in memory while the caller works on it
            yield chunk
            del chunk  # with the columns that it carries

    def _chunk(self, batch: Batch, done: int) -> Chunk:
        plan, source = self.plan, self.unit.source
        numeric = plan.matrix(batch, batch.n_rows, source) if batch.matrix is None else batch.matrix
        index = _numbers(self.start + done, batch.n_rows) if plan.keep_index else None
        ids = None if plan.id_column is None else _to_pandas(batch[plan.id_column], self.id_type)
        rest = {"index": index, "ids": ids, "carried": batch.carried, "swallowed": batch.swallowed}
        return plan.chunk(numeric, batch, source, self.unit.first_row + done, **rest)


@dataclass(frozen=True, repr=False)
class _Partition:
    unit: Unit
    start: int
    types: Types

    def __call__(self) -> Any:
        return _partition(self.unit, self.start, self.types)


def _partition(unit: Unit, start: int, types: Types) -> Any:
    import pandas as pd

    frames = [
        pd.DataFrame({name: _to_pandas(batch[name], dtype) for name, dtype in types.items()})
        for batch in unit.batches()
    ]
    frame = pd.concat(frames) if frames else _partition(_NoRows(types), 0, types)
    return frame.set_axis(_numbers(start, len(frame)))


def _numbers(start: int, n_rows: int) -> Any:
    import pandas as pd

    return pd.RangeIndex(start, start + n_rows)


def _to_pandas(column: Column, dtype: pa.DataType) -> Any:
    """A pandas array whose type depends on `dtype` alone, not on the values or on nulls."""
    import pandas as pd

    column = column if isinstance(column, pa.Array | pa.ChunkedArray) else pa.array(column)
    column = column.cast(without_views(column.type))
    dtype = without_views(dtype.value_type if pa.types.is_dictionary(dtype) else dtype)
    if pa.types.is_floating(column.type) and not pa.types.is_floating(dtype):
        column = pc.if_else(pc.is_finite(column), column, None)  # whole numbers, with NaN for gaps
    empty = column.null_count == len(column)
    column = pa.nulls(len(column), dtype) if empty else column.cast(dtype, safe=False)
    if pa.types.is_integer(dtype):
        own = pd.api.types.pandas_dtype(str(dtype).title().replace("Ui", "UI"))
    elif pa.types.is_boolean(dtype):
        own = pd.BooleanDtype()
    elif pa.types.is_string(dtype) or pa.types.is_large_string(dtype):
        own = pd.StringDtype("pyarrow")
    elif any(is_kind(dtype) for is_kind in _WITHOUT_ARROW_DTYPE):
        own = None
    else:
        own = pd.ArrowDtype(dtype)
    return column.to_pandas(types_mapper=lambda _: own).array
