"""The cleaner changes the wrong cells alone, whatever holds them."""

import datetime
import decimal
import json
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from dask_ml.wrappers import ParallelPostFit
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline

from dask_mom import DataError, MOMCleaner, MOMRegressor, load, read_table, save
from dask_mom._cli import main
from dask_mom._io.editing import Edit, edited_frame, edited_table
from dask_mom._io.parquet.row_groups import RowGroup
from tests.cleaning.tables import CODES, FACTORS, TYPOS, expected, people, spoiled

pytestmark = pytest.mark.filterwarnings("ignore:These columns are not scored")
NUMBERS = ["height", "pulse", "load"]


@pytest.fixture(scope="module")
def cleaner():
    return MOMCleaner(repair=True).fit(spoiled())


@pytest.fixture
def run(tmp_path, monkeypatch, cleaner):
    monkeypatch.chdir(tmp_path)
    save(cleaner, "cleaner.json")

    def run(line, code=0):
        result = CliRunner().invoke(main, ["clean", *line.split(), "--json"])
        assert result.exit_code == code, result.output
        return json.loads(result.stdout)

    return run


def never(*arguments, **options):
    raise AssertionError("computed")


@pytest.mark.parametrize("repair", [False, True])
def test_wrong_cells_become_gaps_or_are_repaired(repair):
    table = spoiled().assign(tags=[["a"]] * 2000).set_axis([5] * 2000)
    before, cleaner = table.copy(), MOMCleaner(repair=repair)
    wanted = expected(repair).assign(tags=[["a"]] * 2000).set_axis(table.index)
    assert_frame_equal(cleaner.fit_transform(table), wanted, check_exact=True)
    assert_frame_equal(table, before)
    assert cleaner.get_feature_names_out().tolist() == table.columns.tolist()


def test_a_table_with_nothing_wrong_comes_out_the_same():
    assert_frame_equal(MOMCleaner().fit_transform(people()), people(), check_exact=True)
    assert MOMCleaner().fit(people()).changes(people()).empty


def test_a_cell_that_is_merely_far_must_be_grossly_so(cleaner):
    rows = people().iloc[[0] * 40].assign(load=np.linspace(0, 39, 40, dtype=np.float32))
    flagged = cleaner.detector_.screen(rows)["is_outlier"].sum()
    assert 20 < cleaner.transform(rows)["load"].isna().sum() < flagged - 2


def test_every_change_is_listed_with_its_cause(cleaner):
    changes = cleaner.changes(spoiled())
    rows = changes.groupby(["column", "cause"])["row"].agg(list).to_dict()
    assert rows == {
        ("height", "factor"): FACTORS.tolist(),
        ("pulse", "code"): CODES.tolist(),
        ("town", "label"): TYPOS,
    }
    assert (changes["old"][0], pd.isna(changes["new"][0])) == ("-999", True)
    assert float(changes["new"][1]) == people()["height"][1]
    lazy = cleaner.changes(dd.from_pandas(spoiled(), npartitions=2)).compute()
    assert lazy["old"].tolist() == changes["old"].tolist()


def test_a_trusted_column_stays():
    cleaned = MOMCleaner(trust=["height"]).fit_transform(spoiled())
    assert (cleaned["height"].count(), cleaned["pulse"].count()) == (2000, 2000 - len(CODES))


def test_new_rows_may_lack_a_column_and_have_an_infinity(cleaner):
    rows = spoiled()[:3].drop(columns="pulse").assign(load=[0, 0, np.inf], note="a")
    cleaned = cleaner.transform(rows)
    assert cleaned["height"].tolist() == people()["height"][:3].tolist()
    assert cleaned["load"].isna().tolist() == [False, False, True]
    with pytest.raises(DataError, match="no column"):
        cleaner.transform(rows[["note"]])


def test_lazy_input_gives_lazy_output(cleaner, tmp_path):
    spoiled().to_parquet(tmp_path / "t.parquet", row_group_size=900)
    frame = dd.from_pandas(spoiled(), npartitions=3)
    with dask.config.set(scheduler=never):
        lazy, stored = (
            cleaner.transform(frame),
            cleaner.transform(read_table(tmp_path / "t.parquet")),
        )
    assert lazy.dtypes["pulse"] == "Int16"
    assert_frame_equal(lazy.compute(), expected(True), check_categorical=False)
    wanted = expected(True).astype(stored.dtypes.to_dict())
    assert_frame_equal(stored.compute(), wanted, check_exact=True)


def test_an_arrow_stream_is_read_once():
    table = pa.Table.from_pandas(spoiled())
    cleaned = MOMCleaner().fit_transform(table.to_reader())
    assert cleaned.schema.types == table.schema.types
    assert cleaned.to_pydict() == pa.Table.from_pandas(expected(False)).to_pydict()


@pytest.mark.parametrize(
    "kind", [np.asarray, sparse.csc_array, lambda x: da.from_array(x, (700, 2))]
)
def test_arrays(kind):
    x = spoiled()[NUMBERS].to_numpy(float)
    cleaned = MOMCleaner(repair=True).fit(x).transform(kind(x))
    assert type(cleaned) is type(kind(x))
    found = cleaned.toarray() if sparse.issparse(cleaned) else np.asarray(cleaned)
    np.testing.assert_array_equal(found, expected(True)[NUMBERS].to_numpy(float, na_value=np.nan))


def test_pipelines():
    X, y = spoiled()[NUMBERS], people()["height"]
    trees = make_pipeline(MOMCleaner(repair=True), HistGradientBoostingRegressor(max_iter=40))
    wrapped = ParallelPostFit(trees).fit(X, y)
    predicted = wrapped.predict(dd.from_pandas(X, npartitions=2)).compute()
    assert np.abs(predicted - y)[FACTORS].mean() < 0.5


@pytest.mark.parametrize(
    ("cells", "dtype", "new"),
    [
        ([1, 2, 3], pa.int8(), 12),
        ([1.0, 2.0, 3.0], pa.float32(), np.float32(12.3)),
        (list(map(decimal.Decimal, "123")), pa.decimal128(5, 2), decimal.Decimal("12.30")),
        ([1, 2, 3], pa.dictionary(pa.int8(), pa.int64()), 12),
        ([True, False, True], pa.bool_(), None),
        ([datetime.date(2024, 1, 1)] * 3, pa.date32(), None),
    ],
)
def test_a_repair_takes_its_column_s_type(cells, dtype, new):
    table = pa.table({"x": pa.array(cells, dtype)})
    edit = Edit("x", np.array([0, 2]), np.array([0.123 * 100, np.nan]), np.array(["factor"] * 2))
    found = edited_table(table, [edit])
    assert (found["x"].type, found["x"].to_pylist()) == (dtype, [new, cells[1], None])
    series = edited_frame(table.to_pandas(), [edit], [0])["x"]
    assert [None if pd.isna(cell) else cell for cell in series] == [new, cells[1], None]


def test_the_command_copies_csv_but_for_the_wrong_cells(run):
    def text(table):
        return table.to_csv(sep=";", decimal=",", index=False).replace(",0;", ";")

    dirty, wanted = (
        table.assign(zip="007").astype({"load": object}) for table in (spoiled(), expected(True))
    )
    for table, cell in ((dirty, "#REF!"), (wanted, None)):
        table["load"] = [cell, *["+0,50"] * 1999]
    Path("in.csv").write_text(text(dirty))
    facts = run("in.csv -o out.csv --model cleaner.json --changes changes.csv --decimal ,")
    assert Path("out.csv").read_text() == text(wanted)
    changes = pd.read_csv("changes.csv", dtype=str, keep_default_na=False)
    assert len(changes) == facts["n_cells_changed"] == len(CODES) + len(FACTORS) + len(TYPOS) + 1
    assert changes.iloc[1].tolist() == ["in.csv", "0", "load", "#REF!", "", "far"]
    assert facts["cells"][0] == {
        "column": "height",
        "cause": "factor",
        "repaired": True,
        "n_cells": 80,
    }


def test_the_command_fits_saves_and_cleans_a_folder_in_one_read(run, monkeypatch):
    Path("in/dt=01").mkdir(parents=True)
    spoiled().to_parquet("in/dt=01/a.parquet", row_group_size=1000)
    run("in -o first.parquet --trust town --exclude load --save-model own.json")
    assert load("own.json").trust == ["town"]
    reads, batches = [], RowGroup.batches
    monkeypatch.setattr(RowGroup, "batches", lambda own: reads.append(own.number) or batches(own))
    run("in -o out/ --model cleaner.json --no-repair")
    assert sorted(reads) == [0, 1]
    found = pq.read_table("out/dt=01")
    assert found.schema.types == pq.read_schema("in/dt=01/a.parquet").types
    assert found.to_pydict() == pa.Table.from_pandas(expected(False)).to_pydict()
    assert "fitted already" in run("in -o out/ --model own.json --trust load", code=2)["error"]


def test_a_regression_cleans_its_target_too(run):
    table = people()[["height"]].assign(mass=lambda t: t["height"] / 2 + people()["load"])
    save(MOMRegressor().fit(table, "mass"), "model.json")
    table.loc[3, "mass"], table.loc[4, ["height", "mass"]] = 8500, (-9999, np.nan)
    table.to_parquet("in.parquet")
    run("in.parquet -o out.parquet --model model.json")
    table.loc[3, "mass"] = table.loc[4, "height"] = np.nan
    assert_frame_equal(pd.read_parquet("out.parquet"), table, check_exact=True)


def test_a_file_that_a_regression_outvoted_loses_its_targets(run):
    table = people()[["height"]].assign(mass=lambda t: t["height"] / 2 + 3 * people()["load"])
    table.loc[600:799, "mass"] *= 1.1
    Path("in").mkdir()
    for number in range(10):
        table[200 * number : 200 * number + 200].to_parquet(f"in/{number}.parquet", index=False)
    save(MOMRegressor().fit(read_table("in"), "mass"), "model.json")
    run("in -o out.parquet --model model.json")
    assert np.flatnonzero(pd.read_parquet("out.parquet")["mass"].isna()).tolist() == [
        *range(600, 800)
    ]
