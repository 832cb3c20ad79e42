"""Where an output may go, and how one file takes the place of another."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from fsspec import AbstractFileSystem
from fsspec.utils import glob_translate

from dask_mom._errors import DataError
from dask_mom._io.paths.location import Location, PathLike, for_each
from dask_mom._io.paths.names import UNFINISHED_PART, endings, format_of, visible, whole_ending
from dask_mom._io.zarr import OWN

#: Marks a folder as this package's while a zarr group is being moved into it.
UNFINISHED = ".dask_mom"
TABLE_ENDINGS = ".parquet, .zarr or .csv, or in / for a folder of parts"
#: The last file to appear in a folder of parts, as Hadoop and Spark have it.
SUCCESS = "_SUCCESS"
#: All that a folder of parts may hold, if it is to be replaced.
_OWN_FILE = re.compile(rf"(part-\d+-[0-9a-f]{{12}}|{UNFINISHED_PART})\.[.\w]+|{SUCCESS}|\.DS_Store")
#: The most rows in a row group or a zarr chunk of an output.
GROUP_ROWS = 2**18
# File systems whose uploads stay invisible until committed. Renaming there is a copy, or fails.
_TRANSACTIONAL = {"s3", "gs", "gcs", "abfs", "smb"}


def locate_output(
    path: PathLike,
    inputs: Iterable[Location | PathLike] = (),
    storage_options: Mapping[str, Any] | None = None,
    *,
    table: bool = False,
) -> Location:
    """The location of an output, unless writing there would destroy or pollute something.

    `inputs` are files, folders and globs that are read. A `table` needs a known ending.
    """
    output = Location.of(path, storage_options)
    output = replace(output, path=output.identity if output.local else output.path.rstrip("/"))
    of_parts = table and is_folder_of_parts(output)
    zarr = table and table_ending(output) == ".zarr"
    for read in inputs:
        known = read if isinstance(read, Location) else Location.of(read, storage_options)
        _refuse_overlap(output, known, of_parts)
    with output.writing():
        if of_parts:
            _refuse_fixed_folder(output)
        if output.fs.exists(output.path):
            _refuse_replacing(output, _holds_parts if of_parts else _is_own if zarr else None)
    return output


def check_output(
    path: PathLike,
    inputs: Iterable[Location | PathLike] = (),
    storage_options: Mapping[str, Any] | None = None,
    *,
    table: bool = False,
) -> None:
    """Raise now whatever writing this output would raise after a long fit."""
    output = locate_output(path, inputs, storage_options, table=table)
    with output.writing():
        if output.local:
            tempfile.TemporaryFile(dir=next(filter(Path.exists, Path(output.path).parents))).close()
        else:
            probe = output.sibling(".probe").path
            output.fs.pipe_file(probe, b"")
            output.fs.rm_file(probe)


def is_folder_of_parts(output: Location) -> bool:
    return output.name.endswith("/") and format_of(output.name) != "zarr"


def table_ending(output: Location) -> str | None:
    """Such as ".csv.gz". A folder of parts may have none."""
    format, compression = format_of(output.name), endings(output.name)[1]
    if format is None and is_folder_of_parts(output):
        return None
    if format is None or (format != "csv" and compression):
        raise DataError(f"The output {output.name} must end in {TABLE_ENDINGS}.")
    return whole_ending(output.name)


def _refuse_overlap(output: Location, read: Location, of_parts: bool) -> None:
    own, other = output.identity, read.identity.rstrip("/")
    if f"{other}/".startswith(f"{own}/"):
        raise DataError(f"The output {output.name} would replace the input {read.name}.")
    inside = own.startswith(f"{other}/") and visible(own[len(other) :])
    names = [own, *(f"{own}/part-0{ending}" for ending in (".parquet", ".csv") * of_parts)]
    matched = re.search(r"[*?[]", other) and any(re.match(glob_translate(other), n) for n in names)
    if (inside and (of_parts or format_of(own))) or (matched and visible(os.path.basename(own))):
        raise DataError(
            f"The output {output.name} lies within the input {read.name}, and the next run would "
            "read it as data. Write it elsewhere."
        )


def _refuse_fixed_folder(output: Location) -> None:
    path = output.path
    if (os.path.ismount(path) or path == os.getcwd()) if output.local else "/" not in path:
        raise DataError(
            f"The output {output.name} is a bucket, a mounted volume or the working folder, which "
            "cannot be replaced. Name a folder inside it."
        )


def _refuse_replacing(output: Location, is_own: Callable[[Location], bool] | None) -> None:
    """`is_own` tells whether a folder may be replaced; it is None where a file is wanted."""
    if not output.fs.isdir(output.path):
        if is_own or (output.local and not os.path.isfile(output.path)):
            wanted = "a folder" if is_own else "an ordinary file"
            raise DataError(f"The output {output.name} exists, and is not {wanted}.")
    elif not (is_own and is_own(output)):
        raise DataError(
            f"The output {output.name} is a folder with files that dask_mom did not write there. "
            "Remove it, or choose another name."
        )


def _holds_parts(folder: Location) -> bool:
    return all(_OWN_FILE.fullmatch(os.path.basename(name)) for name in files_in(folder))


def files_in(folder: Location) -> list[str]:
    """The path of every file below `folder`, from there on. S3's marks for folders are none."""
    names = (path[len(folder.path) + 1 :] for path in folder.fs.find(folder.path))
    return [name for name in names if name and not name.endswith("/")]


def remove_folder(folder: Location) -> None:
    """fsspec's own recursive removal would take brackets in the path for a pattern."""
    if folder.local:
        shutil.rmtree(folder.path)
        return
    for_each(lambda file: file.fs.rm_file(file.path), [folder / n for n in files_in(folder)])
    if not _commits(folder):
        for path in sorted({folder.path, *folder.fs.find(folder.path, withdirs=True)})[::-1]:
            with contextlib.suppress(FileNotFoundError):
                folder.fs.rmdir(path)


def _is_own(folder: Location) -> bool:
    names = {os.path.basename(path) for path in folder.fs.ls(folder.path, detail=False)}
    return not names or UNFINISHED in names or OWN in group_metadata(folder).get("attributes", {})


def group_metadata(folder: Location) -> dict[str, Any]:
    """The content of a zarr group's top file; nothing where there is none."""
    try:
        return json.loads(folder.fs.cat_file((folder / "zarr.json").path))
    except (FileNotFoundError, ValueError):
        return {}


def _commits(file: Location) -> bool:
    protocol = file.fs.protocol
    return not _TRANSACTIONAL.isdisjoint([protocol] if isinstance(protocol, str) else protocol)


def make_folder(beside: Location, path: str) -> None:
    """An object store needs none, and would take the request as one to create a bucket."""
    if not _commits(beside):
        beside.fs.makedirs(path, exist_ok=True)


@contextlib.contextmanager
def replacing(file: Location, draft: Location) -> Iterator[Any]:
    """A stream whose bytes become `file` if the context ends well, and otherwise vanish.

    An upload is invisible until it is committed. Anywhere else, `draft` is written and renamed.
    """
    if _commits(file):
        stream = file.fs.open(file.path, "wb", autocommit=False)
        try:
            yield stream
            stream.close()
        except BaseException:
            with contextlib.suppress(Exception):
                stream.close()
                stream.discard()
            raise
        stream.commit()
        return
    make_folder(file, file.path.rpartition("/")[0] or "/")
    try:
        with (_renaming_locally if file.local else _renaming)(file, draft) as stream:
            yield stream
    except BaseException:
        with contextlib.suppress(Exception):  # must not hide the failure that led here
            draft.fs.rm_file(draft.path)
        raise


@contextlib.contextmanager
def _renaming(file: Location, draft: Location) -> Iterator[Any]:
    """The old file steps aside first, and comes back on failure.

    Asked to rename onto a file, WebHDFS declines, and Arrow's HDFS client deletes that file.
    """
    fs, old = file.fs, file.sibling(f".{uuid4().hex}.old").path
    with fs.open(draft.path, "wb") as stream:
        yield stream
    try:
        if fs.exists(file.path):
            _rename(fs, file.path, old)
        _rename(fs, draft.path, file.path)
    except BaseException:
        if fs.exists(old):
            _rename(fs, old, file.path)
        raise
    with contextlib.suppress(OSError):  # there may be none, and the new file is in place
        fs.rm_file(old)


def _rename(fs: Any, path: str, new: str) -> None:
    if type(fs).mv is AbstractFileSystem.mv:  # which would take the names as globs
        fs.cp_file(path, new)
        fs.rm_file(path)
    else:
        fs.mv(path, new)
    if fs.exists(path):  # WebHDFS raises nothing
        raise OSError(f"the file system declined to rename {os.path.basename(path)}")


@contextlib.contextmanager
def _renaming_locally(file: Location, draft: Location) -> Iterator[Any]:
    with open(draft.path, "wb") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())
    with contextlib.suppress(FileNotFoundError):
        shutil.copymode(file.path, draft.path)
    os.replace(draft.path, file.path)
