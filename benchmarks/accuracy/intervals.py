"""How many held-out rows of real tables the 90% intervals of `predict_interval` cover.

A figure is the mean over five folds. Codes are planted in 3% of the training rows alone, half in
the features and half in the target. "Thirds" gives the least and the greatest coverage among the
thirds of the rows by the intervals' width, and "tails" the shares below and above, both when clean.
The exit code is 1 if a figure is outside 87-93%.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from benchmarks.public_tables import FAULTS, SHARE, Public, in_folder, listed
from dask_mom import MOMRegressor

LEVEL, ALLOWED = 0.9, (0.87, 0.93)
#: The tables that are also fitted by the family that an analyst would choose.
FAMILIES = {
    "DAAG/cps1": "tweedie",
    "datasets/quakes": "poisson",
    "HSAUR/Forbes2000": "gamma",
    "modeldata/check_times": "gamma",
    "modeldata/hotel_rates": "huber",
    "mosaicData/SaratogaHouses": "gamma",
    "mosaicData/TenMileRace": "quantile",
    "openintro/mlbbat10": "poisson",
    "pscl/bioChemists": "poisson",
    "stevedata/gss_wages": "gamma",
}


def held_out(table: Public, loss: str, codes: bool) -> pd.DataFrame:
    rng, parts = np.random.default_rng(0), []
    for train, test in KFold(5, shuffle=True, random_state=0).split(table.X):
        X, y = table.X.iloc[train].copy(), table.y.iloc[train].copy()
        if codes:
            rows = rng.choice(train, round(SHARE * len(train)), replace=False)
            FAULTS["feature codes"](X, y, rows[::2])
            FAULTS["target codes"](X, y, rows[1::2])
        parts.append(MOMRegressor(loss=loss).fit(X, y).predict_interval(table.X.iloc[test], LEVEL))
    found = pd.concat(parts).assign(y=table.y)
    return found.assign(covered=found["y"].between(found["lower"], found["upper"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="CSV files, the target last")
    folder, figures = parser.parse_args().folder, []
    warnings.simplefilter("ignore")
    print("| Table | Loss | Clean | With codes | Thirds | Tails |\n" + "|---" * 6 + "|")
    for table in in_folder(folder) if folder else listed():
        if not pd.api.types.is_numeric_dtype(table.y):
            continue
        for loss in dict.fromkeys(["squared", FAMILIES.get(table.name, "squared")]):
            clean, spoiled = (held_out(table, loss, codes) for codes in (False, True))
            figures += [clean["covered"].mean(), spoiled["covered"].mean()]
            widths = (clean["upper"] - clean["lower"]).rank(method="first")
            thirds = clean["covered"].groupby(pd.qcut(widths, 3), observed=True).mean()
            below, above = clean.eval("y < lower").mean(), clean.eval("y > upper").mean()
            print(
                f"| {table.name} | {loss} | {figures[-2]:.1%} | {figures[-1]:.1%} "
                f"| {thirds.min():.0%} to {thirds.max():.0%} | {below:.1%}; {above:.1%} |",
                flush=True,
            )
    sys.exit(int(min(figures) < ALLOWED[0] or max(figures) > ALLOWED[1]))


if __name__ == "__main__":
    main()
