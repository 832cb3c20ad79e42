"""What lies in a folder, or matches a glob.

fsspec's own walk neither enters a linked folder nor reports one that it cannot read, so it serves
only for object stores, which have neither and list a whole tree in one request.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from fsspec.utils import glob_translate

from dask_mom._io.paths.location import Location, public
from dask_mom._io.paths.names import visible

#: fsspec's details of each file or folder, by its path below some folder.
Entries = dict[str, dict[str, Any]]


def is_folder(details: dict[str, Any]) -> bool:
    return details["type"] == "directory"


def contents(folder: Location) -> Entries:
    """Every file below `folder`. Folders may be listed too, and hidden ones may not be entered."""
    if folder.fs.async_impl:
        return _relative(folder, folder.fs.find(folder.path, detail=True))
    return dict(_walk(folder, "", ["**"], [folder.identity]))


def split_glob(root: Location) -> tuple[Location, str]:
    """The part of a path that is taken as it is written, and the glob below it, if any.

    A name that exists is no pattern, whatever characters it has.
    """
    parts = root.path.rstrip("/").split("/")
    if not (root.web and "?" in root.path):  # there it starts a query
        for i, part in enumerate(parts):
            if glob.has_magic(part) and not root.fs.exists("/".join(parts[: i + 1])):
                path, pattern = "/".join(parts[:i]), "/".join(parts[i:])
                typed = root.name.rstrip("/")
                name = typed.removesuffix(pattern)
                if name == typed:
                    name = public(root.fs.unstrip_protocol(path))
                return replace(root, path=path, name=name or "."), pattern
    return root, ""


def matches(folder: Location, pattern: str) -> Entries:
    """The visible files and folders below `folder` that fit the glob."""
    if folder.fs.async_impl:
        whole = f"{glob.escape(folder.path)}/{pattern}"
        found = _relative(folder, folder.fs.glob(whole, detail=True))
    elif folder.fs.isdir(folder.path or "/"):
        fits = re.compile(glob_translate(pattern)).match
        walked = _walk(folder, "", pattern.split("/"), [folder.identity])
        found = {path: details for path, details in walked if fits(path)}
    else:
        found = {}
    return {path: details for path, details in found.items() if visible(path)}


def _relative(folder: Location, found: Entries) -> Entries:
    start = len(folder.path.rstrip("/"))
    return {name: details for path, details in found.items() if (name := path[start:].strip("/"))}


def _walk(
    folder: Location, prefix: str, pattern: Sequence[str], above: list[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """`above` holds the real paths of the folders that led here, from the top one to this."""
    deep = pattern[0] == "**"
    below = pattern if deep else pattern[1:]
    with folder.reading():
        listed = folder.fs.ls(folder.path or "/", detail=True)
    for details in listed:
        name = details["name"].rstrip("/").rpartition("/")[2]
        if not (deep or fnmatchcase(name, pattern[0])):
            continue
        if details.get("islink") and visible(name):
            with (folder / name).reading():
                details = folder.fs.info(details["name"])  # of what it points to
            if deep and is_folder(details) and _is_walked_anyway((folder / name).identity, above):
                continue
        yield prefix + name, details
        if below and is_folder(details) and visible(name):
            child = folder / name
            yield from _walk(child, f"{prefix}{name}/", below, [*above, child.identity])


def _is_walked_anyway(target: str, above: list[str]) -> bool:
    """A link such as ``latest``, to a folder of the same table, would count its rows twice."""
    inside = target.startswith(above[0] + os.sep) and visible(target[len(above[0]) :])
    return inside or any(f"{path}{os.sep}".startswith(target + os.sep) for path in above)
