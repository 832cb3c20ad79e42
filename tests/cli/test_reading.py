"""The flags that say how to read."""

import pytest
import zarr
from deltalake import write_deltalake

from tests.io.tables import line

SCREEN = "screen {} --target y --json"


def test_a_delta_table(run):
    for n_rows in (300, 200):
        write_deltalake("t", line(n_rows), mode="overwrite")
    assert run(SCREEN.format("t --format delta")).facts["n_rows"] == 200
    assert "Delta table" in run(SCREEN.format("t/*.parquet"), code=1).facts["error"]


def test_absent_chunks(run):
    group = zarr.open_group("t.zarr", mode="w")
    for name, values in line().assign(x=lambda frame: frame["x"].mask(frame.index < 10, 0)).items():
        group.create_array(name, data=values.to_numpy(), chunks=(10,))
    warned = run(SCREEN.format("t.zarr --absent-chunks warn")).facts["warnings"]
    assert "absent: 1 of 30" in " ".join(warned)
    assert "--absent-chunks fill" in run(SCREEN.format("t.zarr"), code=1).facts["error"]


@pytest.mark.parametrize("flags", [(), ("--na-values", "")])
def test_the_label_na_in_a_file_with_semicolons_and_capitals(run, flags):
    frame = line().assign(region=["EU", "EU", "NA"] * 100, note="-").rename(columns=str.upper)
    frame.to_csv("t.csv", sep=";", index=False)
    facts = run(SCREEN.format("t.csv --exclude note --missing drop"), *flags).facts
    assert facts["n_missing"] == (0 if flags else 100)
    assert any("--na-values ''" in warning for warning in facts["warnings"]) != bool(flags)
