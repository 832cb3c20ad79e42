"""`predict_interval` of a regression."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dask_mom._estimators import parameters
from dask_mom._fit.predict import BOUNDS, interval_frame
from dask_mom._fit.problem import Fit
from dask_mom._inference.errors import Errors, reported
from dask_mom._inference.means import MeanErrors
from dask_mom._io.open import fitted_offset, fitted_weights, open_source
from dask_mom._io.output import map_frame
from dask_mom._schema.limits import MAX_HESSIAN
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema

_REFIT = "A model from an earlier release must be fitted again."


class IntervalMixin:
    _judge: Any
    _applied_schema: Callable[[], Schema]
    _schema: Schema
    _fit: Fit
    _errors: Errors
    _missing_rules: Any
    missing: str

    def predict_interval(
        self,
        X: Any,
        level: float = 0.9,
        *,
        of: str = "row",
        sample_weight: Any = None,
        offset: Any = None,
    ) -> Any:
        """An interval for each row. It needs no pass over the data of the fit.

        Parameters
        ----------
        X, offset
            As for `predict`.
        level : float
            The share of the intervals that should cover.
        of : {"row", "mean"}
            "row" covers a new good row's target, and follows skewed and uneven noise. "mean" covers
            the true value of what `predict` estimates, and is null where that has no valid error.
        sample_weight : array or series of shape (n_rows,), or str, optional
            The new rows' weights, such as a share's trials. They are needed only where the fit's
            weights told the size of the noise. By default, the column that the fit used.

        Returns
        -------
        frame with the columns ``lower`` and ``upper``
            pandas for data in memory, and a Dask frame for lazy data.
        """
        check_is_fitted(self)
        parameters.choice("missing", self.missing, self._missing_rules)
        bounds, layout = self._bounds(level, of), self._schema.raw.layout
        source = open_source(
            X,
            sample_weight=self._weights_for(of, sample_weight),
            like=layout,
            keep_index=True,
            offset=fitted_offset(layout, offset),
        )
        task = partial(interval_frame, bounds, self._applied_schema(), self.missing)
        return map_frame(source, task, pd.DataFrame(np.empty((0, 2)), columns=BOUNDS))

    def _weights_for(self, of: str, sample_weight: Any) -> Any:
        if of == "row" and self._errors.noise and self._errors.noise.power:
            return fitted_weights(self._schema.raw.layout, sample_weight)
        return None

    def _bounds(self, level: float, of: str) -> Callable[[Rows], np.ndarray]:
        """The function that gives the (n, 2) bounds of some rows."""
        level, errors, family = parameters.share("level", level), self._errors, self._judge.family
        if parameters.choice("of", of, ("row", "mean")) == "row":
            if errors.noise is None:
                raise ValueError(
                    "This model knows nothing of its noise. That takes five rows or more which "
                    f"it does not fit exactly. {_REFIT}"
                )
            return partial(errors.noise.interval, family, self._fit.theta, level)
        if errors.values is None:
            raise ValueError(f"The mean has no valid interval here: {errors.why_none}.")
        if errors.root is None:
            raise ValueError(f"This model holds no covariance. {_REFIT}")
        if not reported(self._schema).all():
            raise ValueError(f"The mean has no interval past {MAX_HESSIAN:,} coefficients.")
        return partial(MeanErrors.of(self._schema, family, self._fit, errors).interval, level)
