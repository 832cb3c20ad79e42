"""Which columns are taken for keys and dates, and which stay measurements."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dask_mom import DataError, DataWarning, MOMOutlierDetector
from dask_mom._schema.limits import MAX_LEVELS
from tests.findings.days import write_days

N = 600
RNG = np.random.default_rng(0)
X = RNG.normal(size=N)
DATES = pd.date_range("2024-01-01", periods=N, freq="4h")
pytestmark = pytest.mark.filterwarnings("ignore::dask_mom.DataWarning")


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("at", DATES, "date"),
        ("at", DATES.strftime("%Y-%m-%dT%H:%M"), "date"),
        ("at", DATES.strftime("%Y%m%d").astype(int), "date"),
        ("created_at", 1_700_000_000_000 + 10**7 * np.arange(N), "date"),
        ("orderMonth", DATES.month, "calendar field"),
        ("year", 2024, "calendar field"),
        ("n", 5000 + 3 * np.arange(N), "running number"),
        ("store_id", RNG.integers(1, 30, N), "key"),
        ("code", [f"k{i}" for i in range(N)], "key"),
        ("note", [f"left at door {i} today" for i in range(N)], "free text"),
        ("unused", np.nan, "empty"),
        ("unused", None, "empty"),
        ("rate", 0.2, "constant"),
        ("again", X, "copy of x"),
        ("wait", pd.to_timedelta(RNG.exponential(60, N), "s"), None),
        ("model_year", RNG.integers(1990, 2020, N), None),
        ("hours_per_week", np.sort(RNG.integers(30, 45, N)), None),
        ("income", np.sort(np.rint(RNG.lognormal(10, 1, N))), None),
        ("paid", RNG.integers(0, 500, N), None),
    ],
)
def test_a_column_s_role(name, values, role):
    detector = MOMOutlierDetector(missing="keep").fit(pd.DataFrame({"x": X, name: values}))
    assert detector.column_roles_.get(name) == role


def test_files_show_a_batch_number_and_a_meter(tmp_path):
    batches = RNG.permutation(12)
    days = [
        pd.DataFrame({"x": RNG.normal(size=30), "batch": batch, "meter": RNG.normal(n, 0.5, 30)})
        for n, batch in enumerate(batches)
    ]
    with pytest.warns(DataWarning, match=r"not scored.*'batch' \(one value a file\)\.$"):
        detector = MOMOutlierDetector().fit(write_days(tmp_path, days))
    assert detector.column_roles_["meter"] == "growing measure"
    assert detector.screen(days[0].assign(batch=999))["score"].max() < 4


def test_a_key_may_have_more_levels_than_any_other_column():
    n = 4 * MAX_LEVELS
    frame = pd.DataFrame({"x": np.resize(X, n), "code": np.arange(n)}).astype({"code": "category"})
    frame["code"] = "k" + frame["code"].astype(str)
    detector = MOMOutlierDetector().fit(dd.from_pandas(frame, npartitions=5))
    assert detector.column_roles_ == {"code": "key"}
    assert detector.predict(pd.DataFrame({"x": [0, 9], "code": "new"})).tolist() == [1, -1]


def test_keys_alone_are_scored_if_they_are_numbers_and_else_refused():
    assert MOMOutlierDetector().fit(np.arange(99.0)[:, None]).predict([[50], [1e4]])[1] == -1
    with pytest.raises(DataError, match="No column holds measurements"):
        MOMOutlierDetector().fit(pd.DataFrame({"code": [f"k{i}" for i in range(99)]}))
