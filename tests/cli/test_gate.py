"""The screen command as a nightly gate: its exit codes, and the split of the rows."""

import decimal
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dask_mom import MOMOutlierDetector, read_table, save
from dask_mom._io.parquet.files import RowGroup
from tests.findings.days import day, write_days

SPLIT = "--clean clean.parquet --quarantine held.parquet"


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    history = write_days(folder / "history", map(day, range(14)))
    with pytest.warns(UserWarning, match="not scored"):
        save(MOMOutlierDetector(missing="keep").fit(history), folder / "gate.json")
    return f"--model {folder / 'gate.json'}"


def today():
    rows = day(14, n=100)
    rows.loc[3, "km"], rows.loc[5, "air"] = 100 * rows["km"][3], np.nan
    return rows


def test_findings_have_their_own_exit_code_and_can_be_ignored(run, gate):
    today().assign(air=4.0).to_parquet("today.parquet")
    line = f"screen today.parquet {gate}"
    assert "fail [air:stuck]" in run(line).stdout
    assert sorted(os.listdir()) == ["sales", "today.parquet"]
    facts = run(f"{line} --fail-on-findings --json", code=4).facts
    assert (facts["status"], facts["findings"][0]["check"]) == ("bad_files", "stuck")
    run(f"{line} {SPLIT}", code=4)
    assert pd.read_parquet("clean.parquet").columns.tolist() == today().columns.tolist()
    assert (len(pd.read_parquet("clean.parquet")), len(pd.read_parquet("held.parquet"))) == (0, 100)
    run(f"{line} {SPLIT} --fail-on-findings --ignore km,air:stuck")
    assert len(pd.read_parquet("clean.parquet")) == 99
    assert "no check 'stick'" in run(f"{line} --ignore air:stick", code=2).stderr


def test_the_split_keeps_every_row_column_and_type_in_one_read(run, gate, monkeypatch):
    rows = today().assign(
        reason="mine",
        count=pd.array([2**60 + 1, None] * 50, "Int64"),
        price=[decimal.Decimal("1.10")] * 100,
        tags=[["a"], []] * 50,
        depot=lambda d: d["depot"].astype("category"),
        air=lambda d: d["air"].astype("float32"),
    )
    rows.to_parquet("today.parquet", row_group_size=25)
    reads, batches = [], RowGroup.batches
    monkeypatch.setattr(
        RowGroup, "batches", lambda self: reads.append(self.number) or batches(self)
    )
    result = run(f"screen today.parquet {gate} {SPLIT} -o all.parquet --with-input --report r.html")
    assert sorted(reads) == [0, 1, 2, 3]
    stored = pd.read_parquet("today.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet("clean.parquet"),
        stored.drop(3).reset_index(drop=True),
        check_categorical=False,
    )
    (held,) = pd.read_parquet("held.parquet").to_dict("records")
    assert (held["ticket"], held["reason"], held["screen_reason"]) == ("T14-3", "mine", "feature")
    assert (held["column"], held["value"], held["row"]) == ("km", rows["km"][3], 3)
    assert held["expected"] == pytest.approx(rows["km"][3] / 100, rel=0.15)
    assert "rows like this have about" in result.stdout
    scores = pd.read_parquet("all.parquet")
    assert scores["ticket"][scores["is_outlier"]].tolist() == ["T14-3"]


def test_rows_that_were_not_judged_are_not_clean(run, gate):
    today().to_parquet("today.parquet")
    run(f"screen today.parquet {gate} --missing drop --clean c.zarr --quarantine q.csv")
    assert pd.read_csv("q.csv")["reason"].tolist() == ["feature", "missing"]
    assert len(read_table("c.zarr").to_dask().compute()) == 98


def test_an_empty_side_has_the_input_s_types(run, gate):
    day(14).to_parquet("today.parquet")
    run(f"screen today.parquet {gate} {SPLIT}")
    held, stored = pq.read_table("held.parquet"), pq.read_schema("today.parquet")
    assert len(held) == 0
    assert held.schema.types[: len(stored)] == stored.types


def test_csv_cells_come_through_as_they_were(run, gate):
    extra = {"zip": "01234", "country": "NA", "long": "12345678901234567890", "note": "=1+1"}
    rows = today().assign(**extra, late=["1"] * 99 + ["1.5"])
    rows.to_csv("today.csv", index=False)
    run(f"screen today.csv {gate} --clean clean.csv")
    found = pd.read_csv("clean.csv", dtype=str, keep_default_na=False)
    wanted = pd.read_csv("today.csv", dtype=str, keep_default_na=False).drop(3).assign(note="'=1+1")
    assert found.to_numpy().tolist() == wanted.to_numpy().tolist()
    run(f"screen today.csv {gate} --clean clean.parquet")
    types = pq.read_schema("clean.parquet")
    assert [types.field(name).type for name in ("trip", "late", "zip")] == [
        pa.int64(),
        pa.float64(),
        pa.string(),
    ]


def test_files_with_other_columns_fail_and_lose_nothing(run, gate):
    days = [day(14, n=90), day(15, n=90).drop(columns="air"), day(16, n=90).assign(km="far", new=1)]
    write_days(Path("today"), days)
    assert "'air'" in run(f"screen today {gate}", code=1).stderr
    facts = run(f"screen today {gate} {SPLIT} --json", code=4).facts
    checks = [finding["check"] for finding in facts["findings"]]
    assert checks == ["missing_column", "retyped_column", "new_column"]
    pd.testing.assert_frame_equal(
        pd.read_parquet("clean.parquet"), pd.read_parquet("today/0.parquet")
    )
    held = pd.read_parquet("held.parquet")
    assert (len(held), held["air"].count(), held["new"].count()) == (180, 90, 90)
    assert held["km"][:90].astype(float).tolist() == days[1]["km"].tolist()


def test_a_failing_file_is_held_whole_and_in_its_place(run, gate):
    days = [today(), pd.concat([day(15, n=90)] * 2), day(16, n=100)]
    days[2].loc[7, "km"] *= 100
    for number, rows in enumerate(days):
        Path(f"today/shop=0{number}").mkdir(parents=True)
        rows.to_parquet(f"today/shop=0{number}/a.parquet", index=False, row_group_size=50)
    for _ in range(2):  # the second run replaces the folders
        run(f"screen today {gate} --clean clean/ --quarantine held.csv -o scores/", code=4)
    assert sorted(os.listdir()) == ["clean", "held.csv", "sales", "scores", "today"]
    assert sorted(os.listdir("clean")) == ["_SUCCESS", "shop=00", "shop=02"]
    pd.testing.assert_frame_equal(
        pd.read_parquet("clean/shop=02"), days[2].drop(7).reset_index(drop=True)
    )
    held = pd.read_csv("held.csv", dtype={"shop": str})
    assert held["shop"].tolist() == ["00", *["01"] * 180, "02"]
    assert held["reason"].tolist() == ["feature", *["file"] * 180, "feature"]
    assert set(held["cause"][1:-1]) == {"file"}
    assert held["row"].tolist() == [3, *range(180), 7]
    assert len(pd.read_parquet("scores/shop=01")) == 180


@pytest.mark.parametrize(
    ("column", "cell"), [("km", "#DIV/0!"), ("minutes", "-inf"), ("date", "soon")]
)
def test_a_word_or_an_infinity_costs_its_row_alone(run, gate, column, cell):
    rows = day(14, n=100).astype({column: str})
    rows.loc[9, column], rows.loc[5, "air"] = cell, np.nan
    rows.to_csv("today.csv", index=False)
    facts = run(f"screen today.csv {gate} {SPLIT} --report r.html --json").facts
    assert (facts["n_outliers"], facts["n_missing"]) == (1, 0)
    (held,) = pd.read_parquet("held.parquet").to_dict("records")
    assert (held["row"], held["column"], str(held[column])) == (9, column, cell)
    clean = pd.read_parquet("clean.parquet")
    assert len(clean) == 99
    assert clean[column].dtype.kind in "fM"


def test_gaps_are_judged_whatever_the_model_was_fitted_with(run):
    run("fit sales --target price --exclude order_id -o model.json")
    rows = pd.read_parquet("sales/0.parquet")
    rows.loc[1:2, "size"], rows.loc[2, "price"] = np.nan, 9000
    rows.to_parquet("today.parquet")
    run("screen today.parquet --model model.json --quarantine held.parquet")
    assert set(pd.read_parquet("held.parquet")["row"]) & {1, 2, 7} == {2}


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        ("--clean sales/clean/", 1, "next run would read it"),
        ("--clean mine/", 1, "did not write"),
        ("--clean ./", 1, "would replace the input"),
        ("--clean out/ --report out/r.html", 2, "one in the other"),
        ("--clean out", 2, "folder of parts"),
    ],
)
def test_a_folder_destroys_nothing(run, gate, options, code, cause):
    os.mkdir("mine")
    Path("mine/part-0.parquet").touch()
    assert cause in run(f"screen sales {gate} {options}", code=code).stderr


def test_an_empty_delivery_fails(run, gate):
    day(14)[:0].to_parquet("today.parquet")
    result = run(f"screen today.parquet {gate} {SPLIT} --fail-on-findings --report r.html", code=4)
    assert "no rows" in result.stderr
    assert pd.read_parquet("clean.parquet").empty


@pytest.mark.parametrize(("n_dead", "code"), [(100, 3), (90, 3), (10, 0)])
def test_no_gate_passes_because_its_rows_were_dropped(run, gate, n_dead, code):
    rows = day(14, n=100)
    rows.loc[: n_dead - 1, "km"] = np.nan
    write_days(Path("today"), [day(15), rows, day(16)])
    run(f"screen today {gate} --missing drop --max-outlier-rate 0.01", code=code)


def test_a_kill_while_the_clean_rows_are_written_leaves_neither_side(run, gate):
    today().to_parquet("today.parquet")
    script = f"""
import os, pyarrow.parquet as pq
from dask_mom._cli import main
write = pq.ParquetWriter.write_table
def write_and_stop(file, table):
    write(file, table)
    if len(table) > 1:
        os.kill(os.getpid(), 9)
pq.ParquetWriter.write_table = write_and_stop
main({f"screen today.parquet {gate} {SPLIT}".split()})
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == -9
    assert not {"clean.parquet", "held.parquet"} & set(os.listdir())
    run(f"screen today.parquet {gate} {SPLIT}")
    assert sorted(os.listdir()) == ["clean.parquet", "held.parquet", "sales", "today.parquet"]
