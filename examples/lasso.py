"""The MOM LASSO against the LASSO as outliers are added (Lecué and Lerasle).

200 clean rows, 500 columns, 10 true effects. The minmax estimator takes its number of blocks from
MOM cross-validation, which is most of the five minutes that this runs. `MOMLasso()` needs none.
"""

import numpy as np
import pandas as pd
from _common import expect_failures, finish, new_figure, parse, sparse_problem
from sklearn.linear_model import LassoCV

from dask_mom import MOMLasso, MOMSearchCV

SIZES = 10 * np.exp(-np.arange(10) / 10)
GRID = {"n_blocks": [1, 5, 10, 20, 45]}


def trial(n_outliers: int, max_iter: int) -> dict[str, float]:
    X, y, slopes, bad = sparse_problem(SIZES, 500, n_outliers, seed=0)
    search = MOMSearchCV(MOMLasso(alpha=0.3, refine=False, max_iter=max_iter), GRID, cv=4)
    fits = {
        "LassoCV": LassoCV().fit(X, y),
        "minmax MOM, by MOM CV": search.fit(X, y).best_estimator_,
        "MOMLasso()": MOMLasso().fit(X, y),
        "LassoCV, clean rows": LassoCV().fit(X[~bad], y[~bad]),
    }
    errors = {name: np.linalg.norm(fit.coef_ - slopes) for name, fit in fits.items()}
    return {"outliers": n_outliers, **errors, "blocks": search.best_params_["n_blocks"]}


def main() -> None:
    options = parse(__doc__)
    expect_failures()
    counts, max_iter = ((4,), 5) if options.quick else ((0, 2, 4, 8, 20), 1000)
    table = pd.DataFrame([trial(count, max_iter) for count in counts]).set_index("outliers")
    figure, (left, right) = new_figure(2)
    table.drop(columns="blocks").plot(ax=left, logy=True, style=["o-", "o-", "o-", "k:"])
    left.set_ylabel("error of the slopes")
    table["blocks"].plot(ax=right, style="o-", color="C1", ylabel="blocks chosen by MOM CV")
    finish(figure, options.output / "lasso.png", table)


if __name__ == "__main__":
    main()
