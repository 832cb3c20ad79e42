"""The screening methods of a fitted model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import astuple, replace
from functools import partial
from numbers import Real
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dask_mom._design.learn import admitting_gaps
from dask_mom._engine.once import reduce_source
from dask_mom._estimators import parameters
from dask_mom._findings.baseline import Baseline
from dask_mom._findings.finding import Ignored, findings_frame
from dask_mom._findings.inspection import Diagnosis, Inspection
from dask_mom._io.beside import beside, map_with_input
from dask_mom._io.carry import Carried
from dask_mom._io.deliveries import Delivered, Delivery, tolerant
from dask_mom._io.open import as_table, fitted_offset, has_column, input_columns, open_source
from dask_mom._io.output import map_frame
from dask_mom._io.plan import require
from dask_mom._io.source import Source
from dask_mom._io.table import Table
from dask_mom._schema.chunk import Layout
from dask_mom._screening.files import summary_frame, tally
from dask_mom._screening.judge import column_names
from dask_mom._screening.linear import LinearJudge
from dask_mom._screening.screener import COLUMNS, RESERVED, Screener


class ScreeningMixin:
    """`screen`, `screen_summary` and `findings`, for a model whose fit leaves a `_judge`."""

    _judge: Any
    _baseline: Baseline | None
    _missing_rules: tuple[str, ...]
    missing: str

    @property
    def causes_(self) -> pd.DataFrame:
        """What the fit found wrong: ``column``, ``cause``, ``value``, ``n_rows``, ``message``."""
        check_is_fitted(self, "_judge")
        found = sorted(self._judge.judge.found, key=lambda entry: -entry.n_rows)
        types = {"column": str, "cause": str, "value": float, "n_rows": int, "message": str}
        return pd.DataFrame(map(astuple, found), columns=list(types)).astype(types)

    def screen(
        self,
        X: Any,
        y: Any = None,
        *,
        threshold: float | str = "auto",
        id_column: str | None = None,
        with_input: bool = False,
        offset: Any = None,
        sample_weight: Any = None,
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
        with_input : bool
            Put all columns of `X` first. A result whose name is taken gets the prefix ``screen_``.
        offset : array of shape (n_rows,), or the name of a column of `X`, optional
            As for `fit`. By default the column that the fit used.
        sample_weight : array of shape (n_rows,), or the name of a column of `X`, optional
            A row of low weight may miss by more. By default the fit's column, if `X` has it.

        Returns
        -------
        pandas or Dask frame
            One row per input row, lazy for lazy input, with the columns ``score``, ``is_outlier``,
            ``reason``, ``column``, ``residual``, ``leverage``, ``source``, ``row``, ``weight``,
            ``value``, ``expected`` and ``cause``.
        """
        X = as_table(X)
        whole = parameters.flag("with_input", with_input)
        opened = X
        if whole and isinstance(X, Table):
            check_is_fitted(self, "_judge")
            opened = self._delivered(X, y, offset).readable(mend=False, carried="frame")
        screener, source = self._open_screening(
            opened, y, offset, threshold, id_column, True, sample_weight
        )
        if whole:
            screener = replace(screener, id_column=None)
            result = map_with_input(X, source, screener.screen, screener.meta(None))
        else:
            result = map_frame(source, screener.screen, screener.meta(source.id_dtype))
        (name,) = beside(result.columns[: -len(COLUMNS)], ["source"])
        if source.in_memory:
            return result.astype({name: "category"})
        return result.assign(**{name: result[name].cat.as_unknown()})

    def findings(
        self, X: Any, y: Any = None, *, ignore: Iterable[str] = (), offset: Any = None
    ) -> pd.DataFrame:
        """Say how each file is unlike the files that the model was fitted on. Takes one pass.

        Each statistic of a file is compared with a forecast from like files of the history, which
        a few bad files there do not move. Data in memory counts as one file.

        Parameters
        ----------
        X, y, offset
            As for `screen`. A missing or retyped column is a finding here, and no error.
        ignore : list of str
            What to accept: entries ``COLUMN``, ``COLUMN:CHECK`` or ``:CHECK``.

        Returns
        -------
        pandas.DataFrame
            A row per finding: ``source``, ``column`` (None for the whole file), ``check``,
            ``observed``, ``usual``, ``severity`` ("warn" or "fail") and ``message``.
        """
        _, source, inspection = self._open_inspection(X, y, "auto", ignore, offset=offset)
        return findings_frame(_diagnosed(source, inspection).findings)

    def screen_summary(
        self, X: Any, y: Any = None, *, threshold: float | str = "auto", offset: Any = None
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
        screener, source = self._open_screening(X, y, offset, threshold)
        inspection = self._inspection(screener, source, (), Ignored(()))
        return summary_frame(_diagnosed(source, inspection).flags)

    def _delivered(self, X: Any, y: Any, offset: Any) -> Delivered:
        schema = self._judge.schema
        target = _target(schema.layout, X, y)
        name = target if isinstance(target, str) else None
        offset = None if target is None else fitted_offset(schema.layout, offset)
        return Delivered(X, schema.layout, name, schema.classes is not None, offset)

    def _open_inspection(
        self,
        X: Any,
        y: Any,
        threshold: Any,
        ignore: Iterable[str],
        *,
        id_column: str | None = None,
        offset: Any = None,
        mend: bool = True,
        carried: Carried | None = None,
    ) -> tuple[Screener, Source, Inspection]:
        """`mend` and `carried` are those of `Delivered.readable`."""
        check_is_fitted(self, "_judge")
        X, schema = as_table(X), self._judge.schema
        ignored = Ignored(ignore, {*column_names(schema), *input_columns(X)})
        if isinstance(y, str):
            require([y] * (not has_column(X, y)), input_columns(X))
        delivered = self._delivered(X, y, offset)
        readable = delivered.readable(mend=mend, carried=carried)
        screener, source = self._open_screening(readable, y, offset, threshold, id_column)
        # To the checks a missing value is a finding, and never an error.
        lenient = replace(screener, missing="drop") if self.missing == "raise" else screener
        return screener, source, self._inspection(lenient, source, delivered.files, ignored)

    def _inspection(
        self, screener: Screener, source: Source, files: Sequence[Delivery], ignored: Ignored
    ) -> Inspection:
        rules = screener.residuals, partial(tally, screener), ignored
        return Inspection(self._baseline, self._judge.schema, source, files, *rules)

    def _open_screening(
        self,
        X: Any,
        y: Any,
        offset: Any,
        threshold: Any,
        id_column: str | None = None,
        keep_index: bool = False,
        sample_weight: Any = None,
    ) -> tuple[Screener, Source]:
        check_is_fitted(self, "_judge")
        parameters.choice("missing", self.missing, self._missing_rules)
        if isinstance(threshold, str) and threshold == "auto":
            threshold = self._judge.threshold
        elif (
            isinstance(threshold, bool)
            or not isinstance(threshold, Real)
            or not float(threshold) > 0
        ):
            raise ValueError(f"threshold must be 'auto' or a positive number, got {threshold!r}.")
        if id_column in RESERVED:
            raise ValueError(f"id_column={id_column!r} is the name of a result column; rename it.")
        X = as_table(X) if self.missing == "raise" else tolerant(as_table(X))
        layout = self._judge.schema.layout
        if sample_weight is None and layout.weights and has_column(X, layout.weights):
            sample_weight = None if _target(layout, X, y) is None else layout.weights
        options = {"id_column": id_column, "keep_index": keep_index, "sample_weight": sample_weight}
        source = open_as_fitted(self._judge, X, y, offset, **options)
        # A linear model has no effect for a new level, which is worth saying in any column.
        baseline = None if hasattr(self, "coef_") else self._baseline
        renewed = frozenset(baseline.renewed if baseline else ())
        judge = self._judge
        if self.missing == "keep" and isinstance(
            judge, LinearJudge
        ):  # the fit may have had no gaps
            schema = admitting_gaps(judge.reference.schema)
            judge = replace(judge, reference=replace(judge.reference, schema=schema))
        return Screener(judge, float(threshold), self.missing, id_column, renewed), source


def _diagnosed(source: Source, inspection: Inspection) -> Diagnosis:
    observer = inspection.observer
    return inspection.diagnose(reduce_source(source, observer.visit, observer.combine, "screen"))


def _target(layout: Layout, X: Any, y: Any) -> Any:
    """Without `y`, the target is the fit's column if `X` has that."""
    name = layout.target
    if y is None and name is not None and name not in layout.features and has_column(X, name):
        return name
    return y


def open_as_fitted(
    judge: Any, X: Any, y: Any, offset: Any, need_target: bool = False, **options: Any
) -> Source:
    """`X` as the fit read it. Without a target, the offset plays no part."""
    X, layout = as_table(X), judge.schema.layout
    y = _target(layout, X, y)
    if y is None and need_target:
        raise ValueError("summary needs the target: pass y, or a table that has the fit's column.")
    options["offset"] = None if y is None else fitted_offset(layout, offset)
    known = judge.schema.classes
    return open_source(X, y, classes=known is not None, like=layout, like_classes=known, **options)
