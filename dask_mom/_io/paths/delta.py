"""A Delta table's current files and their deleted rows, as `deltalake` finds them in its log.

`deltalake` has its own storage layer, with other options, credentials and rules for escaping a
path. It is given a local copy of the log, on which it needs none of them, and so serves every file
system that fsspec does. The protocol is https://github.com/delta-io/delta/blob/master/PROTOCOL.md.
"""

from __future__ import annotations

import base64
import re
import string
import tempfile
import uuid
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from dask_mom._errors import DataError
from dask_mom._io.paths.hive import Keys
from dask_mom._io.paths.lakes import DELTA_LOG
from dask_mom._io.paths.location import Location, for_each
from dask_mom._io.paths.names import natural

#: The protocol's reader features that are implemented, or that ask nothing of this reader.
_SUPPORTED = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}
_NEWEST_READER = 3
_LOG_FILE = re.compile(r"(?:(?P<version>\d{20})\.|_sidecars/)[^/]*(?:json|parquet)")
_CHECKPOINT = re.compile(r"(?P<version>\d{20})\.checkpoint\.(?:\d{10}\.(?P<parts>\d{10})\.)?")
_ALPHANUMERIC = string.digits + string.ascii_lowercase + string.ascii_uppercase
_Z85_TO_BASE85 = str.maketrans(
    _ALPHANUMERIC + ".-:+=^!/*?&<>()[]{}@%$#", _ALPHANUMERIC.swapcase() + "!#$%&()*+-;<=>?@^_`{|}~"
)
_UUID_LENGTH = 20  # in Z85


@dataclass(frozen=True, repr=False)
class LiveRows:
    """Which of some consecutive rows are not deleted, as compressed bits."""

    bits: bytes
    n_stored: int
    n_live: int

    @classmethod
    def of(cls, mask: np.ndarray) -> LiveRows:
        return cls(zlib.compress(np.packbits(mask).data), len(mask), int(np.count_nonzero(mask)))

    def mask(self) -> np.ndarray:
        bits = np.frombuffer(zlib.decompress(self.bits), np.uint8)
        return np.unpackbits(bits, count=self.n_stored).view(bool)


@dataclass(frozen=True)
class Entry:
    """What the log says of one of its files."""

    location: Location
    keys: Keys  # its partition values
    live: LiveRows | None  # None if no row is deleted
    schema: pa.Schema  # the table's; its fields' metadata hold the column mapping
    mapping: str  # what tells a column in the file: "id", physical "name", or with "none" its name


@dataclass(frozen=True)
class Snapshot:
    """A table as of one version."""

    schema: pa.Schema
    entries: list[Entry]


def read_snapshot(folder: Location) -> Snapshot:
    try:
        import deltalake
    except ImportError:
        raise ImportError(
            f"{folder.name} is a Delta table. To read it, install 'dask-mom[delta]'."
        ) from None

    log = folder / DELTA_LOG
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch).resolve()
        with log.reading():
            _fetch(log, _current_log(log), copy / DELTA_LOG)
        with log.reading(Exception):
            table = deltalake.DeltaTable(copy)
            _refuse_features(table, folder)
            schema, metadata = pa.schema(table.schema().to_arrow()), table.metadata()
            added = pa.table(table.get_add_actions(flatten=True))
        paths = [unquote(path) for path in added["path"].to_pylist()]
        if any("://" in path or path.startswith(("/", "file:")) for path in paths):
            raise _outside(folder)
        live = _live_rows(table, added, folder, copy)
    values = {
        name: added[f"partition.{name}"].cast(pa.string()).to_pylist()
        for name in metadata.partition_columns
    }
    mapping = metadata.configuration.get("delta.columnMapping.mode", "none").lower()
    entries = [
        Entry(
            replace(folder / path, stamp={"size": str(size)}),
            {name: own[i] for name, own in values.items()},
            live.get(path),
            schema,
            mapping,
        )
        for i, (path, size) in enumerate(zip(paths, added["size_bytes"].to_pylist(), strict=True))
    ]
    return Snapshot(schema, sorted(entries, key=lambda entry: natural(entry.location.path)))


def _current_log(log: Location) -> list[str]:
    """The log's files from its last whole checkpoint on.

    The listing tells which that is. `_last_checkpoint` is only a hint, and may be stale or empty.
    """
    sizes = {name: details["size"] for name, details in _files_in(log)}
    parts = Counter(
        (int(match["version"]), int(match["parts"] or 1))
        for name, size in sizes.items()
        if size and (match := _CHECKPOINT.match(name))
    )
    first = max((version for (version, n), found in parts.items() if found >= n), default=0)

    def is_needed(name: str) -> bool:
        if checkpoint := _CHECKPOINT.match(name):
            return bool(sizes[name]) and int(checkpoint["version"]) == first
        return not name[0].isdigit() or int(name[:20]) >= first

    return list(filter(is_needed, sizes))


def _files_in(log: Location) -> Iterator[tuple[str, dict[str, Any]]]:
    for path, details in log.fs.find(log.path, detail=True).items():
        name = path.rpartition(f"{DELTA_LOG}/")[2]
        if _LOG_FILE.fullmatch(name):
            yield name, details


def _fetch(folder: Location, names: Iterable[str], copy: Path) -> None:
    def fetch(file: Location) -> None:
        with file.reading():
            content = file.fs.cat_file(file.path)
        target = copy / file.path[len(folder.path) :].lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)

    copy.mkdir(exist_ok=True)
    for_each(fetch, [folder / name for name in names])


def _live_rows(table: Any, added: pa.Table, folder: Location, copy: Path) -> dict[str, LiveRows]:
    """For each file that has a deletion vector, by its path in the table."""
    descriptor = [f"deletion_vector.{key}" for key in ("storageType", "pathOrInlineDv")]
    if descriptor[0] not in added.column_names:
        return {}
    vectors = added.select(["path", *descriptor]).drop_null()
    if not len(vectors):
        return {}
    paths, storage, places = (column.to_pylist() for column in vectors.columns)
    with folder.reading(ValueError):
        names = {_vector_file(p) for kind, p in zip(storage, places, strict=True) if kind == "u"}
    if "p" in storage or any(name.startswith("/") or ".." in name for name in names):
        raise _outside(folder)
    _fetch(folder, names, copy)
    live = {}
    with replace(folder, name=f"A deletion vector of {folder.name}").reading(Exception):
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
            for uri, mask in zip(batch["filepath"], batch["selection_vector"], strict=True):
                path = unquote(uri.as_py()).partition(f"/{copy.name}/")[2]
                live[path] = LiveRows.of(mask.values.to_numpy(zero_copy_only=False))
        return {path: live[path] for path in map(unquote, paths)}  # so that none is passed over


def _vector_file(place: str) -> str:
    """The log gives a deletion vector's file as an optional folder, followed by a UUID in Z85."""
    prefix, code = place[:-_UUID_LENGTH], place[-_UUID_LENGTH:]
    name = f"deletion_vector_{uuid.UUID(bytes=base64.b85decode(code.translate(_Z85_TO_BASE85)))}"
    return f"{prefix}/{name}.bin" if prefix else f"{name}.bin"


def _outside(folder: Location) -> DataError:
    return _unsupported(folder, "files outside its folder, as a shallow clone does")


def _refuse_features(table: Any, folder: Location) -> None:
    protocol = table.protocol()
    features = set(protocol.reader_features or ()) - _SUPPORTED
    if features or protocol.min_reader_version > _NEWEST_READER:
        raise _unsupported(folder, ", ".join(sorted(features)) or "a newer protocol")


def _unsupported(folder: Location, feature: str) -> DataError:
    return DataError(
        f"The Delta table {folder.name} uses {feature}, so its files alone do not give its rows. "
        "Export them to parquet, or to a Delta table without that feature."
    )
