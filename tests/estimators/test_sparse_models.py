"""The LASSO, and the search that tunes any linear model."""

import dask.array as da
import numpy as np
import pytest
from sklearn.linear_model import LassoCV

from dask_mom import MOMClassifier, MOMLasso, MOMRegressor, MOMSearchCV
from tests.helpers import CountingArray, coefficients, linear_data, logistic_data, streaming


def sparse_data(n, d, n_bad, seed=0):
    rng = np.random.default_rng(seed)
    truth = np.r_[8.0, -6.0, 5.0, -4.0, 3.0, np.zeros(d - 4)]
    X = rng.normal(size=(n, d))
    y = X @ truth[:-1] + rng.normal(size=n)
    X[:n_bad], y[:n_bad] = 1, 1e4
    return X, y, truth


@pytest.mark.parametrize(("n", "d", "n_bad"), [(150, 400, 0), (150, 400, 12), (60_000, 30, 3000)])
def test_the_lasso_is_as_good_as_one_on_the_clean_rows(n, d, n_bad):
    X, y, truth = sparse_data(n, d, n_bad)
    model, oracle = MOMLasso().fit(X, y), LassoCV().fit(X[n_bad:], y[n_bad:])
    ours, theirs = (np.linalg.norm(coefficients(m) - truth) for m in (model, oracle))
    assert ours < 1.5 * theirs
    assert model.alpha_ > 0
    assert np.count_nonzero(model.coef_) < 0.8 * d


@pytest.mark.filterwarnings("ignore::dask_mom.FitWarning")
@pytest.mark.parametrize("solver", ["proximal", "admm"])
def test_minmax_rounds_need_random_blocks_on_a_wide_table(solver):
    X, y, truth = sparse_data(150, 200, 3)
    errors = {}
    for shuffle in ("within", "none"):
        model = MOMLasso(alpha=0.1, solver=solver, n_blocks=9, shuffle=shuffle, refine=False)
        model.set_params(max_iter=1500)
        errors[shuffle] = np.linalg.norm(coefficients(model.fit(X, y)) - truth)
    assert errors["within"] < 1 < errors["none"]


def test_bad_rows_do_not_sway_the_search():
    X, y, _ = sparse_data(400, 100, 20)
    search = MOMSearchCV(MOMLasso(), {"alpha": [1e-4, 0.1, 3.0, 100.0]}).fit(X, y)
    assert search.best_params_ == {"alpha": 0.1}
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1, 3, 4]
    assert -2 < search.best_score_ < 0
    np.testing.assert_array_equal(search.predict(X), MOMLasso(alpha=0.1).fit(X, y).predict(X))


def test_folds_and_alphas_share_their_passes():
    X, y, _ = sparse_data(80_000, 10, 1000)
    counted = CountingArray(X, 20_000)
    with streaming():
        search = MOMSearchCV(MOMLasso(), {"alpha": np.geomspace(1e-3, 3, 20)}).fit(counted.array, y)
    assert counted.passes == search.n_passes_ <= 10
    assert search.best_params_["alpha"] < 0.1


@pytest.mark.filterwarnings("ignore::dask_mom.FitWarning", "error::RuntimeWarning")
def test_the_search_asks_for_enough_blocks():
    X, y, _ = linear_data(400, bad=0.03)
    search = MOMSearchCV(MOMRegressor(refine=False), {"n_blocks": [1, 5, 80]}, cv=3).fit(X, y)
    assert search.best_params_ == {"n_blocks": 80}


def test_a_classifier_is_searched_on_a_cluster(client):
    X, y, _ = logistic_data(bad=0.03)
    search = MOMSearchCV(MOMClassifier(), {"alpha": [1e-4, 0.2], "l1_ratio": [0.0, 1.0]})
    search.fit(da.from_array(X, (1000, -1)), y)
    assert search.best_params_["alpha"] == 1e-4
    assert search.predict_proba(X).shape == (len(y), 2)
