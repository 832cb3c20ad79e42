"""Zarr stores that lose chunks, and grids and times as xarray writes them."""

import json
import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

from dask_mom import DataError, DataWarning, MOMRegressor, read_table
from dask_mom._io.zarr import grids as zarr_grids
from tests.io.tables import fit, line, rows

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
LAYOUTS = {"v2": (2, None, "x/1"), "v3": (3, None, "x/c/1"), "sharded": (3, (100,), "x/c/1")}


@pytest.fixture(params=LAYOUTS)
def store(tmp_path, request):
    """A group's folder, and the second of the three files that hold its column x."""
    version, shards, key = LAYOUTS[request.param]
    group = zarr.open_group(tmp_path / "t.zarr", mode="w", zarr_format=version)
    for name, values in line().items():
        chunks = (50 if shards else 100,)
        group.create_array(name, data=values.to_numpy(), chunks=chunks, shards=shards)
    return tmp_path / "t.zarr", tmp_path / "t.zarr" / key


def test_absent_chunks_are_counted_refused_or_filled(store):
    path, chunk = store
    chunk.unlink()
    with pytest.warns(DataWarning, match=r"absent: 1 of 3 in .*t\.zarr/x \(fill value 0"):
        read_table(path, absent_chunks="warn").to_dask()
    for options in ({}, {"absent_chunks": "raise"}):
        with pytest.raises(DataError, match=r'absent: 1 of 3.*absent_chunks="fill"'):
            fit(path, **options)
    with warnings.catch_warnings(action="error", category=DataWarning):
        assert (rows(path, absent_chunks="fill")["x"] == 0).sum() == 100


@pytest.mark.parametrize(
    ("values", "fill", "accepted"),
    [
        (np.r_[np.zeros(190), np.ones(10)], 0, True),  # a rare event
        (np.r_[np.full(100, np.nan), np.ones(100)], np.nan, True),  # gaps
        (np.arange(201) % 2, 0, True),  # a last chunk of one row
        (np.r_[np.zeros(100), np.arange(100) % 2], 0, False),  # a balanced label
        (np.zeros(200), 0, False),  # nothing is left to tell
    ],
)
def test_absent_chunks_are_read_where_the_fill_value_is_usual(tmp_path, values, fill, accepted):
    group = zarr.open_group(tmp_path / "t.zarr", mode="w")
    group.create_array("x", data=values, chunks=(100,), fill_value=fill)
    if accepted:
        with pytest.warns(DataWarning, match="absent: 1 of"):
            np.testing.assert_array_equal(rows(tmp_path / "t.zarr")["x"], values)
    else:
        with pytest.raises(DataError, match="seem to be lost"):
            rows(tmp_path / "t.zarr")


def test_a_lost_chunk_is_found_in_any_store(s3):
    held = {}
    for store, options in ((held, None), (f"{s3.url}/t.zarr", s3.options)):
        group = zarr.open_group(store, mode="w", storage_options=options)
        group.create_array("x", data=np.arange(1.0, 5), chunks=(2,))
        assert list(rows(group)["x"]) == [1, 2, 3, 4]
        held.pop("x/c/1") if store is held else s3.fs.rm(f"{store}/x/c/1")
        with pytest.raises(DataError, match="absent: 1 of 2"):
            rows(group)


@pytest.mark.parametrize("policy", ["auto", "fill"])
def test_what_vanishes_later_is_never_zeros(store, policy):
    path, chunk = store
    whole = read_table(path, absent_chunks=policy).to_dask()
    chunk.unlink()
    with pytest.raises(DataError, match=r"t\.zarr/x has gone"):
        whole.compute()
    table = read_table(path, absent_chunks="fill")
    with_gaps = table.to_dask()
    shutil.rmtree(path)
    for read in (with_gaps.compute, table.to_dask):
        with pytest.raises(FileNotFoundError, match=r"t\.zarr"):
            read()


def test_a_bare_array_that_has_gone(tmp_path):
    frame = line()
    X = zarr.create_array(tmp_path / "X", data=frame[["x"]].to_numpy(), chunks=(100, 1))
    predictions = MOMRegressor().fit(X, frame["y"].to_numpy()).predict(X)
    shutil.rmtree(tmp_path / "X")
    with pytest.raises(FileNotFoundError):
        predictions.compute()


def test_an_array_that_was_rewritten_is_named(store):
    table = read_table(store[0])
    zarr.open_array(store[0] / "x").append(np.ones(5))
    with pytest.raises(DataError, match=r"t\.zarr/x has changed"):
        table.to_dask()


def test_a_store_that_was_written_anew_is_named(tmp_path):
    path = tmp_path / "t.zarr"
    line().to_xarray().to_zarr(path)
    os.utime(path / "zarr.json", (0, 0))  # a file system's clock may not tick between the writes
    table = read_table(path)
    line(slope=5).to_xarray().to_zarr(path, mode="w")
    with pytest.raises(DataError, match=r"t\.zarr/zarr\.json has changed"):
        table.to_dask()


def test_damaged_metadata_is_named(store):
    file = next(filter(Path.exists, (store[0] / "x/zarr.json", store[0] / "x/.zarray")))
    file.write_text(json.dumps(json.loads(file.read_text()) | {"shape": [None]}))
    with pytest.raises(DataError, match=r"t\.zarr is damaged"):
        read_table(store[0])


def weather():
    rng = np.random.default_rng(0)
    wind, height = rng.normal(size=(6, 5, 7)), rng.normal(size=(7, 5))
    heat = 3 * wind - height.T + rng.normal(0, 0.01, wind.shape)
    variables = {
        "wind": (("time", "lat", "lon"), wind),
        "height": (("lon", "lat"), height),
        "y": (("time", "lat", "lon"), heat),
    }
    time = pd.date_range("2024-02-27", periods=6)
    return xr.Dataset(variables, {"time": time, "lat": np.arange(5.0), "lon": np.arange(7) * 10})


@pytest.mark.parametrize(("version", "tile"), [(2, 2**18), (3, 1)])
def test_a_grid_gives_a_row_for_each_point(tmp_path, monkeypatch, version, tile):
    monkeypatch.setattr(zarr_grids, "_TILE_POINTS", tile)
    data, path = weather(), tmp_path / "t.zarr"
    encoding = {"wind": {"chunks": (4, 3, 4)}, "y": {"chunks": (4, 3, 4)}}
    data.to_zarr(path, zarr_format=version, encoding=encoding)
    frame = read_table(path).to_dask()
    assert frame.npartitions == (8 if tile == 1 else 2)
    found = frame.compute().sort_values(["time", "lat", "lon"], ignore_index=True)
    wanted = data.to_dataframe(["time", "lat", "lon"]).reset_index()
    pd.testing.assert_frame_equal(found, wanted, check_dtype=False, check_like=True)
    model = MOMRegressor().fit(read_table(path), "y", features=["wind", "height"])
    assert model.coef_ == pytest.approx([3, -1], abs=0.01)
    if tile == 1:
        with pytest.raises(DataError, match="chunk by chunk"):
            MOMRegressor().fit(read_table(path), data["y"].to_numpy().ravel(), features=["wind"])


@pytest.mark.parametrize("labels", [{}, {"station": [1, 2], "lat": ("station", [48.0, 52.0])}])
def test_a_grid_of_one_variable_with_scalar_coordinates(tmp_path, labels):
    scalars = {"run": 0, "issued": np.datetime64("2024-03-01", "ns"), "model": "ifs"}
    data = xr.Dataset({"temp": (("station", "step"), np.arange(6.0).reshape(2, 3))}, labels)
    data.assign_coords(scalars).to_zarr(tmp_path / "t.zarr")
    with warnings.catch_warnings(action="error", category=DataWarning):
        found = rows(tmp_path / "t.zarr")
    wanted = data.assign_coords(scalars).to_dataframe().reset_index()[[*labels, *scalars, "temp"]]
    pd.testing.assert_frame_equal(found, wanted, check_dtype=False, check_like=True)


def test_a_scalar_coordinate_tells_tables_apart_and_a_projection_is_no_column(tmp_path):
    for run in (0, 1):
        variable = ("row", [1.5, 2.5], {"grid_mapping": "crs"})
        xr.Dataset({"x": variable}, {"run": run, "crs": 0}).to_zarr(tmp_path / f"{run}.zarr")
    assert rows(tmp_path / "*.zarr").to_dict("list") == {"run": [0, 0, 1, 1], "x": [1.5, 2.5] * 2}
    assert list(rows(tmp_path / "1.zarr", columns=["run"])["run"]) == [1, 1]


def test_long_integers_beside_a_marker_of_gaps_keep_their_digits():
    group = zarr.open_group({}, mode="w")
    values = np.array([2**60, 2**60 + 1, -1])
    group.create_array("id", data=values, attributes={"_FillValue": -1})
    assert list(rows(group)["id"]) == [2**60, 2**60 + 1, pd.NA]


@pytest.mark.parametrize(("other", "n_distinct"), [(7.0, 3), (0.5, 2)])
def test_long_ids_beside_a_store_of_floats(tmp_path, other, n_distinct):
    for number, values in enumerate([[2**60, 2**60 + 1], [other, np.nan]]):
        group = zarr.open_group(tmp_path / f"{number}.zarr", mode="w")
        group.create_array("id", data=np.array(values))
    found = rows(tmp_path / "*.zarr")["id"]
    assert (found.nunique(), found.iloc[2], found.isna().sum()) == (n_distinct, other, 1)


def test_a_scale_that_is_no_number_is_named():
    group = zarr.open_group({}, mode="w")
    group.create_array("t", data=np.array([2]), attributes={"scale_factor": "n/a"})
    with pytest.raises(DataError, match="scale_factor 'n/a'"):
        rows(group)


def one_time(units):
    group = zarr.open_group({}, mode="w")
    group.create_array("t", data=np.array([2]), attributes={"units": units})
    return rows(group)["t"].iloc[0]


@pytest.mark.parametrize(
    ("units", "wanted"),
    [
        ("d since 1970-01-01", "1970-01-03"),
        ("Days  Since 1970-1-1 UTC", "1970-01-03"),
        ("hrs since 2000-01-01T00:00:00Z", "2000-01-01 02:00"),
        ("s since 1992-10-8 15:15:42.5 -6:00", "1992-10-08 21:15:44.5"),
        ("min after 2000-01-01 00:00 +0530", "1999-12-31 18:32"),
        ("ms since 2000-01-01 0:0:0 0:00", "2000-01-01 00:00:00.002"),
        ("weeks since 20000101T060000", "2000-01-15 06:00"),
        ("h @ 2000-01-01 12", "2000-01-01 14:00"),
    ],
)
def test_spellings_of_time_units(units, wanted):
    assert one_time(units) == pd.Timestamp(wanted)


def test_units_that_give_no_dates():
    assert one_time("days") == one_time("m from shore") == one_time("days since sowing") == 2
    for units, cause in (("months since 2000-1", "fixed length"), ("d since 2000-2-31", "no date")):
        with pytest.raises(DataError, match=cause):
            one_time(units)


def test_an_array_off_the_grid_is_named(tmp_path):
    weather().assign(soil=(("lat", "depth"), np.ones((5, 2)))).to_zarr(tmp_path / "t.zarr")
    with pytest.warns(DataWarning, match="not on its grid.*'soil'"):
        assert "soil" not in read_table(tmp_path / "t.zarr").columns


def test_times_and_durations_come_through(tmp_path):
    when = np.array(["1500-03-01", "2024-02-29T12:00", "9999-12-31", "NaT"], "M8[s]")
    took = np.array([1, 90, 86_400, "NaT"], "m8[s]")
    xr.Dataset({"when": ("row", when), "took": ("row", took)}).to_zarr(tmp_path / "t.zarr")
    found = rows(tmp_path / "t.zarr")
    np.testing.assert_array_equal(found["when"], when)
    np.testing.assert_array_equal(found["took"], took)


@pytest.mark.parametrize(
    ("calendar", "origin"), [("noleap", 2000), ("360_day", 2000), ("standard", 1)]
)
def test_other_calendars_are_refused_by_name(tmp_path, calendar, origin):
    attributes = {"units": f"days since {origin}-01-01", "calendar": calendar}
    data = xr.Dataset.from_dataframe(line()).assign(day=("index", np.arange(300), attributes))
    data.to_zarr(tmp_path / "t.zarr")
    with pytest.raises(DataError, match=f"day counts .* calendar '{calendar}'"):
        fit(tmp_path / "t.zarr")
    assert fit(tmp_path / "t.zarr", columns=["x", "y"]).n_rows_ == 300
