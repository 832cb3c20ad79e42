"""Median-of-Means estimates, and the bounds on their error."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dask_mom import DataError, median_of_means, median_of_means_bound, median_of_u_statistics
from tests.helpers import CountingArray

COVARIANCE = np.array([[4.0, 1.0], [1.0, 1.0]])


@pytest.fixture(scope="module")
def values():
    x = np.random.default_rng(0).multivariate_normal([3, -1], COVARIANCE, 100_000)
    x[:60] = 1e9
    return x


@pytest.mark.parametrize("n_blocks", ["auto", "lepski", 300])
def test_the_mean_resists_outliers_in_one_pass(values, n_blocks):
    counted = CountingArray(values, 9000)
    assert median_of_means(counted.array, n_blocks=n_blocks) == pytest.approx([3, -1], abs=0.1)
    assert counted.passes == 1


def test_the_ends_of_the_range_are_the_mean_and_the_median():
    x = np.random.default_rng(0).exponential(size=1001)
    assert median_of_means(x, n_blocks=1) == pytest.approx(x.mean())
    assert median_of_means(x, n_blocks=1001) == pytest.approx(np.median(x))


def test_frames_and_axes(values):
    frame = pd.DataFrame(values, columns=["a", "b"])
    found = median_of_means(dd.from_pandas(frame, npartitions=4))
    assert found.to_dict() == pytest.approx({"a": 3, "b": -1}, abs=0.1)
    assert median_of_means(values.T, axis=1) == pytest.approx(median_of_means(values))


def test_missing_values_are_refused_or_skipped():
    with pytest.raises(DataError, match=r"missing|NaN"):
        median_of_means([1.0, np.nan, 3.0])
    assert median_of_means([1.0, np.nan, 3.0], n_blocks=1, missing="drop") == 2


def test_u_statistics_resist_outliers(values, client):
    lazy = da.from_array(values, (9000, -1))
    assert median_of_u_statistics(lazy) == pytest.approx([4, 1], rel=0.06)
    assert median_of_u_statistics(lazy, "covariance") == pytest.approx(COVARIANCE, rel=0.08)
    gini = median_of_u_statistics(lazy[:, 1], lambda a, b: np.abs(a - b))
    assert gini == pytest.approx(2 / np.sqrt(np.pi), rel=0.05)


def test_a_kernel_sees_a_number_of_pairs_that_is_linear_in_the_rows(values):
    def pairs(x):
        seen = []
        median_of_u_statistics(x, lambda a, b: seen.append(len(a)) or np.abs(a - b), n_blocks=5)
        return sum(seen)

    assert pairs(values[:, 0]) < 12 * pairs(values[:10_000, 0])


@pytest.mark.parametrize("subgaussian", [False, True])
@pytest.mark.parametrize("share", [0.0, 0.01, 0.2])
def test_the_bound_covers(share, subgaussian):
    n, rng = 5000, np.random.default_rng(0)
    bound = median_of_means_bound(
        n, delta=0.05, outlier_share=share, sigma=1, subgaussian=subgaussian
    )
    assert bound.delta <= 0.05
    assert bound.n_blocks > 2 * share * n
    draws = (
        rng.normal(size=(n, 200)) if subgaussian else (rng.pareto(3, (n, 200)) - 0.5) / 0.75**0.5
    )
    draws[: int(share * n)] = 1e6
    errors = np.abs(median_of_means(draws, n_blocks=bound.n_blocks))
    assert np.mean(errors > bound.radius) <= bound.delta


def test_the_published_constants():
    bound = median_of_means_bound(10**6, delta=0.05, outlier_share=1e-9, sigma=1)
    assert bound.radius == pytest.approx(44.24 * np.sqrt((1 + np.log(20)) / 1e6), rel=1e-3)
    assert median_of_means_bound(10**6, delta=0.05, sigma=1).n_blocks == 14
    with pytest.raises(ValueError, match="too small"):
        median_of_means_bound(20, delta=1e-9, sigma=1)
