"""The judge as one model uses it, with a first robust fit of that model."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from uuid import UUID, uuid4

import numpy as np

from dask_mom._errors import DataError
from dask_mom._families import Family
from dask_mom._judge.cells import Cells
from dask_mom._judge.classes import steady_fit
from dask_mom._judge.conditional import Conditionals
from dask_mom._judge.judge import Judge
from dask_mom._judge.line import fit_line, least_scale
from dask_mom._judge.marginal import Marginal
from dask_mom._judge.regression import ROWS
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample
from dask_mom._schema.schema import Schema


@dataclass(frozen=True)
class Reference:
    judge: Judge
    schema: Schema  # the model's, with the judge's stand-ins
    family: Family
    theta: np.ndarray  # where solvers start, and what MOM rounds must beat
    scale: float  # of its residuals; of their logarithms under a log link, and 1 for classes
    #: Shared by the copies that workers get for each pass.
    token: UUID = field(default_factory=uuid4, init=False, repr=False, compare=False)

    def kept(self, rows: Rows) -> np.ndarray:
        """A mask of the rows that the judge keeps, and that the model can take."""
        if (known := rows.verdict.get(self.token)) is not None:
            return known.copy()
        return self._remembered(rows, self.judge.kept(rows))

    def kept_and_predictions(self, rows: Rows, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The judge's sweep gives the predictions too."""
        if self.token in rows.verdict:
            return self.kept(rows), rows.predict(theta)
        swept = self.judge.sweep(cells := Cells.of(rows, self.judge.schema), (rows, theta))
        return self._remembered(rows, self.judge.kept_after(cells, swept)), swept.eta

    def _remembered(self, rows: Rows, kept: np.ndarray) -> np.ndarray:
        kept = kept & is_possible(self.family, rows)
        rows.verdict.clear()
        rows.verdict[self.token] = kept.copy()
        return kept

    def nearness(self, rows: Rows) -> np.ndarray:
        """That of the judge, and infinity for a row that the model cannot take."""
        return self.nearness_and_predictions(rows, self.theta)[0]

    def nearness_and_predictions(
        self, rows: Rows, theta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        cells = Cells.of(rows, self.judge.schema)
        swept = self.judge.sweep(cells, (rows, theta), self.judge.room)
        nearness = self.judge.nearness(cells, swept)
        return np.where(is_possible(self.family, rows), nearness, np.inf), swept.eta


def is_possible(family: Family, rows: Rows) -> np.ndarray:
    """Where the family can have the target, and every term of the formula has a value."""
    possible = family.is_valid(rows.target) if len(rows.target) else np.ones(len(rows), dtype=bool)
    return possible if rows.undefined is None else possible & (rows.undefined < 0)


def fit_reference(sample: Sample, family: Family, judge: Judge, seed: int) -> Reference:
    """The `sample` has the judge's stand-ins. The judge's own line serves where it is the model."""
    schema, law = sample.rows.schema, judge.target
    _check(sample, family)
    same = schema.fit_intercept and not (sample.rows.has_terms or family.log_link)
    if same and law is not None and law.line is not None:
        theta = schema.empty(law.line[-1])
        theta[: len(law.line) - 1] = law.line[:-1]
        scale = float(law.deviation[0]) if isinstance(law, Conditionals) else 1.0
        return Reference(judge, schema, family, theta, scale)
    chosen, counts = sample.thinned(max(ROWS, 16 * schema.width))
    rows = sample.rows.take(chosen)
    used = judge.kept(rows) & is_possible(family, rows)
    if family.log_link:
        used &= rows.target > 0
        rows = replace(rows, target=np.log(np.where(rows.target > 0, rows.target, 1.0)))
    if used.any():
        rows, counts = rows.take(used), counts[used]
    if schema.classes is not None:
        return Reference(judge, schema, family, steady_fit(rows, counts), 1.0)
    floor = least_scale(Marginal(rows.target))
    line = fit_line(rows, np.zeros(len(rows), dtype=bool), floor, seed, [])
    return Reference(judge, schema, family, line.theta, line.scale)


def _check(sample: Sample, family: Family) -> None:
    y = sample.rows.target
    invalid = ~family.is_valid(y)
    if family.log_link and (share := np.average(invalid, weights=sample.expansion)) >= 0.5:
        raise DataError(
            f"{share:.0%} of the targets, such as {y[invalid][0]:g}, are outside the valid range "
            f"of loss={family.name!r}. loss='tweedie' takes zeros, and loss='squared' any number."
        )
    if family.log_link and not (y > 0).any():
        raise DataError(f"loss={family.name!r} needs some targets above 0, and there are none.")
