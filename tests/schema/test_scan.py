from functools import reduce

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dask_mom import DataError
from dask_mom._engine.scanned import scanned
from dask_mom._io.open import open_source
from dask_mom._schema.chunk import Chunk, Coded, Layout
from dask_mom._schema.draw import MAX_ROWS, Sampling
from dask_mom._schema.limits import MAX_CLASSES, MAX_LEVELS
from dask_mom._schema.survey import Surveyor

N = 300_000


def scan(X, y, *, classes=False, weights=None, **options):
    with scanned(open_source(X, y, weights, classes=classes), **options) as table:
        return table


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(50, 4, N), "flag": 0.0, "y": np.arange(N, dtype=float)})
    frame["town"] = pd.Categorical.from_codes((rng.random(N) < 0.7).astype(int), ["a", "b", "rare"])
    frame.loc[N - 10 :, "town"] = "rare"
    frame.loc[100:111, "flag"] = 1.0
    return frame


def test_the_sample_is_bounded_uniform_and_holds_the_rare_rows(frame):
    table = scan(dd.from_pandas(frame, npartitions=7), "y")
    sample, schema = table.sample, table.schema
    assert abs(len(sample.rows) - MAX_ROWS) < 1000
    np.testing.assert_array_equal(sample.rows.target, sample.positions)
    assert abs(sample.uniform(2000).target.mean() / N - 0.5) < 0.03
    assert schema.levels == (("b", "a", "rare"),)
    estimate = sample.rows.dense().T @ sample.expansion
    np.testing.assert_allclose(estimate[1:], [12, (frame.town == "a").sum(), 10, N], rtol=0.03)
    np.testing.assert_allclose([schema.centre[0], schema.spread[0]], [50, 4], rtol=0.06)
    assert schema.indicator.tolist() == [False, True]


def test_a_task_s_earlier_counts_thin_its_draws_and_leave_the_sample_as_it_is():
    rng, layout = np.random.default_rng(0), Layout(("x", "zip"), coded=("zip",))
    labels = tuple(map(str, range(500)))
    chunks = [
        Chunk(rng.normal(size=(30_000, 1)), (Coded(rng.integers(500, size=30_000), labels),))
        for _ in range(9)
    ]
    surveyor = Surveyor(layout, Sampling(np.zeros(1), 10**6), seed=0)
    before = reduce(surveyor.combine, (surveyor.measure(chunks[i], (i, 0)) for i in range(8)))
    blind, told = (surveyor.visit(chunks[8], (8, 0), known)[1] for known in ([], [before]))
    assert len(told.drawn[0]) < len(blind.drawn[0]) / 5
    whole = (surveyor.combine(before, last) for last in (blind, told))
    samples = (surveyor.sampling.thin(each.drawn, each.tally).keys for each in whole)
    np.testing.assert_array_equal(*samples)


def test_a_rare_class_in_the_last_chunk_is_sampled_whole(frame):
    y = np.arange(N) >= N - 40
    table = scan(da.from_array(frame[["x"]].to_numpy(), 50_000), y, classes=True)
    assert table.schema.classes == (False, True)
    assert table.sample.rows.target.sum() == 40


def test_rare_values_beside_a_mode_other_than_zero_cost_one_more_pass(frame):
    table = scan(1 - frame[["flag"]], frame.y)
    assert (table.sample.rows.numeric == 0).sum() == 12
    assert table.n_passes == 2


def test_the_sample_stays_full_when_most_rows_are_dropped(frame):
    table = scan(frame[["x"]], frame.y.where(frame.y % 20 == 0), missing="drop")
    assert (table.n_rows, table.n_dropped) == (N // 20, N - N // 20)
    assert table.sample.complete


def test_sparse_columns_are_sampled_and_scaled_without_centring():
    X = sparse.csr_array((np.full(5, 7.0), (np.arange(5) * 999, np.ones(5, int))), shape=(N, 3))
    table = scan(X, np.arange(N) + 1.0)
    assert np.count_nonzero(table.sample.rows.densified().numeric) == 5
    assert table.schema.spread.tolist() == [1, 7, 1]


def test_missing_values_are_named_and_counted(frame):
    frame = frame.tail(1000).copy()
    frame.iloc[-2:, 0] = [np.nan, np.inf]
    frame.iloc[-1, 3] = None
    lazy = dd.from_pandas(frame, npartitions=4)
    with pytest.raises(DataError, match="2 in column 'x', 1 in column 'town'"):
        scan(lazy, "y")
    assert scan(lazy, "y", missing="drop").n_dropped == 2


def test_empty_partitions_get_no_chunk_number(frame):
    lazy = dd.from_pandas(frame.head(1000), npartitions=10)
    assert scan(lazy[(lazy.y < 101) | (lazy.y >= 900)], "y").counts.tolist() == [100, 1, 100]
    with pytest.raises(DataError, match="no rows"):
        scan(lazy[lazy.y < 0], "y")


def test_weights_get_mean_one_and_zero_weights_leave():
    X, y = np.arange(6.0)[:, None], np.array([0, 0, 0, 0, 1, 1])
    table = scan(X, y, classes=True, weights=[0, 2, 2, 4, 1, 1], class_weight="balanced")
    rows = table.sample.rows
    assert (table.n_rows, table.n_dropped) == (5, 0)
    np.testing.assert_allclose(np.bincount(rows.target.astype(int), rows.weights), [2.5, 2.5])
    with pytest.raises(DataError, match="all sample weights are zero"):
        scan(X, y, weights=np.zeros(6))


@pytest.mark.parametrize(("n", "message"), [(100, "looks like an ID"), (MAX_LEVELS + 1, "limit")])
def test_an_id_column_is_refused_by_name(n, message):
    with pytest.raises(DataError, match=f"'order'.*{message}"):
        scan(pd.DataFrame({"order": [f"o{i}" for i in range(n)]}), np.ones(n))


def test_too_many_classes_are_refused():
    with pytest.raises(DataError, match="limit for classes"):
        scan(np.ones((MAX_CLASSES + 1, 1)), np.arange(MAX_CLASSES + 1), classes=True)


def test_the_sample_is_independent_of_a_table_made_with_the_same_seed():
    column = np.random.default_rng(0).random((100_000, 1))
    with scanned(open_source(column), seed=0, keep=False) as table:
        assert table.sample.uniform().numeric.mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("budget", ["auto", 0])
def test_keep_loses_only_the_rows_with_no_target(budget):
    x = np.where(np.arange(90) % 3, np.arange(90.0), np.nan)
    frame = pd.DataFrame({"x": x, "one": x * 0 + 1, "town": ["a", None, "b"] * 30, "y": 1.0})
    frame.loc[1, "y"] = np.nan
    source = open_source(dd.from_pandas(frame, npartitions=3), "y")
    budgets = dask.config.set({"mom.memory-budget": budget, "mom.disk-budget": budget})
    with budgets, scanned(source, missing="keep") as table:
        assert table.reduce(len) == len(table.sample.rows) == table.n_rows == 89
    assert table.tally.gaps == {"x": 30, "one": 30, "town": 29}
    assert table.tally.missing == {"the target 'y'": 1}
    assert table.tally.varied.tolist() == [True, False]
    assert table.schema.centre.tolist() == [np.nanmedian(x[2:]), 1]
    assert (table.sample.raw.coded[0].codes < 0).sum() == 29
