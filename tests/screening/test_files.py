"""`screen_summary`: what went wrong in which file."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dask_mom import MOMRegressor, read_table


def trips(n=2000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"km": rng.uniform(20, 60, n), "wait": rng.poisson(12, n).astype(float)})
    frame["load"] = rng.lognormal(0, 0.5, n)  # has no effect
    return frame.assign(minutes=np.rint(1.5 * frame["km"] + frame["wait"] + rng.normal(0, 2, n)))


@pytest.fixture(scope="module")
def model():
    return MOMRegressor(missing="drop").fit(trips(6000), "minutes")


def test_each_file_gets_its_own_diagnosis(model, tmp_path):
    files = [trips(seed=seed) for seed in range(1, 6)]
    files[1][["wait", "minutes"]] *= 60
    files[2].loc[::10, "km"] = -9999
    files[3].loc[:6, "load"] = np.nan
    files[4]["minutes"] += 500
    for number, file in enumerate(files):
        file.to_parquet(tmp_path / f"{number}.parquet", row_group_size=500)
    summary = model.screen_summary(read_table(tmp_path))
    assert [source[-9:] for source in summary["source"]] == [f"{i}.parquet" for i in range(5)]
    assert summary["outlier_share"].tolist() == [0, 1, 0.1, 0, 1]
    np.testing.assert_array_equal(summary["factor"], [np.nan, 60, np.nan, np.nan, np.nan])
    np.testing.assert_array_equal(summary["sentinel"], [np.nan, np.nan, -9999, np.nan, np.nan])
    assert summary["problem"].tolist() == [
        "",
        "100% flagged; wait and minutes are 60 × their usual size",
        "10% flagged; -9999 repeats in km (200 rows)",
        "missing values in 7 rows",
        "100% flagged; most often in minutes",
    ]


@pytest.mark.parametrize(
    ("column", "factor"), [("km", 1000), ("km", 1.6), ("km", 1 / 100), ("load", 1 / 1000)]
)
def test_a_factor_is_measured_in_a_column_of_floats(model, column, factor):
    frame = trips(seed=7)
    frame[column] *= factor
    (row,) = model.screen_summary(frame).itertuples()
    assert (row.column, row.factor) == (column, pytest.approx(factor, rel=0.03))


def test_a_factor_is_found_in_scattered_rows(model):
    frame = trips(seed=8)
    frame.loc[::20, "minutes"] *= 100
    (problem,) = model.screen_summary(frame)["problem"]
    assert problem == "5% flagged; minutes is 100 × its usual size in 100 rows"


def test_a_sorted_column_is_no_change_of_units():
    frame = trips(8000).assign(day=np.arange(8000.0))
    model = MOMRegressor().fit(frame, "minutes")
    summary = model.screen_summary(dd.from_pandas(frame, npartitions=40))
    assert len(summary) == 40
    assert summary["factor"].isna().all()


def test_empty_input_and_rows_that_all_lack_a_value(model):
    assert model.screen_summary(trips().iloc[:0]).empty
    assert model.screen(trips().iloc[:0]).empty
    (row,) = model.screen_summary(trips(30).assign(km=np.nan)).itertuples()
    assert (row.n_rows, row.n_missing, row.outlier_share) == (30, 30, 0)


def test_two_columns_that_changed_places_are_both_named(model):
    frame = trips(seed=9)
    frame.loc[::25, ["km", "load"]] = frame.loc[::25, ["load", "km"]].to_numpy()
    (problem,) = model.screen_summary(frame)["problem"]
    assert problem == "4% flagged; km and load seem swapped in 80 rows"


def test_a_few_codes_show_beside_a_column_that_is_wrong_in_every_row(model):
    frame = trips(20_000, seed=10).eval("minutes = minutes * 60")
    frame.loc[:4, "km"] = -9999
    assert "-9999 repeats in km (5 rows)" in model.screen_summary(frame)["problem"][0]
