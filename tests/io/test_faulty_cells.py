"""Words among numbers, stray quotes and long text, as the readers meet them."""

import warnings

import numpy as np
import pandas as pd
import pytest

from dask_mom import DataError, DataWarning, read_table
from dask_mom._io.csv import files as csv_files
from dask_mom._io.open import open_source
from dask_mom._io.parquet import row_groups
from tests.io.tables import line, rows


def chunks(table):
    return [chunk for part in open_source(table).parts for chunk in part()]


def test_two_stray_quotes_are_noticed(tmp_path):
    lines = line().assign(note="ok").to_csv(index=False).splitlines()
    lines[11], lines[61] = lines[11][:-2] + '"urgent', lines[61][:-2] + 'nail 3"'
    (tmp_path / "t.csv").write_text("\n".join(lines))
    with pytest.warns(DataWarning, match="data row 11, with 49 lines"):
        (chunk,) = chunks(read_table(tmp_path / "t.csv"))
    assert chunk.swallowed == ((10, "note", 49),)


def test_prose_over_many_lines_is_no_swallowed_row(tmp_path):
    table = line().assign(note="Dear all,\nsoon, I hope, yes, do\n" * 5, z=1)
    table.to_csv(tmp_path / "t.csv", index=False)
    with warnings.catch_warnings(action="error"):
        assert len(rows(tmp_path / "t.csv")) == 300


def test_a_tolerant_reader_takes_a_word_for_infinity(tmp_path, monkeypatch):
    table = line().astype({"x": object})
    table.loc[[4, 9], "x"], table.loc[7, "x"] = "#REF!", None
    table.to_csv(tmp_path / "t.csv", index=False)
    monkeypatch.setattr(csv_files.CsvStorage, "tolerant", True)
    with pytest.warns(DataWarning, match="#REF!"):
        (chunk,) = chunks(read_table(tmp_path / "t.csv"))
    assert np.flatnonzero(np.isinf(chunk.numeric[:, 0])).tolist() == [4, 9]
    assert np.flatnonzero(np.isnan(chunk.numeric[:, 0])).tolist() == [7]
    line().to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    with pytest.raises(DataError, match="decimal"):
        chunks(read_table(tmp_path / "t.csv"))


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_long_text_makes_shorter_chunks(tmp_path, monkeypatch, ending):
    for module in (csv_files, row_groups):
        monkeypatch.setattr(module, "CHUNK_BYTES", 2**19)
    table = pd.DataFrame({"x": np.arange(2000), "text": [f"t{i:2000}." for i in range(2000)]})
    getattr(table, f"to_{ending}")(tmp_path / f"t.{ending}", index=False)
    sizes = [len(chunk) for chunk in chunks(read_table(tmp_path / f"t.{ending}"))]
    assert sum(sizes) == 2000
    assert max(sizes) < 600
