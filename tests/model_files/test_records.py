"""The records carry all that a model holds, and a file that departs from them is refused."""

import dataclasses
import hashlib
import json
import re
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import dask_mom
from dask_mom import DataError, MOMClassifier, MOMRegressor, MOMSearchCV, load, save
from dask_mom._families import Family
from dask_mom._model_files import VERSION
from dask_mom._model_files.kinds import RECORDS, Estimator
from tests.model_files.examples import FIXTURES, NUMBERS, table

CURRENT = FIXTURES / f"v{VERSION}"
PLAIN = [tag for tag, record in RECORDS.items() if not isinstance(record, Estimator)]
GONE = object()


@pytest.mark.parametrize("tag", PLAIN)
def test_a_record_carries_every_field_of_its_class(tag):
    record = RECORDS[tag]
    fields = {field.name for field in dataclasses.fields(record.cls)}
    assert fields == {*record.attributes.values(), *record.omitted}


def test_every_estimator_and_family_has_a_record():
    def named(cls):
        own = {cls} if "name" in vars(cls) and cls.__module__.startswith("dask_mom") else set()
        return own.union(*map(named, cls.__subclasses__()))

    estimators = {getattr(dask_mom, name) for name in dask_mom.__all__ if name.startswith("MOM")}
    assert named(Family) | estimators <= {record.cls for record in RECORDS.values()}


def test_the_manual_lists_every_record_and_field():
    lines = (Path(__file__).parents[2] / "docs/model-files.md").read_text().splitlines()
    for tag in PLAIN:
        rows = " ".join(line for line in lines if f"`{tag}`" in "".join(line.split("|")[1:2]))
        assert {tag, *RECORDS[tag].fields} <= set(re.findall(r"`(\w+)`", rows))


def edited(source, folder, path, value):
    """A copy with one value replaced or removed, and a checksum to match."""
    document = json.loads(source.read_text())
    *parents, last = (int(key) if key.isdigit() else key for key in ["model", *path.split()])
    parent = reduce(getitem, parents, document)
    if value is GONE:
        del parent[last]
    else:
        parent[last] = value
    text = json.dumps(document["model"], sort_keys=True)
    document["sha256"] = hashlib.sha256(text.encode()).hexdigest()
    (folder / "edited.json").write_text(json.dumps(document))
    return folder / "edited.json"


SHORT = {"$": "array", "dtype": "float64", "shape": [2], "values": [1.0, 2.0]}


@pytest.mark.parametrize(
    ("name", "path", "value", "message"),
    [
        ("regressor", "", None, "model is not a record"),
        ("regressor", "fit theta", SHORT, r"model.fit.theta has the shape \(2,\), not \(6,\)"),
        ("regressor", "fit theta", [1.0] * 6, "model.fit.theta is not an array"),
        ("regressor", "fit theta values 0", None, "values that are not of its type"),
        ("regressor", "fit theta values 0", GONE, "do not fill its shape"),
        ("regressor", "fit theta dtype", "V8", "unknown type"),
        ("regressor", "fit scale", "1", "model.fit.scale is not a number"),
        ("regressor", "fit scale", GONE, "lacks 'scale'"),
        ("regressor", "fit $", "os.system", "no record 'os.system'"),
        ("regressor", "predict", 1, "unknown key 'predict'"),
        ("regressor", "parameters loss", GONE, "lacks 'loss'"),
        ("regressor", "judge reference as", [], "malformed"),
        (
            "regressor",
            "judge reference as",
            ["schema"],
            "model.judge.reference is not a record 'reference'",
        ),
        ("multiclass", "schema classes items 0", GONE, "shape"),
        ("stream", "stream reservoir sample rows coded items 0 codes values 0", 9, "contradict"),
        ("stream", "stream pool runs items 0", GONE, "shape"),
        ("detector", "judge judge scale unit", SHORT, "shape"),
        ("search", "cv_results_ param_alpha data", 7, "malformed"),
        ("search", "parameters estimator", 7, "contradict"),
        ("search", "best_estimator_ coef_", SHORT, "best_estimator_.coef_ has the shape"),
    ],
)
def test_an_edited_file_is_refused_with_the_cause(name, path, value, message, tmp_path):
    with pytest.raises(DataError, match=f"edited.json is damaged: .*{message}"):
        load(edited(CURRENT / f"{name}.json", tmp_path, path, value))


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_file_without_its_fitted_state_is_refused(version, tmp_path):
    source = FIXTURES / f"v{version}" / "regressor.json"
    model = json.loads(source.read_text())["model"]
    prefix, state = ("state ", model["state"]) if version == 1 else ("", model)
    for key in state:
        with pytest.raises(DataError, match="is damaged"):
            load(edited(source, tmp_path, prefix + key, GONE))


def test_a_model_that_would_not_open_is_not_saved(tmp_path):
    model = load(CURRENT / "regressor.json")
    model.coef_ = model.coef_[:2]
    with pytest.raises(DataError, match=r"not saved: model.coef_ has the shape"):
        save(model, tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def reloaded(model, folder):
    save(model, folder / "model.json")
    return load(folder / "model.json")


@pytest.mark.parametrize("kind", [MOMRegressor, MOMClassifier])
def test_a_sparse_stream_goes_on_as_if_it_had_not_been_saved(kind, tmp_path):
    rng = np.random.default_rng(0)
    X = sparse.random_array((600, 4), density=0.4, rng=rng, format="csr")
    y = 1 * (X @ np.arange(4.0) > rng.logistic(size=600))
    model = kind().partial_fit(X[:500], y[:500])
    loaded = reloaded(model, tmp_path).partial_fit(X[500:], y[500:])
    np.testing.assert_array_equal(loaded.coef_, model.partial_fit(X[500:], y[500:]).coef_)


def test_a_search_keeps_its_grid_without_a_refit(tmp_path):
    grid = [{"alpha": np.array([0.0, 0.1])}, {"loss": ("huber",)}]
    search = MOMSearchCV(MOMRegressor(), grid, cv=2, refit=False)
    loaded = reloaded(search.fit(table(), "y", features=NUMBERS[1:]), tmp_path)
    assert vars(loaded).keys() == vars(search).keys()
    np.testing.assert_equal(loaded.param_grid, grid)
    assert loaded.cv_results_["param_loss"].tolist() == [None, None, "huber"]


def test_a_transformer_keeps_its_choice_of_output(tmp_path):
    model = load(CURRENT / "metric.json").set_output(transform="pandas")
    found = reloaded(model, tmp_path).transform(table()[NUMBERS].to_numpy())
    assert list(found.columns) == list(model.get_feature_names_out())
