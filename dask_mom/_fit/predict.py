"""Applying a linear model to raw chunks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dask_mom._engine.notify import warn_user
from dask_mom._errors import DataError
from dask_mom._families import Family, probabilities
from dask_mom._schema.chunk import Chunk
from dask_mom._schema.missing import count_missing, missing_error, usable
from dask_mom._schema.rows import Rows, encode
from dask_mom._schema.schema import Schema
from dask_mom._schema.tally import counted_rows

_NAMED_LEVELS = 3
BOUNDS = ["lower", "upper"]


def complete_rows(chunk: Chunk, schema: Schema, missing: str) -> np.ndarray:
    """The mask of rows that a fitted model can take. Warns of levels that it does not know."""
    present = usable(chunk, gaps=missing == "keep")
    if missing == "raise" and not present.all():
        raise missing_error(count_missing(chunk, schema.raw.layout), chunk.source)
    warn_of_new_levels(chunk, schema.raw)
    return present


def predictable(
    chunk: Chunk, present: np.ndarray, schema: Schema, missing: str
) -> tuple[Rows, np.ndarray]:
    """The rows that get a prediction, and their mask. An undefined term counts as missing."""
    chunk = _with_mended_offset(chunk, schema)
    rows = encode(chunk if present.all() else chunk.take(np.flatnonzero(present)), schema)
    _warn_of_codes(rows)
    if schema.design is None or rows.undefined is None:
        return rows, present
    defined = rows.undefined < 0
    first = np.flatnonzero(present)[defined.argmin()]
    name = schema.design.culprit(int(rows.undefined[defined.argmin()]))[0]
    if missing == "raise":
        raise DataError(
            f"The term {name!r} is undefined in row {chunk.first_row + first:,} of {chunk.source}. "
            "Set missing='drop' to leave such rows out."
        )
    fate = "take its usual value" if missing == "keep" else "are left out"
    warn_user(f"The term {name!r} is undefined in some rows, which {fate}.")
    if missing == "keep":
        return rows, present
    left = present.copy()
    left[present] = defined
    return rows.take(defined), left


def _with_mended_offset(chunk: Chunk, schema: Schema) -> Chunk:
    stand_ins, offset = schema.stand_ins, chunk.offset
    if stand_ins is None or offset is None:
        return chunk
    for entry in np.flatnonzero(stand_ins.columns > schema.raw.n_numeric):
        code, value = stand_ins.low[entry], stand_ins.values[entry]
        if count := int(np.count_nonzero(offset == code)):
            _warn_of_code(count, schema.raw.layout.offset or "offset", code, value)
            offset = np.where(offset == code, value, offset)
    return replace(chunk, offset=offset)


def _warn_of_codes(rows: Rows) -> None:
    stand_ins, names = rows.schema.stand_ins, rows.schema.raw.layout.numeric
    if stand_ins is not None and rows.as_read is not None:
        for entry, places in stand_ins.places(rows.as_read):
            column, value = stand_ins.columns[entry], stand_ins.values[entry]
            _warn_of_code(len(places), names[column], rows.as_read[places[0], column], value)


def _warn_of_code(count: int, name: str, code: float, value: float) -> None:
    warn_user(
        f"In {count:,} row{'s' * (count > 1)}, {name!r} holds what the fit took for a code, such "
        f"as {code:g}. It counts as {value:.4g}."
    )


def count_new_levels(chunk: Chunk, schema: Schema) -> Counter[str]:
    """Per coded feature, the rows whose level the fit never saw."""
    counts: Counter[str] = Counter()
    for name, column, levels in zip(schema.layout.coded, chunk.coded, schema.levels, strict=True):
        counts[name] = int(column.is_new(levels).sum())
    return +counts


def warn_of_new_levels(chunk: Chunk, schema: Schema) -> None:
    for name, column, levels in zip(schema.layout.coded, chunk.coded, schema.levels, strict=True):
        codes = np.unique(column.codes[column.is_new(levels)])
        if new := sorted((column.labels[code] for code in codes), key=str):
            shown = ", ".join(map(repr, new[:_NAMED_LEVELS])) + ", …" * (len(new) > _NAMED_LEVELS)
            warn_user(
                f"Column {name!r} has levels that the fit never saw ({shown}); they count as its "
                f"most frequent level, {levels[0]!r}."
            )


def per_row(
    function: Callable[[Rows], np.ndarray], schema: Schema, missing: str, chunk: Chunk
) -> np.ndarray:
    """`function` of the chunk's rows, with a null for each row that has a missing value."""
    rows, present = predictable(chunk, complete_rows(chunk, schema, missing), schema, missing)
    values = function(rows)
    if present.all():
        return values
    shape = (len(chunk), *values.shape[1:])
    out = np.full(shape, np.nan) if values.dtype.kind == "f" else np.full(shape, None, dtype=object)
    out[present] = values
    return out


def interval_frame(
    bounds: Callable[[Rows], np.ndarray], schema: Schema, missing: str, chunk: Chunk
) -> Any:
    """The `bounds` of the chunk's rows, as a pandas frame."""
    import pandas as pd

    index = chunk.index
    if index is None:
        index = pd.RangeIndex(chunk.first_row, chunk.first_row + len(chunk))
    return pd.DataFrame(per_row(bounds, schema, missing, chunk), index, BOUNDS)


def linear(theta: np.ndarray, rows: Rows) -> np.ndarray:
    return rows.predict(theta)


def mean(family: Family, theta: np.ndarray, rows: Rows) -> np.ndarray:
    return family.mean(rows.predict(theta))


def class_probabilities(theta: np.ndarray, rows: Rows) -> np.ndarray:
    eta = rows.predict(theta)
    if eta.ndim == 1:
        return np.column_stack([probabilities(-eta), probabilities(eta)])
    return probabilities(eta)


def class_log_probabilities(theta: np.ndarray, rows: Rows) -> np.ndarray:
    eta = rows.predict(theta)
    if eta.ndim == 1:
        eta = np.column_stack([np.zeros(len(eta)), eta])
    return eta - np.logaddexp.reduce(eta, axis=1, keepdims=True)


def likeliest_class(theta: np.ndarray, labels: np.ndarray, rows: Rows) -> np.ndarray:
    eta = rows.predict(theta)
    return labels[(eta > 0).astype(np.intp) if eta.ndim == 1 else eta.argmax(axis=1)]


class Agreement(NamedTuple):
    """Weighted sums from which a score follows."""

    weight: float
    mean: float  # of the target
    variation: float  # the target's sum of squares about that mean
    error: float  # squared residuals, or wrong labels

    def join(self, other: Agreement) -> Agreement:
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        return Agreement(
            weight,
            self.mean + share * gap,
            self.variation + other.variation + self.weight * share * gap**2,
            self.error + other.error,
        )


@dataclass(frozen=True)
class Scorer:
    schema: Schema
    family: Family
    theta: np.ndarray
    missing: str

    def measure(self, chunk: Chunk, place: tuple[int, int]) -> Agreement | None:
        chunk = counted_rows(chunk, complete_rows(chunk, self.schema, self.missing))
        rows, present = predictable(chunk, np.ones(len(chunk), bool), self.schema, self.missing)
        if not len(rows):
            return None
        y = rows.target
        weights = np.ones(len(y)) if chunk.weights is None else chunk.weights[present]
        errors = self.family.error(y, rows.predict(self.theta))
        mean = y[0] + np.average(y - y[0], weights=weights)  # exact for a constant target
        return Agreement(weights.sum(), mean, weights @ (y - mean) ** 2, weights @ errors)
