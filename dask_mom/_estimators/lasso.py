"""The robust LASSO."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dask_mom._estimators.regressor import MOMRegressor


class MOMLasso(MOMRegressor):
    """Sparse linear regression on the clean rows, for tall tables and for wide ones.

    It is `MOMRegressor` with the squared loss and an L1 penalty, and has that class's other
    parameters and attributes.

    Parameters
    ----------
    alpha : float or "auto"
        The strength of the penalty, as in scikit-learn's Lasso. "auto" cross-validates it on the
        rows that the fit keeps.

    Attributes
    ----------
    alpha_ : float
        The strength that was used.
    coef_ : ndarray of shape (n_coefficients,)
        Exactly zero for the columns that are left out.
    """

    def __init__(
        self,
        *,
        alpha: float | str = "auto",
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
        self.alpha = alpha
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
