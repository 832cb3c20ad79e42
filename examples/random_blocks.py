"""New random blocks at every step against fixed blocks (Lecué and Lerasle).

200 clean rows and 4 outliers, 300 columns, ten effects of size 10, and 10 blocks.
"""

import numpy as np
import pandas as pd
from _common import expect_failures, finish, new_figure, parse, sparse_problem
from sklearn.linear_model import Lasso

from dask_mom import MOMLasso

ALPHA = 0.1
METHODS = {
    f"{solver}, {blocks} blocks": {"solver": solver, "shuffle": shuffle}
    for blocks, shuffle in (("random", "within"), ("fixed", "none"))
    for solver in ("proximal", "admm")
}


def trial(n_rounds: int, seed: int) -> dict[str, float]:
    X, y, slopes, bad = sparse_problem(np.full(10, 10.0), 300, 4, seed)
    shared = {"alpha": ALPHA, "n_blocks": 10, "refine": False, "max_iter": n_rounds}
    fits = {name: MOMLasso(**shared, **own).fit(X, y) for name, own in METHODS.items()}
    fits["Lasso"] = Lasso(ALPHA).fit(X, y)
    fits["Lasso, clean rows"] = Lasso(ALPHA).fit(X[~bad], y[~bad])
    errors = {name: np.linalg.norm(fit.coef_ - slopes) for name, fit in fits.items()}
    return {"most rounds": n_rounds, **errors}


def main() -> None:
    options = parse(__doc__)
    expect_failures()
    limits, n_seeds = ((10, 30), 1) if options.quick else ((10, 30, 100, 400, 1000, 3000), 3)
    trials = [trial(limit, seed) for limit in limits for seed in range(n_seeds)]
    medians = pd.DataFrame(trials).groupby("most rounds").median()
    figure, (ax,) = new_figure()
    medians.plot(ax=ax, loglog=True, style=["o-", "o-", "s--", "s--", "-", "k:"])
    ax.set_ylabel("error of the slopes")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8)
    finish(figure, options.output / "random_blocks.png", medians)


if __name__ == "__main__":
    main()
