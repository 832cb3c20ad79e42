"""From a path, folder, glob or list of them to the files of a table, and their format."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from glob import has_magic
from typing import Any, TypeVar
from urllib.parse import unquote

from dask_mom._errors import DataError
from dask_mom._io.location import Location, PathLike, public

T = TypeVar("T")
FORMATS = ("parquet", "zarr", "csv")
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_ENDINGS = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".csv", ".tsv", ".tab"], "csv"),
    ".zarr": "zarr",
}
_ZARR_MARKS = ("zarr.json", ".zgroup", ".zarray")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_REMOTE_THREADS = 16


def endings(name: str) -> tuple[str, str | None]:
    """A name's ending, and the compression that any further ending stands for."""
    stem, ending = os.path.splitext(name.rstrip("/").lower())
    if ending in COMPRESSIONS:
        return os.path.splitext(stem)[1], COMPRESSIONS[ending]
    return ending, None


def format_of(name: str) -> str | None:
    return _ENDINGS.get(endings(name)[0])


def separator_of(name: str) -> str:
    return "\t" if endings(name)[0] in (".tsv", ".tab") else ","


def natural(name: str) -> list[Any]:
    """A sort key that puts part.2 before part.10."""
    return [int(run) if i % 2 else run for i, run in enumerate(re.split(r"(\d+)", name))]


def for_each(function: Callable[[Location], T], files: Sequence[Location]) -> list[T]:
    """Remote files are asked together, as each answer takes a round trip."""
    if not files or files[0].local:
        return [function(file) for file in files]
    with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
        return list(pool.map(function, files))


class Listing:
    """The files of one table, in order, and the values that hive folders give each of them."""

    def __init__(
        self, paths: Sequence[PathLike], format: str | None, options: Mapping[str, Any] | None
    ) -> None:
        if format not in (None, *FORMATS):
            raise ValueError(f"format must be one of {FORMATS}, not {format!r}.")
        if not paths:
            raise DataError("The list of files is empty.")
        self.files: list[Location] = []
        self.keys: list[dict[str, str | None]] = []
        self.roots = [Location.of(path, options) for path in paths]
        formats = {self._add(root, format) for root in self.roots}
        if len(formats) > 1:
            raise DataError(f"The files are of several formats: {', '.join(sorted(formats))}.")
        self.format = formats.pop()

    def _add(self, root: Location, format: str | None) -> str:
        with root.reading():
            pattern = (
                has_magic(root.path) and "?" not in _query(root) and not root.fs.exists(root.path)
            )
            base = re.sub(r"/[^/]*[*?[].*", "", root.path) if pattern else root.path.rstrip("/")
            found = (
                root.fs.glob(root.path, detail=True) if pattern else {base: root.fs.info(root.path)}
            )
            kinds: dict[str, list[Location]] = {}
            for path in sorted(found, key=natural):
                if path == base or visible(path[len(base) :]):
                    entry = replace(root, path=path, name=_name(root, base, path, pattern))
                    for file, kind in _expand(entry, found[path]["type"] == "directory", format):
                        kinds.setdefault(kind, []).append(file)
        chosen = _choose(root, kinds, format)
        self.files += kinds[chosen]
        self.keys += [_hive_keys(file.path[len(base) :]) for file in kinds[chosen]]
        return chosen


def _query(root: Location) -> str:
    """A web address's query, in which a question mark is no wildcard."""
    return root.path if root.path.startswith(("http://", "https://")) else ""


def _name(root: Location, base: str, path: str, pattern: bool) -> str:
    if not pattern:
        return root.name
    folder = re.sub(r"[^/]*[*?[].*", "", root.name)
    return public(folder + path[len(base) :].lstrip("/"))


def visible(relative: str) -> bool:
    """Writers mark what is not data, such as _SUCCESS or unfinished work, with a prefix."""
    return not any(part.startswith(("_", ".")) and "=" not in part for part in relative.split("/"))


def _expand(entry: Location, folder: bool, format: str | None) -> list[tuple[Location, str]]:
    """The data files at `entry`, each with its format; "" where nothing tells it."""
    if not folder:
        return [(entry, format or format_of(entry.name) or "")]
    if format == "zarr" or any(entry.fs.exists((entry / mark).path) for mark in _ZARR_MARKS):
        return [(entry, "zarr")]
    inside = [path[len(entry.path) :].lstrip("/") for path in entry.fs.find(entry.path)]
    if any(name.startswith("_delta_log/") for name in inside):
        raise DataError(
            f"{entry.name} is a Delta table, whose folder also holds deleted rows. Export it, or "
            "pass the list of its current files."
        )
    names = sorted(filter(visible, inside), key=natural)
    known = [(entry / name, kind) for name in names if (kind := format_of(name))]
    bare = [entry / name for name in names if not endings(name)[0]]  # as Hive writes them
    kind = format or format_of(entry.name) or ""
    return known or [(file, kind) for file in (bare or [entry / name for name in names])]


def _choose(root: Location, kinds: dict[str, list[Location]], format: str | None) -> str:
    known = sorted(kind for kind in kinds if kind and format in (None, kind))
    if len(known) == 1:
        return known[0]
    if known and (kind := format_of(root.name)) in known:
        return str(kind)
    if known or "" in kinds:
        problem = f"holds {' and '.join(known)} files" if known else "has no known ending"
        raise DataError(f"{root.name} {problem}. Set format (--format) to one of {FORMATS}.")
    raise FileNotFoundError(f"No {format or 'data'} files found at {root.name}")


def _hive_keys(relative: str) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in relative.split("/")[:-1] if "=" in folder)
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}
