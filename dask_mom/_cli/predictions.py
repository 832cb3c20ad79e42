"""The rows that ``predict`` writes. Workers run this, so it holds no estimator."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dask_mom._families import Family
from dask_mom._fit.predict import (
    BOUNDS,
    class_probabilities,
    count_new_levels,
    likeliest_class,
    mean,
    predictable,
)
from dask_mom._schema.chunk import Chunk
from dask_mom._schema.missing import count_missing, missing_error, usable
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema


class Counts(NamedTuple):
    n_rows: int
    n_missing: int
    new_levels: Counter[str]  # per feature, the rows whose level the fit never saw

    def merge(self, other: Counts) -> Counts:
        return Counts(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))  # type: ignore[operator]


@dataclass(frozen=True)
class Predictor:
    schema: Schema
    family: Family
    theta: np.ndarray
    probabilities: bool
    missing: str
    id_column: str | None
    bounds: Callable[[Rows], np.ndarray] | None = None  # of a regression's intervals

    @property
    def columns(self) -> list[str]:
        """The names of the results."""
        classes = (self.schema.classes or ()) if self.probabilities else ()
        more = BOUNDS if self.bounds else [f"probability_{label}" for label in classes]
        return ["prediction", *more, "source", "row"]

    def __call__(self, chunk: Chunk) -> tuple[pd.DataFrame, Counts]:
        present = usable(chunk, gaps=self.missing == "keep")
        if self.missing == "raise" and not present.all():
            raise missing_error(count_missing(chunk, self.schema.raw.layout), chunk.source)
        rows, present = predictable(chunk, present, self.schema, self.missing)
        whole = chunk if present.all() else chunk.take(np.flatnonzero(present))
        if self.schema.classes is None:
            results = [
                mean(self.family, self.theta, rows),
                *(self.bounds(rows).T if self.bounds else ()),
            ]
        else:
            codes = likeliest_class(self.theta, np.arange(len(self.schema.classes)), rows)
            chances = class_probabilities(self.theta, rows).T if self.probabilities else ()
            results = [self._labels().take(codes), *chances]
        if whole is not chunk:
            places = np.where(present, np.cumsum(present) - 1, -1)
            results = [pd.api.extensions.take(own, places, allow_fill=True) for own in results]
        frame = self._frame(results, chunk.source, chunk.first_row, chunk.ids)
        return frame, Counts(
            len(chunk), len(chunk) - len(whole), count_new_levels(whole, self.schema.raw)
        )

    def meta(self, id_dtype: Any) -> pd.DataFrame:
        """A result with no rows."""
        results: list[Any] = [np.empty(0)] * (len(self.columns) - 2)
        if self.schema.classes is not None:
            results[0] = self._labels()[:0]
        return self._frame(results, "-", 0, pd.array([], dtype=id_dtype))

    def _labels(self) -> Any:
        """The classes in a type of their own kind that can also hold a null."""
        return pd.array(list(self.schema.classes or ()))

    def _frame(self, results: list[Any], source: str, first_row: int, ids: Any) -> pd.DataFrame:
        n_rows = len(results[0])
        sources = pd.Categorical.from_codes(np.zeros(n_rows, np.int8), [source])
        values = [*results, sources, first_row + np.arange(n_rows)]
        columns = {} if self.id_column is None else {self.id_column: ids}
        return pd.DataFrame(columns | dict(zip(self.columns, values, strict=True)), copy=False)
