"""A file, a stored chunk or a batch that the median one outvotes.

It is known again by its contents, so a corrected file of the same name passes.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dask_mom._judge.causes.base import Cause
from dask_mom._judge.cells import Cells
from dask_mom._kernels.census import mix

_HASHED = 4  # features that tell its rows from others, beside the target


@dataclass(frozen=True)
class File(Cause):
    source: str
    n_rows: int
    first: int  # the hash of its first row
    checksum: int  # the sum of its rows' hashes

    name: ClassVar[str] = "file"

    @classmethod
    def of(cls, cells: Cells, source: str) -> File:
        """`cells` holds all its rows, in their order."""
        hashes = _hashes(cells)
        return cls(cells.target, source, len(cells), int(hashes[0]), int(hashes.sum()))

    def cells(self, cells: Cells) -> np.ndarray:
        return File.any_of([self], cells)

    @staticmethod
    def any_of(files: list[File], cells: Cells) -> np.ndarray:
        """A mask of the runs of rows that are one of these files."""
        found = np.zeros(len(cells), dtype=bool)
        weights = cells.rows.weights
        if files and weights is not None and not weights.all():  # a fit never sees those rows
            found[weights > 0] = File.any_of(files, cells.take(weights > 0))
        elif files := [file for file in files if file.n_rows <= len(cells.rows.target)]:
            hashes = _hashes(cells)
            totals = np.append(0, np.cumsum(hashes))
            for file in files:
                starts = np.flatnonzero(hashes[: len(cells) - file.n_rows + 1] == file.first)
                for start in starts[totals[starts + file.n_rows] - totals[starts] == file.checksum]:
                    found[start : start + file.n_rows] = True
        return found

    def describe(self, names: list[str]) -> str:
        return (
            f"from {self.source}, {names[self.column]!r} is unlike what the other files give for "
            "such rows."
        )


@np.errstate(over="ignore")
def _hashes(cells: Cells) -> np.ndarray:
    """Of 32 bits each, so that their sums are exact."""
    columns, total = [cells.target, *range(min(cells.target, _HASHED))], np.zeros(1, np.uint64)
    for line in np.nan_to_num(cells.numbers(columns)).astype(np.float32):
        total = mix(total + (line + np.float32(0)).view(np.uint32) + np.uint64(1))
    return (total >> np.uint64(32)).astype(np.int64)
