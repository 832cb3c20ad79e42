"""How often the summary's 95% intervals cover the true coefficients.

Every family is fitted to simulated tables of each design, both clean and with gross faults in 5% of
the rows. A case's figure is the coverage of its worst coefficient, among the draws in which that
coefficient got an error. The exit code is 1 if any figure is below 92%.
"""

import argparse
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from dask_mom import MOMClassifier, MOMRegressor

TARGET, FAULTY, ROWS = 0.92, 0.05, 600
LEAST_SHARE = 0.2  # of the draws, in which a coefficient must get an error to have a figure
QUANTILE, CORRELATION = 0.8, 0.3  # the latter is that of two rows in a cluster
EFFECTS = {"x": 0.5, "z": 0.3, "g=b": 0.4, "g=rare": -0.3, "g=rarer": 0.3, "intercept": 0.5}
CLASS_SCORES = np.array([-1.0, 0.0, 1.0])  # of three classes, in units of the linear prediction
RESIDUAL = ("squared", "huber", "absolute", "quantile")
CLASSES = ("logistic", "multinomial", "perceptron")  # the hinge loss gets no errors
FAMILIES = (*RESIDUAL, "poisson", "gamma", "tweedie", "binomial", *CLASSES)


class Design(NamedTuple):
    weighted: bool = False
    rare: bool = False  # whether two more levels have 20 and 6 rows
    n_clusters: int = 0  # of unequal sizes; z is constant within each
    ties: str = ""


DESIGNS = {
    "weights, rare levels": Design(weighted=True, rare=True),
    "5 clusters": Design(n_clusters=5),
    "30 clusters": Design(n_clusters=30),
    "500 clusters": Design(n_clusters=500),
    "rounded": Design(ties="rounded"),  # to whole numbers, which is one deviation of the noise
    "counts": Design(ties="counts"),  # that no column explains
}


def draw(family: str, design: Design, rng: np.random.Generator, times: int = 1) -> pd.DataFrame:
    """A Gaussian copula ties a cluster's rows together, and leaves each row's own law as it is."""
    n = times * max(ROWS, 2 * design.n_clusters)
    x, z, noise = rng.normal(size=(3, n))
    table = pd.DataFrame({"g": np.where(np.arange(n) % 3, "a", "b").astype(object), "w": 1.0})
    if design.rare:
        table.loc[: 26 * times - 1, "g"] = ["rare"] * 20 * times + ["rarer"] * 6 * times
    if design.weighted or family == "binomial":
        table["w"] = rng.integers(1, 6, n) * (5.0 if family == "binomial" else 1.0)
    if count := design.n_clusters * times:
        sizes = np.resize([1, 1, 2, 2, 3], count)
        table["cluster"] = own = np.repeat(np.arange(count), sizes)[np.arange(n) * sizes.sum() // n]
        shared = rng.normal(size=(3, count))[:, own]
        x, z = (x + shared[0]) / np.sqrt(2), shared[1]
        noise = np.sqrt(1 - CORRELATION) * noise + np.sqrt(CORRELATION) * shared[2]
    eta = EFFECTS["intercept"] + EFFECTS["x"] * x + EFFECTS["z"] * z
    eta += ("g=" + table["g"]).map(EFFECTS).fillna(0.0).to_numpy(float)
    y = target(family, eta, noise, table["w"].to_numpy(), x, rng)
    if design.ties:
        y = np.round(y) if design.ties == "rounded" else rng.poisson(2.67, n)
    return table.assign(x=x, z=z, y=y if family in CLASSES else 1.0 * y)


def target(
    family: str,
    eta: np.ndarray,
    noise: np.ndarray,
    w: np.ndarray,
    x: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """A weight is a precision, such as an exposure. Classes have sampling weights."""
    u, mean = special.ndtr(noise), np.exp(eta)
    if family in RESIDUAL:
        centred = noise - special.ndtri(QUANTILE) * (family == "quantile")
        return eta + centred * np.exp(0.2 * x) / np.sqrt(w)
    if family == "poisson":
        return stats.poisson.ppf(u, w * mean) / w
    if family == "gamma":
        return mean * special.gammaincinv(2 * w, u) / (2 * w)
    if family == "tweedie":  # a Poisson number of exponential amounts has the power 1.5
        return rng.gamma(stats.poisson.ppf(u, w * np.sqrt(mean)), np.sqrt(mean)) / w
    if family == "binomial":
        return stats.binom.ppf(u, w, special.expit(eta)) / w
    if family == "multinomial":
        chances = special.softmax(np.outer(eta, CLASS_SCORES), axis=1)
        return (u[:, None] > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return 1 * (u < special.expit(eta))


def spoil(table: pd.DataFrame, family: str, rng: np.random.Generator) -> None:
    rows = np.flatnonzero(rng.random(len(table)) < FAULTY)
    table.loc[rows[::2], "x"] = 9999.0
    table.loc[rows[1::2], "z" if family in CLASSES else "y"] = -9999.0 if family in CLASSES else 1e6


def fitted(family: str, table: pd.DataFrame) -> Any:
    if family in CLASSES:
        model: Any = MOMClassifier(loss=family.replace("multinomial", "logistic"))
    else:
        model = MOMRegressor(loss=family, quantile=QUANTILE if family == "quantile" else 0.5)
    weights = "w" if (table["w"] != 1).any() else None
    return model.fit(table, "y", weights, features=["x", "z", "g"])


def truth(family: str, design: Design, terms: pd.Index) -> np.ndarray:
    """Where there is no formula for what a loss estimates, it is the fit to 500 times the rows."""
    if design.ties or family == "perceptron":
        table = draw(family, design, np.random.default_rng(10**6), 500)
        return fitted(family, table).summary().table["coef"][terms].to_numpy()
    if family == "multinomial":
        return np.array([CLASS_SCORES[label] * EFFECTS[term] for label, term in terms])
    return np.array([EFFECTS[term] for term in terms])


def measure(case: tuple[str, str, bool, int]) -> dict[str, Any]:
    family, name, faulty, n_draws = case
    design, tables = DESIGNS[name], []
    warnings.simplefilter("ignore")
    for seed in range(n_draws):
        table = draw(family, design, rng := np.random.default_rng([seed, faulty]))
        if faulty:
            spoil(table, family, rng)
        model = fitted(family, table)
        summary = model.summary(table, cluster="cluster") if design.n_clusters else model.summary()
        tables.append(summary.table)
    terms = tables[0].index
    lower, upper = (np.array([t[end].reindex(terms) for t in tables]) for end in ("lower", "upper"))
    true, given = truth(family, design, terms), np.isfinite(lower)
    covered = ((lower <= true) & (true <= upper)).sum(axis=0)
    rates = pd.Series(covered / given.sum(axis=0), terms)[given.mean(axis=0) >= LEAST_SHARE]
    result = {"family": family, "design": name, "faults": faulty, "worst": rates.min()}
    result |= {"term": rates.idxmin() if len(rates) else "", "all": covered.sum() / given.sum()}
    result["given"] = given.mean()
    print(*(f"{v:.3f}" if isinstance(v, float) else v for v in result.values()), file=sys.stderr)
    return result


def as_markdown(results: pd.DataFrame) -> str:
    """Each cell has the clean figure, then the faulty one, in percent."""
    figures = results["worst"].map(lambda v: "none" if np.isnan(v) else f"{100 * v:.1f}")
    cells = figures.groupby([results["family"], results["design"]]).agg("; ".join).unstack()
    cells = cells.loc[results["family"].unique(), results["design"].unique()].fillna("")
    lines = [["Family", *cells], ["---"] * (cells.shape[1] + 1), *cells.reset_index().to_numpy()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    parser.add_argument("--faults", nargs="+", type=int, choices=(0, 1), default=[0, 1])
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    args = parser.parse_args()
    cases = [
        (family, name, bool(faulty), args.draws)
        for family, name, faulty in product(args.families, args.designs, args.faults)
        if family in RESIDUAL or not DESIGNS[name].ties  # the others' targets are tied by nature
    ]
    with ProcessPoolExecutor(args.jobs) as pool:
        results = pd.DataFrame(pool.map(measure, cases))
    print(as_markdown(results))
    sys.exit(int((results["worst"] < TARGET).any()))


if __name__ == "__main__":
    main()
