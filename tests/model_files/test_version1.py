"""Files of release 0.1.0, whose screening models and refits the package no longer has."""

import json

import numpy as np
import pandas as pd
import pytest

from dask_mom import load, save
from tests.model_files.examples import FIXTURES, MODELS, answers

FOLDER = FIXTURES / "v1"
ROWS = pd.read_parquet(FOLDER / "table.parquet")
pytestmark = pytest.mark.filterwarnings("ignore::dask_mom.DataWarning")


@pytest.mark.parametrize("name", json.loads((FOLDER / "expected.json").read_text()))
def test_a_model_keeps_its_attributes_and_answers_in_the_current_format(name, tmp_path):
    old, target = load(FOLDER / f"{name}.json"), MODELS[name][1]
    save(old, tmp_path / "model.json")
    np.testing.assert_equal(
        answers(load(tmp_path / "model.json"), ROWS, target), answers(old, ROWS, target)
    )
    then = json.loads((FOLDER / f"{name}.json").read_text())["model"]["state"]
    now = json.loads((tmp_path / "model.json").read_text())["model"]
    public = [key for key in then if key.endswith("_") and key != "best_estimator_"]
    assert {key: now[key] for key in public} == {key: then[key] for key in public}


@pytest.mark.parametrize("name", ["regressor", "binary"])
def test_a_summary_keeps_the_errors_of_the_fit_that_was_made(name):
    model = load(FOLDER / f"{name}.json")
    stored, given = model.summary(), model.summary(ROWS, MODELS[name][1])
    assert stored.table["std_err"].notna().all()
    pd.testing.assert_series_equal(given.table["std_err"], stored.table["std_err"])


def test_the_flagged_rows_are_those_without_weight():
    screened = load(FOLDER / "regressor.json").screen(ROWS)
    assert screened["is_outlier"][::40].all()
    assert screened["weight"].tolist() == (1.0 * ~screened["is_outlier"]).tolist()


@pytest.mark.parametrize("name", ["stream", "regressor", "mean"])
def test_a_batch_before_the_next_refit_is_pooled_without_its_bad_rows(name):
    model, batch = load(FOLDER / f"{name}.json"), ROWS[:50].copy()
    before, n_set_aside = model.coef_, model.n_set_aside_ * (name == "stream")
    batch.loc[1:5, "y"] = 1e4
    batch.loc[6:8, "c"] = 25.0  # past the fence, in a column that the target cannot vouch for
    model.partial_fit(batch, "y")
    assert model.n_rows_ == len(ROWS) + len(batch)
    assert model.n_set_aside_ >= n_set_aside + 10
    assert model.coef_ == pytest.approx(before, abs=0.1)
