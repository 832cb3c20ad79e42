"""What a file's name says: its format, its place in the order, and whether it holds data."""

from __future__ import annotations

import os
import re
from typing import Any

FORMATS = ("parquet", "zarr", "csv", "delta")
ZARR_MARKS = ("zarr.json", ".zgroup", ".zarray")
#: Stands, with the parts' ending, in an output folder on remote storage while its parts change.
UNFINISHED_PART = "0-unfinished-dask-mom-output"
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_ENDINGS = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".csv", ".tsv", ".tab"], "csv"),
    ".zarr": "zarr",
}


def endings(name: str) -> tuple[str, str | None]:
    """A name's ending, and the compression that any further ending stands for."""
    stem, ending = os.path.splitext(name.rstrip("/").lower())
    if ending in _COMPRESSIONS:
        return os.path.splitext(stem)[1], _COMPRESSIONS[ending]
    return ending, None


def whole_ending(name: str) -> str:
    """With that of the compression: ".csv.gz"."""
    ending, compression = endings(name)
    return ending + os.path.splitext(name.rstrip("/").lower())[1] * bool(compression)


def format_of(name: str) -> str | None:
    return _ENDINGS.get(endings(name)[0])


def separator_of(name: str) -> str:
    return "\t" if endings(name)[0] in (".tsv", ".tab") else ","


def natural(name: str) -> list[Any]:
    """A sort key that puts part.2 before part.10."""
    return [int(run) if i % 2 else run for i, run in enumerate(re.split(r"(\d+)", name))]


def visible(relative: str) -> bool:
    """Writers mark what is not data, such as _SUCCESS or unfinished work, with a prefix."""
    return not any(part.startswith(("_", ".")) and "=" not in part for part in relative.split("/"))


def is_note(name: str) -> bool:
    """Whether it is written for people, so that nobody expects its rows."""
    name = os.path.basename(name).lower()
    return name.startswith(("readme", "license", "licence")) or name.endswith((".md", ".rst"))
