import json

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

from dask_mom import DataError, MOMRegressor, load, save
from tests.model_files.examples import MODELS, answers, table

pytestmark = pytest.mark.filterwarnings("ignore::dask_mom.FitWarning")


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_gives_the_same_answers_and_the_same_file(name, tmp_path):
    fit, target = MODELS[name]
    model = fit(table())
    save(model, tmp_path / "first.json")
    loaded = load(tmp_path / "first.json")
    assert type(loaded) is type(model)
    assert vars(loaded).keys() == vars(model).keys()
    np.testing.assert_equal(answers(loaded, table(), target), answers(model, table(), target))
    save(loaded, tmp_path / "second.json")
    first, second = (json.loads((tmp_path / f"{n}.json").read_text()) for n in ("first", "second"))
    assert first == second


@pytest.fixture
def path(tmp_path):
    save(MODELS["regressor"][0](table()), tmp_path / "model.json")
    return tmp_path / "model.json"


def test_a_file_may_be_reformatted(path):
    expected = load(path).coef_
    text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True, ensure_ascii=False)
    path.write_text(text.replace("\n", "\r\n"), encoding="utf-8-sig")
    np.testing.assert_array_equal(load(path).coef_, expected)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: len(text) // 2], "not valid JSON"),
        (lambda text: "", "not valid JSON"),
        (lambda text: "[1, 2]", "not a dask_mom model"),
        (lambda text: text.replace('"version":3', '"version":99'), "Upgrade"),
        (lambda text: text.replace("south", "sooth"), "checksum"),
    ],
)
def test_a_bad_file_is_refused_by_name(path, spoil, message):
    path.write_text(spoil(path.read_text()))
    with pytest.raises(DataError, match=f"model.json.*{message}"):
        load(path)


def test_a_failed_save_leaves_the_earlier_file(path):
    before = path.read_bytes()
    unsavable = MOMRegressor(random_state=np.random.default_rng(0))
    with pytest.raises(TypeError, match="integer random_state"):
        save(unsavable.fit(table(), "y", features=["b"]), path)
    with pytest.raises(NotFittedError):
        save(MOMRegressor(), path)
    with pytest.raises(TypeError, match="LinearRegression"):
        save(LinearRegression(), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
