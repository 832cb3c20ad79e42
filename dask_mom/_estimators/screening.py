"""The screening methods of a fitted model."""

from __future__ import annotations

from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dask_mom._engine.once import reduce_source
from dask_mom._io.open import has_column, open_source
from dask_mom._io.output import map_frame
from dask_mom._io.source import Source
from dask_mom._screening.classical import compare
from dask_mom._screening.errors import MAX_COEFFICIENTS, errors_from
from dask_mom._screening.files import join, summary_frame, tally_chunk
from dask_mom._screening.screener import COLUMNS, Screener
from dask_mom._screening.summary import Summary, coefficient_table
from dask_mom._solvers.problem import Fit


class ScreeningMixin:
    """`screen` and `screen_summary`, for a model whose fit leaves a judge in `_judge`."""

    _judge: Any
    missing: str

    def screen(
        self,
        X: Any,
        y: Any = None,
        *,
        threshold: float | str = "auto",
        id_column: str | None = None,
    ) -> Any:
        """Judge every row on its own: is it an outlier, why, and which column is to blame?

        Parameters
        ----------
        X : array, frame, Table or path of shape (n_rows, n_columns)
        y : array of shape (n_rows,), or the name of a column of `X`, optional
            By default the column that was the fit's target, if `X` has it. Without a target only
            the features are screened.
        threshold : float or "auto"
            Rows that score higher are outliers. "auto" follows the noise's tail in the fit.
        id_column : str, optional
            A column of `X` to copy into the result.

        Returns
        -------
        pandas or Dask frame
            One row per input row, lazy for lazy input, with the columns ``score``, ``is_outlier``,
            ``reason``, ``column``, ``residual``, ``leverage``, ``source`` and ``row``.
        """
        screener, source = self._open_screening(X, y, threshold, id_column, keep_index=True)
        result = map_frame(source, screener.screen, screener.meta(source.id_dtype))
        if source.in_memory:
            return result.astype({"source": "category"})
        return result.assign(source=result["source"].cat.as_unknown())

    def screen_summary(
        self, X: Any, y: Any = None, *, threshold: float | str = "auto"
    ) -> pd.DataFrame:
        """Name what went wrong in each file, or in each chunk where there are no files.

        Takes one pass. The parameters are those of `screen`.

        Returns
        -------
        pandas.DataFrame
            A row per file: ``source``, ``n_rows``, ``n_missing``, ``n_outliers``,
            ``outlier_share``, the ``column`` most to blame, a repeated ``sentinel``, the ``factor``
            by which a column exceeds its usual size, and the ``problem`` in words.
        """
        screener, source = self._open_screening(X, y, threshold)
        files = reduce_source(source, partial(tally_chunk, screener), join, stage="screen")
        return summary_frame(files or [])

    def _open_screening(
        self, X: Any, y: Any, threshold: Any, id_column: str | None = None, keep_index: bool = False
    ) -> tuple[Screener, Source]:
        check_is_fitted(self, "_judge")
        if isinstance(threshold, str) and threshold == "auto":
            threshold = self._judge.threshold
        elif (
            isinstance(threshold, bool)
            or not isinstance(threshold, Real)
            or not float(threshold) > 0
        ):
            raise ValueError(f"threshold must be 'auto' or a positive number, got {threshold!r}.")
        if id_column in COLUMNS:
            raise ValueError(f"id_column={id_column!r} is the name of a result column; rename it.")
        source = _open(self._judge, X, y, id_column=id_column, keep_index=keep_index)
        return Screener(self._judge, float(threshold), self.missing, id_column), source


class SummaryMixin:
    """`summary`, for a linear model."""

    _judge: Any
    _fit: Fit
    missing: str
    n_rows_: int

    def summary(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, *, level: float = 0.95
    ) -> Summary:
        """The coefficients with sandwich standard errors and intervals, and the rows set aside.

        Parameters
        ----------
        X, y, sample_weight : optional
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
        if X is None and not (y is None and sample_weight is None):
            raise ValueError("summary needs X as well as y, or no data at all.")
        fit, schema, errors = self._fit, self._judge.schema, self._judge.errors
        n_rows, n_set_aside, classical, notes = self.n_rows_, fit.n_set_aside, None, []
        if X is not None and (fit.theta.size > MAX_COEFFICIENTS or n_rows < len(fit.theta)):
            notes.append("The table is too wide for a non-robust fit to compare with.")
        elif X is not None:
            source = _open(self._judge, X, y, sample_weight=sample_weight, need_target=True)
            # Only the sample knows which rows lay in the chunks that the fit left out.
            rule = None if errors.values is None or fit.rejected_chunks else fit.rule
            classical, sums = compare(source, schema, self.missing, fit.theta, rule)
            if rule is not None:
                errors = errors_from(sums, schema)
                n_rows, n_set_aside = int(sums.n_rows), int(sums.n_rows - sums.n_kept)
            method = "least squares" if schema.classes is None else "logistic regression"
            notes.append(f"non_robust is unpenalised {method} on all rows.")
            if sums.n_rows != self.n_rows_:
                notes.append(f"This is not the data of the fit, which had {self.n_rows_:,} rows.")
        if errors.values is None:
            notes.insert(0, f"Standard errors are not valid here: {errors.why_none}.")
        else:
            rows = "the fit's sample" if errors is self._judge.errors else "all rows"
            notes.insert(0, f"Sandwich standard errors from {rows}; {100 * level:g}% intervals.")
            if np.isnan(errors.values[..., : len(fit.theta) - 1]).any():
                notes.append("A coefficient with no error is not determined by the data.")
        table = coefficient_table(schema, fit.theta, errors, level, classical)
        title = type(self).__name__
        return Summary(title, table, level, n_rows, n_set_aside, (*notes, *fit.doubts))


def _open(judge: Any, X: Any, y: Any, need_target: bool = False, **options: Any) -> Source:
    """`X` as the fit read it. Without `y`, the target is the fit's column if `X` has that."""
    layout = judge.schema.layout
    fitted_column = layout.target is not None and layout.target not in layout.features
    if y is None and fitted_column and has_column(X, layout.target):
        y = layout.target
    if y is None and need_target:
        raise ValueError("summary needs the target: pass y, or a table that has the fit's column.")
    return open_source(X, y, classes=judge.schema.classes is not None, like=layout, **options)
