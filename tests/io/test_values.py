"""A value, a type and a name mean the same in a frame and in the file written from it."""

import datetime
import unicodedata
import warnings

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dask_mom import DataError, DataWarning, MOMRegressor, read_table
from tests.helpers import coefficients
from tests.io.tables import fit, line, rows

GROUP = np.arange(300) % 4 % 3
GROUPED = line().assign(y=line()["y"] + np.array([0, 6, -4])[GROUP])


def assert_same_model(found, wanted):
    assert found.coef_names_ == wanted.coef_names_
    assert coefficients(found) == pytest.approx(coefficients(wanted))


@pytest.mark.parametrize(
    "labels",
    [[3, 1, 2], [0.5, 1.0, 2.5], [True, False, False], pd.date_range("2024", periods=3)],
    ids=["integers", "floats", "booleans", "times"],
)
def test_categoricals_are_levels_in_a_file_too(tmp_path, labels):
    frame = GROUPED.assign(code=pd.Categorical(np.asarray(labels)[GROUP]))
    frame.to_parquet(tmp_path / "t.parquet")
    wanted = MOMRegressor().fit(frame, "y")
    assert "=" in wanted.coef_names_[1]
    assert_same_model(fit(tmp_path / "t.parquet"), wanted)


@pytest.mark.parametrize("index", ["unnamed", "named", "two", "rewritten"])
def test_a_stored_index_is_no_feature(tmp_path, index):
    frame = line().set_axis(np.arange(300) ** 2).rename_axis("key" if index == "named" else None)
    table = pa.Table.from_pandas(frame.set_index(GROUP, append=True) if index == "two" else frame)
    table = table.replace_schema_metadata() if index == "rewritten" else table
    pq.write_table(table, tmp_path / "t.parquet")
    for X in (read_table(tmp_path / "t.parquet"), table):
        assert MOMRegressor().fit(X, "y").coef_names_ == ["x"]


@pytest.mark.parametrize(
    "dtype",
    [pa.large_string(), pa.string_view(), pa.binary(), pa.binary_view(), pa.binary(1)],
    ids=str,
)
def test_every_string_type_gives_levels(tmp_path, dtype):
    shops = np.array(list("abc"))[GROUP].tolist()
    wanted = MOMRegressor().fit(GROUPED.assign(shop=shops), "y")
    table = pa.Table.from_pandas(GROUPED).append_column("shop", pa.array(shops, dtype))
    frame = GROUPED.assign(shop=pd.arrays.ArrowExtensionArray(table["shop"]))
    for X in (table, frame):
        assert_same_model(MOMRegressor().fit(X, "y"), wanted)
    try:
        pq.write_table(table, tmp_path / "t.parquet")
    except pa.ArrowNotImplementedError:
        pytest.skip("this pyarrow cannot write views")
    assert_same_model(fit(tmp_path / "t.parquet"), wanted)
    assert rows(tmp_path / "t.parquet")["shop"].nunique() == 3


def test_far_dates_from_spark(tmp_path):
    dates = [datetime.datetime(year, 12, 31) for year in (1600, 2024, 9999)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table({"until": dates}), tmp_path / "t.parquet", **options)
    assert list(rows(tmp_path / "t.parquet")["until"]) == dates


@pytest.mark.parametrize("sep", ";\t|")
@pytest.mark.parametrize("names", [["x", "y"], ["owner's x", "it's y"]])
def test_the_separator_is_that_of_the_header(tmp_path, sep, names):
    frame = line(20).set_axis(names, axis=1).assign(note="a, b, c")
    frame.to_csv(tmp_path / "t.csv", sep=sep, index=False)
    frame.to_csv(tmp_path / "comma.csv", index=False)
    pd.testing.assert_frame_equal(rows(tmp_path / "t.csv"), rows(tmp_path / "comma.csv"))


@pytest.mark.parametrize("text", ['"a, b",y\n1,2\n', "a, b\ty\n1\t2\n"])
def test_a_tsv_file_has_tabs_unless_its_header_has_none(tmp_path, text):
    (tmp_path / "t.tsv").write_text(text)
    assert rows(tmp_path / "t.tsv").to_dict("list") == {"a, b": [1], "y": [2]}


def test_a_header_with_two_separators_names_the_option(tmp_path):
    (tmp_path / "t.csv").write_text("size, net;y\n1;2\n3;4\n")
    with pytest.raises(DataError, match="--sep ';'"):
        read_table(tmp_path / "t.csv")
    assert read_table(tmp_path / "t.csv", csv_options={"sep": ";"}).columns == ["size, net", "y"]


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_names_match_in_any_letter_case(tmp_path, ending):
    frame, upper = line(), line().rename(columns=str.upper)
    for number, each in enumerate([upper, frame]):
        getattr(each, f"to_{ending}")(tmp_path / f"{number}.{ending}", index=False)
    model = fit(tmp_path)
    assert (model.n_rows_, model.coef_names_) == (600, ["X"])
    pd.testing.assert_series_equal(model.predict(frame), model.predict(upper))


def test_a_name_that_two_columns_fit_matches_neither():
    frame = line().rename(columns={"y": "Price"}).assign(PRICE=1.0)
    with pytest.raises(DataError, match="no column 'price'"):
        MOMRegressor().fit(frame, "price")


@pytest.mark.parametrize("row", [0, 49_000])
def test_a_very_long_cell_is_no_damage(tmp_path, row):
    frame = pd.DataFrame({"id": range(50_000), "note": "a short remark on the row"})
    frame.loc[row, "note"] = "word " * 500_000
    frame.to_csv(tmp_path / "t.csv", index=False)
    found = rows(tmp_path / "t.csv")
    assert (list(found["id"]), len(found["note"][row])) == (list(range(50_000)), 2_499_999)


def test_a_nul_in_a_cell_is_no_sign_of_another_encoding(tmp_path):
    (tmp_path / "t.csv").write_text("id,name\n1,padded\0\n")
    assert list(rows(tmp_path / "t.csv")["id"]) == [1]
    (tmp_path / "t.csv").write_text("id,name\n1,wide\n", "utf-16-le")
    with pytest.raises(DataError, match="--encoding 'utf-16-le'"):
        read_table(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("cell", "advice"),
    [("#DIV/0!", "--na-values"), ("1\xa0200", "--thousands"), ("Total", "a row of totals")],
)
def test_a_cell_that_is_no_number_gets_the_advice_that_fits(tmp_path, cell, advice):
    (tmp_path / "t.csv").write_text(f"x\n1\n2\n3\n{cell}\n", "utf-8")
    with pytest.raises(DataError, match=f"data row 4 .*{advice}"):
        rows(tmp_path / "t.csv")


def test_a_label_read_as_missing_is_named_with_the_option_that_keeps_it(tmp_path):
    (tmp_path / "t.csv").write_text("region,x\nEU,1\nNA,2\nAS,3\n")
    with pytest.warns(DataWarning, match=r"'region'.*'NA'.*--na-values ''"):
        assert rows(tmp_path / "t.csv")["region"].isna().sum() == 1
    with warnings.catch_warnings(action="error", category=DataWarning):
        for listed, n_missing in (("", 0), (["NA"], 1)):
            found = rows(tmp_path / "t.csv", csv_options={"na_values": listed})
            assert found["region"].isna().sum() == n_missing


@pytest.mark.parametrize("other", ["SÃO PAULO.", "São\xa0Paulo ", "Sa\u0303o Paulo"], ids=ascii)
def test_two_spellings_of_a_level_are_named(other):
    frame = GROUPED.assign(city=np.array(["São Paulo", other, "Lima"])[GROUP])
    with pytest.warns(DataWarning, match="'city' has labels that differ only") as caught:
        MOMRegressor().fit(frame, "y")
    shown = unicodedata.normalize("NFC", str(caught[0].message)).rpartition(": ")[2]
    assert len(set(shown.rstrip(".").split(" and "))) == 2


def test_a_row_group_beyond_the_memory_budget_is_named(tmp_path):
    line(3000).to_parquet(tmp_path / "t.parquet")
    with (
        dask.config.set({"mom.memory-budget": "10kB"}),
        pytest.warns(DataWarning, match=r"t\.parquet has a row group of .* smaller row groups"),
    ):
        assert fit(tmp_path / "t.parquet").n_rows_ == 3000
