"""Table formats whose folders keep superseded files beside the current ones."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from dask_mom._errors import DataError
from dask_mom._io.paths.location import Location, for_each, public

DELTA_LOG = "_delta_log"
_ICEBERG_FILE = r"(?:v\d+|\d+-[^/]*)(?:\.gz)?\.metadata\.json(?:\.gz)?$"
_MARK = re.compile(
    rf"(?:^|/)(?:(?P<Delta>{DELTA_LOG}(?:/|$))|(?P<Hudi>\.hoodie(?:/|$))"
    rf"|(?P<Iceberg>metadata/{_ICEBERG_FILE}))"
)


class Lake(NamedTuple):
    kind: str  # Delta, Hudi or Iceberg
    folder: Location

    def refusal(self, asked: Location) -> DataError:
        if self.kind == "Delta":
            way = f"Pass the table's own folder, {self.folder.name}, with no other format."
        else:
            way = (
                f"{self.kind} is not supported: export the current rows to parquet, with "
                f"{'pyiceberg or ' * (self.kind == 'Iceberg')}Spark for instance."
            )
        return DataError(
            f"Reading {asked.name} would take the files of the {self.kind} table "
            f"{self.folder.name} loosely, deleted and superseded rows included. {way}"
        )


def lake_among(folder: Location, paths: Iterable[str]) -> Lake | None:
    """A table that shows in these paths below `folder`."""
    for path in paths:
        if mark := _MARK.search(path):
            parent = path[: mark.start()]
            return Lake(str(mark.lastgroup), folder / parent if parent else folder)
    return None


def lakes_around(places: Iterable[Location]) -> list[Lake]:
    """The tables whose folders hold any of these files or folders, at any depth."""
    folders: dict[tuple[int, str], Location] = {}
    for place in places:
        if place.web:  # a server may answer for any address
            continue
        path = place.identity if place.local else place.path.rstrip("/")
        while (path := path.rpartition("/")[0]) and (id(place.fs), path) not in folders:
            name = path if place.local else public(place.fs.unstrip_protocol(path))
            folders[id(place.fs), path] = replace(place, path=path, name=name, stamp=None)
    return [lake for lake in for_each(_lake_at, list(folders.values())) if lake]


def _lake_at(folder: Location) -> Lake | None:
    fs, marks = folder.fs, []
    with contextlib.suppress(OSError):  # users often may not look above their own folder
        marks += [name for name in (DELTA_LOG, ".hoodie") if fs.isdir(f"{folder.path}/{name}")]
        inside = fs.ls(f"{folder.path}/metadata", detail=False)
        marks += [f"metadata/{path.rpartition('/')[2]}" for path in inside]
    return lake_among(folder, marks)
