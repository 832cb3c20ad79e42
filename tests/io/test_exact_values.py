"""IDs, times and text come through the readers as they were written."""

import decimal
import gzip

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dask_mom import DataError, DataWarning, MOMRegressor, read_table
from dask_mom._io.parquet import footers
from tests.io.tables import fit, line, rows

LONG = [2**60, 2**60 + 1]


@pytest.fixture(scope="module")
def model():
    return MOMRegressor().fit(line(), "y")


def files(folder, *columns):
    for number, values in enumerate(columns):
        table = pa.table(line(len(values))).append_column("id", values)
        pq.write_table(table, folder / f"{number}.parquet", write_statistics=number != 1)
    return read_table(folder)


def as_read(model, table):
    """The IDs by each way in which they reach a user."""
    views = [model.screen(table, id_column="id"), model.screen(table, with_input=True)]
    found = [view["id"].compute() for view in (*views, table.to_dask())]
    return [[None if pd.isna(value) else value for value in ids] for ids in found]


@pytest.mark.parametrize(
    ("other", "wanted"),
    [
        (pa.array([np.nan]), None),
        (pa.array([7.0]), 7),
        (pa.array([2**64 - 1], pa.uint64()), 2**64 - 1),
        (pa.array([decimal.Decimal(10**25 + 1)]), 10**25 + 1),
    ],
)
def test_long_ids_beside_a_parquet_file_of_another_type(model, tmp_path, other, wanted):
    assert as_read(model, files(tmp_path, pa.array(LONG), other)) == [[*LONG, wanted]] * 3


def test_fractions_in_one_file_keep_a_column_floats(tmp_path):
    files(tmp_path, pa.array([0.5]), pa.array(LONG))
    assert list(rows(tmp_path)["id"]) == [0.5, 2.0**60, 2.0**60]


@pytest.mark.parametrize(
    "ids", [[*LONG, 7], [2**63 - 2, 2**63 - 1], [f"{10**25}", f"{10**25 + 1}"]]
)
def test_long_ids_in_csv(model, tmp_path, ids):
    line(len(ids)).assign(id=ids).to_csv(tmp_path / "t.csv", index=False)
    for found in as_read(model, read_table(tmp_path / "t.csv")):
        assert list(map(str, found)) == list(map(str, ids))


def test_long_ids_with_a_point(model, tmp_path):
    line(2).assign(id=[f"{each}.0" for each in LONG]).to_csv(tmp_path / "t.csv", index=False)
    assert [len(set(ids)) for ids in as_read(model, read_table(tmp_path / "t.csv"))] == [2] * 3


def test_long_ids_that_begin_late_are_not_merged_in_silence(tmp_path):
    for number, ids in enumerate([[1, 2], LONG]):
        line(2).assign(id=ids).to_csv(tmp_path / f"{number}.csv", index=False)
    with pytest.warns(DataWarning, match="'id' .* merge .*text_columns"):
        rows(tmp_path)


def test_long_ids_in_folder_names(tmp_path):
    for key in (10**25, 10**25 + 1):
        (tmp_path / f"id={key}").mkdir()
        line(1).to_parquet(tmp_path / f"id={key}" / "0.parquet")
    assert rows(tmp_path)["id"].nunique() == 2


@pytest.mark.parametrize("wrap", [np.asarray, lambda X: da.from_array(X, (100, 1))])
def test_long_ids_in_an_array_of_integers(wrap):
    X = np.column_stack([np.arange(300) % 17, 2**60 + np.arange(300)])
    fitted = MOMRegressor().fit(X, X[:, 0] + line()["x"].to_numpy(), features=[0])
    assert list(fitted.screen(wrap(X), id_column="x1")["x1"]) == list(X[:, 1])


@pytest.mark.parametrize("options", [{}, {"text_columns": "id"}])
def test_na_is_an_id(model, tmp_path, options):
    line(3).assign(id=["NA", "null", None]).to_csv(tmp_path / "t.csv", index=False)
    found = model.screen(read_table(tmp_path / "t.csv", csv_options=options), id_column="id")
    assert list(found["id"].compute().fillna("blank")) == ["NA", "null", "blank"]


@pytest.mark.parametrize(("other", "zone"), [("Asia/Tokyo", "Asia/Tokyo"), ("Etc/GMT+5", "UTC")])
def test_time_zones_survive_files_that_differ(tmp_path, other, zone):
    noon = pd.Timestamp("2024-01-01 12:00", tz="Asia/Tokyo")
    types = pa.timestamp("ns", "Asia/Tokyo"), pa.timestamp("ms", other)
    files(tmp_path, *(pa.array([noon], dtype) for dtype in types))
    found = rows(tmp_path)["id"]
    assert (list(found), str(found.dt.tz)) == ([noon, noon], zone)


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "PLAIN"])
def test_every_encoding_of_text(tmp_path, encoding):
    frame, options = line().assign(shop=["a", "b", None] * 100), {"shop": encoding}
    frame.to_parquet(tmp_path / "t.parquet", use_dictionary=False, column_encoding=options)
    assert list(rows(tmp_path)["shop"].fillna("")) == ["a", "b", ""] * 100


@pytest.mark.parametrize("held", [2**24, 0])
def test_each_footer_is_parsed_once(model, tmp_path, monkeypatch, held):
    """Beyond the budget, the driver drops it, and a process that reads the file parses it once."""
    for number in range(3):
        line(seed=number).to_parquet(tmp_path / f"{number}.parquet", row_group_size=100)
    parsed, original = [], pq.ParquetFile

    def counting(stream, metadata=None, **options):
        parsed.extend([stream] * (metadata is None))
        return original(stream, metadata=metadata, **options)

    monkeypatch.setattr(pq, "ParquetFile", counting)
    monkeypatch.setattr(footers, "_HELD_BYTES", held)
    for job in (fit, model.findings):
        parsed.clear()
        job(tmp_path)
        assert len(parsed) == (3 if held else 6)


def dates(tmp_path, date_format, *cells):
    (tmp_path / "t.csv").write_text("sent;due\n" + "".join(f"{c};2024-01-02\n" for c in cells))
    return rows(tmp_path / "t.csv", csv_options={"date_format": date_format})


@pytest.mark.parametrize(
    ("date_format", "cell", "wanted"),
    [
        ("%d/%m/%Y %H:%M:%S.%f", "5/1/2024 10:00:00.25", "2024-01-05 10:00:00.25"),
        ("%d.%m.%Y %H:%M:%S,%f", "31.12.9999 23:59:59,9999999", "9999-12-31 23:59:59.999999"),
        ("%b %d %Y %I:%M:%S:%f%p", "Jan  5 2024  1:00:00:003PM", "2024-01-05 13:00:00.003"),
        ("%Y%m%d%H%M%S%f", "20240105100000123", "2024-01-05 10:00:00.123"),
        ("%d/%m/%Y %H:%M:%S.%f %z", "01/02/2024 00:30:00.5 +0100", "2024-01-31 23:30:00.5"),
        ("%m/%d/%y", "01/05/24", "2024-01-05"),
    ],
)
def test_a_date_format_beside_an_iso_column(tmp_path, date_format, cell, wanted):
    found = dates(tmp_path, date_format, cell, "")
    assert list(found.iloc[0]) == [pd.Timestamp(wanted), pd.Timestamp("2024-01-02")]
    assert pd.isna(found["sent"].iloc[1])


@pytest.mark.parametrize(
    ("date_format", "cell"),
    [("%d/%m/%Y", "31/02/2024"), ("%d/%m/%Y", "01/02/24"), ("%Y-%d-%m", "2024-01-13")],
)
def test_a_date_that_does_not_fit_its_format(tmp_path, date_format, cell):
    with pytest.raises(DataError, match=f"row 1 has '{cell}'"):
        dates(tmp_path, date_format, cell)


@pytest.mark.parametrize(("name", "encoding"), [("t.csv", "utf-8"), ("t.csv.gz", "utf-16")])
@pytest.mark.parametrize("end", ["", "\r\n,\r\n"])
def test_a_last_cell_over_two_lines_must_be_closed(tmp_path, name, encoding, end):
    def last_cell(text):
        data = f"x,address\n1,here\n2,{text}{end}".encode(encoding)
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
        return rows(tmp_path / name, csv_options={"encoding": encoding})["address"].iloc[-1]

    assert last_cell('"2 Oak Rd\nElm, IL, ""B"""') == '2 Oak Rd\nElm, IL, "B"'
    for unclosed in ('"2 Oak Rd\n3,there', '"2 Oak Rd\nsaid ""B""'):
        with pytest.raises(DataError, match="never closed, at '2 Oak Rd'"):
            last_cell(unclosed)


def test_a_wrong_encoding_far_down_a_file(tmp_path):
    (tmp_path / "t.csv").write_bytes(b"x,name\n" + b"1,a\n" * 50_000 + b"2,caf\xe9\n")
    with pytest.raises(DataError, match="is not utf-8 text"):
        rows(tmp_path / "t.csv")
