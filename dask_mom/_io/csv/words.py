"""Words among numbers, such as a spreadsheet's #DIV/0!. To screening they are wrong cells."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_mom._errors import DataError
from dask_mom._io.columns import to_floats
from dask_mom._io.csv.cells import CsvOptions, convert, infer
from dask_mom._io.notify import warn_user

#: So many distinct cells that fail, if they are most of them, are a way of writing numbers.
_MANY = 20


def usual_type(values: pa.Array, options: CsvOptions) -> pa.DataType:
    """`infer`, but a column of few distinct values is no text for a word or two among them."""
    dtype = infer(values, options)
    if dtype != pa.string():
        return dtype
    ordered = values.sort()
    return infer(ordered[len(ordered) // 4 : -(len(ordered) // 4) or None], options)


def convert_around_words(
    cells: pa.Array, dtype: pa.DataType, options: CsvOptions, name: str, source: str, first_row: int
) -> pa.Array:
    """`convert`; but if some cells do not parse, floats that are infinite there, and a warning.

    Where most cells fail, an option such as the decimal mark is wrong, and the error stands.
    """

    def words_in(distinct: pa.Array) -> Iterator[pa.Array]:
        try:
            convert(distinct, dtype, options, name, source, first_row)
        except DataError:
            if len(distinct) == 1:
                yield distinct
                return
            yield from words_in(distinct[: len(distinct) // 2])
            yield from words_in(distinct[len(distinct) // 2 :])

    try:
        return convert(cells, dtype, options, name, source, first_row)
    except DataError as error:
        distinct = pc.unique(cells)
        words = pa.concat_arrays(list(words_in(distinct)))
        if len(words) > max(_MANY, len(distinct) / 2):
            raise
        warn_user(f"{error} Rows with such a cell are outliers.")
    wrong = pc.is_in(cells, words)
    numbers = convert(pc.if_else(wrong, "", cells), dtype, options, name, source, first_row)
    return pa.array(np.where(wrong, np.inf, to_floats(numbers, name)))
