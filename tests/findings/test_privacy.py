"""What a model file reveals of its history."""

import json

import numpy as np
import pandas as pd
import pytest

from dask_mom import MOMOutlierDetector, MOMRegressor, load, save
from tests.findings.days import failing, write_days

pytestmark = pytest.mark.filterwarnings("ignore::dask_mom.DataWarning")
N = 201  # so that a median is one of the values


def patients(number):
    rng = np.random.default_rng(number)
    return pd.DataFrame(
        {
            "record": [f"SECRET-{number}-{i}" for i in range(N)],
            "doctor_id": [f"SECRET-{k}" for k in rng.integers(40, size=N)],
            "note": [f"the SECRET of patient {k} was told" for k in rng.integers(10**6, size=N)],
            "ward": [f"SECRET-{number}", *rng.choice(["east", "west"], N - 1)],
            "ssn": rng.integers(10**8, 10**9, N),
            "phone": rng.integers(10**9, 10**10, N),
            "age": rng.normal(50, 10, N),
            "weight": rng.normal(70, 10, N),
        }
    )


def stored(model, folder):
    """The file's text, and every number in it."""
    save(model, folder / "model.json")
    text, numbers = (folder / "model.json").read_text(), []
    json.loads(text, parse_float=numbers.append, parse_int=numbers.append)
    return text, np.array(numbers, dtype=float)


def holds_any(numbers, keys):
    """As they are, or as logarithms."""
    return np.isin(np.rint(np.r_[numbers, np.exp(numbers[abs(numbers) < 50])]), keys).any()


@pytest.mark.parametrize("n_files", [1, 9])
def test_a_detector_holds_no_key_free_text_or_rare_level(tmp_path, n_files):
    days = [patients(number) for number in range(n_files)]
    text, numbers = stored(MOMOutlierDetector().fit(write_days(tmp_path / "h", days)), tmp_path)
    assert "SECRET" not in text
    assert "east" in text
    assert not holds_any(numbers, pd.concat(days)[["ssn", "phone"]])
    today = patients(10)
    today["record"] = today["record"][today.index // 2].to_numpy()
    assert failing(load(tmp_path / "model.json").findings(today)) == {("record", "repeated_keys")}


def test_a_regression_holds_no_key_among_its_features(tmp_path):
    rows = patients(0)[["ssn", "phone", "age", "weight"]]
    rows["phone"] = np.rint(10**9 + 10**7 * np.exp(rows["age"] / 10))  # a few areas have most
    _, numbers = stored(MOMRegressor().fit(rows, "weight"), tmp_path)
    assert not holds_any(numbers, rows[["ssn", "phone"]])
