"""Seeded property tests: what must not matter to a fit."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dask_mom import MOMClassifier, MOMRegressor, load, save
from tests.helpers import coefficients, linear_data, logistic_data

N = 3000
few = settings(max_examples=5)
magnitudes = st.lists(st.floats(-6, 6), min_size=3, max_size=3).map(lambda e: 10.0 ** np.array(e))


@pytest.fixture(
    scope="module", params=[(MOMRegressor, linear_data, 1.0), (MOMClassifier, logistic_data, 2.5)]
)
def case(request):
    kind, data, error = request.param
    X, y, _ = data(N, 3, bad=0.1)
    return kind, X, y, kind().fit(X, y), 0.3 * error / np.sqrt(N)  # 0.3 standard errors


@few
@given(cuts=st.lists(st.integers(0, N), max_size=6), y_chunk=st.integers(400, N))
def test_chunking(case, cuts, y_chunk):
    kind, X, y, model, slack = case
    sizes = tuple(np.diff([0, *sorted(cuts), N]).tolist())
    found = kind().fit(da.from_array(X, (sizes, (2, 1))), da.from_array(y, y_chunk))
    np.testing.assert_allclose(coefficients(found), coefficients(model), atol=slack)


@few
@given(column=st.integers(0, 3), sign=st.sampled_from([-1, 1]))
def test_row_order(case, column, sign):
    kind, X, y, model, slack = case
    order = np.argsort(sign * np.c_[X, y][:, column])
    found = kind().fit(X[order], y[order])
    np.testing.assert_allclose(coefficients(found), coefficients(model), atol=slack)


@few
@given(scale=magnitudes, shift=magnitudes, sign=st.sampled_from([-1, 1]))
def test_shifting_and_scaling_columns(case, scale, shift, sign):
    kind, X, y, model, slack = case
    moved = (X + shift) * sign * scale
    found = kind().fit(moved, y)
    np.testing.assert_allclose(found.coef_ * sign * scale, model.coef_, atol=slack)
    assert found.score(moved, y) == pytest.approx(model.score(X, y), abs=2e-3)


@few
@given(seed=st.integers(0, 99), alpha=st.sampled_from([0.0, 0.02]), scale=magnitudes)
def test_save_and_load(case, tmp_path_factory, seed, alpha, scale):
    kind, X, y = case[0], case[1][:500] * scale, case[2][:500]
    path = tmp_path_factory.mktemp("model") / "model.json"
    model = kind(alpha=alpha, random_state=seed).fit(X, y)
    save(model, path)
    back = load(path)
    assert back.get_params() == model.get_params()
    np.testing.assert_array_equal(back.predict(X), model.predict(X))
    assert back.screen(X, y).equals(model.screen(X, y))
