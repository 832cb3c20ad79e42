"""An offset is a part of the prediction that is not fitted."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dask_mom import DataError, MOMClassifier, MOMLasso, MOMRegressor, MOMSearchCV, read_table

SLOPES = [1.0, -2.0]


def table(n=2000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    frame["base"] = 50 + 5 * frame.a + 10 * rng.normal(size=n)
    frame["y"] = frame.base + frame[["a", "b"]] @ SLOPES + 0.3 * rng.normal(size=n)
    frame.loc[: n // 50 - 1, "y"] += 12  # hidden by the offset's own spread
    return frame


@pytest.mark.parametrize(
    "model",
    [
        MOMRegressor(),
        MOMRegressor(solver="gd", refine=False, n_blocks=201, band=0.5),
        MOMLasso(),
        MOMSearchCV(MOMLasso(), {"alpha": [1e-3, 1.0]}),
    ],
    ids=["default", "rounds", "lasso", "search"],
)
def test_a_column_is_remembered(model):
    frame = table()
    model.fit(frame, "y", offset="base")
    np.testing.assert_allclose(getattr(model, "best_estimator_", model).coef_, SLOPES, atol=0.1)
    assert np.median(np.abs(model.predict(frame) - frame.y)) < 0.25
    np.testing.assert_allclose(model.predict(frame) - model.predict(frame, offset=0), frame.base)
    assert model.screen(frame).is_outlier[:40].all()
    assert model.score(frame, "y") > 0.95


def test_values_must_be_given_again():
    frame = table()
    X = frame[["a", "b"]].to_numpy()
    model = MOMRegressor().fit(X, frame.y, offset=frame.base)
    assert model.n_set_aside_ == 40
    shifted = MOMRegressor().fit(X, frame.y - frame.base).summary(X, frame.y - frame.base)
    pd.testing.assert_frame_equal(model.summary(X, frame.y, offset=frame.base).table, shifted.table)
    with pytest.raises(ValueError, match="offset=0"):
        model.predict(X)


def test_passes_over_cached_chunks_and_lazy_results(tmp_path):
    frame = table(50_000)
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=10_000)
    with dask.config.set({"mom.memory-budget": 0}):
        model = MOMRegressor().fit(read_table(tmp_path / "t.parquet"), "y", offset="base")
    np.testing.assert_allclose(model.coef_, SLOPES, atol=0.005)
    lazy = dd.from_pandas(frame, 3)
    found = model.predict(lazy[["a", "b"]], offset=lazy.base).compute()
    np.testing.assert_allclose(found, model.predict(frame))


def test_a_stream_keeps_its_offsets():
    model = MOMRegressor()
    for seed in range(5):
        model.partial_fit(table(seed=seed), "y", offset="base" if seed == 0 else None)
    np.testing.assert_allclose(model.coef_, SLOPES, atol=0.02)


def test_log_odds_of_two_classes():
    frame = table(6000)
    frame["base"] = (frame.base - 50) / 5
    frame["y"] = frame.base + frame.a + np.random.default_rng(1).logistic(size=6000) > 0
    model = MOMClassifier().fit(frame, "y", offset="base")
    np.testing.assert_allclose(model.coef_[0], [1, 0], atol=0.12)
    with pytest.raises(DataError, match="two classes"):
        model.fit(frame.assign(y=np.arange(6000) % 3), "y", offset="base")


def test_a_missing_offset_is_a_missing_value():
    frame = table()
    frame.loc[100, "base"] = np.nan
    with pytest.raises(DataError, match="1 in the offset 'base'"):
        MOMRegressor().fit(frame, "y", offset="base")
    assert MOMRegressor(missing="drop").fit(frame, "y", offset="base").n_dropped_ == 1
