"""Resident, cached and streamed data give one result, on threads and on a cluster."""

import errno
import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from functools import partial

import dask
import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from dask_mom import DataError
from dask_mom._engine import cache as cache_module
from dask_mom._engine.cache import Cache
from dask_mom._engine.once import reduce_source
from dask_mom._engine.scanned import scanned
from dask_mom._events import listening
from dask_mom._io.open import open_source
from dask_mom._io.source import Source
from dask_mom._schema.chunk import Chunk, Coded, Layout
from tests.helpers import CountingArray, linear_data, streaming

X, Y, _ = linear_data(6000, 3)
X[::97, 1] = np.nan
MODES = {
    "resident": {},
    "cached": {"mom.memory-budget": 0},
    "streamed": {"mom.memory-budget": 0, "mom.disk-budget": 0},
    "mixed": {"mom.memory-budget": 0, "mom.disk-budget": "40kB"},
}
READS = Counter()


def moments(rows):
    return rows.tdot(rows.target), [(rows.chunk, rows.start, len(rows))]


def read(part, pieces=2):
    READS[part] += 1
    for rows in np.split(np.arange(500 * part, 500 * (part + 1)), pieces):
        yield Chunk(X[rows], target=Y[rows], source=f"file {part}")


def from_readers(reader=read):
    return Source(Layout(("a", "b", "c")), [partial(reader, i) for i in range(12)], "table")


def from_graph():
    return open_source(da.from_array(X, (250, 3)), da.from_array(Y, 250))


def passes(source):
    with scanned(source, missing="drop") as table:
        whole, places = table.reduce(moments)
        return whole.tolist(), places, table.reduce(moments, chunks=[3, 20])[1], table.n_passes


@pytest.fixture(scope="module", params=[from_readers, from_graph])
def case(request):
    with dask.config.set(scheduler="sync"):
        return request.param, passes(request.param())


def test_a_pass_sees_every_usable_row_once():
    with scanned(from_readers(), missing="drop") as table:
        total, places = table.reduce(moments)
        schema = table.schema
    kept = ~np.isnan(X).any(axis=1)
    design = np.c_[(X[kept] - schema.centre) / schema.spread, np.ones(kept.sum())]
    np.testing.assert_allclose(total, design.T @ Y[kept])
    numbers, offsets, sizes = np.array(places).T
    assert numbers.tolist() == list(range(24))
    assert offsets.tolist() == (np.cumsum(sizes) - sizes).tolist()


@pytest.mark.parametrize("mode", MODES)
def test_threads_give_the_same_bits_in_every_mode(case, mode, tmp_path):
    make, expected = case
    with dask.config.set({**MODES[mode], "mom.cache-directory": tmp_path}):
        assert passes(make()) == expected
    assert not list(tmp_path.iterdir())


@pytest.mark.timeout(120)
@pytest.mark.parametrize("mode", MODES)
def test_a_cluster_gives_the_same_bits_in_every_mode(case, mode, client, tmp_path):
    make, expected = case
    with dask.config.set({**MODES[mode], "mom.cache-directory": tmp_path}):
        assert passes(make()) == expected
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("mode", "reads"), [("resident", 1), ("cached", 1), ("streamed", 3)])
def test_only_streaming_reads_the_source_again(mode, reads):
    READS.clear()
    with dask.config.set(MODES[mode]):
        passes(from_readers())
    assert max(READS.values()) == reads
    assert READS[0] == min(reads, 2)  # the pass over two chunks leaves this part alone


def test_a_dask_array_is_computed_once():
    counting = CountingArray(X, 250)
    passes(open_source(counting.array, Y))
    assert counting.passes == 1


def test_a_full_disk_falls_back_on_the_source(case, monkeypatch, tmp_path):
    def fill_up(chunk, path):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(cache_module, "_write", fill_up)
    with dask.config.set({**MODES["cached"], "mom.cache-directory": tmp_path}):
        assert passes(case[0]()) == case[1]
    assert not list(tmp_path.iterdir())


def test_lost_and_cut_cache_files_are_read_from_the_source(case, tmp_path):
    settings = {**MODES["cached"], "mom.cache-directory": tmp_path}
    with dask.config.set(settings), scanned(case[0](), missing="drop") as table:
        files = sorted(tmp_path.glob("*/*"))
        assert len(files) == 24
        files[0].unlink()
        os.truncate(files[1], 100)
        assert table.reduce(moments)[0].tolist() == case[1][0]


def test_the_cache_keeps_every_kind_of_column(tmp_path):
    cache = Cache("0" * 32, str(tmp_path), None)
    levels = Coded(np.array([1, 0, 1], np.int32), ("a", "b"))
    chunk = Chunk(np.asfortranarray(X[1:4], np.float32), (levels,), X[1:4, 0], Y[:3], "f", 7)
    back = cache.store(chunk).load()
    assert back.numeric.flags.f_contiguous
    assert (back.numeric.dtype, back.source, back.coded[0].labels) == (np.float32, "f", ("a", "b"))
    np.testing.assert_array_equal(back.target, X[1:4, 0])
    thin = cache.store(replace(chunk, numeric=sparse.csr_array(np.eye(3)))).load()
    np.testing.assert_array_equal(thin.numeric.toarray(), np.eye(3))
    cache.close()
    assert cache.store(chunk) is None
    assert not list(tmp_path.iterdir())


def test_the_next_fit_removes_a_killed_process_s_cache(tmp_path):
    script = (
        "import os, sys, numpy; from dask_mom._engine.cache import Cache, Chunk; "
        "Cache('1' * 32, sys.argv[1], None).store(Chunk(numpy.eye(2))); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert list(tmp_path.iterdir())
    with dask.config.set({**MODES["cached"], "mom.cache-directory": tmp_path}):
        passes(from_readers())
    assert not list(tmp_path.iterdir())


def test_an_interrupt_leaves_no_cache(tmp_path):
    def interrupt(event):
        if event.done:
            raise KeyboardInterrupt

    with (
        dask.config.set({**MODES["cached"], "mom.cache-directory": tmp_path}),
        listening(interrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        passes(from_readers())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failing_read", [1, 2])
def test_a_failed_read_is_tried_again(failing_read):
    def flaky(part):
        for piece, chunk in enumerate(read(part)):
            if (part, piece, READS[part]) == (5, 1, failing_read):
                raise ConnectionResetError
            yield chunk

    expected = passes(from_readers())
    READS.clear()
    with streaming():
        assert passes(from_readers(flaky)) == expected
    assert READS[5] == 3


def test_a_read_that_keeps_failing_raises_its_error():
    def broken(part):
        raise OSError("the disk is gone")

    with dask.config.set({"mom.read-retries": 0}), pytest.raises(OSError, match="disk is gone"):
        passes(from_readers(broken))


def test_data_that_changes_between_passes_is_refused():
    READS.clear()
    with streaming(), pytest.raises(DataError, match="changed during the fit"):
        passes(from_readers(lambda part: read(part, pieces=1 + bool(READS[part]))))


def test_blas_has_one_thread_in_a_task_and_its_own_count_afterwards():
    def threads(rows=None):
        return [max(i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas")]

    with threadpool_limits(2, "blas"):
        before = threads()
        with scanned(from_readers(), missing="drop") as table:
            assert table.reduce(threads, chunks=[0, 23]) == [1, 1]
        assert set(reduce_source(from_readers(), lambda chunk, place: threads())) == {1}
        assert threads() == before


def test_a_bad_budget_is_named():
    with (
        dask.config.set({"mom.memory-budget": "lots"}),
        pytest.raises(ValueError, match="memory-budget"),
    ):
        passes(from_readers())
