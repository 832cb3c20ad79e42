"""Two Gaussian classes and a far clump with the wrong label (Lecué and Lerasle).

600 clean rows, 30 outliers and 120 blocks. No rule can beat an accuracy of 0.844.
"""

import numpy as np
import pandas as pd
from _common import expect_failures, finish, new_figure, parse
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.svm import LinearSVC

from dask_mom import MOMClassifier

CLASSICAL = {"logistic": LogisticRegression, "hinge": LinearSVC, "perceptron": Perceptron}


def draw(n_clean: int, n_outliers: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    bad = rng.permutation(n_clean + n_outliers) < n_outliers
    y = np.where(bad | (rng.random(len(bad)) < 0.5), -1, 1)
    X = rng.normal(np.column_stack([y, y]), 1.4)
    X[bad] = rng.normal([24, 8], 0.1, (n_outliers, 2))
    return X, y


def models(loss: str) -> dict[str, BaseEstimator]:
    return {
        "classical": CLASSICAL[loss](),
        "MOM rounds": MOMClassifier(loss=loss, n_blocks=120, refine=False),
        "default fit": MOMClassifier(loss=loss),
    }


def main() -> None:
    options = parse(__doc__)
    expect_failures()
    records = []
    for seed in range(1 if options.quick else 10):
        rng = np.random.default_rng(seed)
        train, test = draw(600, 30, rng), draw(20_000, 0, rng)
        for loss in ["logistic"] if options.quick else CLASSICAL:
            scores = {name: model.fit(*train).score(*test) for name, model in models(loss).items()}
            records.append({"loss": loss, **scores})
    accuracy = pd.DataFrame(records).groupby("loss", sort=False).mean()

    figure, (left, right) = new_figure(2)
    left.scatter(*train[0].T, c=train[1], s=6, cmap="Dark2")
    for i, (name, model) in enumerate(models("logistic").items()):
        normal = model.fit(*train).coef_[0]
        point = -model.intercept_[0] * normal / (normal @ normal)
        left.axline(point, slope=-normal[0] / normal[1], color=f"C{i}", label=name)
    left.set(title="logistic boundaries", xlim=(-7, 26), ylim=(-7, 10))
    left.legend(loc="lower right")
    accuracy.plot.bar(ax=right, rot=0, ylim=(0.4, 0.9), ylabel="test accuracy", legend=False)
    finish(figure, options.output / "toy_classification.png", accuracy)


if __name__ == "__main__":
    main()
