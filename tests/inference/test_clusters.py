"""Cluster-robust errors, and errors beside thousands of levels."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from dask_mom import DataError, MOMClassifier, MOMRegressor, read_table
from dask_mom._inference import clusters

TERMS = ["a", "b", "intercept"]


def panel(n=2000, n_firms=60):
    rng = np.random.default_rng(0)
    firm = rng.integers(n_firms, size=n)
    a, b, noise = rng.normal(size=(3, n_firms))[:, firm] + rng.normal(size=(3, n))
    weight = rng.uniform(0.5, 2, n)
    return pd.DataFrame({"a": a, "b": b, "firm": firm, "w": weight, "y": a - b + noise})


def errors(model, *data, **options):
    return model.summary(*data, **options).table.std_err[TERMS].to_numpy()


def clustered(model, frame):
    return model.fit(cov_type="cluster", cov_kwds={"groups": frame.firm}, use_t=True)


@pytest.mark.parametrize("weights", [None, "w"])
def test_errors_and_intervals_are_those_of_statsmodels_on_the_good_rows(weights):
    frame = panel()
    frame.loc[:39, "a"] = 9999
    model = MOMRegressor(formula="a + b").fit(frame, "y", weights)
    summary, good = model.summary(frame, "y", weights, cluster="firm"), frame[40:]
    reference = clustered(smf.wls("y ~ a + b", good, weights=good.w if weights else 1.0), good)
    np.testing.assert_allclose(summary.table.std_err, np.roll(reference.bse, -1), rtol=1e-4)
    margins = np.roll(reference.params - reference.conf_int()[0], -1)
    assert (summary.table.coef - summary.table.lower).div(margins).between(1, 1.1).all()
    assert "60 clusters" in summary.notes[0]
    assert any("precision" in note for note in summary.notes) == bool(weights)


def test_a_logistic_fit():
    frame = panel().assign(y=lambda f: 1 * (f.y > 0))
    model = MOMClassifier(formula="a + b").fit(frame, "y")
    reference = clustered(smf.logit("y ~ a + b", frame), frame)
    found = errors(model, frame, "y", cluster="firm")
    np.testing.assert_allclose(found, np.roll(reference.bse, -1), rtol=2e-3)


def test_clusters_of_one_row_give_the_plain_errors_of_several_classes():
    frame = panel().assign(y=lambda f: np.digitize(f.y, [-1, 1]))
    model = MOMClassifier(formula="a + b").fit(frame, "y")
    found = model.summary(frame, "y", cluster=np.arange(len(frame))).table.std_err
    np.testing.assert_allclose(found, model.summary(frame, "y").table.std_err, rtol=1e-3)


def test_a_cluster_is_the_same_in_any_type_and_any_file(tmp_path, monkeypatch):
    frame = panel()
    model = MOMRegressor().fit(frame, "y", features=["a", "b"])
    expected = errors(model, frame, "y", cluster="firm")
    frame[:900].to_parquet(tmp_path / "0.parquet")
    frame[900:].astype({"firm": float}).to_parquet(tmp_path / "1.parquet")
    text = frame.assign(firm="f" + frame.firm.astype(str))
    monkeypatch.setattr(clusters, "_VALUES", 75)  # three passes
    for X, cluster in [
        (read_table(tmp_path), "firm"),
        (dd.from_pandas(text, 3), "firm"),
        (text.astype({"firm": "category"}), "firm"),
        (frame, text.firm.to_numpy()),
        (frame, frame.firm + 2**60),
        (frame, pd.to_datetime(frame.firm, unit="D")),
    ]:
        np.testing.assert_allclose(errors(model, X, "y", cluster=cluster), expected)


def test_clusters_that_give_no_errors():
    frame = panel()
    model = MOMRegressor(formula="a + b").fit(frame, "y")
    assert "single cluster" in model.summary(frame, "y", cluster=0 * frame.firm).notes[0]
    with pytest.raises(DataError, match="cluster"):
        model.summary(frame.assign(firm=frame.firm.where(frame.a < 2)), "y", cluster="firm")
    with pytest.raises(DataError, match="'frim'"):
        model.summary(frame, "y", cluster="frim")
    with pytest.raises(ValueError, match="needs X"):
        model.summary(cluster="firm")


def test_the_other_coefficients_beside_thousands_of_levels():
    frame = panel(15_000, 2500)
    model = MOMRegressor(formula="a + b + C(firm)").fit(frame, "y")
    within = frame - frame.groupby("firm").transform("mean")
    reference, n = smf.ols("y ~ 0 + a + b", within), len(frame)
    factor = np.sqrt((n - 2) / (n - 2 - frame.firm.nunique()))
    summary = model.summary(frame, "y")
    assert summary.table.std_err.notna().sum() == 3
    assert any("levels of the largest terms" in note for note in summary.notes)
    expected = factor * reference.fit(cov_type="HC1").bse
    np.testing.assert_allclose(summary.table.std_err[:2], expected, rtol=0.01)
    found = errors(model, frame, "y", cluster="firm")[:2]
    np.testing.assert_allclose(found, clustered(reference, frame).bse, rtol=0.001)
