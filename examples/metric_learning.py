"""Learning a metric on iris with 10 far rows of random class (Laforgue, Staerman and Clémençon)."""

import numpy as np
import pandas as pd
from _common import expect_failures, finish, new_figure, parse
from scipy.spatial.distance import pdist
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from dask_mom import MOMMetricLearner

BLOCKS = {"gradient descent": 1, "MoU, 40 blocks": 40, "MoU, default": "auto"}


def objective(model: MOMMetricLearner, X: np.ndarray, y: np.ndarray) -> float:
    sign = np.where(pdist(y[:, None]) == 0, 1, -1)
    return np.maximum(1 + sign * (pdist(model.transform(X), "sqeuclidean") - 2), 0).mean()


def trial(seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    X, X_test, y, y_test = train_test_split(
        *load_iris(return_X_y=True), test_size=30, random_state=seed
    )
    tables = {
        "clean": (X, y),
        "with outliers": (np.r_[X, rng.uniform(-20, 30, (10, 4))], np.r_[y, rng.choice(y, 10)]),
    }
    return pd.DataFrame(
        {
            name: {
                method: objective(MOMMetricLearner(n_blocks=k).fit(*table), X_test, y_test)
                for method, k in BLOCKS.items()
            }
            for name, table in tables.items()
        }
    )


def main() -> None:
    options = parse(__doc__)
    expect_failures()
    n_seeds = 1 if options.quick else 10
    means = sum(map(trial, range(n_seeds))) / n_seeds
    figure, (ax,) = new_figure()
    means.plot.bar(ax=ax, rot=0, ylabel="test objective")
    finish(figure, options.output / "metric_learning.png", means)


if __name__ == "__main__":
    main()
