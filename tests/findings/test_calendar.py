"""Baselines that know the time, and the checks that rest on them."""

import numpy as np
import pandas as pd
import pytest

from dask_mom import MOMOutlierDetector, read_table
from dask_mom._findings.dates import DAY, date_in_path, date_text
from dask_mom._findings.forecast import Forecast
from dask_mom._findings.limits import FALSE_ALARMS, Budget
from dask_mom._findings.timeline import Timeline
from tests.findings.days import failing, write_days

pytestmark = pytest.mark.filterwarnings("ignore::dask_mom.DataWarning")
MONDAY, N_DAYS = pd.Timestamp("2024-01-01"), 42
SATURDAY, TUESDAY = N_DAYS + 5, N_DAYS + 1


def orders(number, n=None):
    """Weekends have a fifth of the rows, and the balance grows."""
    rng = np.random.default_rng(number)
    n = n or rng.poisson(60 if number % 7 > 4 else 300)
    seconds = DAY * number + rng.integers(DAY, size=n)
    return pd.DataFrame(
        {
            "order_id": 1000 * number + np.arange(n),
            "at": MONDAY + pd.to_timedelta(seconds, unit="s"),
            "balance": rng.normal(100 + 2 * number, 5, n),
            "weight": rng.normal(10, 2, n),
            "channel": rng.choice(["web", "app", "shop"], n, p=[0.5, 0.3, 0.2]),
            "paid": rng.random(n) < 0.5,
        }
    )


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    """Three files are bad, the last one among them."""
    days = [orders(number) for number in range(N_DAYS)]
    for number in (8, 24, N_DAYS - 1):
        days[number] = days[number][:9].eval("balance = 100 * balance")
    return MOMOutlierDetector().fit(write_days(tmp_path_factory.mktemp("history"), days))


def test_the_next_two_weeks_pass(gate, tmp_path):
    assert gate.findings(write_days(tmp_path, map(orders, range(N_DAYS, N_DAYS + 14)))).empty


def test_a_tuesday_with_a_saturday_s_rows_fails(gate):
    assert not failing(gate.findings(orders(SATURDAY, 60)))
    assert failing(gate.findings(orders(TUESDAY, 60))) == {(None, "rows")}
    assert "on a weekend usually have" in gate.findings(orders(SATURDAY, 300))["message"][0]


def test_a_growing_measure_is_held_to_its_trend(gate):
    assert gate.column_roles_["balance"] == "growing measure"
    stale = orders(TUESDAY).assign(balance=lambda d: d["balance"] - 50)  # usual a month ago
    assert ("balance", "centre") in failing(gate.findings(stale))


def earlier(rows, mask=True):
    return rows.assign(at=rows["at"] - pd.Timedelta(days=31) * np.broadcast_to(1 * mask, len(rows)))


@pytest.mark.parametrize(
    ("column", "check", "spoil"),
    [
        ("at", "period", earlier),
        ("at", "period", lambda d: earlier(d, d.index % 4 == 0)),
        (
            "order_id",
            "repeated_keys",
            lambda d: d.assign(order_id=d["order_id"].clip(upper=43_280)),
        ),
        ("channel", "shares", lambda d: d.query("channel != 'shop'")),
        ("paid", "shares", lambda d: d.assign(paid=d.index % 4 == 0)),
    ],
)
def test_an_incident_has_one_failing_finding(gate, column, check, spoil):
    assert failing(gate.findings(spoil(orders(TUESDAY, 300)))) == {(column, check)}


def test_an_accepted_row_count_excuses_nothing_else(gate):
    today = orders(TUESDAY, 100).assign(paid=False)
    assert failing(gate.findings(today)) == {(None, "rows")}
    assert failing(gate.findings(today, ignore=":rows")) == {("paid", "stuck")}


def test_an_old_model_says_so(gate):
    assert "too old" in gate.findings(orders(3 * N_DAYS))["message"][0]


def test_dated_folders_know_a_repeated_or_a_stale_delivery(tmp_path):
    def deliver(number, rows):
        folder = tmp_path / f"dt={MONDAY + pd.Timedelta(days=number):%F}"
        folder.mkdir()
        rows.to_parquet(folder / "part-0.parquet")
        return read_table(folder)

    for number in range(8):
        deliver(number, orders(number, 50))
    model = MOMOutlierDetector().fit(read_table(tmp_path))
    assert model.findings(read_table(tmp_path)).empty
    assert model.findings(deliver(8, orders(8, 50))).empty
    assert failing(model.findings(deliver(9, orders(7, 50)))) == {(None, "duplicates")}
    assert failing(model.findings(deliver(10, orders(8, 50)))) == {("at", "period")}


def test_summer_time_only_warns(tmp_path):
    """Work starts at 13:00 UTC until the clocks change, and then at 12:00."""

    def hour(day, at, n):
        start = pd.Timestamp("2024-03-04") + pd.Timedelta(days=day, hours=at)
        return pd.DataFrame({"at": start, "x": np.random.default_rng([day, at]).normal(size=n)})

    hours = [hour(d, at, 100 if at > 12 else 10) for d in range(4) for at in range(8, 18)]
    model = MOMOutlierDetector().fit(write_days(tmp_path, hours))
    assert model.findings(hour(7, 12, 100), ignore=":baseline")["severity"].tolist() == ["warn"]
    assert failing(model.findings(hour(7, 9, 100))) == {(None, "rows")}


def timeline(times):
    return Timeline({}, times, np.arange(len(times)))


def test_the_end_of_a_month_has_its_own_level():
    days = pd.date_range(MONDAY, "2024-06-30")
    times = (days - pd.Timestamp(0)).total_seconds().to_numpy()
    values = 5.0 * days.is_month_end + np.random.default_rng(0).normal(0, 0.2, len(days))
    forecast = Forecast(values[:-2], timeline(times[:-2]))
    assert [round(forecast.at(time).expected) for time in times[-2:]] == [0, 5]


def test_limits_widen_with_time_only_where_the_level_wanders():
    steps, times = np.random.default_rng(0).normal(size=200), DAY * np.arange(20_000.0, 20_200)

    def growth(values):
        forecast = Forecast(values, timeline(times))
        near, far = (forecast.at(times[-1] + DAY * days).errors[1] for days in (1, 200))
        return far / near

    assert growth(steps) == 1
    assert growth(np.cumsum(steps)) > 2


def test_false_alarms_stay_within_the_budget():
    """Of 20 normal statistics in 40 files. Each chance of passing a limit is exact."""
    from scipy.special import ndtr

    rng, chances = np.random.default_rng(0), []
    for _ in range(400):
        band = Forecast(rng.normal(size=40)).at(np.nan)
        limits = Budget(20).linear(band, floor=0.0)
        chances.append(ndtr(limits.low) + ndtr(-limits.high))
    assert FALSE_ALARMS / 20 < 20 * np.mean(chances) < FALSE_ALARMS


@pytest.mark.parametrize(
    ("path", "time"),
    [
        ("t/dt=2024-01-31/part-00007.parquet", "2024-01-31 00:00"),
        ("t/year=2024/month=1/day=31/hour=5/a.csv", "2024-01-31 05:00"),
        ("2023-12-01/sales_20240131T0530.csv", "2024-01-31 05:30"),
        ("t/2024/01/31/a.csv", "2024-01-31 00:00"),
        ("t/2024-02.csv", "2024-02-01 00:00"),
        ("t/part-00020240.csv", "no real date"),
    ],
)
def test_a_date_in_a_path(path, time):
    assert date_text(date_in_path(path), with_hour=True) == time
