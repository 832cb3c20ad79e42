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
    facts = run(f"{line} --fail-on-findings {SPLIT} --json", code=4).facts
    assert (facts["status"], facts["findings"][0]["check"]) == ("bad_files", "stuck")
    assert len(pd.read_parquet("clean.parquet")) == 99
    run(f"{line} --fail-on-findings --ignore km,air:stuck")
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
    assert "'air'" in run(f"screen today {gate} {SPLIT}", code=1).stderr
    facts = run(f"screen today {gate} {SPLIT} --fail-on-findings --json", code=4).facts
    checks = [finding["check"] for finding in facts["findings"]]
    assert checks == ["missing_column", "retyped_column", "new_column"]
    found = pd.read_parquet("clean.parquet")
    assert (len(found), found["air"].count(), found["new"].count()) == (270, 180, 90)
    assert found["km"][:180].astype(float).tolist() == pd.concat(days[:2])["km"].tolist()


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
