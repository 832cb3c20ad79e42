"""How near the default fit comes to the classical fit of the clean rows, and where it stops.

Run as ``python -m benchmarks.accuracy.fits [--seeds N]``.
"""

import argparse
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import train_test_split

from benchmarks import flights, problems
from dask_mom import FitWarning, MOMClassifier, MOMRegressor

Named = Iterator[tuple[str, str, problems.Case]]  # a row's and a column's name, and the case


def regressions(seed: int) -> Named:
    yield "none", "0%", problems.regression(seed=seed)
    for kind in problems.REGRESSION:
        for share in (0.01, 0.1, 0.2, 0.3, 0.4):
            yield kind, f"{share:.0%}", problems.regression(kind, share, seed=seed)


def larger_regressions(seed: int) -> Named:
    for kind in ("leverage", "units", "rival"):
        yield kind, "10% of 5M rows", problems.regression(kind, 0.1, n=5_000_000, seed=seed)


def classifications(seed: int) -> Named:
    for balance, intercept in (("balanced", 0.0), ("rare class", -5.0)):
        yield f"none, {balance}", "0%", problems.classification(seed=seed, intercept=intercept)
        for kind in problems.CLASSIFICATION:
            for share in (0.02, 0.1, 0.2):
                case = problems.classification(kind, share, seed=seed, intercept=intercept)
                yield f"{kind}, {balance}", f"{share:.0%}", case


def ordinary_tables(seed: int) -> Named:
    for design in problems.DESIGNS:
        for share in (0.0, 0.02):
            yield design, f"{share:.0%} sentinels", problems.ordinary(design, share, seed=seed)


def overlapping(seed: int) -> Named:
    """Where good and bad rows overlap, so that the estimand matters."""
    clean = problems.regression(seed=seed)
    noise = np.random.default_rng(seed).standard_t(2.1, len(clean.y))
    student = clean._replace(y=clean.X @ clean.truth[:-1] + clean.truth[-1] + noise)
    for estimand in ("auto", "bulk"):
        for kind in ("units", "rival"):
            yield f"{kind}, 10%", estimand, problems.regression(kind, 0.1, seed=seed)
        yield "Student noise", estimand, student


def measure(case: problems.Case, **options: str) -> dict[str, float]:
    numeric = case.y.dtype.kind == "f"
    oracle = LinearRegression() if numeric else LogisticRegression(C=np.inf, tol=1e-8)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = (MOMRegressor if numeric else MOMClassifier)(**options).fit(case.X, case.y)
    warned = any(issubclass(warning.category, FitWarning) for warning in caught)
    return {"ratio": problems.error_ratio(case, model, oracle), "warned": warned}


def on_flights() -> pd.DataFrame:
    """The error in minutes on a fifth of the flights, which is held out and left clean."""
    train, test = train_test_split(flights.load(), test_size=0.2, random_state=0)
    errors = {}
    for name, table, _ in flights.spoiled(train, seed=0):
        model = MOMRegressor().fit(table, "arr_delay")
        X, X_test = (pd.get_dummies(t, prefix_sep="=")[model.coef_names_] for t in (table, test))
        plain = LinearRegression().fit(X, table["arr_delay"])
        predictions = {"dask_mom": model.predict(test), "least squares": plain.predict(X_test)}
        errors[name] = pd.DataFrame(predictions).sub(test["arr_delay"], axis=0).pow(2).mean() ** 0.5
    return pd.DataFrame(errors).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    print("Median error ratios. A * means that most of the fits warned.\n")
    for cases in (regressions, overlapping, larger_regressions, classifications, ordinary_tables):
        records = [
            {"kind": kind, "bad rows": share}
            | (measure(case, estimand=share) if cases is overlapping else measure(case))
            for seed in seeds
            for kind, share, case in cases(seed)
        ]
        medians = pd.DataFrame(records).groupby(["kind", "bad rows"], sort=False).median()
        cells = medians["ratio"].map("{:.2f}".format) + np.where(medians["warned"] > 0.5, "*", "")
        print(cells.unstack(sort=False).to_string(na_rep=""), end="\n\n", flush=True)
    print(on_flights().to_string(float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
