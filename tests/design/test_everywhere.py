"""A formula, an offset and gaps, in every way of fitting and storing a model."""

import json

import dask
import numpy as np
import pandas as pd
import pytest

from dask_mom import DataError, MOMLasso, MOMRegressor, MOMSearchCV, load, read_table, save
from dask_mom._model_files import _digest
from tests.design.houses import FORMULA, error, houses, with_gaps

OPTIONS = {"formula": FORMULA, "missing": "keep"}


def spoiled(n=1500, seed=0):
    """The first 1% of the rows have a bad cell."""
    frame = with_gaps(houses(n, seed))
    frame.loc[: n // 100 - 1, "area"] = 1e7
    return frame.assign(y=frame.y + frame.base)


def answers(model, frame):
    return model.screen(frame).assign(prediction=model.predict(frame))


@pytest.mark.parametrize(
    "model",
    [
        MOMRegressor(**OPTIONS),
        MOMRegressor(loss="huber", **OPTIONS),
        MOMRegressor(estimand="bulk", **OPTIONS),
        MOMRegressor(solver="gd", **OPTIONS),
        MOMRegressor(solver="admm", refine=False, n_blocks=61, band=0.5, **OPTIONS),
        MOMLasso(**OPTIONS),
        MOMSearchCV(MOMLasso(**OPTIONS), {"alpha": [1e-4, 1.0]}, cv=2),
    ],
    ids=["default", "huber", "bulk", "rounds", "unrefined", "lasso", "search"],
)
@pytest.mark.filterwarnings("ignore::dask_mom.FitWarning")
def test_a_fit_and_its_file(model, tmp_path):
    frame = spoiled()
    model.fit(frame, "y", offset="base")
    assert error(model, offset=0) < 0.2
    found = answers(model, frame)
    assert set(found.column[:15]) == {"area"}
    assert found.is_outlier[15:].mean() < 0.01
    save(model, tmp_path / "model.json")
    pd.testing.assert_frame_equal(answers(load(tmp_path / "model.json"), frame), found)


def test_a_search_over_formulas():
    grid = {"formula": ["area + size", FORMULA]}
    search = MOMSearchCV(MOMRegressor(), grid, cv=2).fit(houses(), "y")
    assert search.best_params_ == {"formula": FORMULA}
    assert error(search) < 0.1


def test_files_on_a_cluster_give_the_model_of_their_frame(client, tmp_path):
    frame = spoiled(4000)
    for number, (_, part) in enumerate(frame.groupby("zip")):
        part[part.columns[::-1]].to_parquet(tmp_path / f"{number}.parquet", index=False)
    with dask.config.set({"mom.memory-budget": 0}):
        model = MOMRegressor(**OPTIONS).fit(read_table(tmp_path), "y", offset="base")
    assert model.screen_summary(read_table(tmp_path)).n_outliers.sum() == model.n_set_aside_ == 40
    whole = MOMRegressor(**OPTIONS).fit(frame, "y", offset="base")
    np.testing.assert_allclose(model.predict(frame[40:]), whole.predict(frame[40:]), atol=0.02)


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_a_stream_takes_new_levels_and_new_gaps_and_outlives_its_file(first, tmp_path):
    early = houses().query("region != 'east' and zip != 101").assign(y=lambda f: f.y + f.base)
    model = getattr(MOMRegressor(**OPTIONS), first)(early, "y", offset="base")
    model.partial_fit(spoiled(seed=1), "y")
    save(model, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    for seed in (2, 3):
        for each in (model, loaded):
            each.partial_fit(spoiled(seed=seed), "y")
    np.testing.assert_allclose(loaded.coef_, model.coef_)
    assert {"region=east:size", "age=missing"} <= {*model.coef_names_}
    assert sum(name.startswith("zip=") for name in model.coef_names_) == 3
    assert error(model, offset=0) < 0.12


def test_selection_counts_never_choose_a_bad_row():
    frame = spoiled()
    model = MOMRegressor(n_blocks=61, **OPTIONS).fit(frame, "y", offset="base")
    counts = np.asarray(model.selection_counts(frame, "y", n_rounds=30))
    assert counts[:15].sum() == 0 < np.median(counts)


@pytest.fixture(scope="module")
def document(tmp_path_factory):
    path = tmp_path_factory.mktemp("design") / "model.json"
    model = MOMRegressor(formula="log(area) + bs(age) + poly(size, 2)", missing="keep")
    save(model.fit(with_gaps(houses(300)), "y"), path)
    return path.read_text()


@pytest.mark.parametrize(
    "edit",
    [
        lambda design: design.update(formula="I(__import__('os').mkdir('ran'))"),
        lambda design: design.update(formula="sqrt(area) + bs(age) + poly(size, 2)"),
        lambda design: design["bases"]["items"].pop(),
        lambda design: design["bases"]["items"][0]["values"].reverse(),
        lambda design: design["bases"]["items"][1].update(shape=[2], values=[1.0, 1.0]),
        lambda design: design["bases"]["items"][1].update(values=[0.0] * 4),
        lambda design: design["gaps"].update(items=[7]),
        lambda design: design["gaps"].update(items=[-2]),
    ],
    ids=["python", "term", "basis", "knots", "steps", "norms", "gap", "negative gap"],
)
def test_an_edited_design_is_refused(document, edit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    changed = json.loads(document)
    edit(changed["model"]["schema"]["design"])
    changed["sha256"] = _digest(changed["model"])
    (tmp_path / "model.json").write_text(json.dumps(changed))
    with pytest.raises(DataError, match="is damaged"):
        load("model.json")
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]
