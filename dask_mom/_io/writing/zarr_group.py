"""Results as a zarr group, with an array for each column.

No storage replaces a folder in one step. But zarr can name a chunk ``c/0`` or ``c.0``, so a new
group takes the spelling that the old one does not use, and its chunks go in beside the old ones.
Replacing the top file, which holds every array's metadata, then switches from one to the other.
"""

from __future__ import annotations

import base64
import json
import os
import re
import warnings
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import zarr

from dask_mom._io.paths.location import Location, for_each
from dask_mom._io.writing.destination import UNFINISHED, group_metadata, replacing
from dask_mom._io.zarr import OWN
from dask_mom._io.zarr.tables import NULLS, open_store

_TOP = "zarr.json"


def write_zarr(
    output: Location,
    draft: Location,
    schema: pa.Schema,
    groups: Iterable[pa.Table],
    n_rows: int,
    group_rows: int,
) -> None:
    """All `groups` but the last have `group_rows`."""
    earlier = group_metadata(output)
    separator = "." if earlier.get("attributes", {}).get(OWN, {}).get("separator") == "/" else "/"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        _build(draft, schema, groups, n_rows, group_rows, separator)
    _finish_switch(output, draft, earlier)
    _move_in(draft, output)


def _build(
    draft: Location,
    schema: pa.Schema,
    groups: Iterable[pa.Table],
    n_rows: int,
    group_rows: int,
    separator: str,
) -> None:
    store = open_store(draft, read_only=False)
    own = {"schema": base64.b64encode(schema.serialize()).decode(), "separator": separator}
    root = zarr.create_group(store, zarr_format=3, attributes={OWN: own})
    nulls = root.create_group(NULLS)

    def create(group: Any, name: str, dtype: np.dtype) -> Any:
        return group.create_array(
            _array_name(name),
            shape=(n_rows,),
            chunks=(max(1, min(n_rows, group_rows)),),
            dtype=str if dtype.kind == "O" else dtype,
            chunk_key_encoding={"name": "default", "separator": separator},
            dimension_names=["record"],
            config={"write_empty_chunks": group is root},  # so that a lost one shows
        )

    empty = schema.empty_table()
    arrays = {name: create(root, name, _values(empty[name]).dtype) for name in schema.names}
    masks: dict[str, Any] = {}
    for number, group in enumerate(groups):
        rows = slice(number * group_rows, number * group_rows + len(group))
        for name, array in arrays.items():
            array[rows] = _values(group[name])
            if group[name].null_count:
                if name not in masks:
                    masks[name] = create(nulls, name, np.dtype(bool))
                masks[name][rows] = group[name].is_null().to_numpy()
    zarr.consolidate_metadata(store)


def _array_name(column: str) -> str:
    """A name that is safe as a folder, and that zarr does not reserve."""
    return re.sub(r"^_|\.", lambda found: f"%{ord(found[0]):X}", quote(column, safe=" "))


def _values(column: pa.ChunkedArray) -> np.ndarray:
    """A null becomes NaN or NaT where the type has one, and otherwise 0, False or no text."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    dtype = column.type
    if pa.types.is_floating(dtype) or pa.types.is_timestamp(dtype) or pa.types.is_duration(dtype):
        return column.to_numpy()
    if pa.types.is_time(dtype):  # as ticks since midnight
        return _values(column.cast(pa.int64() if dtype.bit_width == 64 else pa.int32()))
    if pa.types.is_integer(dtype) or pa.types.is_boolean(dtype):
        return column.fill_null(pa.scalar(0).cast(dtype)).to_numpy()
    return column.cast(pa.string()).fill_null("").to_numpy()


def _finish_switch(output: Location, draft: Location, top: dict[str, Any]) -> None:
    """A run that was killed just after its switch left arrays that point at the spare chunks."""
    if top and output.fs.exists((output / UNFINISHED).path):
        for name, metadata in top["consolidated_metadata"]["metadata"].items():
            with replacing(output / name / _TOP, draft.sibling(".json")) as stream:
                stream.write(json.dumps(metadata).encode())


def _move_in(draft: Location, output: Location) -> None:
    fs = output.fs

    def names(folder: Location) -> set[str]:
        return {path[len(folder.path) + 1 :] for path in fs.find(folder.path)}

    def move(file: Location) -> None:
        target = output.path + file.path[len(draft.path) :]
        if output.local:
            os.renames(file.path, target)
        else:
            fs.cp_file(file.path, target)

    new = names(draft)
    metadata = {name for name in new if os.path.basename(name) == _TOP}
    with replacing(output / UNFINISHED, draft.sibling(".marker")):
        pass
    # A chunk with no nulls has no mask stored, so one that a killed run left there must go first.
    spare = "/c/" if group_metadata(draft)["attributes"][OWN]["separator"] == "/" else "/c."
    _remove(output, [name for name in names(output) if re.search(f"{re.escape(spare)}\\d+$", name)])
    for step in (new - metadata, {_TOP}, metadata - {_TOP}):
        for_each(move, [draft / name for name in sorted(step)])
    _remove(output, [*(names(output) - new - {UNFINISHED})])
    _remove(output, [UNFINISHED])


def _remove(folder: Location, names: list[str]) -> None:
    for_each(lambda file: file.fs.rm_file(file.path), [folder / name for name in names])
    if folder.local:
        for parent, _, _ in os.walk(folder.path, topdown=False):
            if not os.listdir(parent):
                os.rmdir(parent)
