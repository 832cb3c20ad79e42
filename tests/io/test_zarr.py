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
        read_table(path).to_dask()
    with pytest.raises(DataError, match="absent: 1 of 3"):
        fit(path, absent_chunks="raise")
    with warnings.catch_warnings(action="error", category=DataWarning):
        assert (rows(path, absent_chunks="fill")["x"] == 0).sum() == 100


@pytest.mark.parametrize("policy", ["warn", "fill"])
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
