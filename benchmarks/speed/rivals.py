"""One adapter per method. Each takes X and y, and returns the slopes, then the intercept."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from threadpoolctl import threadpool_limits


def coefficients(model: Any) -> np.ndarray:
    return np.append(model.coef_, model.intercept_)


def dask_ml_linear(X: da.Array, y: da.Array) -> np.ndarray:
    from dask_ml.linear_model import LinearRegression

    with threadpool_limits(1):  # Dask already runs a task on each core
        return coefficients(LinearRegression(solver="lbfgs").fit(X, y))


def dask_ml_logistic(X: da.Array, y: da.Array) -> np.ndarray:
    from dask_ml.linear_model import LogisticRegression

    with threadpool_limits(1):
        return coefficients(LogisticRegression(solver="lbfgs").fit(X, y))


def normal_equations(X: da.Array, y: da.Array) -> np.ndarray:
    def gram(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        design = np.column_stack([X, np.ones(len(y)), y])
        return design.T @ design

    blocks = zip(X.to_delayed().ravel(), y.to_delayed(), strict=True)
    with threadpool_limits(1):
        total = sum(dask.compute(*(dask.delayed(gram)(*pair) for pair in blocks)))
    return np.linalg.solve(total[:-1, :-1], total[:-1, -1])


def huber(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import HuberRegressor

    return coefficients(HuberRegressor().fit(X, y))


def ransac(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import RANSACRegressor

    return coefficients(RANSACRegressor(random_state=0).fit(X, y).estimator_)


def lasso_cv(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import LassoCV

    return coefficients(LassoCV().fit(X, y))


def rlm(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    from statsmodels.api import RLM

    return RLM(y, np.column_stack([X, np.ones(len(y))])).fit().params


def glum(family: str, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    from glum import GeneralizedLinearRegressor

    return coefficients(GeneralizedLinearRegressor(family=family, alpha=0).fit(X, y))


def in_r(package: str) -> bool:
    """Whether R is installed, with this package."""
    command = ["Rscript", "-e", f"library({package})"]
    return (
        bool(shutil.which("Rscript"))
        and not subprocess.run(command, capture_output=True).returncode
    )


def lmrob(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return _fit_in_r("robustbase::lmrob(y ~ X)", X, y)


def sparse_lts(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """At one small penalty, as a path would multiply its time."""
    return _fit_in_r('robustHD::sparseLTS(X, y, lambda = 1e-4, mode = "fraction")', X, y)


def _fit_in_r(call: str, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Its time includes R's start and the hand-over of the data, about a second together."""
    script = f"""
        a <- commandArgs(TRUE); n <- as.integer(a[2]); set.seed(0)
        m <- matrix(readBin(a[1], "double", file.size(a[1]) / 8), n); y <- m[, 1]; X <- m[, -1]
        cat(format(coef({call}), digits = 17))
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table")
        np.vstack([y, X.T]).tofile(path)
        command = ["Rscript", "-e", script, str(path), str(len(y))]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return np.roll(np.array(output.split(), dtype=float), -1)
