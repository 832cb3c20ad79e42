"""A year of New York flights with four common faults: fit it on a cluster, then screen it."""

import os
import subprocess
import sys
from pathlib import Path

import _nyc
import numpy as np
import pandas as pd
from _common import parse
from distributed import Client, LocalCluster

import dask_mom

NUMBERS = ["arr_delay", "dep_delay", "air_time", "distance", "hour"]


def flights() -> pd.DataFrame:
    table = _nyc.read("flights.csv.zip", usecols=[*NUMBERS, "carrier", "origin", "month"])
    return table.dropna().astype(dict.fromkeys(NUMBERS, float))


def write_with_faults(table: pd.DataFrame, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for month, rows in table.groupby("month"):
        rows = rows.drop(columns="month").reset_index(drop=True)
        if month == 3:  # two columns swapped
            rows.loc[::50, ["air_time", "distance"]] = rows[["distance", "air_time"]][::50].values
        if month == 5:  # a clock that runs 20 minutes late: no row shows it, but the other files do
            rows["arr_delay"] += 20
        if month == 7:  # seconds for minutes
            rows[["arr_delay", "dep_delay", "air_time"]] *= 60
        if month == 11:  # a code for "unknown"
            rows.loc[::8, "air_time"] = -9999.0
        rows.to_parquet(folder / f"2013-{month:02}.parquet", index=False)


def compare(model: "dask_mom.MOMRegressor", spoiled: pd.DataFrame, clean: pd.DataFrame) -> None:
    """`clean` holds the same flights without the faults."""
    from sklearn.linear_model import LinearRegression

    def design(table: pd.DataFrame) -> pd.DataFrame:
        return pd.get_dummies(table, prefix_sep="=")[model.coef_names_]

    fits = {"dask_mom": model}
    for name, table in (("least squares", spoiled), ("least squares, no faults", clean)):
        fits[name] = LinearRegression().fit(design(table), table["arr_delay"])
    results = {}
    for name, fit in fits.items():
        errors = fit.predict(clean if fit is model else design(clean)) - clean["arr_delay"]
        results[name] = pd.Series(fit.coef_, model.coef_names_)[NUMBERS[1:]]
        results[name]["RMSE on true rows"] = np.sqrt(np.mean(errors**2))
    print(pd.DataFrame(results).to_string(float_format="{:.3f}".format), end="\n\n", flush=True)


def main() -> None:
    options, table = parse(__doc__), flights()
    table = table[::10] if options.quick else table
    os.chdir(options.output)
    write_with_faults(table, Path("flights"))
    print(f"Wrote {len(table):,} flights, with faults in March, May, July and November.\n")
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with cluster, Client(cluster):
        model = dask_mom.MOMRegressor().fit(dask_mom.read_table("flights"), "arr_delay")
        dask_mom.save(model, "model.json")
        print(*model.causes_["message"][:6], sep="\n", end="\n\n")
        compare(model, pd.read_parquet("flights"), table)
        command = (
            "screen flights --model model.json -o outliers.parquet --only-outliers "
            f"--report report.html --scheduler {cluster.scheduler_address}"
        )
        print(f"$ dask-mom {command}", flush=True)
        subprocess.run([sys.executable, "-m", "dask_mom", *command.split()], check=True)
    print(f"\nOpen {options.output / 'report.html'} in a browser.")


if __name__ == "__main__":
    main()
