"""Rounds that share a read: still a median block's step, at a cost that the table does not set."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression

from dask_mom import FitWarning, MOMClassifier, MOMLasso, MOMRegressor
from dask_mom._blocks import poll_blocks
from dask_mom._families import Squared
from dask_mom._mom.block import Block
from dask_mom._mom.excerpt import read_excerpt
from dask_mom._mom.median import find_median
from dask_mom._mom.settings import LARGE_TABLE, POLLED, RoundSettings
from tests.helpers import (
    CountingArray,
    coefficients,
    linear_data,
    logistic_data,
    make_problem,
    streaming,
)
from tests.mom.published import lower_median

pytestmark = pytest.mark.filterwarnings("error::dask_mom.FitWarning")
N = LARGE_TABLE
BAND = {"band": 0.5, "objective": "min"}


def error(model, truth):
    return np.linalg.norm(coefficients(model) - truth)


def in_chunks(X, n_chunks=10):
    return da.from_array(X, (len(X) // n_chunks, -1))


def test_a_poll_covers_the_blocks_evenly_and_keeps_no_period():
    polled = poll_blocks(100 * POLLED, POLLED, 1)
    assert (polled // 100 == np.arange(POLLED)).all()
    assert 0.35 < np.mean(polled % 2) < 0.65


@pytest.mark.parametrize("minmax", [False, True])
def test_a_step_is_the_gradient_of_the_median_block_of_the_tables_own_rows(minmax):
    X, y, _ = linear_data(N)
    theta, rival = np.random.default_rng(0).normal(size=(2, 5))
    with make_problem(in_chunks(X), y) as problem:
        poll = read_excerpt(problem, RoundSettings()).poll(20, key=7)
        median = find_median(poll, Squared(), theta, rival if minmax else None, 0.0)
        gradient = Block(poll, median.choice, Squared()).gradient(theta)
        schema = problem.data.schema
    A = np.column_stack([(X - schema.centre) / schema.spread, np.ones(N)])
    blocks = np.argsort(y)[np.searchsorted(np.sort(y), poll.data.rows.target)].reshape(POLLED, 20)
    assert len(np.unique(blocks)) == blocks.size
    assert (np.ptp(blocks // (N // 10), axis=1) == 0).all()  # each lies in one chunk
    scores = ((A @ theta - y) ** 2 - minmax * (A @ rival - y) ** 2)[blocks].mean(axis=1)
    rows = blocks[lower_median(scores)]
    assert gradient == pytest.approx(A[rows].T @ (A[rows] @ theta - y[rows]) / 20)
    located = poll.locate(median.choice)
    assert (located.holders * (N // 10) + located.places == rows).all()


@pytest.mark.parametrize(
    ("model", "data", "limit"),
    [
        (MOMRegressor(solver="gd"), linear_data, 0.1),
        (MOMRegressor(solver="admm", shuffle="global"), linear_data, 0.1),
        (MOMLasso(alpha=0.01), linear_data, 0.1),
        (MOMClassifier(), logistic_data, 0.3),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_all_rounds_share_one_read(model, data, limit):
    X, y, truth = data(N, bad=0.01)
    source = CountingArray(X, N // 10)
    with streaming():
        model.set_params(refine=False).fit(source.array, y)
    assert model.n_passes_ == source.passes == 2
    assert model.n_iter_ > 50
    assert error(model, truth) < limit


def test_passes_are_the_share_of_the_chunks_that_were_read():
    X, y, truth = linear_data(6 * N, d=2, bad=0.01)
    source = CountingArray(X, 1000)
    with streaming():
        model = MOMRegressor(refine=False).fit(source.array, y)
    assert model.n_passes_ == pytest.approx(source.reads.total() / 600, abs=0.006)
    assert model.n_passes_ < 1.5
    assert error(model, truth) < 0.1


def test_without_subsampling_every_round_ranks_every_block():
    X, y, _ = linear_data(N, bad=0.01)
    model = MOMRegressor(refine=False, subsample=False, n_blocks=4000, max_iter=5)
    with pytest.warns(FitWarning, match="did not converge"):
        model.fit(in_chunks(X), y)
    assert model.n_passes_ == pytest.approx(1 + 2 * 5 * (1 + 2 / 10))


@pytest.mark.parametrize(("objective", "passes"), [("min", 12), ("minmax", 60)])
def test_a_band_comes_near_least_squares_on_the_clean_rows(objective, passes):
    X, y, truth = linear_data(N, d=20, bad=0.01)
    model = MOMRegressor(band=0.5, objective=objective, refine=False).fit(X, y)
    assert model.n_passes_ <= passes
    assert error(model, truth) < 1.5 * error(
        LinearRegression().fit(X[y != 300], y[y != 300]), truth
    )


def test_a_third_of_the_files_may_be_wholly_bad():
    X, y, truth = linear_data(N)
    y[np.arange(N) // (N // 50) % 3 == 1] += 500
    model = MOMRegressor(n_blocks=2000, refine=False).fit(in_chunks(X, 50), y)
    assert model.n_passes_ == 2
    assert error(model, truth) < 0.1


@pytest.mark.parametrize("options", [{"shuffle": "global"}, BAND], ids=str)
def test_files_that_are_sorted_and_hold_one_level_each(options):
    X, y, truth = linear_data(N, bad=0.01)
    order = np.argsort(X[:, 0] - 12 * (y == 300))
    level = np.arange(N) * 4 // N
    frame = pd.DataFrame(X[order]).add_prefix("x")
    frame = frame.assign(site=np.array(list("abcd"))[level], y=y[order] + level)
    model = MOMRegressor(refine=False, **options).fit(dd.from_pandas(frame, npartitions=8), "y")
    assert error(model, np.r_[truth[:-1], 1:4, truth[-1]]) < 0.3


def test_an_excerpt_keeps_sparse_rows_with_their_weights_and_offsets():
    X, y, truth = linear_data(N, bad=0.01)
    offset, light = np.random.default_rng(1).normal(0, 3, N), np.arange(N) % 4 == 0
    model = MOMRegressor(n_blocks=5000, refine=False)
    model.fit(sparse.csr_array(X), y + offset + 2 * light, 1 - 0.999 * light, offset=offset)
    assert model.n_passes_ == 2
    assert error(model, truth) < 0.1


def test_a_cluster_gives_the_same_bits_as_threads(client):
    X, y, _ = linear_data(N, bad=0.01)
    model = MOMRegressor(refine=False, objective="min")
    there = coefficients(model.fit(in_chunks(X), y))
    with dask.config.set(scheduler="threads"):
        assert (coefficients(model.fit(in_chunks(X), y)) == there).all()


@pytest.mark.filterwarnings("ignore:An average row")
def test_counts_along_the_fit_find_its_rows_in_the_table():
    X, y, _ = linear_data(N, bad=0.01)
    model = MOMRegressor(n_blocks=5000, objective="min", refine=False).fit(X, y)
    counts = np.asarray(model.selection_counts(X, y, along_fit=True))
    assert counts.sum() == 20 * model.n_iter_
    assert not counts[y == 300].any()
