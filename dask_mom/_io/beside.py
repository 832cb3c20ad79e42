"""Per-row results beside the input's own columns."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from dask_mom._errors import DataError
from dask_mom._io.output import map_frame
from dask_mom._io.plan import Request
from dask_mom._io.source import Source
from dask_mom._io.storage import Types
from dask_mom._schema.chunk import Chunk, is_dense

if TYPE_CHECKING:
    import pandas as pd


def beside(taken: Collection[Any], names: Sequence[str]) -> list[str]:
    """Names for results that stand beside the user's columns, which keep theirs."""
    free = []
    for name in names:
        while name in taken:
            name = f"screen_{name}"
        free.append(name)
    return free


def map_with_input(
    X: Any, source: Source, function: Callable[[Chunk], pd.DataFrame], meta: pd.DataFrame
) -> Any:
    """`map_frame`, after the columns of `X`. The chunks of a table must carry them."""
    import pandas as pd

    if source.kind == "pandas":
        return _joined(X, map_frame(source, function, meta))
    if source.kind == "arrow":
        frame = _typed({field.name: field.type for field in X.schema}, X)
        return _joined(frame, map_frame(source, function, meta))
    if source.kind == "dask_frame":
        from dask_mom._io.derived import paired

        return paired(_joined, X, map_frame(source, function, meta))
    if source.kind == "table":
        types = X._storage.types(X.columns, Request())
        columns, empty = partial(_carried, types), _typed(types, pa.schema(types).empty_table())
    else:
        columns = partial(_features, source.layout.features)
        empty = pd.DataFrame(columns=list(source.layout.features), dtype=float)
    return map_frame(source, partial(_with_columns, columns, function), _joined(empty, meta))


def _joined(columns: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """By position, as an index may repeat."""
    import pandas as pd

    results = results.set_axis(beside(columns.columns, list(results.columns)), axis=1)
    parts = [each.reset_index(drop=True) for each in (columns, results)]
    return pd.concat(parts, axis=1).set_axis(results.index)


def _with_columns(columns: Callable[..., Any], function: Callable[..., Any], chunk: Chunk) -> Any:
    return _joined(columns(chunk), function(chunk))


def _carried(types: Types, chunk: Chunk) -> pd.DataFrame:
    return _typed(types, chunk.carried)


def _typed(types: Types, table: pa.Table) -> pd.DataFrame:
    import pandas as pd

    from dask_mom._io.table import _to_pandas

    return pd.DataFrame({name: _to_pandas(table[name], dtype) for name, dtype in types.items()})


def _features(names: Sequence[str], chunk: Chunk) -> pd.DataFrame:
    import pandas as pd

    if not is_dense(chunk.numeric):
        raise DataError(
            "with_input needs dense input: a sparse matrix would have to be made dense."
        )
    return pd.DataFrame(chunk.numeric, columns=list(names), dtype=float)
