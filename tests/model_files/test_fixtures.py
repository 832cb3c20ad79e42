"""What any release stored still opens, and gives the answers that it gave then."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from dask_mom import load, read_table
from dask_mom._model_files import VERSION
from tests.model_files.examples import FEATURES, FIXTURES, answers

FOLDERS = [FIXTURES / f"v{version}" for version in range(1, VERSION + 1)]
#: The judges of older versions are migrated. They keep their flags, and not their scores.
OF_THE_JUDGE = {None: ("score", "reason"), "detector": ("score", "reason", "score_samples")}
STORED = [
    pytest.param(folder, name, expected, id=f"{folder.name}-{name}")
    for folder in FOLDERS
    for name, expected in json.loads((folder / "expected.json").read_text()).items()
]


@pytest.mark.parametrize(("folder", "name", "expected"), STORED)
def test_a_stored_model_answers_as_it_did(folder, name, expected):
    rows = pd.read_parquet(folder / "table.parquet")[:12]
    found = answers(load(folder / f"{name}.json"), rows, expected["target"])
    for question, answer in expected["answers"].items():
        if question in OF_THE_JUDGE.get(name, OF_THE_JUDGE[None]) and folder != FOLDERS[-1]:
            continue
        if found[question].dtype.kind == "f":
            np.testing.assert_allclose(found[question], answer, rtol=1e-8, atol=1e-10)
        else:
            assert found[question].tolist() == answer


@pytest.mark.parametrize("folder", FOLDERS[:2], ids=lambda folder: folder.name)
def test_a_migrated_judge_flags_the_rows_that_it_did(folder):
    rows = pd.read_parquet(folder / "table.parquet")
    targets = json.loads((folder / "expected.json").read_text())
    for name, flagged in json.loads((folder / "flagged.json").read_text()).items():
        found = load(folder / f"{name}.json").screen(rows, targets[name]["target"])["is_outlier"]
        assert np.mean(found == rows.index.isin(flagged)) >= 0.99, name
        assert found[rows.a == -9999].all(), name


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_stream_goes_on(folder):
    model, rows = load(folder / "stream.json"), pd.read_parquet(folder / "table.parquet")
    assert model.partial_fit(rows, "y").n_rows_ == 2 * len(rows)
    clean = rows[rows.a != -9999]
    classical = LinearRegression().fit(pd.get_dummies(clean[FEATURES], drop_first=True), clean.y)
    assert model.coef_ == pytest.approx(classical.coef_, abs=0.01)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_stored_scores_are_those_of_today(folder):
    stored = read_table(folder / "scores.parquet").to_dask().compute()
    today = load(folder / "regressor.json").screen(pd.read_parquet(folder / "table.parquet"))
    assert set(stored.columns) <= set(today.columns)
    assert stored["reason"].tolist() == today["reason"].tolist()
    if folder == FOLDERS[-1]:
        np.testing.assert_allclose(stored["score"], today["score"], rtol=1e-8)
