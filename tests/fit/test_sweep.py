"""The compiled pass gives the sums of its NumPy twin."""

import numpy as np
import pandas as pd
import pytest

from dask_mom._fit.weighting import Weighting
from dask_mom._optimize.objective import sums
from tests.helpers import make_problem


@pytest.mark.parametrize("layout", ["C", "F", "float32", "levels"])
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "gamma", "tweedie"])
def test_the_sweep_judges_and_sums_as_the_judge_and_the_family_do(loss, layout):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_t(4, (5003, 11)), rng.uniform(0.5, 2, 5003)
    eta = X[:, 0].clip(-4, 4) / 2
    if loss == "logistic":
        y = 8 * eta > rng.logistic(size=len(X))
    else:
        y = rng.gamma(2, np.exp(eta)) * (rng.random(len(X)) > 0.2 * (loss != "gamma"))
        y[::70], y[1::300] = 1e6, -1
    X[::50, 3], X[2::400, 0] = -9999, 1e300 if layout == "C" else 500
    if layout == "levels":
        X = pd.DataFrame(X).add_prefix("x").assign(site=rng.choice([*"abc"], len(X)))
    else:
        X = X.astype("f4") if layout == "float32" else np.asarray(X, order=layout)
    with make_problem(X, y, weights, loss=loss) as problem:
        weighting, theta = (
            Weighting(problem.family, problem.reference),
            0.9 * problem.reference.theta,
        )
        swept, plain = (
            problem.data.reduce(lambda rows, f=f: f(weighting, theta, False, rows))
            for f in (Weighting.sums, sums)
        )
    assert swept.n_set_aside == plain.n_set_aside > 100
    for name in ("value", "gradient", "weight"):
        assert getattr(swept, name) == pytest.approx(getattr(plain, name), rel=1e-9)
