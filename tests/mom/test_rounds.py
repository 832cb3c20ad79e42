"""MOM rounds over all the data: the published algorithms, with no row leaving its worker."""

import pickle
import warnings

import dask.array as da
import numpy as np
import pytest
from sklearn import linear_model
from sklearn.svm import SVC

from dask_mom import FitWarning, MOMClassifier, MOMLasso, MOMRegressor
from dask_mom._engine.cluster import Cluster
from tests.helpers import coefficients, linear_data, logistic_data
from tests.mom.published import Rounds

COUNTS = (300, 200, 400, 250, 350, 300, 200)
BLOCKS = [("chunks", "within"), (45, "none"), (45, "within"), (45, "global")]


def assert_follows_numpy(loss, solver, objective, n_blocks, shuffle):
    kind, data = (
        (MOMRegressor, linear_data) if loss == "squared" else (MOMClassifier, logistic_data)
    )
    X, y, _ = data(sum(COUNTS), bad=0.002)
    alpha, options = 0.02 * (solver != "gd"), (solver, objective, n_blocks, shuffle)
    names = dict(zip(("solver", "objective", "n_blocks", "shuffle"), options, strict=True))
    for n_rounds in (1, 8):
        model = kind(alpha=alpha, refine=False, max_iter=n_rounds, **names)
        with pytest.warns(FitWarning, match="did not converge"):
            model.fit(da.from_array(X, (COUNTS, -1)), y)
        twin = Rounds(X, y, model._schema.centre, model._schema.spread, loss, alpha)
        picks, expected = twin.run(n_rounds, COUNTS, model.history_[0]["block"], *options)
        assert [record["block"] for record in model.history_] == picks
        assert coefficients(model) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("objective", ["min", "minmax"])
@pytest.mark.parametrize(("n_blocks", "shuffle"), BLOCKS)
def test_gradient_descent_follows_numpy(client, objective, n_blocks, shuffle):
    assert_follows_numpy("squared", "gd", objective, n_blocks, shuffle)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize(
    ("solver", "shuffle"), [("subgradient", "none"), ("proximal", "within"), ("admm", "global")]
)
def test_the_other_solvers_follow_numpy(client, loss, solver, shuffle):
    assert_follows_numpy(loss, solver, "minmax", 45, shuffle)


@pytest.mark.filterwarnings("ignore::dask_mom.FitWarning")
def test_a_round_sends_the_driver_scores_and_one_update(client, monkeypatch):
    received, reduce = [], Cluster.reduce

    def recording(self, function, bundles, stage):
        tree = reduce(self, function, bundles, stage)
        received.append((stage, tree.result(), len(pickle.dumps(tree))))
        return tree

    monkeypatch.setattr(Cluster, "reduce", recording)
    X, y, _ = linear_data(41_000)
    model = MOMRegressor(solver="gd", objective="min", n_blocks="chunks", refine=False, max_iter=1)
    model.fit(da.from_array(X, (1000, -1)), y)
    stages, (scores, update, curvature), sizes = zip(*received, strict=True)
    assert stages == ("score", "step", "step")
    assert sum(part.size for part in scores.values()) == 41
    assert [np.size(part) for part in (*update, *curvature)] == [5, 1, 1, 1, 1]
    assert sum(sizes) < X[:200].nbytes


def test_four_bad_chunks_of_forty_one():
    X, y, truth = linear_data(41_000, d=10)
    X[3000:7000] += 8
    y[3000:7000] = -500
    model = MOMRegressor(solver="gd", n_blocks="chunks", refine=False)
    model.fit(da.from_array(X, (1000, -1)), y)
    plain = linear_model.LinearRegression().fit(X, y)
    ours, theirs = (np.linalg.norm(coefficients(m) - truth) for m in (model, plain))
    assert ours < theirs / 20


ONE_BLOCK = [
    *(
        (MOMRegressor(solver=solver, alpha=0.1, l1_ratio=ratio), plain)
        for ratio, plain, solvers in [
            (0.0, linear_model.Ridge(0.1 * 500), ["gd", "subgradient", "proximal", "admm"]),
            (0.5, linear_model.ElasticNet(0.1), ["proximal", "admm"]),
            (1.0, linear_model.Lasso(0.1), ["subgradient", "proximal", "admm"]),
        ]
        for solver in solvers
    ),
    (MOMRegressor(), linear_model.LinearRegression()),
    (MOMRegressor(loss="huber"), linear_model.HuberRegressor(alpha=0)),
    (MOMRegressor(loss="absolute"), linear_model.QuantileRegressor(alpha=0)),
    *(
        (
            MOMClassifier(solver=solver, alpha=0.01, l1_ratio=0),
            linear_model.LogisticRegression(C=1 / 5, tol=1e-9),
        )
        for solver in ["gd", "subgradient", "proximal", "admm"]
    ),
    (MOMClassifier(loss="hinge", alpha=0.01, l1_ratio=0), SVC(kernel="linear", C=1 / 5)),
]


@pytest.mark.parametrize(("model", "plain"), ONE_BLOCK, ids=str)
def test_one_block_is_scikit_learns_fit(model, plain):
    X, y, _ = (logistic_data if isinstance(model, MOMClassifier) else linear_data)(500)
    model.set_params(n_blocks=1, refine=False, standardize=False).fit(X, y)
    kinked = model.loss in ("absolute", "hinge") or model.solver == "subgradient"
    assert coefficients(model) == pytest.approx(
        coefficients(plain.fit(X, y)), abs=0.02 if kinked else 1e-3
    )


@pytest.mark.parametrize("n_blocks", ["auto", "lepski"])
def test_the_chosen_number_of_blocks_outvotes_the_bad_rows(n_blocks):
    chosen = []
    for share in (0.0, 0.02):
        X, y, truth = linear_data(2000, bad=share)
        model = MOMRegressor(n_blocks=n_blocks, refine=False).fit(X, y)
        assert coefficients(model) == pytest.approx(truth, abs=0.3)
        chosen.append(model.n_blocks_)
    assert chosen[0] < (y == 300).sum() < chosen[1]


def test_too_few_blocks_warn():
    X, y, _ = linear_data(2000, bad=0.05)
    with pytest.warns(FitWarning, match="more\\s+blocks"):
        MOMRegressor(n_blocks=5, refine=False).fit(X, y)


@pytest.mark.parametrize("loss", ["logistic", "hinge", "perceptron"])
def test_a_far_cluster_does_not_turn_the_boundary(loss):
    X, y, _ = logistic_data(800, bad=0.04)
    with warnings.catch_warnings(action="error", category=FitWarning):
        model = MOMClassifier(loss=loss, refine=False).fit(X, y)
    clean = logistic_data(20_000, seed=1)[:2]
    assert model.score(*clean) > linear_model.LogisticRegression().fit(*clean).score(*clean) - 0.03


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MOMLasso(solver="gd"), "solver='gd'.*L1"),
        (MOMClassifier(solver="admm", loss="hinge"), "solver='admm'.*loss='hinge'"),
        (MOMClassifier(n_blocks="lepski"), "n_blocks='lepski'"),
        (MOMRegressor(n_blocks="chunks", shuffle="global"), "shuffle cannot be 'global'"),
        (MOMRegressor(n_blocks=10**6, shuffle="global"), "at most 100,000"),
        (MOMRegressor(n_blocks=5000), "more than the 4,000 rows"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*logistic_data()[:2])
