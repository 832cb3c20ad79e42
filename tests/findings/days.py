"""Daily files of trips, with the keys, dates and seasons that real ones have."""

import numpy as np
import pandas as pd

from dask_mom import read_table


def day(number, n=None):
    """Weekends are quiet, the air warms up, and customers come and go."""
    rng = np.random.default_rng(number)
    date = pd.Timestamp("2024-01-01") + pd.Timedelta(days=number)
    n = n or rng.poisson(40 if date.weekday() > 4 else 100)
    km = rng.lognormal(2, 0.4, n)
    return pd.DataFrame(
        {
            "trip": 1000 * number + np.arange(n),
            "ticket": [f"T{number}-{i}" for i in range(n)],
            "date": date,
            "month": date.month,
            "customer": [f"c{k}" for k in rng.integers(0, 60, n) + 2 * number],
            "depot": rng.choice(["north", "south", "east"], n),
            "km": km,
            "minutes": 2 * km * rng.lognormal(0, 0.05, n),
            "air": 0.3 * number + rng.normal(0, 2, n),
        }
    )


def write_days(folder, days):
    folder.mkdir(exist_ok=True)
    for number, rows in enumerate(days):
        rows.to_parquet(folder / f"{number}.parquet", index=False)
    return read_table(folder)


def failing(found):
    failed = found[found["severity"] == "fail"]
    return set(zip(failed["column"], failed["check"], strict=True))
