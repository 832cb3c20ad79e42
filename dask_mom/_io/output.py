"""Per-row results, in the kind of container that the input came in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate
from operator import call
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import dask
import numpy as np
from dask.delayed import Delayed, delayed
from dask.system import CPU_COUNT

from dask_mom._io.source import Source
from dask_mom._schema.chunk import Chunk

if TYPE_CHECKING:
    import pandas as pd


def map_column(
    source: Source,
    function: Callable[[Chunk], np.ndarray],
    *,
    dtype: Any,
    name: str,
    n_outputs: int | None = None,
) -> Any:
    """One value per row, or an (n, `n_outputs`) array. Lazy input gives a lazy result.

    A Dask frame's index is kept only if its source was opened with `keep_index`.
    """
    empty = np.empty((0,) if n_outputs is None else (0, n_outputs), dtype)
    values = partial(_values, function=function, empty=empty)
    if source.in_memory:
        results = _run_here(source, values)
        whole = results[0] if len(results) == 1 else np.concatenate(results)
        if source.kind == "numpy" or n_outputs is not None:
            return whole
        series = _series(whole, source.index, name)
        # scikit-learn's wrappers call this on what `predict` returns. A subclass would do as
        # well, but Dask's and pandas' checks of a result's type would then fail.
        object.__setattr__(series, "reshape", whole.reshape)
        return series
    if source.kind in ("dask_array", "zarr") or n_outputs is not None:
        return _lazy_array(source, values, empty)
    return _lazy_series(source, values, _series(empty, _no_index(source), name))


def map_frame(source: Source, function: Callable[[Chunk], pd.DataFrame], meta: pd.DataFrame) -> Any:
    """`function`'s frames, one after another: pandas for input in memory, else a Dask frame."""
    import pandas as pd

    if source.index is not None:
        meta = meta.set_axis(_no_index(source))
    frames = partial(_frames, function=function, meta=meta)
    if source.in_memory:
        return pd.concat(_run_here(source, frames))
    if source.given is not None:
        from dask_mom._io.derived import derived_frame

        if (result := derived_frame(source, frames, meta)) is not None:
            return result
    return _lazy_frame(_tasks(source, frames), meta, source.divisions)


def _run_here(source: Source, function: Callable[[Any], Any]) -> list[Any]:
    if len(source.parts) == 1:
        return [function(source.parts[0])]
    with ThreadPoolExecutor(dask.config.get("num_workers", None) or CPU_COUNT) as pool:
        return list(pool.map(function, source.parts))


def _tasks(source: Source, function: Callable[..., Any], *more: Sequence[Any]) -> list[Delayed]:
    """The function is one node of the graph, so that a model is not sent once for each part."""
    shared = delayed(function, traverse=False, pure=False)
    return [
        delayed(_call, pure=False)(shared, _opaque(part), *extra)
        for part, *extra in zip(source.parts, *more, strict=False)
    ]


class _Boxed:
    """Hides a reader from Dask, which would take a dataclass apart, and name tasks after it."""

    def __init__(self, reader: Any) -> None:
        self.reader = reader


def _opaque(part: Any) -> Any:
    return part if isinstance(part, Delayed) else _Boxed(part)


def _call(function: Callable[..., Any], part: Any, *extra: Any) -> Any:
    return function(part.reader if isinstance(part, _Boxed) else part, *extra)


def _chunks(part: Any) -> Any:
    """The part's chunks that have rows."""
    return filter(len, [part] if isinstance(part, Chunk) else part())


def _values(part: Any, function: Callable[[Chunk], np.ndarray], empty: np.ndarray) -> np.ndarray:
    results = [np.asarray(function(chunk), empty.dtype) for chunk in _chunks(part)]
    return results[0] if len(results) == 1 else np.concatenate([empty, *results])


def _frames(part: Any, function: Callable[[Chunk], Any], meta: pd.DataFrame) -> pd.DataFrame:
    import pandas as pd

    results = [function(chunk) for chunk in _chunks(part)] or [meta]
    return results[0] if len(results) == 1 else pd.concat(results)


def _series(values: np.ndarray, index: Any, name: Any) -> pd.Series:
    import pandas as pd

    # Left to infer a type, pandas would choose one for text that depends on the partition.
    dtype = object if values.dtype.kind in "OU" else None
    return pd.Series(values, index, dtype, name, copy=False)


def _no_index(source: Source) -> Any:
    import pandas as pd

    return pd.RangeIndex(0) if source.index is None else source.index[:0]


def _lazy_array(source: Source, values: Callable[[Any], np.ndarray], empty: np.ndarray) -> Any:
    import dask.array as da

    sizes: Any = source.sizes or [np.nan] * len(source.parts)
    blocks = [
        da.from_delayed(task, (size, *empty.shape[1:]), meta=empty)
        for task, size in zip(_tasks(source, values), sizes, strict=True)
    ]
    return da.concatenate(blocks)


def _lazy_series(source: Source, values: Callable[[Any], np.ndarray], meta: pd.Series) -> Any:
    if source.frame is not None:
        # Derived from the user's frame, the result can be assigned to it without a shuffle.
        frame, plan = source.frame
        task = partial(_partition_series, plan=plan, values=values, name=meta.name)
        return frame.map_partitions(_Opaque(task), meta=meta, enforce_metadata=False)
    starts = [0, *accumulate(source.sizes)] if source.sizes else [0] * len(source.parts)
    tasks = _tasks(source, partial(_part_series, values=values, name=meta.name), starts)
    return _lazy_frame(tasks, meta, source.divisions)


class _Opaque:
    """A function that Dask names without hashing the model inside it."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function, self.token = function, uuid4().hex

    def __call__(self, frame: Any) -> Any:
        return self.function(frame)

    def __dask_tokenize__(self) -> str:
        return self.token


def _partition_series(frame: Any, plan: Any, values: Callable[[Any], Any], name: Any) -> pd.Series:
    from dask_mom._io.containers.lazy import partition_chunk

    return _series(values(partition_chunk(frame, plan, "the frame")), frame.index, name)


def _part_series(part: Any, start: int, values: Callable[[Any], Any], name: Any) -> pd.Series:
    import pandas as pd

    result = values(part)
    index = part.index if isinstance(part, Chunk) else pd.RangeIndex(start, start + len(result))
    return _series(result, index, name)


def lazy_frame(readers: Sequence[Callable[[], Any]], meta: pd.DataFrame, divisions: Any) -> Any:
    """A Dask frame whose partitions these functions return."""
    return _lazy_frame(
        [delayed(_call, pure=False)(call, _Boxed(read)) for read in readers], meta, divisions
    )


def _lazy_frame(tasks: list[Delayed], meta: Any, divisions: Any) -> Any:
    import dask.dataframe as dd

    # Dask would turn every object column into text, labels such as True or 3 included.
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(tasks, meta=meta, divisions=divisions, verify_meta=False)
