"""The `summary` of a linear model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dask_mom._engine.scanned import ScannedTable, scanned
from dask_mom._estimators.screening import open_as_fitted
from dask_mom._families import Family
from dask_mom._fit.problem import Fit
from dask_mom._inference.classical import non_robust
from dask_mom._inference.clusters import clustered_errors
from dask_mom._inference.deviance import deviance_sums, with_deviance
from dask_mom._inference.sandwich import Errors, Sandwich, errors_from, obstacle, reported, sandwich
from dask_mom._inference.summary import Summary, coefficient_table
from dask_mom._judge.judge import Judge
from dask_mom._schema.limits import MAX_HESSIAN
from dask_mom._schema.rows import Rows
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
        if not (isinstance(level, Real) and 0 < level < 1):
            raise ValueError(f"level must lie between 0 and 1, got {level!r}.")
        if X is None and any(given is not None for given in (y, sample_weight, offset, cluster)):
            raise ValueError("summary needs X as well as y, or no data at all.")
        fit, schema, errors = self._fit, self._applied_schema(), self._errors
        n_rows, n_set_aside, classical, notes = self.n_rows_, fit.n_set_aside, None, []
        family, goodness = self._judge.family, errors
        wide = fit.theta.size > MAX_HESSIAN or n_rows < len(fit.theta)
        valid = not obstacle(schema, fit, self.alpha_ > 0, n_rows)
        # Only the sample knows which rows lay in the chunks that the fit left out.
        if valid and (fit.rejected_chunks or errors.final):
            valid = False
            if cluster is not None:
                errors = Errors(
                    None,
                    why_none="a fit with left-out chunks, or a version 1 file, has no clusters",
                )
        if X is not None and (valid or not wide):
            options = {"sample_weight": sample_weight, "cluster": cluster}
            source = open_as_fitted(self._judge, X, y, offset, need_target=True, **options)
            with scanned(source, missing=self.missing, schema=schema) as table:
                classical = None if wide else non_robust(table, table.sample, family.classical)
                if valid:
                    errors, sums = _errors_of(table, fit, cluster is not None)
                    n_rows, n_set_aside = int(sums.n_rows), int(sums.n_rows - sums.n_kept)
                if not (fit.rejected_chunks or errors.final):
                    task = partial(_deviance_sums, self._judge.judge, family, fit.theta)
                    goodness = with_deviance(errors, table.reduce(task, stage="summary"), fit.theta)
            if table.n_rows != self.n_rows_:
                notes.append(f"This is not the data of the fit, which had {self.n_rows_:,} rows.")
        if classical is not None:
            notes.insert(0, f"non_robust is unpenalised {family.classical.title} on all rows.")
        elif X is not None:
            notes.insert(0, "The table is too wide for a non-robust fit to compare with.")
        how = "Sandwich standard errors from the fit's sample"
        if errors is not self._errors:
            how = "Sandwich standard errors from all rows"
            if cluster is not None:
                how = f"Cluster-robust standard errors from {errors.degrees + 1:,.0f} clusters"
        notes[:0] = _describe(errors, schema, f"{how}; {100 * level:g}% intervals.")
        terms = coefficient_table(schema, fit.theta, errors, level, classical)
        head = type(self).__name__, terms, level, n_rows, n_set_aside
        return Summary(*head, (*notes, *fit.warnings), goodness.deviance, goodness.dispersion)


def _deviance_sums(judge: Judge, family: Family, theta: np.ndarray, rows: Rows) -> np.ndarray:
    return deviance_sums(family, theta, rows, 1.0 * judge.kept(rows))


def _errors_of(table: ScannedTable, fit: Fit, clustered: bool) -> tuple[Errors, Sandwich]:
    assert fit.weighting is not None
    task = partial(sandwich, weighting=fit.weighting, theta=fit.theta)
    sums = table.reduce(task, stage="summary")
    if clustered:
        errors = clustered_errors(table, fit.weighting, fit.theta, sums)
    else:
        errors = errors_from(sums, table.schema)
    return replace(errors, weighted=table.sample.rows.weights is not None), sums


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
    if np.isnan(errors.values[..., :-1][..., shown]).any():
        other = "" if shown.all() else "other "
        yield f"Any {other}coefficient with no error is not determined by the data."
