"""Logistic regression with heavy-tailed features and wild outliers (Lecué and Lerasle).

1,000 rows of 50 Student t(5) columns, and 100 blocks. An outlier has log-normal values with a
sigma of 5, and the wrong label.
"""

import numpy as np
import pandas as pd
from _common import expect_failures, finish, new_figure, parse
from sklearn.linear_model import LogisticRegression

from dask_mom import MOMClassifier


def trial(n_outliers: int, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    slopes = rng.normal(size=50)

    def draw(n: int) -> tuple[np.ndarray, np.ndarray]:
        X = rng.standard_t(5, (n, len(slopes)))
        return X, X @ slopes > rng.logistic(size=n)

    (X, y), test, bad = draw(1000), draw(20_000), rng.permutation(1000) < n_outliers
    X[bad] = rng.lognormal(sigma=5, size=X[bad].shape)
    y[bad] = X[bad] @ slopes < 0
    fits = {
        "logistic": LogisticRegression(max_iter=1000).fit(X, y),
        "minmax MOM": MOMClassifier(n_blocks=100, refine=False).fit(X, y),
        "default fit": MOMClassifier().fit(X, y),
        "logistic, clean rows": LogisticRegression(max_iter=1000).fit(X[~bad], y[~bad]),
    }
    return {"outliers": n_outliers, **{name: 1 - fit.score(*test) for name, fit in fits.items()}}


def main() -> None:
    options = parse(__doc__)
    expect_failures()
    counts, n_seeds = ((10,), 1) if options.quick else ((1, 5, 10, 25, 50), 3)
    trials = [trial(count, seed) for count in counts for seed in range(n_seeds)]
    means = pd.DataFrame(trials).groupby("outliers").mean()
    figure, (ax,) = new_figure()
    means.plot(ax=ax, style=["o-", "o-", "o-", "k:"], ylabel="test error", ylim=(0, None))
    finish(figure, options.output / "heavy_logistic.png", means)


if __name__ == "__main__":
    main()
