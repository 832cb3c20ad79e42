"""A nightly gate on New York's hourly weather: learn from daily files, then check new days."""

import os
import subprocess
import sys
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


def screen(arguments: str) -> int:
    print(f"\n$ dask-mom screen {arguments}", flush=True)
    command = [sys.executable, "-m", "dask_mom", "screen", *arguments.split()]
    code = subprocess.run(command, check=False).returncode
    print(f"Exit code {code}.", flush=True)
    return code


def main() -> None:
    options, days = parse(__doc__), daily_weather()
    os.chdir(options.output)
    Path("history").mkdir(exist_ok=True)
    for date, rows in days.items():
        if ("2013-06" if options.quick else "2013-01") < date < "2013-07":
            rows.to_parquet(f"history/{date}.parquet", index=False)
    if screen("history --missing keep --save-model gate.json"):
        sys.exit("The history could not be learned.")
    nights = {"2013-07-01": (days["2013-07-01"], 0), "2013-07-02": (spoil(days["2013-07-02"]), 4)}
    for date, (rows, due) in list(nights.items())[options.quick :]:
        rows.to_parquet(f"{date}.parquet", index=False)
        outputs = f"--clean {date}/clean.parquet --quarantine {date}/quarantine.parquet"
        gate = f"--model gate.json --fail-on-findings --report {date}/report.html"
        if screen(f"{date}.parquet {gate} {outputs}") != due:
            sys.exit(f"The gate should have exited with {due}.")
    print(f"\nOpen {options.output / '2013-07-02' / 'report.html'} in a browser.")


if __name__ == "__main__":
    main()
