"""Learning a design from the scan's sample."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dask_mom._design.design import MISSING, Design
from dask_mom._errors import DataError
from dask_mom._judge.learn import ordinary_cells
from dask_mom._schema.limits import MAX_COLUMNS, MAX_LEVELS
from dask_mom._schema.sample import Sample
from dask_mom._schema.scaling import column_scales
from dask_mom._schema.schema import Schema

_MOST_UNDEFINED = 0.5  # of the rows: past this share the formula is at fault, and not they


@dataclass(frozen=True)
class DesignLearner:
    """Implements `Designer`."""

    formula: str | None

    def __call__(self, sample: Sample, gaps: Counter[str], earlier: Schema | None) -> Schema:
        """The schema of the built columns, from a sample of the raw ones and their `gaps`.

        The terms of an `earlier` schema keep their meaning: knots and centres stay.
        """
        assert sample.raw is not None
        design = _with_gaps(Design(sample.rows.schema, self.formula), gaps)
        if earlier is not None:
            design = _continuing(design, earlier)
        raw, where = design.without_gaps(sample.raw)
        if self.formula and earlier is None:
            design = _with_bases(design, replace(sample, rows=raw), where)
        _check_size(design)
        schema = _unscaled(design)
        if not self.formula:
            return schema
        rows = design.expand(raw, where, schema)
        centre, spread, indicator = column_scales(rows.numeric, sample.n_uniform)
        # A basis has a scale of its own, which the median of a mostly tiny column would hide.
        blocks = [block for block in design.blocks if block.numbers]
        scaled = [all(f.basis for f in b.numbers) for b in blocks for _ in design.names(b)]
        return replace(
            schema, centre=centre, spread=np.where(scaled, 1.0, spread), indicator=indicator
        )


def admitting_gaps(schema: Schema) -> Schema:
    """`schema` for rows that may have gaps, though those of its fit had none."""
    return schema if schema.design else _unscaled(Design(schema))


def describe_undefined(sample: Sample) -> list[str]:
    """A sentence for each term that some sampled row has no value of."""
    rows, about = sample.rows, "" if sample.complete else "about "
    if rows.schema.design is None or rows.undefined is None:
        return []
    counts = np.bincount(rows.undefined + 1, sample.expansion)[1:]
    return [
        f"The term {rows.schema.design.culprit(factor)[0]!r} is undefined in {about}"
        f"{counts[factor]:,.0f} rows, which count as bad. If they are right, change the term."
        for factor in np.flatnonzero(counts).tolist()
    ]


def _unscaled(design: Design) -> Schema:
    layout, levels = design.layout()
    schema = replace(design.raw, layout=layout, levels=levels, design=design)
    if not design.formula:
        return schema
    p = len(layout.numeric)
    return replace(schema, centre=np.zeros(p), spread=np.ones(p), indicator=np.zeros(p, bool))


def _with_gaps(design: Design, gaps: Counter[str]) -> Design:
    raw = design.raw
    levels = tuple(
        (*labels, MISSING) if gaps[name] and MISSING not in labels else labels
        for name, labels in zip(raw.layout.coded, raw.levels, strict=True)
    )
    columns = tuple(j for j, name in enumerate(raw.layout.numeric) if name in gaps)
    return replace(design, raw=replace(raw, levels=levels), gaps=columns)


def _continuing(design: Design, earlier: Schema) -> Design:
    old = earlier.design if isinstance(earlier.design, Design) else Design(earlier)
    pairs = zip(old.raw.levels, design.raw.levels, strict=True)
    levels = tuple(tuple(dict.fromkeys(was + now)) for was, now in pairs)
    raw = replace(design.raw, levels=levels, centre=old.raw.centre)
    return replace(design, raw=raw, bases=old.bases, gaps=tuple(sorted({*old.gaps, *design.gaps})))


@np.errstate(all="ignore")
def _with_bases(design: Design, sample: Sample, gaps: Any) -> Design:
    """Each basis learns from the uniform rows in which its own cells are there, and not wrong."""
    rows, n = sample.rows, sample.n_uniform
    values, undefined = design.arguments(rows)
    undefined = np.full(n, -1) if undefined is None else undefined[:n]
    if np.mean(undefined >= 0) > _MOST_UNDEFINED:
        name = design.culprit(int(np.bincount(undefined + 1)[1:].argmax()))[0]
        raise DataError(f"In the formula, {name!r} is undefined in most rows.")
    if not any(factor.basis for factor in values):
        return design
    ordinary, bases = ordinary_cells(sample)[:n], []
    if gaps is not None:
        ordinary &= gaps[:n, : rows.schema.n_numeric].toarray() == 0
    for factor, own in values.items():
        if factor.basis:
            used = ordinary[:, design.inputs(factor)].all(axis=1) & (undefined < 0)
            bases.append(factor.basis.learn(own[:n][used] if used.any() else own))
    return replace(design, bases=tuple(bases))


def _check_size(design: Design) -> None:
    for block in design.blocks:
        count = design.count(block)
        if count > MAX_LEVELS:
            raise DataError(
                f"In the formula, {design.title(block)!r} has {count:,} combinations of levels; "
                f"the limit is {MAX_LEVELS:,}."
            )
    sizes = ([design.count(b), *(f.basis.df for f in b.numbers if f.basis)] for b in design.blocks)
    if (width := sum(map(np.prod, sizes))) > MAX_COLUMNS:
        raise DataError(f"The formula makes {width:,} columns; the limit is {MAX_COLUMNS:,}.")
