"""A judge with the user's settings: from a raw chunk to the rows of the result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dask_mom._fit.predict import count_new_levels, warn_of_new_levels
from dask_mom._io.beside import beside
from dask_mom._schema.chunk import Chunk, Coded
from dask_mom._schema.missing import count_missing, missing_error, usable
from dask_mom._screening.infinities import with_infinities
from dask_mom._screening.judge import (
    MISSING,
    NO_CAUSE,
    NO_COLUMN,
    REASONS,
    Assessor,
    Verdicts,
    cause_names,
    column_names,
)

if TYPE_CHECKING:
    import pandas as pd

#: An ID column may bear none of these names. Where it bears that of another result, that gives way.
RESERVED = ("score", "is_outlier", "reason", "column", "residual", "leverage", "source", "row")
COLUMNS = (*RESERVED, "weight", "value", "expected", "cause")
_BLANK = (
    np.nan,
    np.int8(MISSING),
    np.int32(NO_COLUMN),
    np.nan,
    np.nan,
    0.0,
    np.nan,
    np.int8(NO_CAUSE),
)


@dataclass(frozen=True)
class Screener:
    judge: Assessor
    threshold: float
    missing: str = "raise"
    id_column: str | None = None
    renewed: frozenset[str] = frozenset()  # the columns in which new levels are no news

    @cached_property
    def names(self) -> tuple[str, ...]:
        return column_names(self.judge.schema)

    def verdicts(self, chunk: Chunk) -> Verdicts:
        """Under "keep", a row that lacks its target is judged by its features."""
        present = usable(chunk, gaps=self.missing == "keep")
        if present.all():
            found = self.judge.assess(chunk, self.threshold)
            return with_infinities(chunk, found) if self.missing == "keep" else found
        if self.missing == "raise":
            raise missing_error(count_missing(chunk, self.judge.schema.layout), chunk.source)
        parts = [(chunk, present)]
        if self.missing == "keep":
            parts.append((replace(chunk, target=None, weights=None, offset=None), ~present))
        every = _blank(len(chunk))
        for part, mask in parts:
            if len(rows := np.flatnonzero(mask)):
                found = self.judge.assess(part.take(rows), self.threshold)
                for out, values in zip(every, found, strict=True):
                    out[rows] = values
        return with_infinities(chunk, every)

    def residuals(self, chunk: Chunk) -> np.ndarray:
        """NaN for a row that has none. A missing value is never an error here."""
        if chunk.target is None:
            return np.full(len(chunk), np.nan)
        missing = "drop" if self.missing == "raise" else self.missing
        return replace(self, missing=missing, threshold=np.inf).verdicts(chunk).residual

    def count_new_levels(self, chunk: Chunk) -> Counter[str]:
        return count_new_levels(self._without_renewed(chunk), self.judge.schema)

    def _without_renewed(self, chunk: Chunk) -> Chunk:
        if not self.renewed:
            return chunk
        blank = Coded(np.full(len(chunk), -1, dtype=np.int32), ())
        columns = zip(self.judge.schema.layout.coded, chunk.coded, strict=True)
        return replace(chunk, coded=tuple(blank if n in self.renewed else c for n, c in columns))

    def screen(self, chunk: Chunk) -> pd.DataFrame:
        warn_of_new_levels(self._without_renewed(chunk), self.judge.schema)
        return self._frame(chunk, self.verdicts(chunk))

    def meta(self, id_dtype: Any) -> pd.DataFrame:
        """A result with no rows."""
        import pandas as pd

        ids = None if self.id_column is None else pd.array([], dtype=id_dtype)
        return self._frame(Chunk(np.empty((0, 0)), source="-", ids=ids), _blank(0))

    def table(self, chunk: Chunk, verdicts: Verdicts, rows: np.ndarray) -> pa.Table:
        """`screen` for a file, of the ascending `rows`. Through pandas it would be slow."""
        results = self._results(chunk, verdicts, rows, _arrow_levels)
        gapped = ("value", "expected")
        results |= {name: pa.array(results[name], from_pandas=True) for name in gapped}
        ids = None if self.id_column is None else pa.array(chunk.ids[rows], from_pandas=True)
        return pa.table(self._with_ids(results, ids))

    def _frame(self, chunk: Chunk, verdicts: Verdicts) -> pd.DataFrame:
        import pandas as pd

        results = self._results(chunk, verdicts, np.arange(len(chunk)), pd.Categorical.from_codes)
        index = results["row"] if chunk.index is None else chunk.index
        return pd.DataFrame(self._with_ids(results, chunk.ids), index=index, copy=False)

    def _results(
        self, chunk: Chunk, verdicts: Verdicts, rows: np.ndarray, coded: Callable[..., Any]
    ) -> dict[str, Any]:
        if len(rows) < len(chunk):
            verdicts = verdicts.take(rows)
        return {
            "score": verdicts.score,
            "is_outlier": verdicts.is_outlier,
            "reason": coded(verdicts.reason, REASONS),
            "column": coded(verdicts.column, self.names),
            "residual": verdicts.residual,
            "leverage": verdicts.leverage,
            "source": coded(np.zeros(len(rows), np.int8), [chunk.source]),
            "row": chunk.first_row + rows,
            "weight": verdicts.weight,
            "value": blamed_values(chunk, rows, verdicts.column),
            "expected": verdicts.expected,
            "cause": coded(verdicts.cause, cause_names(self.judge.judge)),
        }

    def _with_ids(self, results: dict[str, Any], ids: Any) -> dict[str, Any]:
        if self.id_column is None:
            return results
        names = beside([self.id_column], list(results))
        return {self.id_column: ids, **dict(zip(names, results.values(), strict=True))}


def _arrow_levels(codes: np.ndarray, levels: Sequence[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(codes, levels, mask=codes < 0)


def blamed_values(chunk: Chunk, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Each row's value in its entry of `columns`; NaN where that is no number."""
    values = np.full(len(rows), np.nan)
    n_numeric = chunk.numeric.shape[1]
    numeric = (columns >= 0) & (columns < n_numeric)
    if numeric.any():
        values[numeric] = np.asarray(chunk.numeric[rows[numeric], columns[numeric]]).ravel()
    if isinstance(chunk.target, np.ndarray):
        target = columns == n_numeric + len(chunk.coded)
        values[target] = chunk.target[rows[target]]
    return values


def _blank(n_rows: int) -> Verdicts:
    return Verdicts(*(np.full(n_rows, blank) for blank in _BLANK))
