"""The `summary` of a linear model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dask_mom._engine.scanned import ScannedTable, scanned
from dask_mom._estimators import parameters
from dask_mom._estimators.screening import open_as_fitted
from dask_mom._families import Family
from dask_mom._fit.problem import Fit
from dask_mom._inference.assess import from_table, obstacle
from dask_mom._inference.classical import non_robust
from dask_mom._inference.errors import Errors, reported
from dask_mom._inference.summary import Summary, coefficient_table, covariance_table
from dask_mom._inference.totals import totals, with_totals
from dask_mom._io.open import fitted_weights
from dask_mom._schema.limits import MAX_HESSIAN
from dask_mom._schema.schema import Schema


class SummaryMixin:
    _judge: Any
    _applied_schema: Callable[[], Schema]
    _fit: Fit
    _errors: Errors  # from the fit's sample
    missing: str
    alpha_: float
    n_rows_: int

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        level: float = 0.95,
        offset: Any = None,
        cluster: Any = None,
    ) -> Summary:
        """The coefficients with sandwich standard errors and intervals, and the rows set aside.

        Parameters
        ----------
        X, y, sample_weight, offset : optional
            The data of the fit. With it the errors come from every row, and the classical fit
            to all of them is shown beside the fit. Without it they come from the fit's sample.
            Weights and an offset that the fit took by name are remembered.
        level : float
            The intervals' confidence level.
        cluster : array or series of shape (n_rows,), or the name of a column of `X`, optional
            Rows with the same value may have dependent errors (Liang and Zeger, 1986).

        Returns
        -------
        Summary
            Prints as a table, which ``.table`` holds as a pandas frame. A penalised, unrefined or
            very wide fit has no valid errors: they are NaN, and ``.notes`` says why.
        """
        check_is_fitted(self, "_judge")
        level = parameters.share("level", level)
        if X is None and any(given is not None for given in (y, sample_weight, offset, cluster)):
            raise ValueError("summary needs X as well as y, or no data at all.")
        fit, schema, errors = self._fit, self._applied_schema(), self._errors
        n_rows, n_set_aside, classical = self.n_rows_, fit.n_set_aside, None
        notes: list[str] = []
        how = "Sandwich standard errors from the fit's sample"
        if X is not None:
            weights = fitted_weights(schema.raw.layout, sample_weight)
            options = {"sample_weight": weights, "cluster": cluster}
            source = open_as_fitted(self._judge, X, y, offset, need_target=True, **options)
            with scanned(source, missing=self.missing, schema=schema) as table:
                classical = _compared(table, self._judge.family, notes)
                if table.n_rows != n_rows:
                    notes.append(f"This is not the data of the fit, which had {n_rows:,} rows.")
                if found := self._from_all_rows(table, cluster is not None):
                    (errors, n_set_aside), n_rows = found, table.n_rows
                    how = "Sandwich standard errors from all rows"
                elif cluster is not None:
                    why = "the rows that the fit left out cannot be found in this data"
                    errors = replace(errors, values=None, root=None, why_none=why)
            if cluster is not None:
                how = f"Cluster-robust standard errors from {errors.degrees + 1:,.0f} clusters"
        notes[:0] = _describe(errors, schema, f"{how}; {100 * level:g}% intervals.")
        terms = coefficient_table(schema, fit.theta, errors, level, classical)
        head = type(self).__name__, terms, level, n_rows, n_set_aside, (*notes, *fit.warnings)
        figures = errors.deviance, errors.dispersion, errors.target_set_aside
        return Summary(*head, *figures, covariance_table(schema, errors, terms))

    def _from_all_rows(self, table: ScannedTable, by_cluster: bool) -> tuple[Errors, int] | None:
        """The errors, and the rows set aside. None if the fit's weights cannot be had again."""
        fit, schema = self._fit, table.schema
        if self._errors.final:
            return None
        sums = table.reduce(partial(totals, self._judge.family, fit), stage="summary")
        n_set_aside = table.n_rows - round(sums.n_kept)
        # Left-out chunks are known by their numbers, which hold only for the data of the fit.
        if fit.rejected_chunks and (table.n_rows, n_set_aside) != (self.n_rows_, fit.n_set_aside):
            return None
        if why_none := obstacle(schema, fit, self.alpha_ > 0, self.n_rows_):
            errors = Errors(None, why_none=why_none)
        else:
            errors = from_table(table, table.sample, fit, by_cluster)
        return with_totals(errors, sums, fit, schema.classes is None), n_set_aside


def _compared(table: ScannedTable, family: Family, notes: list[str]) -> np.ndarray | None:
    """The non-robust fit, with a sentence on it added to `notes`."""
    width = table.schema.width
    if width * table.schema.n_outputs > MAX_HESSIAN or table.n_rows < width:
        notes.append("The table is too wide for a non-robust fit to compare with.")
        return None
    notes.append(f"non_robust is unpenalised {family.classical.title} on all rows.")
    return non_robust(table, table.sample, family.classical)


def _describe(errors: Errors, schema: Schema, how: str) -> Iterator[str]:
    if errors.values is None:
        yield f"Standard errors are not valid here: {errors.why_none}."
        return
    yield how
    if errors.weighted:
        yield (
            "Weights are taken as precision, not as counts of rows: a row is one observation "
            "whatever its weight, and doubling all weights changes no error."
        )
    shown = reported(schema)[:-1]
    if not shown.all():
        yield f"{np.sum(~shown):,} levels of the largest terms are fitted, but get no error."
    yield from errors.notes
    if errors.own_degrees is None and np.isnan(errors.values[..., :-1][..., shown]).any():
        yield "Any other coefficient with no error is not determined by the data."
