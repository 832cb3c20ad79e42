"""The default regression fit resists bad rows, and does no harm to awkward clean ones."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import ElasticNet, HuberRegressor, LinearRegression, QuantileRegressor

from benchmarks import problems
from dask_mom import FitWarning, MOMRegressor
from tests.helpers import CountingArray, coefficients, linear_data, streaming

pytestmark = pytest.mark.filterwarnings("error::dask_mom.FitWarning")


def ratio(case, **options):
    model = MOMRegressor(**options).fit(case.X, case.y)
    return problems.error_ratio(case, model, LinearRegression())


def distance(model, X, y, **options):
    """From least squares on these rows, as the root mean square of the predictions."""
    plain = LinearRegression().fit(X, y, **options)
    return np.sqrt(np.mean((model.predict(X) - plain.predict(X)) ** 2))


@pytest.mark.parametrize("contiguous", [False, True])
@pytest.mark.parametrize("kind", problems.REGRESSION)
def test_bad_rows_cost_little(kind, contiguous):
    warnings.filterwarnings("ignore", "The fit set aside most of the rows where 'x0' is 9")
    cases = (
        problems.regression(kind, 0.1, n=50_000, seed=seed, contiguous=contiguous)
        for seed in range(3)
    )
    assert np.median([ratio(case) for case in cases]) < (
        3.5 if kind in ("units", "rival") else 1.15
    )


@pytest.mark.parametrize("kind", ["response", "leverage", "silent", "sentinel"])
def test_two_bad_rows_in_five_are_survived_and_warned_of(kind):
    with pytest.warns(FitWarning, match="set aside 40%"):
        assert ratio(problems.regression(kind, 0.4, n=50_000)) < 1.15


@pytest.mark.parametrize("kind", ["units", "rival"])
def test_three_rows_in_ten_that_overlap_the_good_ones(kind):
    warnings.simplefilter("ignore", FitWarning)
    assert (
        np.median([ratio(problems.regression(kind, 0.3, n=50_000, seed=seed)) for seed in range(3)])
        < 3
    )


@pytest.mark.xfail(reason="errors in most rows pass for the noise, so nothing is set aside")
def test_a_fit_that_lost_to_the_bad_rows_warns():
    case = problems.regression("response", 0.6, n=20_000, d=5)
    with pytest.warns(FitWarning, match="set aside|another model"):
        MOMRegressor().fit(case.X, case.y)


def test_too_few_passes_warn():
    X, y, _ = linear_data(200_000)
    with pytest.warns(FitWarning, match="did not converge"):
        model = MOMRegressor(loss="huber", max_iter=1, tol=1e-9).fit(X, y)
    assert not model.converged_


def test_heavy_tails_beat_least_squares():
    X, _, truth = linear_data(50_000, d=20)
    y = X @ truth[:-1] + truth[-1] + np.random.default_rng(1).standard_t(2.1, len(X))
    case = problems.Case(X, y, truth, np.zeros(len(y), bool))
    assert ratio(case) < 0.85
    assert ratio(case, estimand="bulk") < 0.6


@pytest.mark.parametrize("kind", ["none", "leverage", "rival"])
def test_the_table_is_read_four_times_at_most(kind):
    case = problems.regression(kind, 0.1)
    counted = CountingArray(case.X, 25_000)
    with streaming():
        model = MOMRegressor().fit(counted.array, case.y)
    assert 2 <= counted.passes == model.n_passes_ <= 4


@pytest.mark.parametrize("sentinels", [0.0, 0.02])
@pytest.mark.parametrize("design", problems.DESIGNS)
def test_awkward_columns_do_no_harm(design, sentinels):
    cases = (problems.ordinary(design, sentinels, n=50_000, seed=seed) for seed in range(3))
    assert np.median([ratio(case) for case in cases]) < 1.3


def test_a_hundred_skewed_columns_leave_rows_to_fit():
    assert ratio(problems.ordinary("lognormal", n=50_000, d=100)) < 1.3


@pytest.mark.parametrize("as_text", [True, False])
@pytest.mark.parametrize("factor", [10, 50])
def test_a_noisy_group_keeps_its_effect(factor, as_text):
    rng = np.random.default_rng(0)
    x, noisy = rng.normal(size=60_000), rng.random(60_000) < 0.1
    y = 2 * x + 20 * noisy + rng.normal(size=len(x)) * np.where(noisy, factor, 1)
    frame = pd.DataFrame({"x": x, "group": np.where(noisy, "b", "a") if as_text else noisy})
    model = MOMRegressor().fit(frame, y)
    assert model.coef_[1] == pytest.approx(20, abs=3 * factor / np.sqrt(noisy.sum()))
    assert model.n_set_aside_ < 50


def test_rare_levels_get_their_effects():
    rng = np.random.default_rng(0)
    effects = np.array([0.0, 150.0, -80.0, 40.0])
    level = rng.permutation(np.repeat([0, 1, 2, 3], [300_000, 10, 25, 60]))
    frame = pd.DataFrame({"x": rng.normal(size=len(level)), "level": np.array([*"abcd"])[level]})
    y = frame.x + effects[level] + rng.normal(size=len(level))
    y[rng.random(len(y)) < 0.03] = -9999
    assert MOMRegressor().fit(frame, y).coef_[1:] == pytest.approx(effects[1:], abs=1.2)


@pytest.mark.parametrize("n", [3000, 80_000])
def test_a_rating_is_fitted_as_least_squares_would(n):
    X, y, _ = linear_data(n)
    rating = np.clip(np.round(y / 2 + 2), 1, 5)
    model = MOMRegressor().fit(X, rating)
    assert model.estimand_ == "mean"
    assert distance(model, X, rating) < 0.02


@pytest.mark.parametrize("zeros", [0.7, 0.93])
def test_claims_that_are_mostly_zero_keep_their_mean(zeros):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80_000, 3))
    y = (rng.random(len(X)) > zeros) * rng.lognormal(7 + 0.3 * X[:, 0])
    spoiled = np.where(rng.random(len(y)) < 0.01, 1e9, y)
    model = MOMRegressor().fit(X, spoiled)
    assert model.estimand_ == "mean"
    assert distance(model, X, y) < 0.05 * y.mean()


def test_skewed_prices_have_two_estimands():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 2))
    y = rng.lognormal(7 + 0.2 * X[:, 0])
    spoiled = y * np.where(rng.random(len(y)) < 0.01, 10_000, 1)
    mean, bulk = (MOMRegressor(estimand=name).fit(X, spoiled) for name in ("auto", "bulk"))
    assert (mean.estimand_, bulk.estimand_) == ("mean", "bulk")
    assert mean.predict(X).mean() == pytest.approx(y.mean(), rel=0.03)
    assert bulk.predict(X).mean() < 0.8 * y.mean()


@pytest.mark.parametrize("n", [20, 40, 75])
def test_a_small_table_gives_one_answer_for_every_seed(n):
    X, y, _ = linear_data(n, d=2)
    X[: n // 5] += 6
    y[: n // 5] = 40
    models = [MOMRegressor(random_state=seed).fit(X, y) for seed in range(10)]
    assert np.ptp([coefficients(model) for model in models], axis=0).max() < 0.02
    assert distance(models[0], X[n // 5 :], y[n // 5 :]) < 0.3


@pytest.mark.parametrize("n", [500, 60_000])
def test_losses_aim_at_their_classical_fits_to_the_clean_rows(n):
    X, y, _ = linear_data(n, d=2)
    y += 0.5 * np.random.default_rng(1).exponential(size=n)
    spoiled = np.r_[X, X[:20]], np.r_[y, np.full(20, 1e4)]
    few = slice(3000)
    for loss, plain, gap in [
        ("huber", HuberRegressor(epsilon=1.6).fit(X, y), 0.03),
        ("absolute", QuantileRegressor(alpha=0).fit(X[few], y[few]), 0.08),
    ]:
        model = MOMRegressor(loss=loss).fit(*spoiled)
        assert coefficients(model) == pytest.approx(coefficients(plain), abs=gap)


@pytest.mark.parametrize("n", [2000, 60_000])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_a_penalty_is_that_of_the_elastic_net(n, l1_ratio):
    X, y, _ = linear_data(n, bad=0.05)
    plain = ElasticNet(0.4, l1_ratio=max(l1_ratio, 1e-9)).fit(X[y != 300], y[y != 300])
    model = MOMRegressor(alpha=0.4, l1_ratio=l1_ratio, standardize=False).fit(X, y)
    assert coefficients(model) == pytest.approx(coefficients(plain), abs=0.02)
    assert (model.coef_[1] == 0) == (l1_ratio > 0)


@pytest.mark.parametrize("n", [4000, 80_000])
def test_weights_scale_the_loss_but_buy_no_votes(n):
    X, y, _ = linear_data(n, bad=0.05)
    heavy, bad = X[:, 1] > 0, y == 300
    y[~bad] += 0.4 * (X[:, 0] * heavy)[~bad]
    weights = np.where(bad, 1000.0, np.where(heavy, 9.0, 1.0))
    model = MOMRegressor().fit(X, y, weights)
    assert distance(model, X[~bad], y[~bad], sample_weight=weights[~bad]) < 0.03
    assert distance(model, X[~bad], y[~bad]) > 0.1


def test_chunks_that_are_off_by_one_deviation_are_named():
    X, y, truth = linear_data(60_000)
    y[np.isin(np.arange(len(y)) // 2000, [3, 4, 17, 29])] += 1
    with warnings.catch_warnings(action="ignore"):
        model = MOMRegressor(n_blocks="chunks").fit(da.from_array(X, (2000, -1)), y)
    assert model.rejected_chunks_ == [3, 4, 17, 29]
    assert coefficients(model) == pytest.approx(truth, abs=0.02)
