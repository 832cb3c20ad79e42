"""The screening methods of a fitted model."""

from __future__ import annotations

from functools import partial
from numbers import Real
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dask_mom._engine.once import reduce_source
from dask_mom._io.open import has_column, open_source
from dask_mom._io.output import map_frame
from dask_mom._io.source import Source
from dask_mom._screening.files import join, summary_frame, tally_chunk
from dask_mom._screening.screener import COLUMNS, Screener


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
            ``reason``, ``column``, ``residual``, ``leverage``, ``source``, ``row`` and ``weight``.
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
        source = open_as_fitted(self._judge, X, y, id_column=id_column, keep_index=keep_index)
        return Screener(self._judge, float(threshold), self.missing, id_column), source


def open_as_fitted(judge: Any, X: Any, y: Any, need_target: bool = False, **options: Any) -> Source:
    """`X` as the fit read it. Without `y`, the target is the fit's column if `X` has that."""
    layout = judge.schema.layout
    fitted_column = layout.target is not None and layout.target not in layout.features
    if y is None and fitted_column and has_column(X, layout.target):
        y = layout.target
    if y is None and need_target:
        raise ValueError("summary needs the target: pass y, or a table that has the fit's column.")
    return open_source(X, y, classes=judge.schema.classes is not None, like=layout, **options)
