"""A checksum of each file's rows and name, by which a repeated delivery is known."""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

#: The most receipts that a baseline keeps: eleven years of daily files.
MAX_RECEIPTS = 4096


class Receipt(NamedTuple):
    """All that is left of a file that a long history does not keep."""

    source: str
    checksum: int  # of its rows in any order; 0 where they are too few to tell files apart


def name_depth(sources: Sequence[str]) -> int:
    """How many parts of a path name a file: those below the folder that holds them all."""
    paths = [_parts(source) for source in sources]
    folders = zip(*(parts[:-1] for parts in paths), strict=False)
    shared = list(takewhile(lambda names: len(set(names)) == 1, folders))
    return max(map(len, paths)) - len(shared)


def tail(source: str, depth: int) -> str:
    return "/".join(_parts(source)[-depth:])


def receipt_row(source: str, checksum: int, depth: int) -> tuple[int, int, int]:
    """The checksums of a file's rows, of its name, and of that with the folder above it."""
    name, place = (zlib.crc32(tail(source, d).encode(errors="replace")) for d in (depth, depth + 1))
    return checksum, name, place


def own_receipt(receipts: np.ndarray, row: tuple[int, int, int]) -> int | None:
    """The number of the history's file that this one is: by its place, or its name and rows."""
    same = receipts == np.array(row)
    found = np.flatnonzero(same[:, 2] | (same[:, 0] & same[:, 1]))
    return int(found[-1]) if len(found) else None


def _parts(source: str) -> list[str]:
    return re.split(r"[/\\]", source)
