"""Results beside the input's rows."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dask_mom import MOMRegressor, read_table


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Files whose indexes all start at 0, with many columns that the model does not read."""
    folder, rng = tmp_path_factory.mktemp("table"), np.random.default_rng(0)
    for number in range(4):
        frame = pd.DataFrame(rng.normal(size=(200, 12))).add_prefix("x").assign(source="web")
        frame["y"] = np.where(frame.index == 7 + number, 99, 2 * frame["x0"] + 0.1 * frame["x1"])
        frame.to_parquet(folder / f"{number}.parquet")
    return folder, MOMRegressor().fit(read_table(folder), "y", features=["x0"])


@pytest.mark.parametrize(
    "arguments",
    [
        lambda frame: [frame],
        lambda frame: [frame[["x0"]], frame["y"]],
        lambda frame: [frame.drop(columns="y"), frame["y"].compute().to_numpy()],
    ],
)
def test_results_line_up_when_assigned_to_a_dask_frame(stored, arguments):
    frame, model = dd.read_parquet(stored[0]), stored[1]
    rows = model.screen(*arguments(frame))
    assigned = frame.assign(bad=rows["is_outlier"], at=rows["row"])
    assert not any("shuffle" in str(key).lower() for key in assigned.optimize().dask)
    for result in (assigned.compute(), assigned[["y", "bad", "at"]].compute()):
        assert result["y"][result["bad"]].tolist() == [99] * 4
        assert result["at"][result["bad"]].tolist() == [7, 8, 9, 10]
    assert rows.compute()["source"].unique().tolist() == [f"partition {i}" for i in range(4)]


@pytest.mark.parametrize("read", [pd.read_parquet, dd.read_parquet, read_table])
@pytest.mark.parametrize("apart", [False, True])
def test_with_input_puts_every_column_first(stored, read, apart):
    (folder, model), whole = stored, pd.read_parquet(stored[0])
    found = model.screen(read(folder), whole["y"].to_numpy() if apart else None, with_input=True)
    found = found.compute() if hasattr(found, "compute") else found
    assert list(found.columns[:14]) == list(whole.columns)
    assert set(found["source"]) == {"web"}
    assert "screen_source" in found
    np.testing.assert_array_equal(found["x5"], whole["x5"])
    np.testing.assert_array_equal(found["is_outlier"], whole["y"] == 99)


def test_with_input_names_an_array_s_columns():
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = X @ [1, 2] + np.sin(np.arange(100))
    found = MOMRegressor().fit(X, y).screen(da.from_array(X, (50, 2)), y, with_input=True)
    np.testing.assert_array_equal(found[["x0", "x1"]].compute(), X)


def test_an_id_column_may_be_called_value(stored):
    frame = pd.read_parquet(stored[0]).rename(columns={"x5": "value"})
    found = stored[1].screen(frame, id_column="value")
    np.testing.assert_array_equal(found["value"], frame["value"])
    assert found["screen_value"].dropna().tolist() == [99] * 4
