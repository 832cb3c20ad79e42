"""The default classifier finds the clean rows' probabilities."""

import warnings

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from benchmarks import problems
from dask_mom import MOMClassifier
from tests.helpers import CountingArray, coefficients, logistic_data, streaming

pytestmark = pytest.mark.filterwarnings("error::dask_mom.FitWarning")


def plain(**options):
    return LogisticRegression(**{"C": 1e12, "tol": 1e-8, "max_iter": 1000} | options)


def three_classes(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    scores = X @ np.array([[2.0, 0, -1], [0, 1.5, -1], [0, 0, 0.5]]) + rng.gumbel(size=(n, 3))
    return X, np.array(["ash", "elm", "oak"])[scores.argmax(axis=1)]


@pytest.mark.parametrize("intercept", [0, -5])
@pytest.mark.parametrize(
    ("kind", "most"),
    [("none", 1.3), ("corner", 1.6), ("sentinel", 1.6), ("units", 1.6), ("flip", 3)],
)
def test_bad_rows_cost_little(kind, most, intercept):
    cases = [
        problems.classification(kind, 0.1, n=50_000, d=10, seed=seed, intercept=intercept)
        for seed in range(3)
    ]
    ratios = [problems.error_ratio(c, MOMClassifier().fit(c.X, c.y), plain()) for c in cases]
    assert np.median(ratios) < most


def test_wrong_rows_whose_every_value_is_plausible():
    case = problems.classification("near", 0.02, n=50_000)
    assert problems.error_ratio(case, MOMClassifier().fit(case.X, case.y), plain()) < 3


@pytest.mark.parametrize("kind", ["none", "corner", "flip"])
def test_the_table_is_read_six_times_at_most(kind):
    case = problems.classification(kind, 0.1)
    counted = CountingArray(case.X, 25_000)
    with streaming():
        model = MOMClassifier().fit(counted.array, case.y)
    assert 2 <= counted.passes == model.n_passes_ <= 6


@pytest.mark.parametrize("n", [5000, 60_000])
def test_several_classes_have_the_clean_rows_probabilities(n):
    X, y = three_classes(n)
    spoiled = X.copy()
    spoiled[::20, 1] = -9999
    found = MOMClassifier().fit(spoiled, y).predict_proba(X)
    assert np.abs(found - plain().fit(X, y).predict_proba(X)).mean() < 0.005


@pytest.mark.parametrize("n", [5000, 60_000])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 5}])
def test_class_weights_are_scikit_learns(n, class_weight):
    case = problems.classification("corner", 0.03, n=n, d=4, intercept=-3)
    model = MOMClassifier(class_weight=class_weight).fit(case.X, case.y)
    clean = plain(class_weight=class_weight).fit(case.X[~case.bad], case.y[~case.bad])
    assert coefficients(model) == pytest.approx(coefficients(clean), abs=0.15)


@pytest.mark.parametrize("n", [4000, 60_000])
def test_the_hinge_loss_gives_the_clean_rows_boundary(n):
    X, y, _ = logistic_data(n)
    clean = LinearSVC(loss="hinge", C=1e3 / n, max_iter=10**5, random_state=0).fit(X, y)
    model = MOMClassifier(loss="hinge").fit(*logistic_data(n, bad=0.05)[:2])
    assert np.mean(model.predict(X) == clean.predict(X)) > 0.98
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize("seed", range(3))
def test_an_l1_penalty_selects_among_more_columns_than_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2300, 600))
    y = (X[:, :3] @ [3, -3, 3] + rng.logistic(size=len(X)) > 0).astype(int)
    X[:10], y[:10] = 50, 0
    model = MOMClassifier(alpha="auto").fit(X[:300], y[:300])
    assert set(np.argsort(-np.abs(model.coef_[0]))[:3]) == {0, 1, 2}
    assert np.count_nonzero(model.coef_) < 100
    assert model.score(X[300:], y[300:]) > 0.83  # the true model has 0.90


def test_a_far_clump_that_is_a_third_of_its_class():
    rng = np.random.default_rng(0)
    X, slopes = rng.normal(size=(10_000, 16)), np.full(16, 0.75)
    y = X @ slopes > rng.logistic(size=len(X))
    X[:2000], y[:2000] = 6 + X[:2000] / 3, False
    assert MOMClassifier().fit(X, y).coef_[0] == pytest.approx(slopes, abs=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_a_clump_just_past_long_tails_is_wrong_if_its_labels_contradict_it(seed):
    rng = np.random.default_rng(seed)
    y, X = rng.random(8000) < 0.1, rng.normal(size=(8000, 4))
    X[y, 0] += rng.uniform(2, 25, y.sum())  # the rare class is that column's long tail
    clean = plain().fit(X[200:], y[200:])
    X[:200], y[:200] = rng.normal([70, 11, 11, 11], 1, (200, 4)), False
    with warnings.catch_warnings(action="ignore"):
        assert MOMClassifier().fit(X, y).coef_ == pytest.approx(clean.coef_, abs=0.1)
