"""The `summary` of a linear model."""

from __future__ import annotations

from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dask_mom._engine.scanned import scanned
from dask_mom._estimators.screening import open_as_fitted
from dask_mom._families import Family
from dask_mom._fit.problem import Fit
from dask_mom._inference.classical import non_robust
from dask_mom._inference.sandwich import Errors, errors_from, sandwich
from dask_mom._inference.summary import Summary, coefficient_table
from dask_mom._schema.limits import MAX_HESSIAN


class SummaryMixin:
    _judge: Any
    _applied_schema: Any
    _fit: Fit
    _errors: Errors  # from the fit's sample
    _classical: Family  # of the non-robust fit
    missing: str
    n_rows_: int

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        level: float = 0.95,
        offset: Any = None,
    ) -> Summary:
        """The coefficients with sandwich standard errors and intervals, and the rows set aside.

        Parameters
        ----------
        X, y, sample_weight, offset : optional
            The data of the fit. With it the errors come from every row, and least squares or
            logistic regression is shown beside the fit. Without it they come from the fit's sample.
        level : float
            The intervals' confidence level.

        Returns
        -------
        Summary
            Prints as a table, which ``.table`` holds as a pandas frame. A penalised, unrefined or
            very wide fit has no valid errors: they are NaN, and ``.notes`` says why.
        """
        check_is_fitted(self, "_judge")
        if not (isinstance(level, Real) and 0 < level < 1):
            raise ValueError(f"level must lie between 0 and 1, got {level!r}.")
        if X is None and not (y is None and sample_weight is None and offset is None):
            raise ValueError("summary needs X as well as y, or no data at all.")
        fit, schema, errors = self._fit, self._applied_schema(), self._errors
        n_rows, n_set_aside, classical, notes = self.n_rows_, fit.n_set_aside, None, []
        if X is not None and (fit.theta.size > MAX_HESSIAN or n_rows < len(fit.theta)):
            notes.append("The table is too wide for a non-robust fit to compare with.")
        elif X is not None:
            source = open_as_fitted(
                self._judge, X, y, offset, sample_weight=sample_weight, need_target=True
            )
            with scanned(source, missing=self.missing, schema=schema) as table:
                classical = non_robust(table, table.sample, self._classical)
                # Only the sample knows which rows lay in the chunks that the fit left out.
                if errors.values is not None and fit.weighting and not fit.rejected_chunks:
                    task = partial(sandwich, weighting=fit.weighting, theta=fit.theta)
                    sums = table.reduce(task, stage="summary")
                    errors = errors_from(sums, schema)
                    n_rows, n_set_aside = int(sums.n_rows), int(sums.n_rows - sums.n_kept)
            notes.append(f"non_robust is unpenalised {self._classical.title} on all rows.")
            if table.n_rows != self.n_rows_:
                notes.append(f"This is not the data of the fit, which had {self.n_rows_:,} rows.")
        if errors.values is None:
            notes.insert(0, f"Standard errors are not valid here: {errors.why_none}.")
        else:
            rows = "the fit's sample" if errors is self._errors else "all rows"
            notes.insert(0, f"Sandwich standard errors from {rows}; {100 * level:g}% intervals.")
            if np.isnan(errors.values[..., : len(fit.theta) - 1]).any():
                notes.append("A coefficient with no error is not determined by the data.")
        terms = coefficient_table(schema, fit.theta, errors, level, classical)
        return Summary(
            type(self).__name__, terms, level, n_rows, n_set_aside, (*notes, *fit.warnings)
        )
