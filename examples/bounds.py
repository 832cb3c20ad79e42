"""The deviation bounds of Median-of-Means, by simulation (Laforgue, Staerman and Clémençon).

The clean values have mean 0 and deviation 1, outliers are 10^6, and the bound is asked for 95%.
With many outliers that is outside the published bound's range, so the level is tightened.
"""

import numpy as np
import pandas as pd
from _common import finish, new_figure, parse

from dask_mom import median_of_means, median_of_means_bound

LAWS = {
    "Pareto": lambda rng, shape: (rng.pareto(2.5, shape) - 2 / 3) / np.sqrt(20 / 9),
    "Student": lambda rng, shape: rng.standard_t(3, shape) / np.sqrt(3),
    "normal": lambda rng, shape: rng.normal(size=shape),
}
SIZES = [(10**4, 0), (10**4, 0.001), (10**4, 0.1), (10**6, 0.01)]  # values, and the outliers' share


def simulate(law: str, n: int, share: float, n_batches: int) -> dict[str, object]:
    bound = median_of_means_bound(
        n, delta=0.05, outlier_share=share, sigma=1, subgaussian=law == "normal"
    )
    ours, plain = [], []
    for seed in range(n_batches):
        values = LAWS[law](np.random.default_rng(seed), (n, 10))
        values[: int(share * n)] = 1e6
        ours += [*np.abs(median_of_means(values, n_blocks=bound.n_blocks, random_state=seed))]
        plain += [*np.abs(values.mean(axis=0))]
    return {
        "case": f"{law}, n = {n:,}, {share:.1%} outliers",
        "blocks": bound.n_blocks,
        "covered": np.mean(np.array(ours) <= bound.radius),
        "radius": bound.radius,
        "MOM error": np.quantile(ours, 0.95),
        "mean's error": np.quantile(plain, 0.95),
    }


def main() -> None:
    options = parse(__doc__)
    sizes, n_batches = (SIZES[:2], 2) if options.quick else (SIZES, 20)
    cases = [simulate(law, *size, n_batches) for law in LAWS for size in sizes]
    table = pd.DataFrame(cases).set_index("case")
    figure, (ax,) = new_figure()
    for name, marker in (("radius", "k|"), ("MOM error", "o"), ("mean's error", "x")):
        ax.semilogx(table[name], table.index, marker, label=name)
    ax.set_xlabel("95th percentile of the error")
    ax.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=3)
    finish(figure, options.output / "bounds.png", table)


if __name__ == "__main__":
    main()
