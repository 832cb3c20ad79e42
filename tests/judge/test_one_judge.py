"""Every model has the same judge, and what it has learnt reaches predictions and summaries."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dask_mom import DataWarning, MOMClassifier, MOMOutlierDetector, MOMRegressor, MOMSearchCV
from dask_mom._judge import learn
from dask_mom._judge.judge import Judge

pytestmark = pytest.mark.filterwarnings("ignore::dask_mom.DataWarning")


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.gamma(9, 1, 3000), "b": rng.normal(size=3000)})
    frame["y"] = np.exp(frame.a / 5 + rng.normal(0, 0.2, 3000))
    frame.loc[::50, "a"] = -9999
    frame.loc[1::50, "y"] *= 100
    return frame


@pytest.mark.parametrize(
    "options", [{"loss": "gamma"}, {"loss": "huber"}, {"formula": "bs(a, df=5) + a:b"}], ids=str
)
def test_neither_formula_nor_family_changes_a_verdict(table, options):
    plain, other = (MOMRegressor(**own).fit(table, "y") for own in ({}, options))
    pd.testing.assert_frame_equal(plain.causes_, other.causes_)
    assert plain.screen(table).cause.equals(other.screen(table).cause)
    assert plain.causes_[["column", "cause", "value", "n_rows"]].values.tolist() == [
        ["a", "code", -9999, 60],
        ["y", "factor", 100, 60],
    ]


def test_a_search_has_the_causes_of_its_best_model(table):
    search = MOMSearchCV(MOMRegressor(), {"alpha": [0.0, 0.1]}, cv=2).fit(table, "y")
    assert set(search.causes_.cause) == {"code", "factor"}


@pytest.mark.parametrize("formula", [None, "log(a) + b"])
def test_a_learnt_code_counts_as_its_stand_in(table, formula):
    model = MOMRegressor(loss="gamma", formula=formula).fit(table, "y")
    with pytest.warns(DataWarning, match="In 60 rows, 'a' holds what the fit took for a code"):
        predicted = model.predict(table)
    assert predicted[::50].between(4, 9).all()


def test_a_trusted_column_is_never_wrong(table):
    model = MOMRegressor(trust=["y"]).fit(table, "y")
    assert model.causes_.column.tolist() == ["a"]
    assert model.n_set_aside_ == 60
    assert MOMOutlierDetector(trust="a").fit(table).causes_.column.tolist() == ["y"]
    with pytest.raises(ValueError, match="trust names 'z'"):
        MOMClassifier(trust=["z"]).fit(table[["a", "b"]], table.y > 5)


def test_trusting_all_is_the_classical_fit(table):
    model = MOMRegressor(trust="all").fit(table, "y")
    design = np.column_stack([table.a, table.b, np.ones(len(table))])
    assert model.coef_ == pytest.approx(np.linalg.lstsq(design, table.y)[0][:2])
    assert model.causes_.empty
    assert not model.screen(table).is_outlier.any()


def test_a_large_share_of_the_target_that_is_set_aside_is_warned_of(table):
    with pytest.warns(DataWarning, match=r"hold 7\d% of the total of 'y'"):
        model = MOMRegressor().fit(table, "y")
    assert 0.7 < model.summary().target_set_aside < 0.8


def test_a_row_of_low_weight_may_miss_by_more():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": rng.normal(size=2000), "n": rng.choice([1, 400], 2000, p=[0.1, 0.9])}
    )
    table["y"] = table.x + rng.normal(size=2000) * 20 / np.sqrt(table.n)
    table.loc[:1, ["x", "n", "y"]] = [[0, 1, 25], [0, 400, 25]]
    model = MOMRegressor().fit(table, "y", "n")
    assert np.flatnonzero(model.screen(table).is_outlier).tolist() == [1]
    assert model.n_set_aside_ == 1


def test_the_new_cause_of_the_contributors_guide_is_found(monkeypatch):
    guide = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text()
    source = re.search(r"## Adding a cause.*?```python\n(.*?)```", guide, re.DOTALL)[1]
    exec(source, found := {"__name__": __name__})
    monkeypatch.setattr(learn, "CAUSES", [found["Overflow"], *learn.CAUSES])
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"count": rng.integers(60_000, size=2000), "other": rng.normal(size=2000)})
    table.loc[::100, "count"] = 65_535
    model = MOMOutlierDetector().fit(table)
    assert model.causes_.message.tolist() == ["In 20 rows, 'count' is a full 16-bit counter."]
    assert (model.screen(table).cause[::100] == "overflow").all()


def curved_table(n=40_000):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(size=(n, 2)), rng.normal(size=(n, 2))])
    return X, X[:, 0] ** 0.5 * np.exp(X[:, 2] / 2 + rng.normal(0, 0.2, n) * (2 + np.tanh(X[:, 3])))


@pytest.mark.parametrize("order", "CF")
def test_a_curved_law_scores_a_row_alike_in_a_large_batch_and_a_small_one(order):
    X, y = curved_table()
    model = MOMRegressor().fit(X, y)
    law = model._fit.weighting.reference.judge.target
    assert law.line is None
    assert law.widening.any()
    large, small = model.screen(np.array(X, order=order), y), model.screen(X[:900], y[:900])
    assert large.score[:900].to_numpy() == pytest.approx(small.score.to_numpy(), abs=1e-9)


def test_later_passes_do_not_ask_the_judge_again(monkeypatch):
    (X, y), asked, sweep = curved_table(200_000), [], Judge.sweep

    def counted(judge, cells, *others):
        asked.append(len(cells))
        return sweep(judge, cells, *others)

    monkeypatch.setattr(Judge, "sweep", counted)
    assert MOMRegressor(loss="gamma").fit(X, y).n_passes_ >= 3
    assert len(y) < sum(asked) < 2 * len(y)
