"""Rows that two stray quotes have turned into the text of one cell. The file is still valid CSV."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_mom._schema.chunk import Swallowed

_FEWEST_LINES = 2  # whole ones, between the lines on which the quotes stand
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[-+\d.,:/eET ]*")  # or a date


def swallowed_cells(block: pa.RecordBatch, sep: str, first_row: int) -> Iterator[Swallowed]:
    """The cells in which most lines look like rows of `block`, whose cells are text."""
    if block.num_columns < 2:  # there any line looks like a row
        return
    for name, column in zip(block.column_names, block.columns, strict=True):
        text = np.frombuffer(column.buffers()[2] or b"", np.uint8)
        if not len(text) or text.min() > ord("\r"):  # no line break, as in nearly every column
            continue
        long = pc.greater(pc.count_substring_regex(column, r"\r\n?|\n"), _FEWEST_LINES)
        for row in pc.indices_nonzero(long).to_pylist():
            cells = [each[row].as_py() or "" for each in block.columns]
            lines = column[row].as_py().splitlines()[1:-1]
            n_lines = sum(_is_like(line.split(sep), cells) for line in lines)
            if n_lines >= max(_FEWEST_LINES, len(lines) / 2):
                yield Swallowed(first_row + row, name, n_lines)


def _is_like(cells: list[str], row: list[str]) -> bool:
    """Whether there are as many cells, and numbers in half of the places where the row has one."""
    if len(cells) != len(row):
        return False
    numeric = [cell for cell, own in zip(cells, row, strict=True) if _NUMBER.fullmatch(own)]
    return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in numeric) >= len(numeric)
