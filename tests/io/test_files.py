"""Files as people save them give the clean file's fit, or a message that names the cause."""

import gzip

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

from dask_mom import DataError, MOMRegressor, read_table
from tests.helpers import coefficients, linear_data

X, Y, _ = linear_data(600, d=2, bad=0.05)
FRAME = pd.DataFrame({"x0": X[:, 0].round(), "x1": X[:, 1].round(3), "y": Y.round(3)})
TEXT = FRAME.astype({"x0": int}).to_csv(index=False, lineterminator="\n")


def fit(path, **options):
    return MOMRegressor(missing="drop").fit(read_table(path, **options), "y", features=["x0", "x1"])


def assert_fits_as(frame, path, **options):
    found, wanted = fit(path, **options), MOMRegressor(missing="drop").fit(frame, "y")
    assert (found.n_rows_, found.n_dropped_) == (wanted.n_rows_, wanted.n_dropped_)
    assert coefficients(found) == pytest.approx(coefficients(wanted), abs=1e-3)


@pytest.mark.parametrize("pattern", ["", "*.parquet", "part-?.parquet"])
def test_parquet_folders_and_globs(tmp_path, pattern):
    for i in range(3):
        FRAME[200 * i : 200 * (i + 1)].to_parquet(tmp_path / f"part-{i}.parquet", row_group_size=70)
    (tmp_path / "_SUCCESS").touch()
    assert_fits_as(FRAME, tmp_path / pattern)


def test_hive_folders_with_a_null_key(tmp_path):
    FRAME.assign(shop=["a", None, "b"] * 200).to_parquet(tmp_path, partition_cols=["shop"])
    (tmp_path / "_SUCCESS").touch()
    assert_fits_as(FRAME, tmp_path)
    shops = read_table(tmp_path).to_dask().shop.compute()
    assert (shops.isna().sum(), set(shops.dropna())) == (200, {"a", "b"})


def test_an_unused_column_is_not_read(tmp_path):
    path = tmp_path / "t.parquet"
    FRAME.assign(text="marker" * 50).to_parquet(path, compression=None, write_statistics=False)
    data = path.read_bytes()
    start = data.index(b"marker")
    path.write_bytes(data[: start - 12] + b"\xff" * 100 + data[start + 88 :])
    assert_fits_as(FRAME, path)
    with pytest.raises(DataError, match=r"t\.parquet"):
        read_table(path).to_dask().compute()


def test_parquet_files_that_differ_are_matched_and_widened(tmp_path):
    FRAME[:200].astype({"x0": "int16"}).to_parquet(tmp_path / "0.parquet")
    FRAME[200:500][["y", "x1", "x0"]].to_parquet(tmp_path / "1.parquet")
    FRAME[500:].assign(x1=None).to_parquet(tmp_path / "2.parquet")
    assert_fits_as(FRAME.assign(x1=FRAME.x1[:500]), tmp_path)
    FRAME.drop(columns="x0").to_parquet(tmp_path / "3.parquet")
    with pytest.raises(DataError, match=r"3\.parquet has no column 'x0'"):
        fit(tmp_path)


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize(("version", "sharded"), [(2, False), (3, False), (3, True)])
def test_zarr_groups_keep_their_zeros(tmp_path, version, sharded, by_column):
    frame = FRAME.copy()
    frame[:50] = 0.0  # zarr stores no chunk for these
    group = zarr.open_group(tmp_path / "t.zarr", mode="w", zarr_format=version)
    arrays = dict(frame.items()) if by_column else {"X": frame[["x0", "x1"]], "y": frame.y}
    for name, values in arrays.items():
        rest = values.shape[1:]
        shards = (200, *rest) if sharded else None
        group.create_array(name, data=values.to_numpy(), chunks=(50, *rest), shards=shards)
    table = read_table(tmp_path / "t.zarr", absent_chunks="fill")
    np.testing.assert_array_equal(table.to_dask().compute()[frame.columns], frame)
    assert MOMRegressor().fit(table, "y").rejected_chunks_ == [0]  # read, and then outvoted
    with pytest.raises(DataError, match=r"no column 'price'\. Its columns are 'x0', 'x1', 'y'"):
        MOMRegressor().fit(read_table(tmp_path / "t.zarr"), "price")


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
def test_zarr_from_xarray_is_decoded(tmp_path, version):
    frame = FRAME.copy()
    frame.loc[5, "x1"] = frame.loc[9, "y"] = np.nan
    packed = {"dtype": "int16", "scale_factor": 0.001, "add_offset": 2.0, "_FillValue": -32000}
    encoding = {"x1": packed, "y": {"_FillValue": -9999.0}}
    xr.Dataset.from_dataframe(frame).to_zarr(
        tmp_path / "t.zarr", encoding=encoding, zarr_format=version
    )
    assert read_table(tmp_path / "t.zarr").columns == ["x0", "x1", "y"]
    assert_fits_as(frame, tmp_path / "t.zarr")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("bom.csv", b"\xef\xbb\xbf" + TEXT.encode()),
        ("crlf.csv", TEXT.replace("\n", "\r\n").encode()),
        ("zipped.csv.gz", gzip.compress(TEXT.encode())),
        ("gaps.csv", TEXT.replace("\n", "\n\n,,\n", 9).encode() + b"\n\n"),
        ("tabs.tsv", TEXT.replace(",", "\t").encode()),
        ("spaces.csv", TEXT.replace(",", ", ").encode()),
        ("breaks.csv", FRAME.assign(note='one,\n"two"').to_csv(index=False).encode()),
        ("index.csv", FRAME.to_csv().encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_csv_as_people_save_it(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert_fits_as(FRAME, tmp_path / name)


@pytest.mark.parametrize(("cell", "value"), [("0.5", 0.5), ("", np.nan)])
def test_a_decimal_or_blank_in_the_last_row_of_a_long_csv(tmp_path, cell, value):
    body = TEXT.split("\n", 1)[1]
    (tmp_path / "t.csv").write_text(TEXT + body * 300 + f"{cell},1,2\n")
    column = read_table(tmp_path / "t.csv").to_dask().x0.compute()
    np.testing.assert_array_equal(column, np.r_[np.tile(FRAME.x0, 301), value])


@pytest.mark.parametrize(
    ("data", "tries"),
    [
        (
            TEXT.replace(",", ";").replace(".", ",").encode(),
            [("--decimal ','", {"decimal": ","})],
        ),
        (b"Sales in May\n\n" + TEXT.encode(), [("--skip-rows 2", {"skip_rows": 2})]),
        (TEXT.encode("utf-16"), [("--encoding 'utf-16'", {"encoding": "utf-16"})]),
        (
            FRAME.assign(shop="café").to_csv(index=False).encode("cp1252"),
            [("--encoding 'cp1252'", {"encoding": "cp1252"})],
        ),
    ],
    ids=["semicolons", "title", "utf-16", "cp1252"],
)
def test_an_ambiguous_csv_names_the_option_that_mends_it(tmp_path, data, tries):
    (tmp_path / "t.csv").write_bytes(data)
    options = {}
    for advice, mend in tries:
        with pytest.raises(DataError, match=advice):
            fit(tmp_path / "t.csv", csv_options=options)
        options |= mend
    assert_fits_as(FRAME, tmp_path / "t.csv", csv_options=options)


@pytest.mark.parametrize("row", [0, 599])
def test_a_word_in_a_numeric_column_never_makes_it_categories(tmp_path, row):
    frame = FRAME.astype({"x1": str})
    frame.loc[row, "x1"] = "unknown"
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    with pytest.raises(DataError, match=rf"'x1'.*row {row + 1} has 'unknown'.*--na-values"):
        fit(tmp_path / "t.csv")
    with pytest.raises(DataError, match=r"'x1'.*the word 'unknown'"):
        fit(tmp_path / "t.parquet")
    mended = FRAME.assign(x1=FRAME.x1.drop(row))
    assert_fits_as(mended, tmp_path / "t.csv", csv_options={"na_values": ["unknown"]})


@pytest.mark.parametrize("name", ["t.parquet", "t.csv.gz", "t.zarr"])
def test_a_truncated_file_is_named(tmp_path, name):
    path = victim = tmp_path / name
    if name == "t.zarr":
        group = zarr.open_group(path, mode="w")
        for column, values in FRAME.items():
            group.create_array(column, data=values.to_numpy())
        victim = path / "x1/c/0"
    else:
        (FRAME.to_parquet if name == "t.parquet" else FRAME.to_csv)(path)
    victim.write_bytes(victim.read_bytes()[:-40])
    with pytest.raises(DataError, match=name):
        fit(path)
