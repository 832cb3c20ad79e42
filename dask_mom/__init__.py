"""Robust learning on Dask, built on Median-of-Means.

Names load on first use, so that a worker or ``dask-mom --help`` imports only what it runs.
"""

from importlib import import_module as _import_module

__version__ = "0.1.0"

_HOMES = {
    "ClusterError": "_errors",
    "DataError": "_errors",
    "DataWarning": "_errors",
    "FitWarning": "_errors",
    "MOMClassifier": "_estimators.classifier",
    "MOMCleaner": "_estimators.cleaner",
    "MOMLasso": "_estimators.lasso",
    "MOMMetricLearner": "_estimators.metric",
    "MOMOutlierDetector": "_estimators.detector",
    "MOMRegressor": "_estimators.regressor",
    "MOMSearchCV": "_estimators.search",
    "Table": "_io.table",
    "load": "_model_files",
    "median_of_means": "_statistics.means",
    "median_of_means_bound": "_statistics.bounds",
    "median_of_u_statistics": "_statistics.u_statistics",
    "read_table": "_io.table",
    "save": "_model_files",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name == "plot":
        return _import_module("dask_mom.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'dask_mom' has no attribute {name!r}")
    return getattr(_import_module(f"dask_mom.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "plot", "__version__"]
