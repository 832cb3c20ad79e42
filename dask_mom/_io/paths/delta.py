"""A Delta table's current files, as `deltalake` finds them in its log."""

from __future__ import annotations

import json
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from dask_mom._errors import DataError
from dask_mom._io.paths.hive import Keys
from dask_mom._io.paths.lakes import DELTA_LOG
from dask_mom._io.paths.location import Location, for_each
from dask_mom._io.paths.names import natural

# The protocol's reader features under which a live file's rows are simply the table's.
_HARMLESS = {
    "columnMapping",  # while its mode is "none"
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}
_NEWEST_READER = 3
_LAST_CHECKPOINT, _SIDECARS = "_last_checkpoint", "_sidecars"
_VERSIONED = re.compile(r"\d{20}\..*(json|parquet)")


@dataclass(frozen=True)
class Snapshot:
    """A table as of one version."""

    schema: pa.Schema
    files: list[Location]
    keys: list[Keys]  # each file's partition values


def read_snapshot(folder: Location) -> Snapshot:
    try:
        import deltalake
    except ImportError:
        raise ImportError(
            f"{folder.name} is a Delta table. To read it, install 'dask-mom[delta]'."
        ) from None

    log = folder / DELTA_LOG
    with tempfile.TemporaryDirectory() as scratch:
        with log.reading(ValueError, KeyError):
            _copy_log(log, Path(scratch, DELTA_LOG))
        with log.reading(Exception):
            table = deltalake.DeltaTable(scratch)
            _refuse_features(table, folder)
            schema = pa.schema(table.schema().to_arrow())
            added = pa.table(table.get_add_actions(flatten=True))
            names = table.metadata().partition_columns
    paths = [unquote(path) for path in added["path"].to_pylist()]
    if any("://" in path or path.startswith(("/", "file:")) for path in paths):
        raise _unsupported(folder, "files outside its folder, as a shallow clone does")
    values = {name: added[f"partition.{name}"].cast(pa.string()).to_pylist() for name in names}
    sizes = added["size_bytes"].to_pylist()
    order = sorted(range(len(paths)), key=lambda i: natural(paths[i]))
    files = [replace(folder / paths[i], stamp={"size": str(sizes[i])}) for i in order]
    return Snapshot(schema, files, [{name: values[name][i] for name in names} for i in order])


def _copy_log(log: Location, copy: Path) -> None:
    """Copy the log, from its last checkpoint on.

    `deltalake` has its own storage layer, with other options, credentials and rules for escaping
    a path. On a copy it needs none of them, and so serves every file system that fsspec does.
    """
    names = [path.rstrip("/").rpartition("/")[2] for path in log.fs.ls(log.path, detail=False)]
    first = 0
    if _LAST_CHECKPOINT in names:
        first = json.loads(log.fs.cat_file((log / _LAST_CHECKPOINT).path))["version"]
    needed = [name for name in names if _VERSIONED.fullmatch(name) and int(name[:20]) >= first]
    if _SIDECARS in names:
        inside = log.fs.ls((log / _SIDECARS).path, detail=False)
        needed += [f"{_SIDECARS}/{path.rpartition('/')[2]}" for path in inside]
    (copy / _SIDECARS).mkdir(parents=True)

    def fetch(file: Location) -> None:
        (copy / file.path[len(log.path) + 1 :]).write_bytes(file.fs.cat_file(file.path))

    for_each(fetch, [log / name for name in needed])


def _refuse_features(table: Any, folder: Location) -> None:
    protocol = table.protocol()
    features = set(protocol.reader_features or ()) - _HARMLESS
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        raise _unsupported(folder, "column mapping")
    if "deletionVectors" in features:
        raise _unsupported(folder, "deletion vectors")
    if features or protocol.min_reader_version > _NEWEST_READER:
        raise _unsupported(folder, ", ".join(sorted(features)) or "a newer protocol")


def _unsupported(folder: Location, feature: str) -> DataError:
    return DataError(
        f"The Delta table {folder.name} uses {feature}, so its files alone do not give its rows. "
        "Export them to parquet, or to a Delta table without that feature."
    )
