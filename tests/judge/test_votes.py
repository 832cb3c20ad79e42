"""The median file outvotes a bad one, in every fit; real differences between files stay."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dask_mom import MOMClassifier, MOMOutlierDetector, MOMRegressor, load, read_table, save
from dask_mom._judge import votes

pytestmark = pytest.mark.filterwarnings("ignore::dask_mom.DataWarning")


def days(n_files=20, n=300, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.gamma(9, 1, (n_files * n, 2)), columns=["a", "b"])
    table["y"] = 10 + 2 * table.a - table.b + rng.normal(0, 3, len(table))
    return table, np.arange(len(table)) // n


def lazy(table, n_files=20):
    return dd.from_pandas(table.reset_index(drop=True), npartitions=n_files)


@pytest.mark.parametrize(("column", "factor"), [("y", 1.2), ("a", 1.609), ("y", 0.0)])
def test_a_file_in_other_units_is_left_out_and_known_again(column, factor, tmp_path):
    table, file = days()
    good = table.copy()
    table.loc[file == 7, column] *= factor
    for number, rows in table.groupby(file):
        rows.to_parquet(tmp_path / f"{number:02}.parquet", index=False)
    model = MOMRegressor().fit(read_table(tmp_path), "y")
    plain = MOMRegressor(trust="all").fit(good[file != 7], "y")
    assert model.coef_ == pytest.approx(plain.coef_, abs=0.005)
    save(model, tmp_path / "model.json")
    rows = load(tmp_path / "model.json").screen(read_table(tmp_path / "*.parquet")).compute()
    assert (rows.weight == 0).sum() == model.n_set_aside_ == pytest.approx(300, abs=2)
    assert rows.is_outlier[file == 7].all()
    if factor:
        assert model.rejected_chunks_ == [7]
        assert "07.parquet" in model.causes_.query("cause == 'file'").message.item()
        assert set(rows.cause[file == 7]) == {"file"}
    assert not model.screen(good[file == 7]).is_outlier.any()  # once it is corrected


def sites(factor):
    """The eighth site is among the warmer ones, and its wages are wrong by the factor."""
    rng, file = np.random.default_rng(0), np.arange(6000) // 300
    warmth = np.where(np.arange(20) == 7, 1.0, rng.normal(size=20))[file]
    table = pd.DataFrame({"warmth": rng.normal(warmth, 0.3), "skill": rng.normal(size=6000)})
    wage = np.exp(rng.normal(3 + table.skill / 2, 0.3))
    return table.assign(wage=wage * np.where(file == 7, factor, 1))


@pytest.mark.parametrize(("factor", "cause"), [(-1, "sign"), (10, "factor")])
def test_a_cause_that_fills_a_file_is_found_although_its_rows_differ(factor, cause):
    found = MOMOutlierDetector().fit(lazy(sites(factor))).causes_
    assert found[["column", "cause", "value"]].to_numpy().tolist() == [["wage", cause, factor]]
    assert found.n_rows.item() == pytest.approx(300, abs=3)


def test_a_plain_factor_is_found_in_one_site_without_files():
    assert MOMOutlierDetector().fit(sites(100)).causes_.value.tolist() == [100]


def test_the_files_of_a_sorted_column_are_no_evidence():
    table = sites(-1).sort_values("wage")
    assert MOMOutlierDetector().fit(lazy(table)).causes_.empty


def test_many_small_shares_of_a_large_table_vote_in_a_pass():
    table, file = days(300, 400)
    table.loc[np.isin(file, [5, 299]), "y"] += 2
    model = MOMRegressor().fit(lazy(table, 300), "y")
    assert model.rejected_chunks_ == [5, 299]
    assert (model.screen(table).weight == 0).sum() == model.n_set_aside_


def test_inverted_labels_are_outvoted():
    table, file = days()
    table["y"] = (table.y > 23) ^ (file == 3)
    assert MOMClassifier().fit(lazy(table), "y").rejected_chunks_ == [3]


@pytest.mark.parametrize("layout", ["by target", "by feature", "by class", "groups", "drift"])
def test_sorted_grouped_and_drifting_tables_lose_no_file(layout):
    (table, file), model = days(), MOMRegressor()
    if layout == "by class":
        table, model = table.assign(y=table.y > 25).sort_values("y"), MOMClassifier()
    elif layout == "groups":
        table["site"] = np.where(file == 11, "port", np.where(file < 11, "north", "south"))
        table.loc[file == 11, "y"] += 15
    elif layout == "drift":
        table["y"] += 20 * (np.arange(len(table)) / len(table)) ** 6
    else:
        table = table.assign(y=np.exp(table.y / 8)).sort_values("y" if "target" in layout else "a")
    assert model.fit(lazy(table), "y").rejected_chunks_ == []


def test_files_that_differ_by_chance_are_seldom_suspected():
    rng, blocks, places = (
        np.random.default_rng(0),
        np.arange(3000) // 100,
        np.arange(3000) % 100 / 100,
    )
    alarms = 0
    for _ in range(500):
        lines = rng.standard_t(5, (3, 3000)) + rng.normal(0, 0.2, (3, 30))[:, blocks]
        cast = votes.ballots(lines, blocks, places, 30)
        alarms += votes.suspects(cast, cast[..., :0]).sum()
    assert alarms / (500 * 30) <= 0.001


def test_a_rejected_batch_of_a_stream_has_no_weight_in_screen():
    (table, file), model = days(30), MOMRegressor()
    table.loc[np.isin(file, [4, 25]), "y"] += 4
    for _, batch in table.groupby(file):
        model.partial_fit(batch, "y")
    rows = model.screen(table)
    assert (rows.cause == "file").tolist() == np.isin(file, [4, 25]).tolist()
    assert (rows.weight[rows.cause == "file"] == 0).sum() == model.n_set_aside_ == 600
