import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from dask_mom import DataError, MOMClassifier, MOMLasso, MOMRegressor, load, save
from tests.helpers import coefficients, linear_data, logistic_data

pytestmark = pytest.mark.filterwarnings("ignore::dask_mom.FitWarning")
N, BATCH = 40_000, 1000


def feed(model, X, y, size=BATCH, **options):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size], **options)
    return model


def gap(model, oracle):
    """In units of 1 / sqrt(N), which is a regression's standard error here."""
    return np.abs(coefficients(model) - coefficients(oracle)).max() * np.sqrt(N)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda X, y: (X, 60 * y),
        lambda X, y: (X * [1000, 1, 1, 1], y),
        lambda X, y: (X, y + 1),
        lambda X, y: (X, y + 40 * np.sin(np.arange(len(y)))),
    ],
    ids=["target units", "feature units", "shifted", "noisy"],
)
def test_bad_rows_and_bad_batches_do_not_poison_a_regression(spoil):
    X, y, _ = linear_data(N, bad=0.05)
    batches = np.arange(N) // BATCH % 8 == 0
    clean = ~batches & (y != 300)
    X[batches], y[batches] = spoil(X[batches], y[batches])
    model = feed(MOMRegressor(), X, y)
    assert gap(model, LinearRegression().fit(X[clean], y[clean])) < 3
    assert model.n_rows_ == N
    assert model.n_set_aside_ == pytest.approx((~clean).sum(), rel=0.15)


def test_bad_rows_and_a_bad_first_batch_do_not_poison_a_classifier():
    X, y, _ = logistic_data(N, bad=0.05)
    batches = np.arange(N) // BATCH % 10 == 0
    clean = ~batches & (np.abs(X).max(axis=1) < 7)
    y[batches] = 1 - y[batches]
    model = feed(MOMClassifier(), X, y, classes=[0, 1])
    assert gap(model, LogisticRegression(C=1e6).fit(X[clean], y[clean])) < 12


def test_the_state_does_not_grow():
    X, y, _ = linear_data(N)
    model = feed(MOMRegressor(), X[:10_000], y[:10_000])
    early = len(pickle.dumps(model))
    assert len(pickle.dumps(feed(model, X, y))) < 1.05 * early


@pytest.mark.parametrize(
    ("kind", "data"), [(MOMRegressor, linear_data), (MOMClassifier, logistic_data)]
)
def test_a_saved_stream_resumes_exactly(kind, data, tmp_path):
    X, y, _ = data(12_000, bad=0.05)
    model = feed(kind(), X[:8000], y[:8000], 2000)
    save(model, tmp_path / "stream.json")
    resumed = feed(load(tmp_path / "stream.json"), X[8000:], y[8000:])
    np.testing.assert_array_equal(
        coefficients(resumed), coefficients(feed(model, X[8000:], y[8000:]))
    )


def test_levels_may_arrive_late_and_overtake_the_first():
    X, y, truth = linear_data(N)
    town = np.where(np.arange(N) % 2, "a", "b").astype(object)
    town[(np.arange(N) > 9000) & (np.arange(N) % 5 > 0)] = "c"
    frame = pd.DataFrame(X).rename(columns=str).assign(town=town)
    model = feed(MOMRegressor(), frame, y + 20 * (town == "a") - 7 * (town == "b"), 2000)
    assert model.coef_names_[4:] == ["town=a", "town=b"]
    np.testing.assert_allclose(coefficients(model), [*truth[:4], 20, -7, truth[4]], atol=0.05)


def test_batches_of_one_row_and_lazy_batches():
    X, y, truth = linear_data(3000, 2)
    model = feed(MOMRegressor(), X[:40], y[:40], 1)
    np.testing.assert_allclose(coefficients(model), truth, atol=0.6)
    model.partial_fit(da.from_array(X, (500, 2)), da.from_array(y, 500))
    np.testing.assert_allclose(coefficients(model), truth, atol=0.1)


def test_a_stream_sorted_by_class_learns_every_class():
    rng = np.random.default_rng(0)
    y = np.repeat(["a", "b", "c"], 4000)
    X = rng.normal(size=(len(y), 2)) + np.repeat([[0, 0], [2, 0], [0, 2]], 4000, axis=0)
    model = MOMClassifier().partial_fit(X[:1000], y[:1000], classes=["c", "b", "a"])
    assert model.predict_proba(X[:2]).shape == (2, 3)
    feed(model, X[1000:], y[1000:])
    assert model.score(X, y) > LogisticRegression().fit(X, y).score(X, y) - 0.01


def test_partial_fit_goes_on_from_fit_and_fit_starts_again():
    X, y, _ = linear_data(N)
    model = MOMRegressor().fit(X[:10_000], y[:10_000])
    first = coefficients(model)
    model.partial_fit(X[10_000:10_005], y[10_000:10_005])
    np.testing.assert_allclose(coefficients(model), first, atol=0.01)
    feed(model, X[10_005:], y[10_005:], 5000)
    assert model.n_rows_ == N
    assert gap(model, LinearRegression().fit(X, y)) < 1.5
    model.fit(X[:10_000], y[:10_000]).partial_fit(X[:100], y[:100])
    assert model.n_rows_ == 10_100


def test_a_streamed_lasso_has_exact_zeros():
    X, y, _ = linear_data(20_000)
    X = np.c_[X, np.random.default_rng(1).normal(size=(len(y), 6))]
    assert np.flatnonzero(feed(MOMLasso(alpha=0.05), X, y, 4000).coef_).tolist() == [0, 2, 3]


def test_a_refused_batch_changes_nothing():
    X, y, _ = logistic_data(500)
    model = MOMClassifier().partial_fit(X, y, classes=[0, 1])
    before = pickle.dumps(model)
    with pytest.raises(DataError, match=r"labels \[2\]"):
        model.partial_fit(X, y + 1)
    with pytest.raises(DataError, match="missing values"):
        model.partial_fit(X * np.nan, y)
    assert pickle.dumps(model) == before
    model.set_params(missing="drop").partial_fit(X * np.nan, y)
    assert (model.n_rows_, model.n_dropped_) == (500, 500)


def test_what_a_stream_cannot_do_is_named():
    X, y, _ = logistic_data(200)
    assert not hasattr(MOMRegressor(refine=False), "partial_fit")
    with pytest.raises(ValueError, match="balanced"):
        MOMClassifier(class_weight="balanced").partial_fit(X, y)
    with pytest.raises(DataError, match="Pass classes="):
        MOMClassifier().partial_fit(X, 0 * y)
    with pytest.raises(DataError, match="up to 1,200 coefficients"):
        MOMRegressor().partial_fit(np.ones((3, 2000)), np.ones(3))
