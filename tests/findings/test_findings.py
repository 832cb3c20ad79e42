"""Files against the history: what is found, and what is no incident."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dask_mom import MOMClassifier, MOMOutlierDetector, MOMRegressor, load, read_table, save
from tests.findings.days import day, failing, write_days

pytestmark = pytest.mark.filterwarnings("ignore::dask_mom.DataWarning")
N_DAYS = 40
#: The column and the check that must fail, and the change.
INCIDENTS = {
    "dead": ("km", "nulls", lambda d: d.assign(km=np.nan)),
    "dead text": ("depot", "nulls", lambda d: d.assign(depot=None)),
    "dead key": ("ticket", "nulls", lambda d: d.assign(ticket=None)),
    "half null": ("air", "nulls", lambda d: d.assign(air=d["air"].mask(d.index % 2 == 0))),
    "stuck": ("minutes", "stuck", lambda d: d.assign(minutes=0.0)),
    "stuck text": ("depot", "stuck", lambda d: d.assign(depot="east")),
    "stuck counter": ("trip", "stuck", lambda d: d.assign(trip=7)),
    "metres": ("km", "centre", lambda d: d.assign(km=1000 * d["km"])),
    "hours": ("minutes", "spread", lambda d: d.assign(minutes=d["minutes"] / 60)),
    "respelled": ("depot", "new_levels", lambda d: d.replace("north", "North")),
    "twice": (None, "duplicates", lambda d: pd.concat([d, d])),
    "cut short": (None, "rows", lambda d: d[:2]),
    "empty": (None, "rows", lambda d: d[:0]),
    "dropped": ("km", "missing_column", lambda d: d.drop(columns="km")),
    "text": ("km", "retyped_column", lambda d: d.assign(km="n/a km")),
    "no date": ("date", "retyped_column", lambda d: d.assign(date=20240101)),
}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Two files of forty have the same faults as the incidents."""
    days = [day(number) for number in range(N_DAYS)]
    for number in (8, 23):
        spoiled = days[number].replace("north", "North").assign(minutes=0.0, air=np.nan)
        days[number] = pd.concat([spoiled.assign(km=1000 * spoiled["km"])] * 2)
    return write_days(tmp_path_factory.mktemp("history"), days)


@pytest.fixture(scope="module")
def detector(history):
    return MOMOutlierDetector(missing="keep").fit(history)


def test_weekends_seasons_new_keys_and_new_customers_are_no_incidents(detector, tmp_path):
    later = write_days(tmp_path, [day(number) for number in range(N_DAYS, 2 * N_DAYS)])
    assert not failing(detector.findings(later))
    assert not detector.screen_summary(later)["n_outliers"][:10].any()
    assert detector.column_roles_ == {
        "trip": "running number",
        "ticket": "key",
        "date": "date",
        "month": "calendar field",
        "air": "growing measure",
    }


def test_the_history_s_own_bad_files_are_found(detector, history):
    found = detector.findings(history).query("severity == 'fail'")
    assert {Path(source).stem for source in found["source"]} == {"8", "23"}


@pytest.mark.parametrize("name", INCIDENTS)
def test_an_incident_is_named_in_its_own_file_and_in_memory(detector, tmp_path, name):
    column, check, spoil = INCIDENTS[name]
    found = detector.findings(write_days(tmp_path, [day(42), spoil(day(43)), day(44)]))
    assert (column, check) in failing(found)
    assert {Path(source).stem for source in found.query("severity == 'fail'")["source"]} == {"1"}
    assert failing(detector.findings(spoil(day(43)))) == failing(found)


def test_a_finding_has_its_figures_and_a_sentence(detector):
    today = day(43, n=100)
    today.loc[:59, "km"] = np.nan
    (found,) = detector.findings(today).to_dict("records")
    assert found == {
        "source": "the table",
        "column": "km",
        "check": "nulls",
        "observed": 0.6,
        "usual": 0.0,
        "severity": "fail",
        "message": "km is null in 60% of the rows; usually in 0%.",
    }


def test_small_changes_only_warn(detector):
    today = day(43).assign(note="x")
    today.loc[0, "depot"] = "west"
    found = detector.findings(today)
    assert found[["column", "check", "severity"]].to_numpy().tolist() == [
        ["note", "new_column", "warn"],
        ["depot", "new_levels", "warn"],
    ]


def test_a_file_delivered_under_two_names(detector, tmp_path):
    found = detector.findings(write_days(tmp_path, [day(42), day(42)[::-1], day(3)]))
    assert found[["severity", "message"]].to_numpy().tolist() == [
        ["fail", "The file has the same rows as 0.parquet."],
        ["fail", "The file has the same rows as a file of the history."],
    ]


def test_a_large_file_in_many_row_groups_counts_as_one(detector, tmp_path):
    rows = day(43, n=6000)
    rows.loc[4000:, "air"] = np.nan
    pd.concat([rows, rows[:3000]]).to_parquet(tmp_path / "big.parquet", row_group_size=700)
    observed = detector.findings(tmp_path / "big.parquet", ignore=[":nulls"]).set_index("check")
    assert observed["observed"]["rows"] == 9000
    assert observed["observed"]["duplicates"] == pytest.approx(1 / 3, abs=0.04)


def test_a_second_delivery_shows_where_rows_often_repeat(tmp_path):
    days = [day(n)[["km", "minutes"]] for n in range(11)]
    days = [pd.concat([rows, *[rows[:20]] * (n % 8)]) for n, rows in enumerate(days)]
    model = MOMOutlierDetector().fit(write_days(tmp_path, days[:10]))
    assert (None, "duplicates") in failing(model.findings(pd.concat([days[10]] * 2)))


@pytest.mark.parametrize(
    ("ignore", "left"),
    [
        (["km"], {("minutes", "stuck")}),
        (["km:spread", ":stuck"], {("km", "centre"), ("km", "flagged")}),
        ("km:flagged", {("km", "centre"), ("km", "spread"), ("minutes", "stuck")}),
    ],
)
def test_ignore(detector, ignore, left):
    today = day(43).assign(km=lambda d: 1000 * d["km"], minutes=1.0)
    assert failing(detector.findings(today, ignore=ignore)) == left


def test_a_misspelled_check_is_refused(detector):
    with pytest.raises(ValueError, match="no check 'null'"):
        detector.findings(day(43), ignore=["km:null"])


def test_the_baseline_survives_a_model_file(detector, tmp_path):
    save(detector, tmp_path / "model.json")
    today = day(43).assign(minutes=0.0).replace("north", "North")
    again = load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(again.findings(today), detector.findings(today))
    pd.testing.assert_frame_equal(again.screen(today), detector.screen(today))


def test_csv_files_have_findings_too(tmp_path):
    for number in range(10):
        day(number).to_csv(tmp_path / f"{number}.csv", index=False)
    model = MOMOutlierDetector().fit(read_table(tmp_path))
    day(8).assign(km="far").drop(columns="air").to_csv(tmp_path / "8.csv", index=False)
    assert failing(model.findings(tmp_path)) == {
        ("km", "retyped_column"),
        ("air", "missing_column"),
    }


def test_stray_quotes_that_swallow_rows_fail(detector, tmp_path):
    lines = day(43, n=100).assign(note="ok").to_csv(index=False).splitlines()
    lines[11], lines[41] = lines[11][:-2] + '"large', lines[41][:-2] + 'pipe 5"'
    (tmp_path / "today.csv").write_text("\n".join(lines))
    assert ("note", "quotes") in failing(detector.findings(tmp_path / "today.csv"))


def test_a_level_that_looks_familiar_is_said_to_differ(detector):
    found = detector.findings(day(43).replace("north", "north\u00a0"))
    assert "(with a no-break space)" in found["message"][0]


def test_a_mostly_flagged_file_fails_with_no_baseline():
    folder = Path(__file__).parents[1] / "model_files/fixtures/v1"
    today = pd.read_parquet(folder / "table.parquet").assign(b=lambda d: d["b"] + 1e6)
    assert failing(load(folder / "detector.json").findings(today)) == {("b", "flagged")}


def test_too_few_files_are_said_to_be_so_and_a_dead_column_still_fails():
    model = MOMOutlierDetector().fit(pd.concat(map(day, range(20))))
    found = model.findings(day(20).assign(km=np.nan))
    assert "1 file, too few" in found["message"][0]
    assert failing(found) == {("km", "nulls")}


def test_an_older_model_says_that_it_has_no_baseline():
    folder = Path(__file__).parents[1] / "model_files/fixtures/v1"
    today = pd.read_parquet(folder / "table.parquet").assign(b=np.nan)
    found = load(folder / "detector.json").findings(today)
    assert found["check"].tolist() == ["baseline", "nulls"]


def test_the_mean_residual_shows_a_changed_relation(history):
    features = ["km", "depot"]
    model = MOMRegressor(missing="drop").fit(history, "minutes", features=features)
    today = day(43)
    assert not failing(model.findings(today))
    assert failing(model.findings(today.assign(minutes=1.3 * today["minutes"]))) == {
        ("minutes", "residual"),
        ("minutes", "flagged"),
    }
    unlabelled = model.findings(today.drop(columns="minutes"))
    assert unlabelled[["check", "severity"]].to_numpy().tolist() == [["missing_column", "warn"]]


def test_flipped_labels_show_in_a_classifier_s_residual():
    def labelled(number):
        rows = day(number, n=200)[["km"]]
        noise = np.random.default_rng([number, 1]).logistic(size=200)
        return rows.assign(long=np.where(rows["km"] + noise > 7.5, "yes", "no"))

    lazy = dd.from_pandas(pd.concat(map(labelled, range(10)), ignore_index=True), npartitions=10)
    model, today = MOMClassifier().fit(lazy, "long"), labelled(11)
    assert not failing(model.findings(today))
    flipped = today.replace({"yes": "no", "no": "yes"})
    assert failing(model.findings(flipped)) == {("long", "residual")}


@pytest.mark.timeout(120)
def test_a_cluster_finds_the_same(detector, history, request):
    expected = detector.findings(history)
    request.getfixturevalue("client")
    found = MOMOutlierDetector(missing="keep").fit(history).findings(history)
    pd.testing.assert_frame_equal(found, expected)
