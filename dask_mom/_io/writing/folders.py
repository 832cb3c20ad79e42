"""A folder of finished parts takes the place of the earlier one. None of their bytes is read.

A local folder is renamed. Other storage cannot rename one, so there every folder whose parts
change first gets a file that readers take for a part and cannot parse. Removing the last of
those is the one step.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from urllib.parse import quote
from uuid import uuid4

from dask_mom._io.paths import hive
from dask_mom._io.paths.location import Location, for_each
from dask_mom._io.paths.names import UNFINISHED_PART
from dask_mom._io.writing.destination import SUCCESS, files_in, make_folder
from dask_mom._io.writing.pieces import Piece, Staging

_UNREADABLE = b'\xff\x00"This output is being written, or its run was stopped.\n'


def place_parts(
    output: Location,
    staging: Staging,
    pieces: Sequence[Piece],
    partitions: Mapping[str, hive.Keys],
    before: Callable[[], None],
) -> None:
    """`before` is called once nothing is left to do but to put the folder in place."""
    run, width = uuid4().hex[:12], max(5, len(str(len(pieces))))
    names = {
        f"{_folders(partitions.get(piece.source, {}))}part-{number:0{width}}-{run}{staging.ending}":
        staging.folder / str(piece.name)
        for number, piece in enumerate(pieces)
    }  # fmt: skip
    try:
        (_rename_folder if output.local else _copy_in)(output, staging, names, before)
    except FileNotFoundError:
        raise staging.unshared() from None


def _folders(keys: hive.Keys) -> str:
    def escaped(text: str | None) -> str:
        return hive.NULL if text is None else quote(text, safe="")

    return "".join(f"{escaped(name)}={escaped(value)}/" for name, value in keys.items())


def _rename_folder(
    output: Location, staging: Staging, parts: dict[str, Location], before: Callable[[], None]
) -> None:
    whole, old = staging.folder / "whole", (staging.folder / "old").path
    for name, piece in parts.items():
        os.makedirs(os.path.dirname((whole / name).path), exist_ok=True)
        os.rename(piece.path, (whole / name).path)
    output.fs.pipe_file((whole / SUCCESS).path, b"")
    before()
    try:
        if os.path.exists(output.path):
            shutil.copymode(output.path, whole.path)
            os.rename(output.path, old)
        os.rename(whole.path, output.path)
    except BaseException:
        if os.path.exists(old) and not os.path.exists(output.path):
            os.rename(old, output.path)
        raise


def _copy_in(
    output: Location, staging: Staging, parts: dict[str, Location], before: Callable[[], None]
) -> None:
    """The storage makes the copies by itself."""
    fs, old = output.fs, set(files_in(output))
    origins = {(output / name).path: piece.path for name, piece in parts.items()}
    folders = {"", *(name[: name.rfind("/") + 1] for name in [*parts, *old])}
    top = UNFINISHED_PART + staging.ending
    markers = {folder + top for folder in folders} - {top}

    def each(action: Callable[[str], None], names: Iterable[str]) -> None:
        for_each(lambda file: action(file.path), [output / name for name in names])

    def mark(path: str) -> None:
        make_folder(output, path.rpartition("/")[0])
        fs.pipe_file(path, _UNREADABLE)

    def succeed(path: str) -> None:
        fs.pipe_file(path, b"")

    before()
    try:
        each(mark, [top])
        each(fs.rm_file, old & {SUCCESS})
        each(mark, markers)
        each(lambda path: fs.cp_file(origins[path], path), parts)
    except BaseException:
        with contextlib.suppress(Exception):  # the earlier output's parts are all still there
            added = set(files_in(output)) - old
            for names in (added - markers - {top}, added & markers, added & {top}):
                each(fs.rm_file, names)
            each(succeed, old & {SUCCESS})
        raise
    for names in (old - markers - {top, SUCCESS}, markers, {top}):
        each(fs.rm_file, names)
    each(succeed, [SUCCESS])
