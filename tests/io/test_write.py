"""Outputs read back exactly, and appear whole or not at all."""

import csv
import itertools
import os
import threading
from operator import add

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr

from dask_mom import DataError, read_table
from dask_mom._engine.once import reduce_source
from dask_mom._io.open import open_source
from dask_mom._io.paths.location import Location
from dask_mom._io.writing import write
from dask_mom._io.writing.write import write_bytes, write_source

ENDINGS = ["parquet", "zarr", "csv", "parquet/"]
SIZES = [7, 0, 1, 40, 12]


def results(x):
    """A column of each type that a result may have, with nulls."""
    x = np.asarray(x, dtype=np.int64)
    return pd.DataFrame(
        {
            "id": pd.array([None if i == 3 else 2**60 + i for i in x], dtype="Int64"),
            "score": np.where(x % 5 == 1, np.nan, x / 7),
            "flag": x % 2 == 1,
            "reason": pd.Categorical([None if i % 4 == 0 else f"r{i // 9}" for i in x]),
            "../a.b": pd.array([f"é,\n{i}" for i in x], dtype="string[pyarrow]"),
        }
    )


def per_chunk(chunk):
    return results(chunk.numeric[:, 0]), len(chunk)


def uneven_input(folder, first=0):
    folder.mkdir(exist_ok=True)
    for i, (stop, size) in enumerate(zip(np.cumsum(SIZES), SIZES, strict=True)):
        pq.write_table(
            pa.table({"x": np.arange(stop - size, stop) + first}), folder / f"{i}.parquet"
        )
    return folder


def run(data, output, function=per_chunk, options=None):
    meta = results([1])[:0]
    return write_source(
        open_source(data), function, meta, output,
        reduce=reduce_source, combine=add, storage_options=options,
    )  # fmt: skip


def scores(path, options=None):
    table = read_table(path, columns=["score"], storage_options=options)
    return table.to_dask().compute(scheduler="sync")["score"].to_numpy()


def expected(first):
    return results(np.arange(60) + first)["score"].to_numpy()


@pytest.fixture
def data(tmp_path):
    return uneven_input(tmp_path / "data")


@pytest.fixture
def small_groups(monkeypatch):
    monkeypatch.setattr(write, "GROUP_ROWS", 32)


@pytest.mark.parametrize("ending", ["parquet", "zarr"])
def test_uneven_chunks_read_back_exactly(data, tmp_path, ending, small_groups):
    assert run(data, tmp_path / f"new/out.{ending}") == 60
    found = read_table(tmp_path / f"new/out.{ending}").to_dask().compute()
    wanted = results(range(60)).astype({"flag": "boolean", "reason": "string[pyarrow]"})
    pd.testing.assert_frame_equal(found, wanted)
    assert os.listdir(tmp_path / "new") == [f"out.{ending}"]


@pytest.mark.parametrize("ending", ["parquet", "csv", "csv.gz", "tsv"])
def test_pandas_reads_the_files(data, tmp_path, ending, small_groups):
    run(data, path := tmp_path / f"out.{ending}")
    sep = "\t" if ending == "tsv" else ","
    found = (
        pd.read_parquet(path)
        if ending == "parquet"
        else pd.read_csv(path, sep=sep, dtype={"id": "Int64"})
    )
    for name in ("id", "score", "flag"):
        pd.testing.assert_series_equal(found[name], results(range(60))[name])


def test_zarr_and_xarray_read_the_group(data, tmp_path, small_groups):
    for first in (0, 100, 200):
        run(uneven_input(data, first), path := tmp_path / "out.zarr")
        np.testing.assert_array_equal(xr.open_zarr(path)["score"], expected(first))
        np.testing.assert_array_equal(zarr.open_array(path / "score")[:], expected(first))
        assert len([file for file in (path / "score").rglob("*") if file.is_file()]) == 3


@pytest.mark.parametrize("ending", ENDINGS)
def test_no_rows_give_an_empty_table(data, tmp_path, ending):
    run(data, f"{tmp_path}/out.{ending}", lambda chunk: (results([]), 0))
    frame = read_table(tmp_path / f"out.{ending}").to_dask().compute()
    assert frame.shape == (0, 5)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_failure_leaves_the_earlier_output(data, tmp_path, ending, error):
    def failing(chunk):
        if len(chunk) == 12:
            raise error
        return per_chunk(chunk)

    run(data, path := f"{tmp_path}/out.{ending}")
    with pytest.raises(error):
        run(uneven_input(data, 100), path, failing)
    np.testing.assert_array_equal(scores(path), expected(0))
    assert sorted(os.listdir(tmp_path)) == ["data", f"out.{ending}".rstrip("/")]


def test_zarr_is_whole_wherever_its_move_is_cut_off(data, tmp_path, monkeypatch):
    def two_columns(chunk):
        return pa.table({"score": chunk.numeric[:, 0], "twin": chunk.numeric[:, 0]}), 0

    def attempt(first, n_moves):
        def renames(source, target):
            if next(moves) == n_moves:
                raise KeyboardInterrupt
            real(source, target)

        moves, meta = itertools.count(), pa.table({"score": [0.0], "twin": [0.0]})[:0]
        monkeypatch.setattr(os, "renames", renames)
        source = open_source(np.full((3, 1), float(first)))
        write_source(source, two_columns, meta, path, reduce=reduce_source, combine=add)

    real, path, current = os.renames, tmp_path / "out.zarr", 1
    attempt(current, None)
    for first, n_moves in enumerate([0, 1, 2, 3, 1, 4, 2, 5, 2], start=2):
        with pytest.raises(KeyboardInterrupt):
            attempt(first, n_moves)
        before, current = current, first if n_moves > 2 else current
        group = zarr.open_group(path, mode="r")
        assert [*group["score"][:], *group["twin"][:]] == [current] * 6
        assert zarr.open_array(path / "twin", mode="r")[0] in (before, current)
    attempt(0, None)  # zeros, which zarr does not store
    assert list(scores(path)) == [0, 0, 0]


def test_leftovers_are_never_read_and_the_next_run_removes_them(data, tmp_path, monkeypatch):
    run(data, path := tmp_path / "out/scores.parquet")
    with monkeypatch.context() as killed:
        killed.setattr("shutil.rmtree", None)
        killed.setattr(os, "replace", None)
        with pytest.raises(OSError, match="Cannot write"):
            run(uneven_input(data, 100), path)
    assert len(os.listdir(path.parent)) == 2
    np.testing.assert_array_equal(scores(path.parent), expected(0))
    assert len(pd.read_parquet(path.parent)) == 60
    run(data, path)
    assert os.listdir(path.parent) == [path.name]
    np.testing.assert_array_equal(scores(path), expected(100))


@pytest.mark.parametrize(
    ("given", "output", "cause"),
    [
        ("data", "data/0.parquet", "would replace the input"),
        ("data", "link/../link/0.parquet", "would replace the input"),
        ("data", "data/new.csv", "next run would read it"),
        ("data/*.parquet", "data/new.parquet", "next run would read it"),
        ("data", "other.parquet", "did not write"),
        ("data", "other.zarr", "did not write"),
        ("data", "out.txt", "must end in"),
    ],
)
def test_an_output_destroys_nothing(data, tmp_path, given, output, cause):
    (tmp_path / "link").symlink_to(data)
    uneven_input(tmp_path / "other.parquet")
    zarr.create_group(tmp_path / "other.zarr")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(DataError, match=cause):
        run(tmp_path / given, tmp_path / output)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_small_file_keeps_its_link_and_its_mode(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_bytes(tmp_path / "link", b"new")
    assert (tmp_path / "real").read_bytes() == b"new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(DataError, match="not an ordinary file"):
        write_bytes(tmp_path / "pipe", b"new")


def test_text_in_a_csv_starts_no_formula(tmp_path):
    texts = ["=1+1", "+a", "-2+3", "@SUM(A1)", " =1", "\t1", "-1", "a=b"]
    frame = pd.DataFrame({"=name": texts, "level": pd.Categorical(texts), "x": -1.5})
    run_with = {"reduce": reduce_source, "combine": add}
    source = open_source(np.ones((8, 1)))
    write_source(source, lambda _: (frame, 0), frame[:0], tmp_path / "out.csv", **run_with)
    with open(tmp_path / "out.csv", newline="") as file:
        header, *rows = csv.reader(file)
    safe = [f"'{text}" for text in texts[:6]] + texts[6:]
    assert header == ["'=name", "level", "x"]
    assert rows == [[text, text, "-1.5"] for text in safe]


@pytest.mark.parametrize("ending", ENDINGS)
def test_object_storage(data, s3, ending):
    path = f"{s3.url}/run[1]/out.{ending}"
    for first in (0, 100):
        run(uneven_input(data, first), path, options=s3.options)
    np.testing.assert_array_equal(scores(path, s3.options), expected(100))
    assert all(key.startswith("run[1]/out.") for key in s3.objects())


def test_a_failed_upload_leaves_the_earlier_object(data, s3, monkeypatch, small_groups):
    def cut_short(*arguments, **options):
        yield next(real(*arguments, **options))
        raise KeyboardInterrupt

    run(data, path := f"{s3.url}/out.parquet", options=s3.options)
    real = write._groups
    monkeypatch.setattr(write, "_groups", cut_short)
    with pytest.raises(KeyboardInterrupt):
        run(uneven_input(data, 100), path, options=s3.options)
    np.testing.assert_array_equal(scores(path, s3.options), expected(0))
    assert s3.objects() == ["out.parquet"]


@pytest.mark.parametrize("where", ["local", "s3"])
def test_a_folder_is_whole_or_unreadable_wherever_its_run_dies(data, tmp_path, where, request):
    """The folder is looked at before every step that changes the storage, as a kill leaves it."""
    s3 = request.getfixturevalue("s3") if where == "s3" else None
    path, options = (f"{s3.url}/dt=1/", s3.options) if s3 else (f"{tmp_path}/lake/dt=1/", None)
    fs, seen = fsspec.url_to_fs(path, use_listings_cache=False, **options or {})[0], []
    for name in ("1.parquet", "3.parquet", "4.parquet"):
        (data / name).unlink()
    run(data, path, options=options)
    for name, x in (("0.parquet", 100), ("2.parquet", 102)):
        pq.write_table(pa.table({"x": [x]}), data / name)

    def looking(step):
        def look(*arguments, **more):
            with lock:
                try:
                    seen.append(len(pq.read_table(path.removeprefix("s3://"), filesystem=fs)))
                except (FileNotFoundError, pa.ArrowInvalid):
                    seen.append(None)
                return step(*arguments, **more)

        return look

    lock = threading.RLock()
    with pytest.MonkeyPatch.context() as patch:
        own = Location.of(path, options).fs
        for name in ("cp_file", "rm_file", "pipe_file") if s3 else ("rename",):
            patch.setattr(own if s3 else os, name, looking(getattr(own if s3 else os, name)))
        run(data, path, options=options)
    seen.append(len(scores(path, options)))
    assert [n_rows for n_rows, _ in itertools.groupby(seen)] == [8, None, 2]


def test_a_failed_copy_on_object_storage_leaves_the_earlier_folder(data, s3, monkeypatch):
    run(data, path := f"{s3.url}/out/", options=s3.options)
    before, fs, copies = s3.objects(), Location.of(path, s3.options).fs, itertools.count()
    copy = fs.cp_file
    monkeypatch.setattr(fs, "cp_file", lambda *paths: copy(*paths) if next(copies) else 1 / 0)
    with pytest.raises(OSError, match="Cannot write"):
        run(uneven_input(data, 100), path, options=s3.options)
    assert s3.objects() == before


def test_the_leftovers_of_a_partition_are_no_part_of_its_table(data, tmp_path, monkeypatch):
    run(data, f"{tmp_path}/lake/dt=1/")
    monkeypatch.setattr("shutil.rmtree", None)
    run(data, f"{tmp_path}/lake/dt=1/")
    assert len(os.listdir(tmp_path / "lake")) == 2
    assert len(scores(tmp_path / "lake")) == 60


def test_workers_write_the_pieces(data, tmp_path, client):
    def count(chunk):
        return pa.table({"score": chunk.numeric[:, 0]}), len(chunk)

    meta, path = pa.table({"score": [0.0]})[:0], tmp_path / "out.parquet"
    assert (
        write_source(open_source(data), count, meta, path, reduce=reduce_source, combine=add) == 60
    )
    assert list(scores(path)) == list(range(60))
