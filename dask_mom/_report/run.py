"""Screens a table, writes its scores and gathers its digest, all in one read."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from dask_mom._engine.once import reduce_source
from dask_mom._errors import DataError
from dask_mom._io.location import PathLike
from dask_mom._io.write import write_source
from dask_mom._screening.digest import Digest, digest_chunk, table_and_digest


def screen_table(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    output: PathLike | None = None,
    threshold: float | str = "auto",
    id_column: str | None = None,
    only_outliers: bool = False,
    plotted: bool = True,
    storage_options: Mapping[str, Any] | None = None,
) -> Digest:
    """The digest of `X` under a fitted `model`. The scores go to `output`, if there is one.

    `plotted` says that a page will be made of the digest.
    """
    screener, source = model._open_screening(X, y, threshold, id_column)
    if output is None:
        digest = reduce_source(source, partial(digest_chunk, screener), Digest.merge, "screen")
    else:
        digest = write_source(
            source,
            partial(table_and_digest, screener, only_outliers, plotted),
            screener.meta(source.id_dtype),
            output,
            storage_options=storage_options,
            reduce=reduce_source,
            combine=Digest.merge,
        )
    if digest is None:
        raise DataError("There are no rows to screen.")
    return digest
