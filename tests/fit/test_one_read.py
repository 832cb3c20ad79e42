"""A large stored table is fitted in one read, and gives the model that passes over it give."""

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client

from dask_mom import DataError, MOMClassifier, MOMRegressor, read_table
from dask_mom._compose import pilot
from dask_mom._io.parquet.row_groups import RowGroup
from dask_mom._mom import excerpt
from tests.helpers import coefficients, local_cluster

N_FILES, FILE_ROWS = 64, 5000
PILOT_FILES = [0, 10, 21, 32, 42, 52, 63]
FEATURES = ["a", "b", "day", "site"]


@pytest.fixture(autouse=True)
def every_table_is_large(monkeypatch):
    monkeypatch.setattr(pilot, "MIN_VALUES", 1)


@pytest.fixture
def frame():
    """Sorted by day, with a skewed column, a site that opens late and 3% sentinels."""
    rng, n = np.random.default_rng(0), N_FILES * FILE_ROWS
    rows = pd.DataFrame({"a": rng.normal(size=n), "b": rng.lognormal(0, 0.5, n)})
    rows["day"], rows["file"] = 1.7e9 + np.arange(n) // 900 * 86400, np.arange(n) // FILE_ROWS
    rows["site"] = np.where(rows.file.between(54, 58), "late", rng.choice([*"xyz"], n))
    rows["w"], rows["o"] = rng.uniform(1, 5, n), rng.normal(0, 0.2, n)
    eta = 0.4 * rows.a - 0.3 * rows.b + 0.3 * (rows.site == "y") + 0.2 * (rows.site == "late")
    eta += 0.5 * np.sin(rows.file / 20) + rows.o
    rows["squared"] = eta + 0.1 * rows.a**2 + rng.normal(size=n)
    rows["poisson"], rows["gamma"] = 1.0 * rng.poisson(np.exp(eta)), rng.gamma(3, np.exp(eta))
    rows["logistic"] = np.where(eta > rng.logistic(size=n), "yes", "no")
    rows.loc[rng.random(n) < 0.03, "a"] = -9999
    return rows


def stored(rows, folder):
    for number, part in rows.groupby("file"):
        part.to_parquet(folder / f"{number:02}.parquet", index=False)
    return read_table(folder)


def fit(table, loss="squared", weights=None, **parameters):
    model = (MOMClassifier if loss == "logistic" else MOMRegressor)(loss=loss, **parameters)
    return model.fit(table, loss, weights, features=FEATURES, offset="o")


def assert_as_by_passes(model, table, monkeypatch, *arguments, **parameters):
    monkeypatch.setattr(pilot, "MIN_VALUES", 2**60)
    exact = fit(table, *arguments, tol=1e-3, **parameters)
    plain = fit(table, *arguments, **parameters | {"alpha": 0.0}) if exact.alpha_ else exact
    errors = plain.summary().table.std_err
    assert model.n_set_aside_ == exact.n_set_aside_ > 0
    assert (abs(model.summary().table.coef - exact.summary().table.coef) < 0.1 * errors).all()


@pytest.mark.parametrize(
    ("loss", "weights", "parameters"),
    [
        ("squared", None, {}),
        ("squared", "w", {"alpha": 0.01, "l1_ratio": 0.5}),
        ("poisson", "w", {}),
        ("gamma", None, {}),
        ("logistic", None, {}),
    ],
)
def test_a_sorted_and_grouped_table_is_read_once(
    frame, tmp_path, monkeypatch, loss, weights, parameters
):
    table, reads, batches = stored(frame, tmp_path), [], RowGroup.batches
    monkeypatch.setattr(RowGroup, "batches", lambda self: reads.append(1) or batches(self))
    model = fit(table, loss, weights, **parameters)
    assert len(reads) == N_FILES + len(PILOT_FILES)
    assert 1.1 < model.n_passes_ < 2
    assert_as_by_passes(model, table, monkeypatch, loss, weights, **parameters)


def test_broken_files_that_mislead_the_pilot_cost_a_read_and_no_accuracy(
    frame, tmp_path, monkeypatch
):
    frame.loc[frame.file.isin(PILOT_FILES[:5]), "squared"] += 1000
    model = fit(table := stored(frame, tmp_path))
    assert model.n_passes_ > 3
    assert model.n_set_aside_ >= 5 * FILE_ROWS
    assert_as_by_passes(model, table, monkeypatch)


def test_a_level_that_the_pilot_saw_only_broken_stays_right(frame, tmp_path, monkeypatch):
    """Its four broken rows are unlikely to be in the table's sample."""
    broken = frame.index[(frame.file == PILOT_FILES[3]) & (frame.a > -9)][:4]
    frame.loc[broken, ["site", "squared"]] = "late", 500.0
    model = fit(table := stored(frame, tmp_path))
    assert_as_by_passes(model, table, monkeypatch)


def test_a_pilot_far_from_a_curved_loss_s_minimum_is_not_trusted(frame, tmp_path, monkeypatch):
    rng, own = np.random.default_rng(1), frame.file.isin(PILOT_FILES)
    frame.loc[own, "poisson"] = 1.0 * rng.poisson(np.exp(-0.6 * frame.a[own].clip(-5)))
    model = fit(table := stored(frame, tmp_path), "poisson")
    assert model.n_passes_ > 3
    assert_as_by_passes(model, table, monkeypatch, "poisson")


def test_a_class_that_the_pilot_missed_is_fitted(frame, tmp_path):
    frame.loc[(frame.file == 5) & (frame.b > 1), "logistic"] = "maybe"
    model = MOMClassifier().fit(stored(frame, tmp_path), "logistic", features=["a", "b"])
    assert list(model.classes_) == ["maybe", "no", "yes"]
    assert model.converged_


def test_gaps_are_counted_over_the_whole_table(frame, tmp_path, monkeypatch):
    frame.loc[::100, "b"] = np.nan
    with pytest.raises(DataError, match="3,200"):
        fit(table := stored(frame, tmp_path))
    model = fit(table, missing="drop")
    assert (model.n_dropped_, model.n_passes_ < 2) == (3200, True)
    assert_as_by_passes(model, table, monkeypatch, missing="drop")


@pytest.mark.timeout(120)
def test_neither_the_cluster_nor_its_budgets_change_the_result(frame, tmp_path):
    expected = coefficients(fit(table := stored(frame, tmp_path)))
    with dask.config.set({"mom.memory-budget": 0, "mom.disk-budget": 0}):
        np.testing.assert_array_equal(coefficients(fit(table)), expected)
    with local_cluster() as cluster, Client(cluster), dask.config.set({"mom.memory-budget": 0}):
        np.testing.assert_array_equal(coefficients(fit(table)), expected)


@pytest.mark.parametrize("shuffle", ["within", "global"])
def test_rounds_draw_their_blocks_in_the_scan_and_keep_nothing_else(
    frame, tmp_path, monkeypatch, shuffle
):
    monkeypatch.setattr(excerpt, "_MAX_ROWS", 2**15)
    table, options = stored(frame, tmp_path), {"refine": False, "shuffle": shuffle, "max_iter": 40}
    with dask.config.set({"mom.memory-budget": "4MB", "mom.disk-budget": 0}):
        drawn = fit(table, **options)
    monkeypatch.setattr(pilot, "MIN_VALUES", 2**60)
    cached = fit(table, **options)
    assert drawn.n_passes_ < 1.2 < 1.9 < cached.n_passes_
    np.testing.assert_allclose(coefficients(drawn), coefficients(cached), rtol=1e-9)


def test_rounds_that_need_more_than_the_drawn_blocks_read_again(frame, tmp_path, monkeypatch):
    table = stored(frame.assign(a=frame.a.clip(-3), b=np.log(frame.b), squared=frame.o), tmp_path)
    drawn = MOMRegressor(refine=False, max_iter=3).fit(table, "squared", features=["a", "b"])
    monkeypatch.setattr(pilot, "MIN_VALUES", 2**60)
    cached = MOMRegressor(refine=False, max_iter=3).fit(table, "squared", features=["a", "b"])
    assert drawn.n_passes_ > cached.n_passes_
    np.testing.assert_allclose(coefficients(drawn), coefficients(cached), rtol=1e-9)
