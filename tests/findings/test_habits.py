"""Rows that the pooled history would call odd, and that its files show to be usual."""

import numpy as np
import pandas as pd
import pytest

from dask_mom import MOMOutlierDetector
from tests.findings.days import write_days

pytestmark = pytest.mark.filterwarnings("ignore::dask_mom.DataWarning")
N_DAYS, N = 28, 50


def stations(number):
    """Two are ships, one gauge was retired, and the weather turns."""
    rng = np.random.default_rng(number)
    temp = 10 * np.sin(number / 9) + rng.normal(0, 2, N)
    return pd.DataFrame(
        {
            "station": [f"s{i}" for i in range(N)],
            "district": [*range(1, N - 1), 99_999, 99_999],
            "gauge": rng.normal(50, 5, N) if number < N_DAYS - 5 else -200.0,
            "temp": temp,
            "vapour": np.exp(temp / 15) * rng.lognormal(0, 0.002, N),
            "wind": np.where(np.arange(N) == number % N, -9999, rng.normal(20, 3, N)),
        }
    )


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    days = map(stations, range(N_DAYS))
    return MOMOutlierDetector().fit(write_days(tmp_path_factory.mktemp("history"), days))


def blamed(gate, rows):
    return gate.screen(rows).query("is_outlier")["column"].tolist()


def test_only_the_code_that_strikes_any_member_is_flagged(gate):
    assert blamed(gate, pd.concat(map(stations, range(N_DAYS, N_DAYS + 7)))) == ["wind"] * 7


@pytest.mark.parametrize(("column", "value"), [("district", 1e7), ("temp", 200.0)])
def test_gross_values_are_still_flagged(gate, column, value):
    today = stations(N_DAYS)
    today.loc[0, column] = value
    assert blamed(gate, today) == [column, "wind"]


def test_a_code_in_a_constant_column_is_no_error_in_the_fit():
    rows = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200), "fee": 0.3})
    rows.loc[:3, "fee"] = -0.3
    assert MOMOutlierDetector().fit(rows).n_rows_ == 200
