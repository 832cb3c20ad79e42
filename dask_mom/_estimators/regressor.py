"""Robust linear regression."""

from __future__ import annotations

from functools import partial
from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from dask_mom._compose.fit import Settings
from dask_mom._estimators.base import Features
from dask_mom._estimators.streaming import StreamingModel, can_stream
from dask_mom._families import REGRESSION, Squared
from dask_mom._fit.predict import linear
from dask_mom._fit.problem import Fit
from dask_mom._judge.residuals import judge_numbers


class MOMRegressor(RegressorMixin, StreamingModel):
    """Linear regression that gives the model of the clean rows, at any scale.

    By default a scan draws a sample, Median-of-Means descent on it finds the clean rows' model
    roughly, and a few passes over all rows refine that. Nothing needs tuning.

    Parameters
    ----------
    loss : {"squared", "huber", "absolute"}
        The loss on the rows that are kept.
    alpha : float or "auto"
        The strength of the penalty, as in scikit-learn's ElasticNet.
    l1_ratio : float
        The L1 share of the penalty, from 0 to 1.
    fit_intercept : bool
    standardize : bool
        Whether the penalty applies to robustly scaled columns. `coef_` is in your units either way.
    solver : {"auto", "gd", "subgradient", "proximal", "admm"}
        A named solver runs MOM rounds over all the data. "auto" runs them on the sample, unless
        `refine` is off or one of the next four parameters is set.
    objective : {"minmax", "min"}
        Whether blocks are ranked by a difference of losses or by the loss.
    n_blocks : int, "auto", "lepski" or "chunks"
        The number of blocks. With "chunks", the stored chunks are the blocks.
    shuffle : {"within", "none", "global"}
        Whether each step draws new blocks inside each chunk, never, or from all rows.
    band : float
        The share of the blocks around the median that takes part in a step; 0 is the median alone.
    subsample : bool
        Whether rounds on a large table may rank a random subset of the blocks, and share a read.
        With False each one ranks them all, as published.
    refine : bool
        Whether to refit on the rows that the MOM fit finds clean.
    estimand : {"auto", "bulk", "mean"}
        Whether to fit the typical row, or the conditional mean without the gross rows.
    max_iter : int or "auto"
        The most rounds, or the most refining passes where no rounds run over all the data.
    tol : float or "auto"
        The stopping tolerance of the same stage.
    formula : str, optional
        The model's terms, such as ``"log(area) + bs(age, df=5) + region:size + C(zip)"``, in the
        notation of Wilkinson and Rogers (1973). It chooses the columns, and is never run as Python.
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
        The robust deviation of the residuals.
    n_rows_, n_dropped_, n_set_aside_ : int
        Rows that were fitted, dropped for missing values, and, of the fitted, set aside as bad.
    n_passes_, n_iter_ : float, int
    converged_ : bool
    history_ : list of dict
        A record of each round and pass.
    n_blocks_ : int or None
        The number of blocks, as given or as chosen, where MOM rounds ran over all the data.
    rejected_chunks_ : list of int
        The chunks that ``n_blocks="chunks"`` left out.
    """

    _target = "numbers"
    _losses = REGRESSION
    _learner = staticmethod(judge_numbers)
    _classical = Squared()

    def __init__(
        self,
        *,
        loss: str = "squared",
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
        missing: str = "raise",
        random_state: Any = 0,
    ) -> None:
        self.loss = loss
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

        `offset` is as for `fit`; by default it is the column that the fit used.

        Returns
        -------
        array or series of shape (n_rows,)
            An array for NumPy, a Series for pandas, a Dask Series for a Dask frame or a Table, and
            a Dask array for a Dask or zarr array.
        """
        source = self._open_fitted(X, offset)
        return self._map_rows(source, partial(linear, self._fit.theta), "prediction")

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R² over all rows, bad ones included, in one pass."""
        found = self._agreement(X, y, sample_weight, offset)
        if found.variation == 0:
            return float(found.error <= 1e-24 * found.weight * found.mean**2)
        return float(1.0 - found.error / found.variation)

    def _adopt(self, fit: Fit, settings: Settings, alpha: float) -> None:
        super()._adopt(fit, settings, alpha)
        self.estimand_ = fit.estimand

    def _shaped(self, slopes: Any, intercept: Any) -> tuple[Any, Any]:
        return slopes, intercept[()]
