"""The nightly gate on real daily files: false alarms, incidents caught, and the cell blamed.

The first half of the days is the history. Each later day is checked alone, as it is and with each
incident. The tables are New York's flights and weather, or any that ``--table`` names.
"""

import argparse
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from dask_mom import DataWarning, MOMOutlierDetector, read_table
from examples import _nyc

#: Its kind, the column that a failing finding must name, and the change.
Incident = tuple[str, str | None, Callable[[pd.DataFrame], pd.DataFrame]]
DAYS_PER_INCIDENT = 6


def packaged(name: str) -> list[pd.DataFrame]:
    return split(_nyc.read(name), ["month", "day"])


def split(table: pd.DataFrame, by: list[str]) -> list[pd.DataFrame]:
    return [rows.reset_index(drop=True) for _, rows in table.groupby(by)]


def measurements(table: pd.DataFrame, roles: dict[str, str]) -> list[str]:
    """The numeric columns that are mostly there, and seldom one value."""
    numbers = table.select_dtypes("number").drop(columns=list(roles), errors="ignore")
    varied = numbers.apply(lambda v: v.value_counts(dropna=False).iloc[0] < 0.3 * len(v))
    return [name for name in numbers if varied[name] and numbers[name].nunique() > 12]


def incidents(days: list[pd.DataFrame], roles: dict[str, str]) -> Iterator[Incident]:
    """Each kind of incident, in every column that it can strike."""

    def changing(name: str, change: Callable[[pd.Series], object]) -> Callable[..., pd.DataFrame]:
        return lambda day: day.assign(**{name: change(day[name])})

    table = pd.concat(days)
    changes = {
        "dead column": lambda v: v.mask(v.notna()),
        "half the cells null": lambda v: v.mask(v.index % 2 == 1),
        "stuck": lambda v: v.median(),
        "times 60": lambda v: 60.0 * v,
        "over 100": lambda v: v / 100,
    }
    for name in measurements(table, roles):
        for kind, change in changes.items():
            if kind != "stuck" or np.median([day[name].nunique() for day in days]) > 1:
                yield kind, name, changing(name, change)
        yield "column dropped", name, lambda day, name=name: day.drop(columns=name)
    for name in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        shares = table[name].value_counts(normalize=True)
        if name not in roles and len(shares) <= 20 and shares.iloc[0] > 0.15:
            top = shares.index[0]
            yield "respelled", name, changing(name, lambda v, top=top: v.replace(top, f"{top}_"))
    yield "delivered twice", None, lambda day: pd.concat([day, day])
    yield "cut to a tenth", None, lambda day: day[: len(day) // 10]


def learn(history: list[pd.DataFrame], folder: Path) -> MOMOutlierDetector:
    folder.mkdir()
    for number, day in enumerate(history):
        day.to_parquet(folder / f"{number}.parquet", index=False)
    return MOMOutlierDetector(missing="keep").fit(read_table(folder))


def failing(detector: MOMOutlierDetector, day: pd.DataFrame) -> list[str | None]:
    found = detector.findings(day)
    return found["column"][found["severity"] == "fail"].tolist()


def blamed_rightly(detector: MOMOutlierDetector, rows: pd.DataFrame) -> float:
    """One cell a row becomes a code, or is off by a factor of 10 or 100."""
    rng = np.random.default_rng(0)
    names = measurements(rows, detector.column_roles_)
    rows = rows.sample(min(len(rows), 5000), random_state=0).astype(dict.fromkeys(names, float))
    chosen = rng.choice(names, len(rows))
    for name in names:
        values = rows[name].to_numpy()
        wrong = [values * 10, values / 10, values * 100, values / 100, values * 0 - 9999]
        picked = np.choose(rng.integers(len(wrong), size=len(rows)), wrong)
        rows[name] = np.where(chosen == name, picked, values)
    found = detector.screen(rows)
    return float(np.mean((found["column"].astype(object) == chosen)[found["is_outlier"]]))


def measure(days: list[pd.DataFrame], bad_share: float) -> pd.Series:
    """`bad_share` of the history's files have an incident too."""
    rng, half = np.random.default_rng(0), len(days) // 2
    history, later = days[:half], days[half:]
    with tempfile.TemporaryDirectory() as folder:
        detector = learn(history, Path(folder, "clean"))
        kinds = list(incidents(history, detector.column_roles_))
        if bad_share:
            readable = [change for kind, _, change in kinds if kind != "column dropped"]
            for number in rng.choice(half, round(bad_share * half), replace=False):
                history[number] = readable[rng.integers(len(readable))](history[number])
            detector = learn(history, Path(folder, "spoiled"))
    caught = []
    for kind, name, change in kinds:
        for number in rng.choice(len(later), DAYS_PER_INCIDENT * (1 if name else 5)):
            named = failing(detector, change(later[number]))
            caught.append((kind, name in named if name else bool(named)))
    rows = pd.concat(later)
    figures = {
        "good days that fail": np.mean([bool(failing(detector, day)) for day in later]),
        "good rows flagged": detector.screen(rows)["is_outlier"].mean(),
        "spoiled cell blamed": blamed_rightly(detector, rows),
    }
    by_kind = pd.DataFrame(caught).groupby(0, sort=False)[1].mean()
    return 100 * pd.concat([pd.Series(figures), by_kind])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--table",
        nargs="+",
        action="append",
        metavar=("PARQUET", "COLUMN"),
        help="a table of your own, and the columns whose values make a day",
    )
    given = parser.parse_args().table or []
    warnings.simplefilter("ignore", DataWarning)
    tables = {Path(path).stem: split(pd.read_parquet(path), by) for path, *by in given} or {
        "flights": packaged("flights.csv.zip"),
        "weather": packaged("weather.csv"),
    }
    results = {
        (name, f"{share:.0%} bad"): measure(days, share)
        for name, days in tables.items()
        for share in (0.0, 0.05)
    }
    print(pd.DataFrame(results).to_string(float_format="{:.2f}%".format))


if __name__ == "__main__":
    main()
