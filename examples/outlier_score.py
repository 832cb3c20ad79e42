"""How often a row falls in the median block along a minmax fit (Lecué and Lerasle).

The LASSO bends to fit the 4 outliers, so its residuals hide them. They are never selected.
"""

import numpy as np
import pandas as pd
from _common import expect_failures, finish, new_figure, parse, sparse_problem
from sklearn.linear_model import Lasso

from dask_mom import MOMLasso


def main() -> None:
    options = parse(__doc__)
    expect_failures()
    X, y, _, bad = sparse_problem(np.full(10, 10.0), 300, 4, seed=0)
    n_rounds = 100 if options.quick else 5000
    model = MOMLasso(alpha=0.1, n_blocks=10, refine=False, max_iter=n_rounds, tol=0).fit(X, y)
    scores = pd.DataFrame(
        {
            "times in the median block": model.selection_counts(X, y, along_fit=True),
            "size of the LASSO's residual": np.abs(y - Lasso(0.1).fit(X, y).predict(X)),
        }
    )
    figure, axes = new_figure(2)
    for ax, (name, score) in zip(axes, scores.items(), strict=True):
        ax.plot(score[~bad], ".", color="tab:gray", label="clean")
        ax.plot(score[bad], "o", color="tab:red", label="outlier")
        ax.set(xlabel="row", ylabel=name)
    axes[0].legend()
    ranges = scores.groupby(np.where(bad, "outlier", "clean")).agg(["min", "max"])
    finish(figure, options.output / "outlier_score.png", ranges)


if __name__ == "__main__":
    main()
