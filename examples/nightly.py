"""A nightly gate on New York's hourly weather: each night learns from the recent days."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import _nyc
import pandas as pd
from _common import parse


def daily_weather() -> dict[str, pd.DataFrame]:
    """With every column as it comes."""
    days = _nyc.read("weather.csv").groupby(["month", "day"])
    return {f"2013-{month:02}-{day:02}": rows for (month, day), rows in days}


def spoil(rows: pd.DataFrame) -> pd.DataFrame:
    """A stuck gauge, a pressure in other units, and one slipped decimal point."""
    rows = rows.assign(wind_speed=0.0, pressure=rows["pressure"] / 10)
    rows.loc[rows.index[5], "temp"] *= 10
    return rows


def screen(arguments: str, files: Sequence[Path] = ()) -> int:
    shown = f" {files[0]} … {files[-1]}" if files else ""
    print(f"\n$ dask-mom screen {arguments}{shown}", flush=True)
    command = [sys.executable, "-m", "dask_mom", "screen", *arguments.split(), *map(str, files)]
    code = subprocess.run(command, check=False).returncode
    print(f"Exit code {code}.", flush=True)
    return code


def night(date: str, n_days: int) -> int:
    """Renew the model, so that it follows the seasons, and check the day's file against it."""
    earlier = sorted(path for path in Path("history").glob("*.parquet") if path.stem < date)
    if screen(f"--save-model {date}/gate.json", earlier[-n_days:]):
        sys.exit("The history could not be learned.")
    outputs = f"--clean {date}/clean.parquet --quarantine {date}/quarantine.parquet"
    code = screen(f"{date}.parquet --model {date}/gate.json {outputs} --report {date}/report.html")
    if code == 0:
        shutil.copy(f"{date}.parquet", "history")
    return code


def main() -> None:
    options, days = parse(__doc__), daily_weather()
    os.chdir(options.output)
    Path("history").mkdir(exist_ok=True)
    for date, rows in days.items():
        if "2013-05" < date < "2013-07":
            rows.to_parquet(f"history/{date}.parquet", index=False)
    nights = {"2013-07-01": (days["2013-07-01"], 0), "2013-07-02": (spoil(days["2013-07-02"]), 4)}
    for date, (rows, due) in list(nights.items())[options.quick :]:
        rows.to_parquet(f"{date}.parquet", index=False)
        if night(date, n_days=28 if options.quick else 56) != due:
            sys.exit(f"The gate should have exited with {due}.")
    print(f"\nOpen {options.output / '2013-07-02' / 'report.html'} in a browser.")


if __name__ == "__main__":
    main()
