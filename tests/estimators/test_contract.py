"""The contracts of scikit-learn and Dask-ML."""

import pickle

import dask.array as da
import numpy as np
import pytest
from dask_ml.wrappers import Incremental, ParallelPostFit
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from dask_mom import (
    MOMClassifier,
    MOMCleaner,
    MOMLasso,
    MOMMetricLearner,
    MOMOutlierDetector,
    MOMRegressor,
    MOMSearchCV,
)
from tests.helpers import coefficients, linear_data, logistic_data

pytestmark = pytest.mark.filterwarnings(
    "ignore::dask_mom.FitWarning", "ignore::dask_mom.DataWarning"
)
ESTIMATORS = [
    MOMRegressor(),
    MOMLasso(),
    MOMClassifier(),
    MOMSearchCV(MOMRegressor(), {"alpha": [0.0, 0.01]}, cv=2),
    MOMOutlierDetector(),
    MOMCleaner(),
    MOMMetricLearner(max_iter=10),
]
FOLDS = "random folds or blocks part the copies of a repeated row, and keep a weighted one whole"
NO_SHARE = "the check's blobs are clean, and the threshold is never a preset share of the rows"
WEIGHTED = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
OUTLIERS = {"check_outliers_fit_predict": NO_SHARE, "check_outliers_train": NO_SHARE}
PAIRS = [(MOMRegressor, linear_data), (MOMClassifier, logistic_data)]


def expected_failures(estimator):
    if isinstance(estimator, MOMOutlierDetector):
        return OUTLIERS
    return (
        {} if type(estimator) in (MOMRegressor, MOMClassifier) else dict.fromkeys(WEIGHTED, FOLDS)
    )


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("kind", "data"), PAIRS)
def test_pipeline_grid_search_clone_and_pickle(kind, data):
    X, y, _ = data(600)
    pipeline = make_pipeline(StandardScaler(), kind())
    name = f"{kind.__name__.lower()}__alpha"
    search = GridSearchCV(pipeline, {name: [0.001, 10.0]}, cv=2).fit(X, y)
    assert search.best_params_ == {name: 0.001}
    best = search.best_estimator_
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(best)).predict(X), best.predict(X))
    np.testing.assert_array_equal(clone(best).fit(X, y).predict(X), best.predict(X))


@pytest.mark.parametrize(("kind", "data"), PAIRS)
def test_dask_ml_s_wrappers(kind, data):
    X, y, truth = data(6000, bad=0.05)
    lazy = da.from_array(X, (2000, 4)), da.from_array(y, 2000)
    options = {"classes": [0, 1]} if kind is MOMClassifier else {}
    incremental = Incremental(kind(), random_state=0).fit(*lazy, **options)
    np.testing.assert_allclose(coefficients(incremental.estimator_), truth, atol=0.2)
    wrapped = ParallelPostFit(kind()).fit(X, y)
    np.testing.assert_allclose(wrapped.predict(lazy[0]).compute(), wrapped.estimator.predict(X))
