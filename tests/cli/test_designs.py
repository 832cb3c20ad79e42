"""--formula, --offset, --cluster and --missing keep."""

import numpy as np
import pandas as pd
import pytest

from dask_mom import MOMRegressor, load
from tests.design.houses import FORMULA, houses, with_gaps


@pytest.fixture
def frame(folder):
    frame = with_gaps(houses()).assign(y=lambda f: f.y + f.base, firm=np.arange(1500) % 40)
    frame.loc[:9, "area"] = 1e7
    frame.to_parquet("houses.parquet")
    frame.to_csv("houses.csv", index=False)
    return frame


@pytest.mark.parametrize("data", ["houses.parquet", "houses.csv"])
def test_a_model_keeps_its_formula_offset_and_gaps(run, frame, data):
    line = f"fit {data} --target y --offset base --cluster firm --missing keep -o m.json"
    assert "from 40 clusters" in run(line, "--formula", FORMULA).stdout
    model = MOMRegressor(formula=FORMULA, missing="keep").fit(frame, "y", offset="base")
    run(f"predict {data} --model m.json -o p.parquet")
    np.testing.assert_allclose(pd.read_parquet("p.parquet").prediction, model.predict(frame))
    facts = run(f"screen {data} --model m.json --json").facts
    assert (facts["n_outliers"], facts["n_missing"]) == (10, 0)


def test_an_offset_and_a_cluster_are_no_features(run, frame):
    line = "fit houses.parquet --target y --offset base --cluster firm --weights area -o m.json"
    facts = run(f"{line} --json").facts
    assert facts["features"] == ["age", "size", "region", "kind", "zip"]
    summary = load("m.json").summary(frame, "y", "area", cluster="firm")
    np.testing.assert_allclose(np.array(facts["std_err"], float), summary.table.std_err)


def test_screen_fits_a_formula(run, frame):
    line = "screen houses.parquet --target y --offset base --report r.html --json"
    assert run(line, "--formula", FORMULA).facts["n_outliers"] == 10


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("--formula lg(area)", 2, "'lg(area)'"),
        ("--formula area --exclude age", 2, "--formula names the columns"),
        ("--formula log(aera)", 1, "'aera'"),
        ("--offset bias", 1, "'bias'"),
        ("--offset region", 1, "'region'"),
        ("--cluster frim", 1, "'frim'"),
    ],
)
def test_a_mistake_is_named(run, frame, options, code, message):
    assert message in run(f"fit houses.parquet --target y -o m.json {options}", code=code).output


@pytest.mark.parametrize(
    "loss", ["poisson", "gamma", "tweedie --power 1.2", "quantile --quantile 0.9"]
)
def test_predictions_are_on_the_scale_of_the_target(run, frame, loss):
    run(f"fit houses.parquet --target y --features area,size --loss {loss} -o m.json")
    run("predict houses.parquet --model m.json -o p.parquet")
    predicted = pd.read_parquet("p.parquet").prediction[10:]
    np.testing.assert_allclose(predicted, load("m.json").predict(frame[10:]))
    assert predicted.mean() == pytest.approx(frame.y.mean(), rel=0.25)
    assert (
        run("screen houses.parquet --model m.json --report r.html --json").facts["n_outliers"] == 10
    )


def test_intervals_of_shares_with_their_trials(run, folder):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=400), "n": rng.integers(5, 200, 400)})
    frame["y"] = rng.binomial(frame.n, 1 / (1 + np.exp(-frame.x))) / frame.n
    frame.to_parquet("s.parquet")
    line = "fit s.parquet --target y --weights n --loss binomial -o m.json --json"
    assert run(line).facts["target_set_aside"] < 0.01
    line = "predict s.parquet --model m.json -o p.parquet"
    for of in ("row", "mean"):
        run(f"{line} --interval 0.8 --interval-of {of}")
        expected = load("m.json").predict_interval(frame, 0.8, of=of)
        np.testing.assert_allclose(pd.read_parquet("p.parquet")[["lower", "upper"]], expected)
    assert "between 0 and 1" in run(f"{line} --interval 1", code=2).output
    assert "needs --interval" in run(f"{line} --interval-of mean", code=2).output
