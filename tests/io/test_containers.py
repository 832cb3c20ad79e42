"""Every container gives the same fit, with its rows paired correctly."""

import tracemalloc
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse

from dask_mom import DataError, MOMClassifier, MOMLasso, MOMRegressor, read_table
from tests.helpers import coefficients, linear_data, logistic_data

X, Y, _ = linear_data(40_000, bad=0.03)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(y=Y)
CLOSE = 0.3 / np.sqrt(len(Y))  # of a standard error


@pytest.fixture(scope="module")
def expected():
    return coefficients(MOMRegressor().fit(X, Y))


def unknown_sizes():
    values = dd.from_pandas(FRAME, npartitions=5).to_dask_array()
    return values[:, :4], values[:, 4]


def with_tiny_partitions():
    edges = [0, 0, 1, 20_000, 20_000, 39_999, 40_000]
    parts = [dask.delayed(FRAME[a:b]) for a, b in pairwise(edges)]
    return dd.from_delayed(parts, meta=FRAME[:0]), "y"


CONTAINERS = {
    "Fortran order": lambda: (np.asfortranarray(X), Y),
    "float32": lambda: (X.astype("f4"), Y),
    "pandas": lambda: (FRAME, "y"),
    "pandas and a series": lambda: (FRAME[list("abcd")], FRAME.y),
    "Dask array": lambda: (da.from_array(X, (7000, 4)), da.from_array(Y, 7000)),
    "chunked along columns": lambda: (da.from_array(X, (9000, 1)), Y),
    "chunked differently": lambda: (da.from_array(X, (7000, 4)), da.from_array(Y, 3001)),
    "unknown sizes": unknown_sizes,
    "Dask frame": lambda: (dd.from_pandas(FRAME, npartitions=7), "y"),
    "Dask frame and an array": lambda: (
        dd.from_pandas(FRAME.iloc[:, :4], 7),
        da.from_array(Y, 9000),
    ),
    "empty and one-row partitions": with_tiny_partitions,
    "zarr": lambda: (zarr.array(X, chunks=(6000, 3)), zarr.array(Y, chunks=25_000)),
    "sorted by the target": lambda: (dd.from_pandas(FRAME.sort_values("y"), 8, sort=False), "y"),
    "sparse": lambda: (sparse.csr_array(X), Y),
    "sparse chunks": lambda: (da.from_array(X, (9000, 4)).map_blocks(sparse.csr_matrix), Y),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_fit_is_the_same(container, expected):
    model = MOMRegressor().fit(*CONTAINERS[container]())
    assert model.n_rows_ == len(Y)
    assert coefficients(model) == pytest.approx(expected, abs=CLOSE)


def test_columns_of_one_filtered_parquet_frame_stay_paired(tmp_path):
    table = FRAME.assign(w=1 + np.arange(len(Y)) % 3, text="x" * 200)
    dd.from_pandas(table, npartitions=16).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    lazy, table = lazy[lazy.b > -1], table[table.b > -1]
    found = MOMRegressor().fit(lazy[list("abcd")], lazy.y, lazy.w)
    wanted = MOMRegressor().fit(table[list("abcd")], table.y, table.w)
    assert coefficients(found) == pytest.approx(coefficients(wanted), abs=2 * CLOSE)


@pytest.mark.parametrize(
    "features",
    [X, da.from_array(X, (7000, 4)), dd.from_pandas(FRAME, npartitions=3), zarr.array(X)],
)
def test_unequal_lengths_are_refused_with_both(features):
    with pytest.raises(DataError, match=r"40,?000.*39,?990|39,?990.*40,?000"):
        MOMRegressor().fit(features, Y[:-10])


def test_tiny_partitions_have_no_vote_in_a_median():
    table = FRAME[FRAME.y != 300][:6000]
    wrong = table[:1].assign(y=1e6)
    parts = [table[:2000], table[2000:4000], table[4000:], *[wrong] * 4, *[table[:0]] * 4]
    lazy = dd.from_delayed([dask.delayed(part) for part in parts], meta=table[:0])
    model = MOMRegressor(n_blocks="chunks", refine=False).fit(lazy, "y")
    assert model.intercept_ == pytest.approx(5, abs=0.2)


@pytest.mark.parametrize("empty", [FRAME[:0], dd.from_pandas(FRAME, 3).query("a > 99")])
def test_no_rows_is_a_plain_error(empty):
    with pytest.raises(DataError, match="no rows"):
        MOMRegressor().fit(empty, "y")


def test_a_class_seen_only_in_the_last_chunk():
    features, labels, _ = logistic_data(40_000)
    labels[(features[:, 0] > 1) & (np.arange(40_000) % 4 == 0)] = 2
    order = np.argsort(labels, kind="stable")
    found = MOMClassifier().fit(da.from_array(features[order], (5000, 4)), labels[order])
    wanted = MOMClassifier().fit(features, labels)
    assert found.classes_.tolist() == [0, 1, 2]
    assert np.abs(found.predict_proba(features) - wanted.predict_proba(features)).mean() < 0.002


def peak_bytes(work):
    work()  # compiles
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_sparse_matrix_is_never_made_dense():
    rng = np.random.default_rng(0)
    matrix = sparse.random_array((20_000, 10_000), density=0.001, format="csr", rng=rng)
    target = matrix[:, :5].sum(axis=1) * 20 + rng.normal(size=20_000)
    model, peak = peak_bytes(lambda: MOMLasso(alpha=0.001).fit(matrix, target))
    assert peak < 0.1 * 8 * 20_000 * 10_000
    assert set(np.argsort(-model.coef_)[:5]) == set(range(5))


def test_a_wide_table_needs_no_square_matrix():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(200, 20_000))
    target = 5 * wide[:, :3].sum(axis=1) + rng.normal(size=200)
    model, peak = peak_bytes(lambda: MOMLasso(alpha=0.3).fit(wide, target))
    assert peak < 0.1 * 8 * 20_000**2
    assert model.coef_[:3] == pytest.approx(5, abs=0.7)


@pytest.mark.parametrize("options", [{}, {"solver": "gd", "max_iter": 5}])
def test_threads_and_a_cluster_give_the_same_bits(client, tmp_path, options):
    FRAME.to_parquet(tmp_path / "t.parquet", row_group_size=3000)
    for table in (read_table(tmp_path / "t.parquet"), dd.from_pandas(FRAME, npartitions=9)):
        on_cluster = MOMRegressor(**options).fit(table, "y")
        with dask.config.set(scheduler="threads"):
            on_threads = MOMRegressor(**options).fit(table, "y")
        np.testing.assert_array_equal(coefficients(on_cluster), coefficients(on_threads))
