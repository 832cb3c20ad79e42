"""A Delta table gives its current rows; no path reads a lake table's files loosely."""

import datetime
import decimal
import json
import shutil
import sys

import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, convert_to_deltalake, write_deltalake

from dask_mom import DataError, DataWarning, read_table
from tests.io.tables import fit, ids, line, put, rows

CURRENT = [4, 6, 7]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Overwritten, appended to and deleted from, so that most of its files are superseded."""
    path = tmp_path_factory.mktemp("original")
    for numbers, mode in (([1, 2, 3], "error"), ([4, 5, 6], "overwrite"), ([7], "append")):
        table = pa.table({"id": numbers, "shop": ["010", "010", "7"][: len(numbers)]})
        write_deltalake(path, table, mode=mode, partition_by=["shop"])
    DeltaTable(path).delete("id = 5")
    return path


@pytest.fixture
def sales(original, tmp_path):
    return shutil.copytree(original, tmp_path / "lake" / "sales")


def commit(table, *actions):
    """A commit by another writer."""
    file = table / "_delta_log" / f"{DeltaTable(table).version() + 1:020}.json"
    file.write_text("\n".join(map(json.dumps, actions)))


def test_a_fit_sees_the_current_rows_alone(tmp_path):
    for slope in (-3, -3, 4):
        write_deltalake(tmp_path, line(slope=slope), mode="overwrite")
    model = fit(tmp_path)
    assert (model.n_rows_, model.coef_[0]) == (300, pytest.approx(4, abs=0.05))


@pytest.mark.parametrize("format", [None, "delta"])
def test_partition_values_keep_their_declared_type(sales, format):
    found = rows(sales, format=format)
    assert dict(zip(found["id"], found["shop"], strict=True)) == {4: "010", 6: "7", 7: "010"}


def test_a_log_that_starts_at_a_checkpoint(sales):
    DeltaTable(sales).create_checkpoint()
    for early in sorted(sales.glob("_delta_log/*.json"))[:-1]:
        early.unlink()
    write_deltalake(sales, pa.table({"id": [8], "shop": ["7"]}), mode="append")
    assert ids(sales) == [*CURRENT, 8]


@pytest.mark.parametrize(
    "values",
    [
        ["a b", "50%", "x/y=z", "%41", "é[1]*", None],
        [datetime.date(2024, 2, 29), datetime.date(9999, 12, 31), None],
        [datetime.datetime(2024, 1, 1, 12, 30, tzinfo=datetime.UTC), None],
        [datetime.datetime(2024, 1, 1, 12, 30, 0, 5), None],
        [decimal.Decimal("1.50"), None],
        [True, False, None],
        [-3, 2**60, None],
    ],
    ids=lambda values: type(values[0]).__name__,
)
def test_partition_values_of_every_type(tmp_path, values):
    write_deltalake(tmp_path, pa.table({"id": range(len(values)), "k": values}), partition_by="k")
    found = rows(tmp_path).sort_values("id")["k"]
    assert [None if pd.isna(value) else value for value in found] == values


def test_a_column_added_later_is_null_in_older_files(sales):
    newer = pa.table({"id": [8], "shop": ["7"], "price": [2.5]})
    write_deltalake(sales, newer, mode="append", schema_mode="merge")
    assert rows(sales).set_index("id")["price"].dropna().to_dict() == {8: 2.5}


def test_a_table_whose_rows_were_all_deleted(sales):
    DeltaTable(sales).delete()
    assert rows(sales).shape == (0, 2)


def test_a_table_in_object_storage(sales, s3):
    s3.fs.put(str(sales), f"{s3.url}/sales", recursive=True)
    bucket, key, _ = s3.fs.split_path(f"{s3.url}/sales/_delta_log")
    for marker in ("/", "/_sidecars/", "/_sidecars_$folder$"):  # as consoles and Hadoop leave them
        s3.fs.call_s3("put_object", Bucket=bucket, Key=key + marker)
    assert ids(f"{s3.url}/sales", storage_options=s3.options) == CURRENT
    for loose in ("", "/sales/shop=010", "/sales/*/*.parquet"):
        with pytest.raises(DataError, match=r"Delta table .*sales loosely"):
            read_table(s3.url + loose, storage_options=s3.options)


@pytest.mark.parametrize(
    ("path", "format"),
    [
        ("lake/sales/**/*.parquet", None),
        ("lake/sales/*", None),
        ("lake", None),
        ("lake/sales/shop=010", None),
        ("lake/sales", "parquet"),
        ("link", None),
    ],
)
def test_loose_files_are_refused(sales, tmp_path, path, format):
    (tmp_path / "link").symlink_to(sales / "shop=010")
    with pytest.raises(DataError, match=r"Delta table .*sales loosely.*own folder"):
        read_table(tmp_path / path, format=format)


def test_a_list_of_files_must_be_current(sales):
    assert ids(DeltaTable(sales).file_uris()) == CURRENT
    with pytest.raises(DataError, match="loosely"):
        read_table(sorted(sales.glob("shop=*/*.parquet")))


def test_an_unknown_reader_feature_is_refused_by_name(sales):
    features = {"readerFeatures": ["timeWarp"], "writerFeatures": ["timeWarp"]}
    commit(sales, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(DataError, match="timeWarp"):
        read_table(sales)


@pytest.mark.parametrize("hint", ["", "{", '{"version": 2, "size": 5}'])
def test_a_wrong_hint_and_an_unfinished_checkpoint_do_no_harm(sales, hint):
    log = sales / "_delta_log"
    (log / "_last_checkpoint").write_text(hint)
    (log / f"{2:020}.checkpoint.parquet").touch()
    (log / f"{3:020}.checkpoint.{1:010}.{2:010}.parquet").write_text("the first of two parts")
    assert ids(sales) == CURRENT


def test_a_column_that_was_an_index_is_a_column(tmp_path):
    line().assign(shop=7).set_index("shop").to_parquet(tmp_path / "0.parquet")
    convert_to_deltalake(tmp_path)
    assert list(rows(tmp_path)) == ["x", "y", "shop"]


def test_a_lost_file_or_a_damaged_log_is_named(sales):

    shutil.rmtree(sales / "shop=7")
    with pytest.raises(FileNotFoundError, match="shop=7"):
        read_table(sales)
    (sales / "_delta_log" / f"{1:020}.json").write_text('{"add": {"pa')
    with pytest.raises(DataError, match="_delta_log is damaged"):
        read_table(sales)


def test_a_lost_commit_is_an_error(sales):
    (sales / "_delta_log" / f"{1:020}.json").unlink()
    with pytest.raises(DataError, match="_delta_log is damaged"):
        read_table(sales)


def test_the_extra_is_named_where_it_is_missing(sales, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ImportError, match=r"dask-mom\[delta\]"):
        read_table(sales)


def test_a_plain_folder_is_no_delta_table(tmp_path):
    put(tmp_path / "0.parquet", 1)
    with pytest.raises(DataError, match="no Delta table"):
        read_table(tmp_path, format="delta")


@pytest.mark.parametrize(
    ("kind", "mark"),
    [
        ("Iceberg", "metadata/00001-9c12.metadata.json"),
        ("Iceberg", "metadata/v2.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
    ],
)
def test_iceberg_and_hudi_are_refused_with_a_way_forward(tmp_path, kind, mark):
    file = put(tmp_path / "t/data/0.parquet", 1)
    (tmp_path / "t" / mark).parent.mkdir()
    (tmp_path / "t" / mark).write_text("{}")
    for path in ("", "t", "t/data", "t/data/*.parquet"):
        with pytest.raises(DataError, match=f"{kind} is not supported: export"):
            read_table(tmp_path / path)
    with pytest.warns(DataWarning, match=f"{kind} table"):
        assert ids([file]) == [1]
