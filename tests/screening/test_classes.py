"""`screen` for class labels."""

import numpy as np
import pytest
from scipy.stats import norm

from benchmarks import problems
from dask_mom import MOMClassifier
from dask_mom._judge.classes import normal_quantile

pytestmark = pytest.mark.filterwarnings("ignore::dask_mom.FitWarning")


def test_the_quantile_is_the_gaussian_one():
    sizes = np.linspace(0, 35, 200)
    np.testing.assert_allclose(normal_quantile(np.log(2) + norm.logsf(sizes)), sizes, atol=2e-3)


def test_the_score_says_how_unlikely_the_label_is():
    case = problems.classification(n=5000, d=4)
    model = MOMClassifier().fit(case.X, case.y)
    own = model.predict_proba(case.X)[np.arange(5000), case.y]
    result = model.screen(case.X, case.y)
    np.testing.assert_allclose(result["score"], norm.isf(own / 2), atol=2e-3)
    np.testing.assert_allclose(result["residual"], 1 - own, atol=1e-9)
    assert result["is_outlier"].mean() <= 0.001


@pytest.mark.parametrize(
    "options", [{}, {"loss": "hinge"}, {"class_weight": "balanced"}], ids=lambda o: str(o)
)
def test_a_far_cluster_on_the_wrong_side_is_bad_leverage(options):
    case = problems.classification("corner", 0.05, n=5000, d=4, intercept=-4)
    result = MOMClassifier(**options).fit(case.X, case.y).screen(case.X, case.y)
    assert (result["reason"][case.bad] == "bad_leverage").all()
    assert result["is_outlier"][~case.bad].mean() <= 0.002


def test_a_sentinel_is_flagged_even_where_the_label_agrees():
    case = problems.classification("sentinel", 0.05, n=5000, d=4)
    result = MOMClassifier().fit(case.X, case.y).screen(case.X, case.y)[case.bad]
    assert set(result["reason"]) == {"feature", "bad_leverage"}
    assert result["column"].tolist() == [f"x{j}" for j in case.X[case.bad].argmin(axis=1)]


def test_a_rare_class_is_not_an_outlier_for_being_rare():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30_000, 2)), np.arange(30_000) < 20
    assert MOMClassifier().fit(X, y).screen(X, y)["is_outlier"].sum() <= 1


def test_wrong_and_unknown_labels_among_several_classes():
    rng = np.random.default_rng(1)
    numbers = rng.integers(3, size=15_000)
    X = 3.5 * np.eye(3)[numbers] + rng.normal(size=(15_000, 3))
    y = np.array(["ant", "bee", "cat"])[np.where(np.arange(15_000) < 300, numbers - 1, numbers)]
    model = MOMClassifier().fit(X, y)
    y[-1] = "dog"
    result = model.screen(X, y)
    assert result["is_outlier"][:-1].sum() == 0  # an unlikely label is no proof
    assert np.mean(result["score"].nlargest(300).index < 300) > 0.8
    assert result.iloc[-1][["is_outlier", "column"]].tolist() == [True, "y"]
