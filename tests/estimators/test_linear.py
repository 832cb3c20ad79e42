"""What the regressor and the classifier promise, whichever solver runs."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, r2_score

import dask_mom
from dask_mom import DataError, DataWarning, MOMClassifier, MOMRegressor
from tests.helpers import CountingArray, coefficients, linear_data, logistic_data, streaming

PAIRS = [(MOMRegressor, linear_data), (MOMClassifier, logistic_data)]


@pytest.fixture(scope="module")
def frame():
    X, y, _ = linear_data(900, 2)
    town = np.array(["north", "south", "south", "west"])[np.arange(900) % 4]
    columns = {"a": X[:, 0], "town": town, "b": X[:, 1], "y": y + 4 * (town == "west")}
    return pd.DataFrame(columns, index=np.arange(900) + 5000)


@pytest.fixture(scope="module")
def model(frame):
    return MOMRegressor().fit(frame, "y")


def refuse_to_compute(*args, **kwargs):
    raise AssertionError("computed")


def test_coefficients_come_in_the_order_of_the_columns(model):
    assert model.coef_names_ == ["a", "town=north", "town=west", "b"]
    np.testing.assert_allclose(model.coef_, [1, 0, 4, -2], atol=0.25)
    assert list(model.feature_names_in_) == ["a", "town", "b"]


def test_predict_keeps_the_container_and_matches_columns_by_name(model, frame):
    expected = model.predict(frame)
    design = np.c_[frame.a, frame.town == "north", frame.town == "west", frame.b]
    np.testing.assert_allclose(expected, design @ model.coef_ + model.intercept_)
    assert expected.index.equals(frame.index)
    shuffled = dd.from_pandas(frame[["b", "town", "a"]].assign(note="x"), npartitions=3)
    with dask.config.set(scheduler=refuse_to_compute):
        lazy = model.predict(shuffled)
    pd.testing.assert_series_equal(lazy.compute(), expected)


def test_a_new_level_counts_as_the_most_frequent_with_a_warning(model, frame):
    with pytest.warns(DataWarning, match="'town'.*'east'.*'south'"):
        found = model.predict(frame.assign(town="east"))
    pd.testing.assert_series_equal(found, model.predict(frame.assign(town="south")))


@pytest.mark.timeout(120)
def test_a_worker_s_warning_reaches_the_user(model, frame, client):
    lazy = model.predict(dd.from_pandas(frame.assign(town="east"), npartitions=1))
    with pytest.warns(DataWarning, match="east"):  # noqa: PT031
        lazy.compute()
        client.submit(int, pure=False).result()  # the warning travels apart from the result


@pytest.mark.parametrize("labels", [None, ["no", "yes"], [False, True], [-1, 1]])
def test_dropped_rows_predict_as_nulls(frame, labels):
    holed = frame.assign(a=frame.a.where(frame.index != 5007))
    kind = MOMRegressor if labels is None else MOMClassifier
    y = frame.y if labels is None else np.array(labels)[(frame.y > 6).astype(int)]
    with pytest.raises(DataError, match="1 in column 'a'"):
        kind().fit(holed, y, features=["a", "b"])
    model = kind(missing="drop").fit(holed, y, features=["a", "b"])
    assert (model.n_rows_, model.n_dropped_) == (899, 1)
    found = model.predict(dd.from_pandas(holed, npartitions=3)).compute()
    assert found.index[found.isna()].tolist() == [5007]
    if labels is not None:
        assert set(found.dropna()) == set(model.classes_) == set(labels)
    with pytest.raises(DataError, match="1 in column 'a'"):
        model.set_params(missing="raise").predict(holed)


@pytest.mark.parametrize(
    ("pair", "metric"), list(zip(PAIRS, [r2_score, accuracy_score], strict=True))
)
def test_score_takes_one_pass(pair, metric):
    X, y, _ = pair[1](1000)
    model, weights, counting = pair[0]().fit(X, y), np.arange(1000) % 3, CountingArray(X, 130)
    expected = metric(y, model.predict(X), sample_weight=weights)
    assert model.score(counting.array, y, weights) == pytest.approx(expected)
    assert counting.passes == 1


@pytest.mark.parametrize(("pair", "most"), list(zip(PAIRS, [4, 6], strict=True)))
def test_the_default_fit_takes_few_passes_and_counts_them(pair, most):
    X, y, _ = pair[1](120_000, bad=0.1)
    counting = CountingArray(X, 20_000)
    with streaming():
        model = pair[0]().fit(counting.array, y)
    assert 2 <= counting.passes == model.n_passes_ <= most


@pytest.mark.timeout(120)
@pytest.mark.parametrize(("kind", "data"), PAIRS)
def test_a_cluster_fits_the_same_bits(kind, data, client):
    X, y, _ = data(60_000, bad=0.1)
    lazy = da.from_array(X, (7000, 4)), da.from_array(y, 7000)
    model = kind().fit(*lazy)
    with dask.config.set(scheduler="threads"):
        np.testing.assert_array_equal(coefficients(kind().fit(*lazy)), coefficients(model))


def test_degenerate_columns_are_named_and_harm_nothing(frame):
    dummies = pd.get_dummies(frame).assign(one=7.0, twin=frame.b)
    with pytest.warns(DataWarning) as caught:
        model = MOMRegressor().fit(dummies, "y")
    constant, collinear = (str(warning.message) for warning in caught)
    assert constant.endswith("'one'.")
    assert collinear.endswith("'b', 'town_north', 'town_south', 'town_west', 'twin'.")
    effects = dict(zip(model.coef_names_, model.coef_, strict=True))
    found = [
        effects["a"],
        effects["b"] + effects["twin"],
        effects["town_west"] - effects["town_north"],
    ]
    np.testing.assert_allclose(found, [1, -2, 4], atol=0.25)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"loss": "logistic"}, "loss must be one of"),
        ({"alpha": -1}, "alpha must be"),
        ({"l1_ratio": 2}, "l1_ratio must be"),
        ({"n_blocks": 2.5}, "n_blocks must be"),
        ({"refine": "no"}, "refine must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"missing": "ignore"}, "missing must be"),
        ({"random_state": "seed"}, "random_state must be"),
        ({"estimand": "mean", "refine": False}, "needs refine=True"),
        ({"estimand": "mean", "loss": "absolute"}, "needs a loss such as 'squared'"),
        ({"n_blocks": "chunks"}, "needs stored chunks"),
    ],
)
def test_bad_parameters_are_named(frame, parameters, message):
    with pytest.raises(ValueError, match=message):
        MOMRegressor(**parameters).fit(frame, "y")


def test_a_failed_fit_leaves_the_earlier_one(frame):
    model = MOMClassifier().fit(frame, "town")
    before = model.predict_proba(frame)
    with pytest.raises(DataError, match="only one class"):
        model.fit(frame[["a"]], np.ones(900))
    np.testing.assert_array_equal(model.predict_proba(frame), before)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(frame)), before)
    assert not hasattr(MOMClassifier(loss="hinge"), "predict_proba")


def test_progress_is_shown_on_request(frame, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    MOMRegressor().fit(frame, "y")
    assert not capsys.readouterr().err
    with dask.config.set({"mom.progress": True}):
        MOMRegressor().fit(frame, "y")
    assert "0:00:0" in capsys.readouterr().err


def test_every_public_name_loads():
    assert all(getattr(dask_mom, name).__doc__ for name in dask_mom.__all__)
