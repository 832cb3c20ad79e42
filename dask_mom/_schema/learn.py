"""From a finished survey to the schema and the sample."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dask_mom._errors import DataError
from dask_mom._schema.chunk import Chunk, Label, Layout, is_dense
from dask_mom._schema.draw import MAX_VALUES, Drawn, Sampling
from dask_mom._schema.missing import describe_missing, missing_error
from dask_mom._schema.rows import Rows, encode
from dask_mom._schema.sample import Sample
from dask_mom._schema.scaling import column_scales
from dask_mom._schema.schema import Schema
from dask_mom._schema.survey import Survey
from dask_mom._schema.tally import Tally

ClassWeight = Mapping[Any, float] | str | None
#: From a sample of raw rows, their gaps by column, and a stream's earlier schema, to a schema.
Designer = Callable[[Sample, Counter[str], Schema | None], Schema]
_FEW_ROWS = 8  # too few to learn a column's effect from
_PANEL = 1.8  # lets a formula's column have up to nine levels for ten rows
_ID_LEVELS = 20  # fewer levels than this are never taken for IDs


def check_rows(survey: Survey | None, layout: Layout, missing: str, keys: bool = False) -> Survey:
    """The survey, if the table can be fitted. With `keys`, it may have columns of IDs."""
    if survey is None:
        raise DataError("The data has no rows (0 samples).")
    tally = survey.tally
    if tally.n_dropped and missing == "raise":
        raise missing_error(tally.missing)
    if not tally.n_rows:
        if tally.n_dropped:
            raise DataError(f"Every row has a missing value: {describe_missing(tally.missing)}.")
        if survey.drawn[0].chunk.weights is not None:
            raise DataError("The data has no rows to fit: all sample weights are zero.")
        raise DataError("The data has no rows (0 samples).")
    for name, levels in zip(layout.coded, tally.levels, strict=True):
        # A formula names its columns on purpose, as it does the units of a short panel.
        n_rows = tally.n_rows * (_PANEL if layout.width else 1)
        if not keys and looks_like_id(len(levels), n_rows):
            raise DataError(
                f"Column {name!r} looks like an ID: it has {len(levels):,} different values in "
                f"{tally.n_rows:,} rows. Leave it out of the features."
            )
    return survey


def looks_like_id(n_levels: int, n_rows: float) -> bool:
    return n_levels > max(_ID_LEVELS, n_rows / 2)


def better_sampling(drawn: Drawn, tally: Tally, sampling: Sampling) -> Sampling | None:
    """A rule worth a second pass, if the sample came out short or blind to a column.

    It is short when most rows were dropped. It is blind when a column is almost always one value
    other than 0, as only the non-zero values of a column are sought out at first.
    """
    if len(drawn) == tally.n_rows:
        return None
    usual, x = sampling.usual.copy(), drawn.chunk.numeric
    if is_dense(x) and len(x) > 4 * _FEW_ROWS:
        head = x[: 4 * _FEW_ROWS]
        mode = np.sort(head, axis=0)[len(head) // 2]
        tied = (head != mode).sum(axis=0) < _FEW_ROWS
        for j in np.flatnonzero(tied & tally.varied & (mode != usual)):
            if (x[:, j] != mode[j]).sum() < _FEW_ROWS:
                usual[j] = mode[j]
    if tally.n_rows < sampling.expected_rows / 4 or (usual != sampling.usual).any():
        return Sampling(usual, tally.n_rows)
    return None


def learn(
    survey: Survey,
    drawn: Drawn,
    sampling: Sampling,
    layout: Layout,
    fit_intercept: bool,
    class_weight: ClassWeight,
    schema: Schema | None = None,
    designer: Designer | None = None,
) -> tuple[Schema, Sample]:
    drawn, n_uniform, expansion = in_key_order(drawn, sampling, survey.tally)
    if schema is None:
        schema = learn_schema(
            survey.tally, drawn.chunk, n_uniform, layout, fit_intercept, class_weight
        )
    elif new := set(survey.tally.classes).difference(schema.classes or ()):
        raise DataError(f"The data has a class that the fit never saw: {min(new, key=str)!r}.")
    places = np.array([(piece.part << 32) + piece.piece for piece in survey.pieces])
    chunks = np.searchsorted(places, (drawn.origins[:, 0] << 32) + drawn.origins[:, 1])
    offsets = np.cumsum([0, *(piece.n_rows for piece in survey.pieces)])
    positions = offsets[chunks] + drawn.origins[:, 2]
    rows, n_rows = sampled_rows(drawn.chunk, schema), survey.tally.n_rows
    sample = Sample(rows, n_uniform, expansion, chunks, positions, n_rows, drawn.chunk)
    if designer is not None and schema.design is None:
        schema = designer(sample, survey.tally.gaps, None)
        sample = replace(sample, rows=sampled_rows(drawn.chunk, schema))
    return schema, sample


def sampled_rows(chunk: Chunk, schema: Schema) -> Rows:
    """Dense wherever that fits, so that storage has no say in what is learnt from them."""
    rows = encode(chunk, schema)
    return rows.densified() if len(rows) * schema.n_numeric <= 2 * MAX_VALUES else rows


def in_key_order(drawn: Drawn, sampling: Sampling, tally: Tally) -> tuple[Drawn, int, np.ndarray]:
    """The rows with the uniform ones first, how many those are, and what each row stands for."""
    drawn = drawn.take(np.argsort(drawn.keys, kind="stable"))
    n_uniform = int(np.searchsorted(drawn.keys, sampling.uniform_rate(drawn.chunk, tally)))
    expansion = 1.0 / sampling.rates(drawn.chunk, drawn.keys, tally)
    return drawn, n_uniform, expansion * (tally.n_rows / expansion.sum())


def learn_schema(
    tally: Tally,
    sampled: Chunk,
    n_uniform: int,
    layout: Layout,
    fit_intercept: bool,
    class_weight: ClassWeight,
) -> Schema:
    schema = Schema(
        layout,
        *column_scales(sampled.numeric, n_uniform),
        levels=tuple(_by_frequency(levels) for levels in tally.levels),
        classes=_sorted_classes(tally.classes) if tally.classes else None,
        fit_intercept=fit_intercept,
    )
    if layout.offset is not None and schema.n_outputs > 1:
        raise DataError("An offset is on the log-odds of two classes, and the target has more.")
    return _with_weights(schema, tally, class_weight)


def _by_frequency(counts: Counter[Label]) -> tuple[Label, ...]:
    """The most frequent level, then the others in the order of their labels.

    A column with no counted level gets an empty one, as every column has a first level.
    """
    labels = sorted(counts, key=str) or [""]
    first = max(labels, key=counts.__getitem__)
    return (first, *(label for label in labels if label != first))


def _sorted_classes(counts: Counter[Label]) -> tuple[Label, ...]:
    labels: list[Any] = list(counts)
    if len({isinstance(label, str) for label in labels}) > 1:
        raise DataError("The target mixes text and numbers; make its labels all of one kind.")
    if any(isinstance(label, float) and not label.is_integer() for label in labels):
        raise DataError(
            "Unknown label type: continuous. The target has fractional values, which are no "
            "classes; fit a regression."
        )
    return tuple(sorted(labels))


def _with_weights(schema: Schema, tally: Tally, class_weight: ClassWeight) -> Schema:
    if class_weight is None or schema.classes is None:
        return replace(schema, weight_scale=tally.n_rows / tally.total_weight)
    totals = np.array([tally.class_totals[label] for label in schema.classes], dtype=np.float64)
    if isinstance(class_weight, str):
        weights = totals.sum() / (len(totals) * totals)
    else:
        unknown = [label for label in class_weight if label not in schema.classes]
        if unknown and any(label not in class_weight for label in schema.classes):
            raise DataError(
                f"class_weight names {unknown}, but the classes are {list(schema.classes)}."
            )
        weights = np.array([class_weight.get(label, 1.0) for label in schema.classes], dtype=float)
    if not weights.any():
        raise DataError("class_weight is zero for every class.")
    return replace(schema, class_weights=weights, weight_scale=tally.n_rows / (weights @ totals))
