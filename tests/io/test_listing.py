"""Every data file is read or named, and only in the version that was listed."""

import os

import pandas as pd
import pytest

from dask_mom import DataError, DataWarning, MOMClassifier, MOMRegressor, read_table
from tests.io.tables import fit, ids, line, put, rows

pytestmark = pytest.mark.filterwarnings("error::dask_mom.DataWarning")


@pytest.mark.parametrize("names", [["000000_0", "000001_0"], ["a.parquet", "part-1.c000"]])
@pytest.mark.parametrize("pattern", ["", "*"])
def test_parquet_with_no_ending(tmp_path, names, pattern):
    for number, name in enumerate(names):
        put(tmp_path / name, number)
    for other in ("_SUCCESS", ".000000_0.crc", "README.md"):
        (tmp_path / other).write_text("no rows")
    assert ids(tmp_path / pattern) == [0, 1]


def test_a_file_that_is_not_read_is_named(tmp_path):
    put(tmp_path / "a.parquet", 1)
    (tmp_path / "b.orc").write_text("ORC")
    with pytest.warns(DataWarning, match=r"not read: .*b\.orc"):
        assert ids(tmp_path) == [1]
    (tmp_path / "c.csv").write_text("id\n2\n")
    with pytest.raises(DataError, match="csv and parquet files"):
        read_table(tmp_path)


@pytest.mark.parametrize("pattern", ["", "*/*.parquet", "**/*.parquet"])
def test_linked_partitions_and_files(tmp_path, pattern):
    put(tmp_path / "t/day=1/0.parquet", 1)
    (tmp_path / "t/day=2").symlink_to(put(tmp_path / "cold/0.parquet", 2).parent)
    (tmp_path / "t/day=1/1.parquet").symlink_to(put(tmp_path / "late.parquet", 3))
    assert rows(tmp_path / "t" / pattern).to_dict("list") == {"id": [1, 3, 2], "day": [1, 1, 2]}


def test_a_link_within_the_table_counts_no_row_twice(tmp_path):
    folder = put(tmp_path / "may/0.parquet", 1).parent
    (tmp_path / "latest").symlink_to(folder)
    (folder / "up").symlink_to(tmp_path)
    assert ids(tmp_path) == [1]


def test_a_broken_link_is_named(tmp_path):
    put(tmp_path / "day=1/0.parquet", 1)
    (tmp_path / "day=2").symlink_to(tmp_path / "unmounted")
    with pytest.raises(FileNotFoundError, match="day=2"):
        read_table(tmp_path)


def test_a_list_of_files_keeps_its_folder_keys(tmp_path):
    files = [put(tmp_path / f"year=2024/shop={shop}/0.parquet", 1) for shop in "ab"]
    assert rows(files).to_dict("list") == {"id": [1, 1], "year": [2024] * 2, "shop": ["a", "b"]}


@pytest.mark.parametrize("name", ["sales [v2]", "what?", "a*", "50% {old}"])
def test_special_characters_in_a_folder_name_are_no_pattern(tmp_path, name):
    for decoy in ("sales v", "whats", "ab"):
        put(tmp_path / decoy / "0.parquet", 0)
    file = put(tmp_path / name / "0.parquet", 1)
    assert ids(file) == ids(file.parent) == ids(file.parent / "*.parquet") == [1]


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_a_folder_key_keeps_the_type_that_the_fit_saw(tmp_path, ending):
    for folder, effect in (("old/shop=010", 8), ("old/shop=B", 0), ("new/shop=010", 0)):
        (tmp_path / folder).mkdir(parents=True)
        frame = line(100 if effect else 300).eval(f"y = y + {effect}")
        getattr(frame, f"to_{ending}")(tmp_path / folder / f"0.{ending}", index=False)
    predicted = fit(tmp_path / "old").predict(read_table(tmp_path / "new")).compute()
    assert predicted.to_numpy() == pytest.approx(2 * frame["x"] + 8, abs=0.1)


@pytest.mark.parametrize("name", ["grade=01/0.parquet", "grade=01/0.csv", "0.csv"])
def test_classes_keep_the_type_that_the_fit_saw(tmp_path, name):
    frame = line().assign(grade=["01", "01", "B"] * 100)
    model = MOMClassifier().fit(frame, "grade", features=["x"])
    new = frame[frame["grade"] == "01"].drop(columns=["grade"] if "=" in name else [])
    (tmp_path / name).parent.mkdir(exist_ok=True)
    getattr(new, f"to_{name.rpartition('.')[2]}")(tmp_path / name, index=False)
    assert model.score(read_table(tmp_path), "grade") == 1
    assert not model.screen(read_table(tmp_path), "grade")["is_outlier"].any().compute()


@pytest.mark.parametrize("keys", [["007", "010"], pd.Categorical([7, 10])], ids=["text", "levels"])
def test_a_partitioned_frame_keeps_its_labels(tmp_path, keys):
    frame = line().assign(shop=pd.Series(keys).repeat([200, 100]).array)
    frame.to_parquet(tmp_path, partition_cols=["shop"])
    assert fit(tmp_path).coef_names_ == MOMRegressor().fit(frame, "y").coef_names_


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_a_file_that_changed_after_listing_is_named(tmp_path, ending):
    path, frame = tmp_path / f"t.{ending}", line()
    getattr(frame, f"to_{ending}")(path, index=False)
    os.utime(path, (0, 0))  # a file system's clock may not tick between the two writes
    table = read_table(path)
    getattr(frame[["y", "x"]], f"to_{ending}")(path, index=False)
    with pytest.raises(DataError, match=rf"t\.{ending} has changed"):
        MOMRegressor().fit(table, "y")


def test_an_object_that_changed_after_listing_is_named(s3):
    s3.fs.pipe_file(f"{s3.url}/t/0.csv", b"x,y\n1,2\n")
    table = read_table(f"{s3.url}/t", storage_options=s3.options)
    s3.fs.pipe_file(f"{s3.url}/t/0.csv", b"y,x\n2,1\n")
    with pytest.raises(DataError, match=r"0\.csv has changed"):
        table.to_dask().compute()
