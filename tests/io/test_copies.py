"""The clean rows and the quarantine are copies of the input, whatever its types and format."""

import csv
import datetime
import decimal
import gzip
import io
import tempfile
from pathlib import Path

import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dask_mom import MOMRegressor, read_table
from dask_mom._io.writing import forms
from dask_mom._report.run import screen_table
from tests.io.tables import line, rows

N, BAD = 12, 4
ZONE = datetime.UTC
TIMES = st.datetimes(datetime.datetime(1700, 1, 1), datetime.datetime(2200, 1, 1))
LEVELS = pa.array(["small", "large", "unused", "medium"])
FLAT = {
    pa.bool_(): st.booleans(),
    pa.int8(): st.integers(-128, 127),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float32(): st.floats(width=32, allow_nan=False),
    pa.float64(): st.floats(allow_nan=False),
    pa.decimal128(20, 3): st.decimals(-(10**15), 10**15, places=3),
    pa.string(): st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=6),
    pa.large_string(): st.sampled_from(["", "NA", "=1", " a "]),
    pa.date32(): st.dates(),
    pa.time32("ms"): st.times().map(lambda time: time.replace(microsecond=0)),
    pa.time64("us"): st.times(),
    pa.timestamp("ns", "Asia/Tokyo"): TIMES.map(lambda time: time.replace(tzinfo=ZONE)),
    pa.timestamp("us"): st.datetimes(),
    pa.duration("us"): st.timedeltas(datetime.timedelta(-9), datetime.timedelta(9)),
    pa.null(): st.none(),
}
NESTED = {
    pa.binary(): st.binary(max_size=4),
    pa.list_(pa.field("element", pa.int16())): st.lists(st.integers(0, 9), max_size=2),
    pa.struct({"a": pa.string()}): st.fixed_dictionaries({"a": st.sampled_from("pq")}),
}
SPELLINGS = [
    *("+14155550123", "250.10", "12E3", "007", " a ", "NA", "", "-1,5", "-", "TRUE", "1.10"),
    *("123456789012345.678", "2024-01-01T05:00:00+09:00", 'say "hi"', "two\nlines", "é;\t|"),
]


def column(values):
    return st.lists(st.none() | values, min_size=N, max_size=N)


def tables(types):
    return st.fixed_dictionaries(
        {
            str(dtype): column(values).map(lambda v, t=dtype: pa.array(v, t))
            for dtype, values in types.items()
        }
    )


@pytest.fixture(scope="module")
def model():
    return MOMRegressor(missing="keep").fit(line(), "y")


def judged(number=0):
    """Columns for the model, with one wrong row. Two files with the same rows would fail."""
    x = np.linspace(-1, 1, N) + number / 9
    return {"x": x, "y": 2 * x + 99 * (np.arange(N) == BAD)}


def split(model, source, ending, **options):
    clean, held = (f"{Path(source).parent}/{name}{ending}" for name in ("clean", "held"))
    screen_table(model, read_table(source, csv_options=options), clean=clean, quarantine=held)
    return clean, held


def sides(table):
    return table.filter(np.arange(len(table)) % N != BAD), table.filter(
        np.arange(len(table)) % N == BAD
    )


@given(tables(FLAT | NESTED), st.sampled_from([".parquet", "/"]), st.sampled_from([5, N]))
def test_parquet_keeps_its_types_and_values(model, columns, ending, group_rows):
    grade = pa.DictionaryArray.from_arrays(pa.array([3, 0, 1] * 4, pa.int8()), LEVELS, ordered=True)
    with tempfile.TemporaryDirectory() as folder:
        table = pa.table(judged() | columns | {"grade": grade}, metadata={"owner": "sales"})
        pq.write_table(table, source := f"{folder}/in.parquet", row_group_size=group_rows)
        clean, held = map(pq.read_table, split(model, source, ending))
        stored = pq.read_table(source)
    assert clean.schema.equals(stored.schema)
    assert clean.schema.metadata[b"owner"] == b"sales"
    for found, wanted in zip((clean, held), sides(stored), strict=True):
        assert found.select(stored.column_names).combine_chunks().equals(wanted.combine_chunks())
        assert found["grade"].chunk(0).dictionary == LEVELS


@pytest.mark.parametrize("ending", [".zarr", ".csv"])
def test_every_flat_type_is_read_back_from_other_formats(model, tmp_path, ending):
    values = {
        pa.time32("ms"): datetime.time(9, 30),
        pa.time64("us"): datetime.time(9, 30, 1, 5),
        pa.date32(): datetime.date(2024, 2, 29),
        pa.decimal128(20, 3): decimal.Decimal("1.100"),
        pa.timestamp("ns", "Asia/Tokyo"): 2**60 + 1,
        pa.uint64(): 2**64 - 1,
        pa.float32(): 0.1,
        pa.null(): None,
    }
    columns = {f"c{j}": pa.array([v, None] * 6, t) for j, (t, v) in enumerate(values.items())}
    pq.write_table(pa.table(judged() | columns), source := tmp_path / "in.parquet")
    clean, _ = split(model, source, ending)
    if ending == ".zarr":
        pd.testing.assert_frame_equal(rows(clean), rows(source).drop(BAD).reset_index(drop=True))
    else:
        first = pd.read_csv(clean, dtype=str).iloc[0, 2:-1].tolist()
        assert first[:4] == ["09:30:00.000", "09:30:01.000005", "2024-02-29", "1.100"]
        assert (pd.Timestamp(first[4]).value, *first[5:]) == (2**60 + 1, str(2**64 - 1), "0.1")


@given(
    cells=st.lists(
        st.sampled_from(SPELLINGS) | st.text('01.e,"\n a', max_size=5), min_size=N, max_size=N
    ),
    sep=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    ending=st.sampled_from([".csv", "/", ".csv.gz"]),
)
@example(SPELLINGS[:N], ",", "\n", "utf-8", ".csv")
@example(SPELLINGS[-N:], ";", "\r\n", "utf-8-sig", "/")
def test_csv_keeps_its_bytes(model, cells, sep, newline, encoding, ending):
    def text(places):
        writer = csv.writer(buffer := io.StringIO(), delimiter=sep, lineterminator=newline)
        x, y = judged().values()
        writer.writerow(["", " Note", "x", "y"])
        writer.writerows([i, cells[i], f"{x[i]:.3f}", f"{y[i]:+.2E}"] for i in places)
        return buffer.getvalue().encode(encoding)

    cells = [cell.lstrip("\n") for cell in cells]  # which would get an apostrophe
    with tempfile.TemporaryDirectory() as folder:
        Path(source := f"{folder}/in.csv").write_bytes(text(range(N)))
        clean, _ = split(model, source, ending, encoding=encoding.removesuffix("-sig"))
        (file,) = Path(clean).glob("*.csv") if ending == "/" else [Path(clean)]
        found = gzip.decompress(file.read_bytes()) if ending == ".csv.gz" else file.read_bytes()
    assert found == text(i for i in range(N) if i != BAD)


@pytest.mark.parametrize("ending", [".parquet", ".parquet/"])
def test_csv_cells_get_a_type_only_where_it_loses_nothing(model, tmp_path, ending):
    typed = {
        "count": ("3", "NA", pa.int64()),
        "ratio": ("3", "0.1257302210933933", pa.float64()),
        "paid": ("true", "False", pa.bool_()),
        "day": ("2024-01-01", "2024-01-02 05:00:00", pa.timestamp("us")),
        "sent": ("2024-01-01T05:00:00Z", "2024-01-01T06:00:00Z", pa.timestamp("us", "UTC")),
    }
    text = {
        f"t{j}": ("1", cell, pa.string()) for j, cell in enumerate(SPELLINGS[:5] + SPELLINGS[10:12])
    }
    text["zone"] = "2024-01-01T05:00:00Z", SPELLINGS[12], pa.string()
    text["id"] = "0.5", str(2**60 + 1), pa.string()
    (tmp_path / "in").mkdir()
    for i in range(2):  # no one file tells the types
        cells = {name: own[i] for name, own in (typed | text).items()}
        pd.DataFrame(judged(i) | cells).to_csv(tmp_path / f"in/{i}.csv", index=False)
    for found in map(pq.read_table, split(model, tmp_path / "in", ending)):
        for name, (first, second, dtype) in (typed | text).items():
            assert found[name].type == dtype
            assert name in typed or found[name].unique().to_pylist() == [first, second]


def test_quoted_empty_text_stays_apart_from_a_null(model, tmp_path):
    (tmp_path / "in.csv").write_text(content := 'note,x,y\n"",0,0\n,1,2\n')
    assert Path(split(model, tmp_path / "in.csv", ".csv")[0]).read_text() == content


@pytest.mark.parametrize("ending", [".parquet", ".csv", "/"])
def test_folder_keys_keep_their_spelling(model, tmp_path, ending):
    folders = ["year=2024/v=1.10/to=a%2Fb", "year=2025/v=1.1/to=__HIVE_DEFAULT_PARTITION__"]
    for i, folder in enumerate(folders):
        (tmp_path / "in" / folder).mkdir(parents=True)
        pq.write_table(pa.table(judged(i)), tmp_path / "in" / folder / "a.parquet")
    _, held = split(model, tmp_path / "in", ending)
    if ending == "/":
        assert (
            sorted(str(file.parent.relative_to(held)) for file in Path(held).rglob("part*"))
            == folders
        )
        return
    found = pd.read_csv(held, dtype={"v": str}) if ending == ".csv" else pd.read_parquet(held)
    assert found[["year", "v"]].to_numpy().tolist() == [[2024, "1.10"], [2025, "1.1"]]
    assert (found["to"][0], found["to"].count()) == ("a/b", 1)


def test_a_delta_table_gives_its_current_rows_in_its_own_types(model, tmp_path):
    day = datetime.date(2024, 1, 1)
    table = pa.table(judged() | {"n": range(N), "shop": ["010"] * N, "day": [day] * N})
    deltalake.write_deltalake(source := tmp_path / "in", table, partition_by=["shop", "day"])
    deltalake.DeltaTable(source).delete("n = 0")
    assert pq.read_table(split(model, source, ".parquet")[0]).equals(sides(table)[0][1:])
    (part,) = Path(split(model, source, "/")[0]).glob("shop=010/day=2024-01-01/*")
    assert pq.read_schema(part).names == ["x", "y", "n"]


def test_files_of_several_types_join_without_loss(model, tmp_path):
    (tmp_path / "in").mkdir()
    levels = [pd.Categorical([f"{i}-0"] * N, [f"{i}-{k}" for k in range(100)]) for i in range(2)]
    first = {"size": pd.array([1] * N, "Int64"), "id": 2**60 + 1, "shop": levels[0]}
    for i, more in enumerate([first, {"size": 1.5, "id": 0.5, "shop": levels[1]}]):
        pd.DataFrame(judged(i) | more).to_parquet(tmp_path / f"in/{i}.parquet")
    found = pd.read_parquet(split(model, tmp_path / "in", ".parquet")[1])
    assert found[["size", "id", "shop"]].to_numpy().tolist() == [
        [1, str(2**60 + 1), "0-0"],
        [1.5, "0.5", "1-0"],
    ]


def test_repeated_long_text_is_decoded_a_little_at_a_time(model, tmp_path, monkeypatch):
    monkeypatch.setattr(forms, "CHUNK_BYTES", 3000)
    pq.write_table(pa.table(judged() | {"terms": ["t" * 1000] * N}), tmp_path / "in.parquet")
    (part,) = Path(split(model, tmp_path / "in.parquet", "/")[0]).glob("part*")
    assert pq.read_metadata(part).num_row_groups == 4
    assert pq.read_table(part)["terms"].to_pylist() == ["t" * 1000] * (N - 1)


def test_a_word_among_truths_costs_one_row(tmp_path):
    table = line().assign(paid=np.arange(300) % 2 == 0)
    model = MOMRegressor(missing="keep").fit(table, "y")
    table = table.astype({"paid": str})
    table.loc[3, "paid"] = "#VALUE!"
    table.to_csv(tmp_path / "t.csv", index=False)
    with pytest.warns(UserWarning, match="#VALUE!"):
        digest = screen_table(model, read_table(tmp_path / "t.csv"), mend=True)
    assert ([row.row for row in digest.rows], digest.failures) == ([3], [])


def test_a_word_among_times_is_a_gap_beside_the_scores(tmp_path):
    table = line().assign(day=pd.date_range("2024", periods=300))
    model = MOMRegressor(missing="keep").fit(table, "y")
    table.astype({"day": str}).replace({"2024-01-03": "soon"}).to_csv(
        tmp_path / "t.csv", index=False
    )
    with pytest.warns(UserWarning, match="soon"):
        found = model.screen(read_table(tmp_path / "t.csv"), with_input=True).compute()
    assert found["day"].drop(2).tolist() == table["day"].drop(2).tolist()
    assert (pd.isna(found["day"][2]), found["column"][2]) == (True, "day")
