"""From a path, folder, glob or list of them to the files of a table, and their format."""

from __future__ import annotations

import glob
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import pyarrow as pa

from dask_mom._errors import DataError, DataWarning
from dask_mom._io.paths import hive, walk
from dask_mom._io.paths.delta import Entry, read_snapshot
from dask_mom._io.paths.lakes import DELTA_LOG, lake_among, lakes_around
from dask_mom._io.paths.location import Location, PathLike, for_each, public
from dask_mom._io.paths.names import (
    FORMATS,
    UNFINISHED_PART,
    ZARR_MARKS,
    endings,
    format_of,
    is_note,
    natural,
    visible,
)
from dask_mom._io.plan import listed

_PARQUET_START = b"PAR1"


class Listing:
    """The files of one table, in order, and the values that hive folders give each of them.

    Attributes
    ----------
    outer_keys : set of str
        The keys of folders above what was asked for: columns only for those who name them.
    schema : pyarrow.Schema or None
        The columns, where the table declares them apart from its files.
    entries : dict
        What a Delta table's log says of each file.
    opened : dict
        What a format has read of each file's metadata. Copies of a listing share it.
    """

    def __init__(
        self, paths: Sequence[PathLike], format: str | None, options: Mapping[str, Any] | None
    ) -> None:
        if format not in (None, *FORMATS):
            raise ValueError(f"format must be one of {FORMATS}, not {format!r}.")
        if not paths:
            raise DataError("The list of files is empty.")
        self.roots: list[Location] = []
        self.files: list[Location] = []
        self.keys: list[hive.Keys] = []
        self.schema: pa.Schema | None = None
        self.entries: dict[Location, Entry] = {}
        self.opened: dict[Location, Any] = {}
        self._inner_keys: set[str] = set()
        named: list[Location] = []
        formats = set()
        for path in paths:
            found = _Found(Location.of(path, options), format)
            formats.add(self._add(found))
            named += found.named
        if len(formats) > 1:
            raise DataError(f"The files are of several formats: {', '.join(sorted(formats))}.")
        self.format = formats.pop()
        if self.format == "parquet":
            _check_named_files(named)
        if len(paths) > 1:
            self._inner_keys |= self._keys_of_list()
        self.outer_keys = {name for keys in self.keys for name in keys} - self._inner_keys

    def _add(self, found: _Found) -> str:
        format, files = found.choose()
        self.roots.append(found.extent)
        if format == "delta":
            for folder in files:
                self._add_delta(folder)
            return format
        for file in files:
            self.files.append(file)
            self.keys.append(hive.keys_in(public(file.path) if file.web else file.path))
            self._inner_keys.update(hive.keys_in(file.path[len(found.base.path) :]))
        return format

    def _add_delta(self, folder: Location) -> None:
        snapshot = read_snapshot(folder)
        if self.schema is not None and self.schema != snapshot.schema:
            raise DataError(f"{folder.name} has other columns than the Delta table before it.")
        self.schema = snapshot.schema
        for entry in snapshot.entries:
            self.files.append(entry.location)
            self.keys.append(entry.keys)
            self.entries[entry.location] = entry
        self._inner_keys.update(snapshot.schema.names)

    def _keys_of_list(self) -> set[str]:
        """The keys that the files' common folder would give, less any that some of them lack."""
        folders = zip(*(file.path.split("/")[:-1] for file in self.files), strict=False)
        shared = "/".join(same[0] for same in takewhile(lambda f: len(set(f)) == 1, folders))
        start = len(re.sub(r"(/[^/]*=[^/]*)+$", "", shared))
        below = {name for file in self.files for name in hive.keys_in(file.path[start:])}
        return {name for name in below if all(name in keys for keys in self.keys)}


class _Found:
    """What one path leads to, by format; "" is for files whose format nothing tells."""

    def __init__(self, root: Location, format: str | None) -> None:
        self.root, self.format = root, format
        self.named: list[Location] = []  # the file, if the path is that of one
        self._kinds: dict[str, dict[str, Location]] = {}
        self._reached: list[Location] = []  # whose surroundings were not looked at
        with root.reading():
            self.base, pattern = walk.split_glob(root)
            found = walk.matches(self.base, pattern) if pattern else {"": root.fs.info(root.path)}
            for path in sorted(found, key=natural):
                self._expand(self.base / path if path else root, found[path])
            self._identify()
        escaped = f"{glob.escape(self.base.path)}/{pattern}"
        self.extent = replace(root, path=escaped) if pattern else root

    def _keep(self, file: Location, kind: str) -> None:
        self._kinds.setdefault(kind, {})[file.path] = file  # a glob may reach it twice

    def _expand(self, entry: Location, details: dict[str, Any]) -> None:
        fs, format = entry.fs, self.format
        if not walk.is_folder(details):
            file = entry.stamped(details)
            (self.named if entry is self.root else self._reached).append(file)
            if format != "delta":
                self._keep(file, format or format_of(entry.name) or "")
        elif format in (None, "delta") and not entry.web and fs.isdir((entry / DELTA_LOG).path):
            self._keep(entry, "delta")
        elif format == "zarr" or any(fs.exists((entry / mark).path) for mark in ZARR_MARKS):
            self._keep(entry, "zarr")
        else:
            self._expand_folder(entry)

    def _expand_folder(self, folder: Location) -> None:
        inside = walk.contents(folder)
        if lake := lake_among(folder, inside):
            raise lake.refusal(self.root)
        if any(UNFINISHED_PART in name for name in inside):
            raise DataError(
                f"{folder.name} holds an output that is being written, or whose run was stopped. "
                "Wait for that run, or repeat it."
            )
        self._reached += [folder, *(folder / name for name in inside if inside[name].get("islink"))]
        names = [name for name in inside if visible(name) and not walk.is_folder(inside[name])]
        known = any(map(format_of, names))
        bare = {name for name in names if not endings(name)[0] and not is_note(name)}
        told = "" if known else self.format or format_of(folder.name) or ""
        for name in sorted(names, key=natural):
            kind = format_of(name) or (told if name in bare or not bare else "")
            if format_of(name) or not (is_note(name) or inside[name].get("size") == 0):
                self._keep((folder / name).stamped(inside[name]), kind)

    def _identify(self) -> None:
        """Hive and Trino write parquet with no ending, but its first bytes tell."""
        unknown = list(self._kinds.pop("", {}).values())
        for file, start in zip(unknown, for_each(_first_bytes, unknown), strict=True):
            self._keep(file, "parquet" if start == _PARQUET_START else "")

    def choose(self) -> tuple[str, list[Location]]:
        """The table's format and files. Any other file that may hold rows is named."""
        chosen = self._format()
        if chosen == "parquet" and (lakes := lakes_around(self._reached)):
            raise lakes[0].refusal(self.root)
        others = [""] if self.format else [kind for kind in self._kinds if kind != chosen]
        names = [file.name for kind in others for file in self._kinds.get(kind, {}).values()]
        if skipped := [name for name in names if not is_note(name)]:
            message = f"These files are not known to be {chosen}, so are not read"
            warnings.warn(f"{message}: {listed(skipped)}.", DataWarning, stacklevel=5)
        return chosen, sorted(self._kinds[chosen].values(), key=lambda file: natural(file.path))

    def _format(self) -> str:
        root = self.root
        known = sorted(kind for kind in self._kinds if kind and self.format in (None, kind))
        if len(known) == 1:
            return known[0]
        if known and (kind := format_of(root.name)) in known:
            return str(kind)
        if lakes := lakes_around(self._reached):
            raise lakes[0].refusal(root)
        if self.format == "delta":
            raise DataError(f"{root.name} is no Delta table: it has no folder {DELTA_LOG}.")
        if known or ("" in self._kinds and not self.format):
            problem = f"holds {' and '.join(known)} files" if known else "has no known ending"
            raise DataError(f"{root.name} {problem}. Set format (--format) to one of {FORMATS}.")
        raise FileNotFoundError(f"No {self.format or 'data'} files found at {root.name}")


def _first_bytes(file: Location) -> bytes:
    with file.open() as stream:
        return stream.read(len(_PARQUET_START))


def _check_named_files(files: list[Location]) -> None:
    """A list may be a table's current files, or a glob that a shell has expanded."""
    for lake in lakes_around(files):
        start = lake.folder.identity + "/"
        own = [file for file in files if file.identity.startswith(start)]
        if lake.kind != "Delta":
            message = (
                f"{own[0].name} belongs to the {lake.kind} table {lake.folder.name}, whose log is "
                "not read. The rows are right only if these files are current and have no deletes."
            )
            warnings.warn(message, DataWarning, stacklevel=4)
            continue
        entries = read_snapshot(lake.folder).entries
        plain = {e.location.identity for e in entries if e.live is None and e.mapping == "none"}
        if stale := next((file for file in own if file.identity not in plain), None):
            raise lake.refusal(stale)
