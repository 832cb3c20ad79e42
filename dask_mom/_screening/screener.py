"""A judge with the user's settings: from a raw chunk to the rows of the result."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dask_mom._fit.predict import warn_of_new_levels
from dask_mom._schema.chunk import Chunk
from dask_mom._schema.missing import count_missing, missing_error, usable
from dask_mom._screening.judge import (
    MISSING,
    NO_COLUMN,
    REASONS,
    Judge,
    Verdicts,
    column_names,
    new_levels,
)

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    "score",
    "is_outlier",
    "reason",
    "column",
    "residual",
    "leverage",
    "source",
    "row",
    "weight",
)
_BLANK = Verdicts(
    *map(np.array, (np.nan, np.int8(MISSING), np.int32(NO_COLUMN), np.nan, np.nan, 0.0))
)


@dataclass(frozen=True)
class Screener:
    judge: Judge
    threshold: float
    missing: str = "raise"
    id_column: str | None = None

    @cached_property
    def names(self) -> tuple[str, ...]:
        return column_names(self.judge.schema)

    def verdicts(self, chunk: Chunk) -> Verdicts:
        present = usable(chunk)
        if present.all():
            return self.judge.assess(chunk, self.threshold)
        if self.missing == "raise":
            raise missing_error(count_missing(chunk, self.judge.schema.layout), chunk.source)
        every = Verdicts(*(np.full(len(chunk), blank) for blank in _BLANK))
        rows = np.flatnonzero(present)
        if len(rows):
            some = self.judge.assess(chunk.take(rows), self.threshold)
            for out, values in zip(every, some, strict=True):
                out[rows] = values
        return every

    def count_new_levels(self, chunk: Chunk) -> Counter[str]:
        """Per coded feature, the rows whose level the fit never saw."""
        schema = self.judge.schema
        columns = zip(schema.layout.coded, chunk.coded, new_levels(chunk, schema), strict=True)
        return +Counter(
            {
                name: int(np.append(new, False)[column.codes].sum())
                for name, column, new in columns
                if new.any()
            }
        )

    def screen(self, chunk: Chunk) -> pd.DataFrame:
        warn_of_new_levels(chunk, self.judge.schema)
        rows = chunk.first_row + np.arange(len(chunk))
        return self._assemble(self.verdicts(chunk), [chunk.source], rows, chunk.ids, chunk.index)

    def table(self, chunk: Chunk, verdicts: Verdicts, only_outliers: bool) -> pa.Table:
        """The same rows for a file. Through pandas they would cost more than the judging."""
        rows = np.flatnonzero(verdicts.is_outlier) if only_outliers else np.arange(len(chunk))
        if only_outliers:
            verdicts = Verdicts(*(values[rows] for values in verdicts))
        coded = pa.DictionaryArray.from_arrays
        values = (
            verdicts.score,
            verdicts.is_outlier,
            coded(verdicts.reason, REASONS),
            coded(verdicts.column, self.names, mask=verdicts.column < 0),
            verdicts.residual,
            verdicts.leverage,
            coded(np.zeros(len(rows), np.int8), [chunk.source]),
            chunk.first_row + rows,
            verdicts.weight,
        )
        columns = dict(zip(COLUMNS, values, strict=True))
        if self.id_column is not None:
            columns = {self.id_column: pa.array(chunk.ids[rows], from_pandas=True), **columns}
        return pa.table(columns)

    def meta(self, id_dtype: Any) -> pd.DataFrame:
        """A result with no rows."""
        import pandas as pd

        nothing = Verdicts(*(np.empty(0, blank.dtype) for blank in _BLANK))
        ids = None if self.id_column is None else pd.array([], dtype=id_dtype)
        return self._assemble(nothing, ["-"], np.empty(0, np.int64), ids, None)

    @cached_property
    def _dtypes(self) -> tuple[Any, Any]:
        import pandas as pd

        return pd.CategoricalDtype(REASONS), pd.CategoricalDtype(self.names)

    def _assemble(
        self, verdicts: Verdicts, source: list[str], rows: np.ndarray, ids: Any, index: Any
    ) -> pd.DataFrame:
        import pandas as pd

        coded = pd.Categorical.from_codes
        values = (
            verdicts.score,
            verdicts.is_outlier,
            coded(verdicts.reason, dtype=self._dtypes[0], validate=False),
            coded(verdicts.column, dtype=self._dtypes[1], validate=False),
            verdicts.residual,
            verdicts.leverage,
            coded(np.zeros(len(rows), np.int8), source, validate=False),
            rows,
            verdicts.weight,
        )
        columns = {} if self.id_column is None else {self.id_column: ids}
        columns |= dict(zip(COLUMNS, values, strict=True))
        return pd.DataFrame(columns, index=rows if index is None else index, copy=False)
