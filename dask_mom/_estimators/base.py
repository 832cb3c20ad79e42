"""What every estimator shares: opening and scanning its input, and applying itself to rows."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from dask_mom._config import setting
from dask_mom._design.learn import admitting_gaps
from dask_mom._engine.scanned import ScannedTable, scanned
from dask_mom._errors import DataError, DataWarning
from dask_mom._estimators import parameters
from dask_mom._events import is_heard
from dask_mom._findings.baseline import (
    Baseline,
    history_observer,
    learn_baseline,
    with_residuals,
)
from dask_mom._fit.predict import per_row
from dask_mom._io.open import fitted_offset, open_source
from dask_mom._io.output import map_column
from dask_mom._io.source import Source
from dask_mom._schema.learn import Designer
from dask_mom._schema.missing import describe_missing
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema
from dask_mom._schema.spellings import describe_spellings
from dask_mom._screening.screener import Screener

Features = Sequence[str | int] | None
_MANY_DROPPED = 0.3  # of the rows


class MOMEstimator(BaseEstimator):
    """Subclasses have the parameter `missing`, and call `_describe` once a fit has succeeded."""

    missing: str
    _schema: Schema
    _target: str | None = None  # "numbers", "classes", or None where fitting takes no target
    _missing_rules: tuple[str, ...] = ("raise", "drop")
    _baseline: Baseline | None = None  # None after a stream, and in an older model file

    def _open(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        features: Features = None,
        **options: Any,
    ) -> Source:
        parameters.choice("missing", self.missing, self._missing_rules)
        if self._target is None:
            return open_source(X, features=features, **options)
        if y is None:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if getattr(y, "ndim", 1) == 2 and y.shape[1] == 1:
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected; it is used as one.",
                DataConversionWarning,
                stacklevel=5,
            )
        classes = self._target == "classes"
        if like := options.get("like"):
            options["like_classes"] = self._schema.classes
            options["offset"] = fitted_offset(like, options.get("offset"))
        return open_source(X, y, sample_weight, features=features, classes=classes, **options)

    @contextmanager
    def _scan(self, source: Source, seed: int, **options: Any) -> Iterator[ScannedTable]:
        """The `options` are those of `scanned`."""
        options.setdefault("observer", history_observer(source))
        with ExitStack() as stack:
            if setting("progress") and not is_heard():
                from dask_mom._estimators.progress import showing_progress

                stack.enter_context(showing_progress())
            table = scanned(
                source,
                missing=self.missing,
                seed=seed,
                fit_intercept=self._has_intercept(),
                class_weight=getattr(self, "class_weight", None),
                designer=self._designer(),
                **options,
            )
            yield stack.enter_context(table)

    def _has_intercept(self) -> bool:
        return getattr(self, "fit_intercept", True)

    def _designer(self) -> Designer | None:
        return None

    def _describe(self, table: ScannedTable, baseline: Baseline | None = None) -> None:
        """Forget any earlier fit, and set the attributes that come from the table."""
        for name in [n for n in vars(self) if n == "_stream" or (n[-1] == "_" and n[0] != "_")]:
            delattr(self, name)
        self._describe_columns(table.schema)
        self.n_rows_, self.n_dropped_ = table.n_rows, table.n_dropped
        self.n_passes_ = round(float(table.n_passes), 2)
        self._baseline = baseline or learn_baseline(table)
        table.after_fit.append(self._describe_residuals)
        for note in describe_spellings(table.schema.raw):
            warnings.warn(note, DataWarning, stacklevel=3)
        if table.n_dropped > _MANY_DROPPED * (table.n_rows + table.n_dropped):
            warnings.warn(
                f"Only {table.n_rows:,} of {table.n_rows + table.n_dropped:,} rows are complete: "
                f"{describe_missing(table.tally.missing)}. Leaving out a column would keep more.",
                DataWarning,
                stacklevel=3,
            )

    def _describe_residuals(self, table: ScannedTable) -> None:
        """Complete the baseline, once the fit has left a judge of rows."""
        judge = getattr(self, "_judge", None)
        if self._baseline and self._target and judge:
            screener = Screener(judge, judge.threshold, self.missing)
            self._baseline = with_residuals(self._baseline, table, screener.residuals)

    def _describe_columns(self, schema: Schema) -> None:
        self._schema, layout = schema, schema.raw.layout
        self.n_features_in_ = len(layout.features)
        if layout.named:
            self.feature_names_in_ = np.array(layout.features, dtype=object)

    def _applied_schema(self) -> Schema:
        """`missing` may have been set to "keep" since the fit."""
        return admitting_gaps(self._schema) if self.missing == "keep" else self._schema

    def _open_fitted(self, X: Any, offset: Any = None) -> Source:
        """The features of `X`, read as they were at the fit."""
        check_is_fitted(self)
        parameters.choice("missing", self.missing, self._missing_rules)
        layout = self._schema.raw.layout
        return open_source(X, like=layout, keep_index=True, offset=fitted_offset(layout, offset))

    def _map_rows(
        self,
        source: Source,
        function: Callable[[Rows], np.ndarray],
        name: str,
        *,
        dtype: Any = np.float64,
        n_outputs: int | None = None,
    ) -> Any:
        """`function` of every row, lazily for lazy input. Rows with missing values give nulls."""
        task = partial(per_row, function, self._applied_schema(), self.missing)
        return map_column(source, task, dtype=dtype, name=name, n_outputs=n_outputs)
