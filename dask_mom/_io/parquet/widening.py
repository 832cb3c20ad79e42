"""One type for a column that files store in different ways."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from dask_mom._errors import DataError
from dask_mom._io.columns import EXACT_FLOAT, LEVELS, is_whole, kind_of
from dask_mom._io.parquet.footers import DAMAGE, Footer, open_parquet

#: For each type, the files that have it and their spelling of the column's name.
Holders = Mapping[pa.DataType, Sequence[tuple[Footer, str]]]
_EXACT_INT64 = 2**63 - 1
_LONGEST = pa.decimal128(38, 0)


def widen(name: str, holders: Holders, exact: bool) -> pa.DataType:
    """A type that holds the values of every file. A file with nulls alone has no say.

    With `exact`, long whole numbers keep their digits, for which a file may have to be read.
    """
    holders = {dtype: files for dtype, files in holders.items() if not types.is_null(dtype)}
    common = _common(holders, exact)
    if common is None:
        filled = {
            dtype: files
            for dtype, group in holders.items()
            if (files := [(file, own) for file, own in group if _has_values(file, own)])
        }
        common = _common(filled, exact)
        if common is None:
            where = ", but ".join(f"{t} in {own[0][0].location.name}" for t, own in filled.items())
            raise DataError(f"Column {name!r} is {where}. Give it one type in all files.")
    return common


def _common(holders: Holders, exact: bool) -> pa.DataType | None:
    dtypes = list(holders)
    if len(dtypes) <= 1:
        return dtypes[0] if dtypes else pa.null()
    kinds = set(map(kind_of, dtypes))
    if kinds <= {"text", "levels"}:
        return LEVELS if "levels" in kinds else pa.large_string()
    if kinds <= {"number", "float32"}:
        if all(map(types.is_integer, dtypes)) and pa.uint64() not in dtypes:
            return pa.int64()
        return _exact_number(holders) if exact else pa.float64()
    if all(types.is_timestamp(dtype) or types.is_date(dtype) for dtype in dtypes):
        return _common_time(dtypes)
    return pa.duration("us") if all(map(types.is_duration, dtypes)) else None


def _common_time(dtypes: Sequence[pa.DataType]) -> pa.DataType:
    """Zones that differ give UTC, in which a time without a zone is taken to be."""
    zones = {getattr(dtype, "tz", None) for dtype in dtypes}
    unit = "ns" if {getattr(dtype, "unit", None) for dtype in dtypes} == {"ns"} else "us"
    return pa.timestamp(unit, zones.pop() if len(zones) == 1 else "UTC")


def _exact_number(holders: Holders) -> pa.DataType:
    """Floats, unless they would merge long IDs. pandas stores integers with a gap as floats."""
    whole = {dtype: files for dtype, files in holders.items() if is_whole(dtype)}
    largest = max((_largest(*each) for files in whole.values() for each in files), default=0)
    others = [each for dtype, files in holders.items() if dtype not in whole for each in files]
    if (others and largest <= EXACT_FLOAT) or not all(_holds_integers(*each) for each in others):
        return pa.float64()
    return pa.int64() if largest <= _EXACT_INT64 else _LONGEST


def _largest(file: Footer, name: str) -> int:
    """The largest magnitude in a column of whole numbers, from its statistics if it has them."""
    if name not in file.types:  # a folder's key
        return 0
    if name in file.magnitudes:
        return file.magnitudes[name]
    ends = (end for run in _values(file, name) for end in pc.min_max(run).as_py().values())
    return max((abs(int(end)) for end in ends if end is not None), default=0)


def _holds_integers(file: Footer, name: str) -> bool:
    """Whether all values but NaN would go into an int64."""
    try:
        for run in _values(file, name):
            run.filter(pc.invert(run.is_null(nan_is_null=True))).cast(pa.int64())
    except pa.ArrowInvalid:
        return False
    return True


def _has_values(file: Footer, name: str) -> bool:
    return name not in file.types or any(run.null_count < len(run) for run in _values(file, name))


def _values(file: Footer, name: str) -> Iterator[pa.Array]:
    if name not in file.types:
        return
    with file.location.open() as stream, file.location.reading(*DAMAGE):
        opened = open_parquet(stream, metadata=file.metadata.load(), pre_buffer=False)
        for batch in opened.iter_batches(columns=[name]):
            yield batch[0]
