"""The family that CONTRIBUTING.md adds works on every path."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize

from dask_mom import MOMRegressor
from dask_mom._families import REGRESSION
from tests.helpers import coefficients, linear_data


@pytest.mark.filterwarnings("ignore::dask_mom.DataWarning")
def test_one_class_is_enough(monkeypatch):
    page, names = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text("utf-8"), {}
    page = page[page.index("## Adding a family") :]
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    monkeypatch.setitem(REGRESSION, "logcosh", names["LogCosh"])
    X, y, _ = linear_data(4000, bad=0.02)
    good = y != 300
    design = np.column_stack([X, np.ones(len(y))])[good]
    best = minimize(lambda t: np.log(np.cosh(design @ t - y[good])).mean(), np.zeros(5)).x

    model = MOMRegressor(loss="logcosh").fit(X, y)
    assert coefficients(model) == pytest.approx(best, abs=1e-3)
    assert (model.screen(X, y)["is_outlier"] == ~good).all()
    assert model.summary(X, y).table["std_err"].between(0.01, 0.03).all()
    stream = MOMRegressor(loss="logcosh").partial_fit(X[:2000], y[:2000])
    assert coefficients(stream.partial_fit(X[2000:], y[2000:])) == pytest.approx(best, abs=0.02)
    rounds = MOMRegressor(loss="logcosh", refine=False, n_blocks=250).fit(X, y)
    assert coefficients(rounds) == pytest.approx(best, abs=0.3)
    assert MOMRegressor(loss="logcosh", alpha=0.1).fit(X, y).coef_[1] == 0
