"""Robust linear regression."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from dask_mom._compose.fit import Settings
from dask_mom._engine.scanned import ScannedTable
from dask_mom._errors import DataError
from dask_mom._estimators.base import Features
from dask_mom._estimators.intervals import IntervalMixin
from dask_mom._estimators.streaming import StreamingModel, can_stream
from dask_mom._families import REGRESSION, Binomial
from dask_mom._fit.predict import mean
from dask_mom._fit.problem import Fit


class MOMRegressor(RegressorMixin, IntervalMixin, StreamingModel):
    """Linear regression that gives the model of the clean rows, at any scale.

    A scan draws a sample, from which a judge learns which cells are wrong. A few passes then give
    the classical fit to all the others. Nothing needs tuning.

    Parameters
    ----------
    loss : {"squared", "huber", "absolute", "quantile", "poisson", "gamma", "tweedie", "binomial"}
        The loss on the rows that are kept. "poisson", "gamma" and "tweedie" have a log link.
        "binomial" fits shares from 0 to 1, with their trials as `sample_weight`. A target that the
        loss cannot have, such as a negative count, is a bad row.
    power : float
        For "tweedie", the power of the mean that the variance follows, from 1 to 2.
    quantile : float
        For "quantile", the one to fit, between 0 and 1.
    alpha : float or "auto"
        The strength of the penalty, as in scikit-learn's ElasticNet.
    l1_ratio : float
        The L1 share of the penalty, from 0 to 1.
    fit_intercept : bool
    standardize : bool
        Whether the penalty applies to robustly scaled columns. `coef_` is in your units either way.
    solver : {"auto", "gd", "subgradient", "proximal", "admm"}
        A named solver runs MOM rounds over all the data. "auto" runs none, unless `refine` is
        off or one of the next five parameters is set.
    objective : {"minmax", "min"}
        Whether blocks are ranked by a difference of losses or by the loss.
    n_blocks : int, "auto", "lepski" or "chunks"
        The number of blocks. With "chunks", the stored chunks are the rounds' blocks.
    shuffle : {"within", "none", "global"}
        Whether each step draws new blocks inside each chunk, never, or from all rows.
    band : float
        The share of the blocks around the median that takes part in a step; 0 is the median alone.
    subsample : bool
        Whether rounds on a large table may rank a random subset of the blocks, and share a read.
        With False each one ranks them all, as published.
    refine : bool
        Whether to end with the classical fit to the rows that are not wrong.
    estimand : {"auto", "bulk", "mean"}
        "mean" is the classical fit to the rows that are not wrong. So is "auto", but it clips the
        noise where that is shown to be symmetric and heavy-tailed. "bulk" is the high-breakdown
        fit to the typical row.
    max_iter : int or "auto"
        The most rounds, or the most refining passes where no rounds run over all the data.
    tol : float or "auto"
        The stopping tolerance of the same stage.
    formula : str, optional
        The model's terms, such as ``"log(area) + bs(age, df=5) + region:size + C(zip)"``, in the
        notation of Wilkinson and Rogers (1973). It chooses the columns, and is never run as Python.
    trust : list of str or int, or "all"
        The columns, the target among them, whose cells are never wrong. "all" gives the classical
        fit, with its standard errors.
    missing : {"raise", "drop", "keep"}
        What to do with rows that hold NaN, null or infinity. Under "keep" a missing number takes
        its column's median and a coefficient "column=missing", and a string takes that level.
    random_state : int, NumPy generator or None

    Attributes
    ----------
    coef_ : ndarray of shape (n_coefficients,)
    intercept_ : float
    coef_names_ : list of str
        The name of each coefficient; "column=level" for a level of a string column.
    alpha_ : float
        The penalty's strength, as given or as chosen.
    estimand_ : str
    scale_ : float
        The robust deviation of the residuals; of their logarithms, under a log link.
    n_rows_, n_dropped_, n_set_aside_ : int
        Rows that were fitted, dropped for missing values, and, of the fitted, set aside as bad.
    n_passes_, n_iter_ : float, int
    converged_ : bool
    history_ : list of dict
        A record of each round and pass.
    n_blocks_ : int or None
        The number of blocks, as given or as chosen, where MOM rounds ran over all the data.
    rejected_chunks_ : list of int
        The stored chunks that the median one outvoted.
    causes_ : pandas.DataFrame
        A row for each thing found wrong: ``column``, ``cause``, ``value``, ``n_rows``, ``message``.

    References
    ----------
    Yohai (1987), "High breakdown-point and high efficiency robust estimates for regression", for
    the judge's line. Lecué and Lerasle (2020), "Robust machine learning by
    median-of-means: theory and practice", for the rounds.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 1))
    >>> y = 2 * X[:, 0]
    >>> X[:3] = -9999
    >>> MOMRegressor().fit(X, y).coef_.round(3)
    array([2.])
    """

    _target = "numbers"
    _losses = REGRESSION

    def __init__(
        self,
        *,
        loss: str = "squared",
        power: float = 1.5,
        quantile: float = 0.5,
        alpha: float | str = 0.0,
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        standardize: bool = True,
        solver: str = "auto",
        objective: str = "minmax",
        n_blocks: int | str = "auto",
        shuffle: str = "within",
        band: float = 0.0,
        subsample: bool = True,
        refine: bool = True,
        estimand: str = "auto",
        max_iter: int | str = "auto",
        tol: float | str = "auto",
        formula: str | None = None,
        trust: str | Sequence[str | int] = (),
        missing: str = "raise",
        random_state: Any = 0,
    ) -> None:
        self.loss = loss
        self.power = power
        self.quantile = quantile
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.solver = solver
        self.objective = objective
        self.n_blocks = n_blocks
        self.shuffle = shuffle
        self.band = band
        self.subsample = subsample
        self.refine = refine
        self.estimand = estimand
        self.max_iter = max_iter
        self.tol = tol
        self.formula = formula
        self.trust = trust
        self.missing = missing
        self.random_state = random_state

    @available_if(can_stream)
    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        features: Features = None,
        offset: Any = None,
    ) -> Self:
        """Update the model with a batch that is seen once, in constant memory.

        Takes what `fit` takes, and goes on from an earlier `fit` too. Bad rows and whole bad
        batches are set aside, the first batch included. `features` counts on the first call.
        """
        return self._partial_fit(X, y, sample_weight, features, offset)

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """Predict the target of each row. Columns are matched by name, and unused ones ignored.

        Under a log link this is the mean, not its logarithm.
        `offset` is as for `fit`; by default it is the column that the fit used.

        Returns
        -------
        array or series of shape (n_rows,)
            An array for NumPy, a Series for pandas, a Dask Series for a Dask frame or a Table, and
            a Dask array for a Dask or zarr array.
        """
        source = self._open_fitted(X, offset)
        predict = partial(mean, self._judge.family, self._fit.theta)
        return self._map_rows(source, predict, "prediction")

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R² over all rows, bad ones included, in one pass."""
        found = self._agreement(X, y, sample_weight, offset)
        if found.variation == 0:
            return float(found.error <= 1e-24 * found.weight * found.mean**2)
        return float(1.0 - found.error / found.variation)

    def _check_table(self, table: ScannedTable) -> None:
        family, sample = self._settings().family, table.sample
        if not isinstance(family, Binomial):
            return
        y, valid = sample.rows.target, family.is_valid(sample.rows.target)
        if (share := np.average(~valid, weights=sample.expansion)) >= 0.5:
            raise DataError(
                f"{share:.0%} of the targets, such as {y[~valid][0]:g}, are no shares from 0 to 1. "
                "Divide the successes by their trials, and pass those as sample_weight."
            )
        if np.mean(y[valid]) in family.support:
            raise DataError(f"Every share is {y[valid][0]:g}, so there is nothing to fit.")

    def _adopt(self, fit: Fit, settings: Settings, alpha: float) -> None:
        super()._adopt(fit, settings, alpha)
        self.estimand_ = fit.estimand

    def _shaped(self, slopes: Any, intercept: Any) -> tuple[Any, Any]:
        return slopes, intercept[()]
