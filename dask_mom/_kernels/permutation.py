"""A keyed permutation of row numbers, read as a random partition into equal blocks.

Rows are rotated by a random amount and laid out in a grid with one column per block. Three Feistel
rounds then turn each line of the grid, each column, and each line again, by amounts that are hashed
from the key; with two, neighbouring rows would meet too seldom. Every round is a bijection, so the
columns keep their sizes, and a row's column is found from its number alone. The rows of an
unfinished last line stay in their columns.
"""

import numpy as np

from dask_mom._kernels.compile import kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXER = np.uint64(0xBF58476D1CE4E5B9)
_HALF = np.uint64(32)


@kernel
def _turn(place: int, by: int, key: int, length: int) -> int:
    """`place` moved round a cycle of `length`, by a hash of `by` and `key`."""
    mixed = np.uint64(by + key) * _GOLDEN
    mixed = ((mixed ^ (mixed >> _HALF)) * _MIXER) >> _HALF
    place += np.int64((mixed * np.uint64(length)) >> _HALF)  # type: ignore[assignment]
    return place - length if place >= length else place


@kernel(reorder=False)
def fill_labels(n_rows: int, n_blocks: int, key: int, start: int, out: np.ndarray) -> None:
    """Write the blocks of the rows from `start` on. `key` is below 2**62."""
    depth = n_rows // n_blocks
    inverse = 1.0 / n_blocks  # an integer division would not vectorise
    start += key % n_rows
    for i in range(len(out)):
        row = start + i - n_rows if start + i >= n_rows else start + i
        line = int((row + 0.5) * inverse)
        column = row - line * n_blocks
        turned = _turn(column, line, key, n_blocks)
        turned = _turn(turned, _turn(line, turned, key >> 1, depth), key >> 2, n_blocks)
        out[i] = turned if line < depth else column
