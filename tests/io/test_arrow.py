"""Arrow tables, streams and datasets give the model that the same rows give in pandas."""

from functools import cache

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from dask import config

from dask_mom import DataError, MOMRegressor, median_of_means
from dask_mom._io import frames
from dask_mom._io.arrow import streams
from tests.io.tables import line

FRAME = line().assign(shop=["a", "b", "c"] * 100, id=2**60 + np.arange(300))
FRAME["y"] += FRAME["shop"] == "b"
FRAME.loc[17, "y"] = 1e4
TABLE = pa.Table.from_pandas(FRAME, preserve_index=False)
FEATURES = ["x", "shop"]


def fit(X, y="y"):
    return MOMRegressor().fit(X, y, features=FEATURES)


@pytest.fixture(scope="module")
def wanted():
    return fit(FRAME)


def reader():
    return TABLE.to_reader(7)


@cache
def connection():
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config=offline | {"threads": 1})


def relation():
    return connection().from_arrow(TABLE).filter("x < 100")


@pytest.mark.parametrize(
    "make",
    [
        lambda: TABLE,
        lambda: pl.from_arrow(TABLE).cast({"shop": pl.Categorical}),
        lambda: pl.from_arrow(TABLE).lazy().filter(pl.col("x") < 100),
        lambda: ds.dataset(TABLE).scanner(),
        reader,
        relation,
    ],
    ids=["table", "polars", "lazy", "scanner", "reader", "duckdb"],
)
def test_every_stream_takes_one_path_without_pandas(wanted, make, monkeypatch):
    predicted = wanted.predict(FRAME)
    monkeypatch.setattr(frames, "frame_chunk", None)
    model = fit(X := make())
    np.testing.assert_allclose(model.coef_, wanted.coef_)
    pd.testing.assert_series_equal(model.predict(X), predicted)
    found = model.screen(X, with_input=True)
    assert found["id"][found["is_outlier"]].tolist() == [2**60 + 17]
    assert model.screen(X, id_column="id")["id"].nunique() == 300


def test_a_query_runs_once_for_each_call(wanted):
    class Query:
        runs = 0

        def __arrow_c_stream__(self, requested_schema=None):
            self.runs += 1
            return TABLE.__arrow_c_stream__()

    query = Query()
    calls = [fit, wanted.predict, wanted.screen, wanted.findings, wanted.summary]
    for number, call in enumerate([*calls, lambda X: wanted.score(X, "y")], 1):
        call(query)
        assert query.runs == number


def test_a_large_stream_goes_to_a_file_that_leaves_no_trace(wanted, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "_IN_MEMORY", 1000)
    coded = (b.set_column(2, "shop", b["shop"].dictionary_encode()) for b in TABLE.to_batches(7))
    schema = TABLE.schema.set(2, pa.field("shop", pa.dictionary(pa.int32(), TABLE["shop"].type)))
    with config.set({"mom.cache-directory": tmp_path / "cache"}):
        model = fit(pa.RecordBatchReader.from_batches(schema, coded), FRAME["y"].to_numpy())
    np.testing.assert_allclose(model.coef_, wanted.coef_)
    assert list((tmp_path / "cache").iterdir()) == []
    with config.set({"mom.disk-budget": "2kB"}), pytest.raises(DataError, match="disk-budget"):
        fit(stream := reader())
    with pytest.raises(DataError, match="reading part of this stream"):  # never just the rest
        fit(stream)


@pytest.mark.parametrize("format", ["parquet", "feather"])
def test_a_dataset_is_read_lazily_with_its_partitions(wanted, tmp_path, format):
    options = {"partitioning_flavor": "hive", "max_rows_per_group": 40}
    ds.write_dataset(TABLE, tmp_path, format=format, partitioning=["shop"], **options)
    dataset = ds.dataset(tmp_path, format=format, partitioning="hive")
    model = fit(dataset)
    np.testing.assert_allclose(model.predict(FRAME), wanted.predict(FRAME), atol=0.01)
    found = model.screen(dataset, with_input=True).compute()
    (flagged,) = found[found["is_outlier"]].itertuples()
    assert (flagged.id, flagged.row, "shop=c" in flagged.source) == (2**60 + 17, 5, True)
    assert fit(dataset.filter(ds.field("shop") != "a")).n_rows_ == 200


def test_findings_are_those_of_the_same_frame(wanted, monkeypatch):
    changed = FRAME.drop(columns="shop").astype({"x": str})
    table, expected = pa.Table.from_pandas(changed), wanted.findings(changed)
    monkeypatch.setattr(frames, "frame_chunk", None)
    assert {"x", "shop"} <= set(expected["column"])
    pd.testing.assert_frame_equal(wanted.findings(table), expected)


def test_nested_text_from_polars_can_be_shown(wanted):
    frame = pl.from_arrow(TABLE).with_columns(tags=pl.concat_list("shop"), s=pl.struct("shop"))
    found = wanted.screen(frame, with_input=True).iloc[[2, 0]]
    assert (found["tags"].iloc[0], found["s"].iloc[1]) == (["c"], {"shop": "a"})


def test_a_duckdb_interval_can_be_shown(wanted):
    found = wanted.screen(relation().select("*, to_hours(2) as wait"), with_input=True)
    assert "DateOffset" in repr(found["wait"].to_frame())


def test_means_of_arrow_data():
    expected = median_of_means(FRAME[["x", "y"]])
    pd.testing.assert_series_equal(median_of_means(TABLE.select(["x", "y"]).to_reader()), expected)
    assert median_of_means(pl.from_arrow(TABLE)["x"]) == median_of_means(FRAME["x"])


def test_a_stored_index_is_no_feature():
    indexed = pa.Table.from_pandas(FRAME.set_index("id"))
    assert list(MOMRegressor().fit(indexed, "y").feature_names_in_) == FEATURES


def test_a_single_column_or_no_row_is_refused():
    with pytest.raises(DataError, match="Expected a 2D input"):
        MOMRegressor().fit(pl.Series([1.0, 2.0]), [1, 2])
    with pytest.raises(DataError, match="no rows"):
        fit(pl.from_arrow(TABLE).lazy().filter(pl.col("x") > 100))
