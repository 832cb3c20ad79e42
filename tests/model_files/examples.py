"""One model of each kind, and what it says of a fixed table.

``python -m tests.model_files.examples`` writes them as the fixtures of the current format version.
Do so once, when the version is raised; the files of earlier versions never change.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import dask_mom
from dask_mom import (
    MOMClassifier,
    MOMCleaner,
    MOMLasso,
    MOMMetricLearner,
    MOMOutlierDetector,
    MOMRegressor,
    MOMSearchCV,
)
from dask_mom._model_files import VERSION
from dask_mom._report.run import screen_table

FIXTURES = Path(__file__).parent / "fixtures"
NUMBERS = ["a", "b", "c"]
FEATURES = [*NUMBERS, "site"]


def table(n=240):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n, 3)).round(3), columns=NUMBERS)
    frame["site"] = rng.choice(["north", "south", "øst"], n)
    signal = 2 * frame.a - frame.b + (frame.site == "south")
    frame["y"] = (signal + rng.normal(size=n)).round(3)
    frame["kind"] = np.where(signal > rng.logistic(size=n), "yes", "no")
    frame["grade"] = np.digitize(signal + rng.logistic(size=n), [-1, 1])
    frame["count"] = rng.poisson(np.exp(signal / 4 + 1))
    frame.loc[::40, "a"] = -9999.0
    return frame


def _fit(model, target, features=FEATURES):
    return lambda frame: model.fit(frame, target, features=features)


def _stream(frame):
    model = MOMRegressor()
    for start in range(0, len(frame), 80):
        model.partial_fit(frame[start : start + 80], "y", features=FEATURES)
    return model


def _wide(frame):
    return MOMLasso(alpha=0.05).fit(frame[:20], "y", features=FEATURES)


ROUNDS = {"solver": "gd", "refine": False, "n_blocks": 24, "max_iter": 200}
#: name: (how to fit it, its target)
MODELS = {
    "regressor": (_fit(MOMRegressor(), "y"), "y"),
    "mean": (_fit(MOMRegressor(estimand="mean"), "y"), "y"),
    "tweedie": (_fit(MOMRegressor(loss="tweedie", power=1.2), "count"), "count"),
    "quantile": (_fit(MOMRegressor(loss="quantile", quantile=0.8), "y"), "y"),
    "rounds": (_fit(MOMRegressor(**ROUNDS), "y"), "y"),
    "lasso": (_fit(MOMLasso(), "y"), "y"),
    "wide": (_wide, "y"),
    "stream": (_stream, "y"),
    "binary": (_fit(MOMClassifier(class_weight={"yes": 2.0}), "kind"), "kind"),
    "hinge": (_fit(MOMClassifier(loss="hinge"), "kind"), "kind"),
    "multiclass": (_fit(MOMClassifier(), "grade"), "grade"),
    "search": (_fit(MOMSearchCV(MOMRegressor(), {"alpha": [0.0, 0.1]}, cv=2), "y"), "y"),
    "formula": (
        _fit(MOMRegressor(formula="a + bs(b, df=4) + c:site", missing="keep"), "y", None),
        "y",
    ),
    "detector": (_fit(MOMOutlierDetector(), None), None),
    "cleaner": (_fit(MOMCleaner(repair=True), None, NUMBERS), None),
    "metric": (_fit(MOMMetricLearner(max_iter=10), "grade", NUMBERS), "grade"),
}


def answers(model, frame, target):
    """All that a user can ask of the model, as arrays by name."""
    found = {}
    for method in ("predict", "predict_proba", "score_samples", "transform"):
        if hasattr(model, method):
            found[method] = getattr(model, method)(frame)
    if isinstance(model, MOMCleaner):
        found["transform"] = found["transform"][NUMBERS]
    if hasattr(model, "screen"):
        screened = model.screen(frame, target)
        found |= {"score": screened["score"], "reason": screened["reason"]}
    if hasattr(model, "coef_"):
        found |= {"coef": model.coef_, "names": model.coef_names_}
    return {name: np.asarray(value) for name, value in found.items()}


def write_fixtures():
    folder, frame = FIXTURES / f"v{VERSION}", table()
    folder.mkdir(parents=True)
    frame.to_parquet(folder / "table.parquet", index=False)
    expected = {}
    for name, (fit, target) in MODELS.items():
        model = fit(frame)
        dask_mom.save(model, folder / f"{name}.json")
        found = answers(model, frame[:12], target)
        expected[name] = {"target": target, "answers": {k: v.tolist() for k, v in found.items()}}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    model = dask_mom.load(folder / "regressor.json")
    screen_table(model, frame, "y", output=folder / "scores.parquet")


if __name__ == "__main__":
    write_fixtures()
