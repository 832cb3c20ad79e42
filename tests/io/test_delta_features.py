"""Deletion vectors and column mapping give the rows that deltalake's own query gives.

deltalake writes neither deletion vectors nor renames, so these tests commit them by the protocol.
"""

import base64
import json
import string
import struct
import uuid
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder, WriterProperties, write_deltalake

from dask_mom import DataError, MOMRegressor, read_table
from dask_mom._io import storage
from tests.io.tables import line, rows

DIGITS, LOWER, UPPER = string.digits, string.ascii_lowercase, string.ascii_uppercase
TO_Z85 = str.maketrans(
    DIGITS + UPPER + LOWER + "!#$%&()*+-;<=>?@^_`{|}~",
    DIGITS + LOWER + UPPER + ".-:+=^!/*?&<>()[]{}@%$#",
)


def z85(data):
    return base64.b85encode(data, pad=True).decode().translate(TO_Z85)


def write(path, table, mapping="none", **options):
    configuration = {"delta.enableDeletionVectors": "true", "delta.columnMapping.mode": mapping}
    groups = WriterProperties(max_row_group_size=100)
    write_deltalake(path, table, configuration=configuration, writer_properties=groups, **options)


def actions(path, kind):
    lines = (path / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    return [action[kind] for action in map(json.loads, lines) if kind in action]


def commit(path, *entries):
    file = path / "_delta_log" / f"{DeltaTable(path).version() + 1:020}.json"
    file.write_text("\n".join(map(json.dumps, entries)))


def delete(path, places, where=""):
    """Delete the rows at these places in each file. `where` is a folder, or None for the log."""
    head = struct.pack("<IQIIIHHI", 1681511377, 1, 0, 12346, 1, 0, len(places) - 1, 16)
    bitmap = head + np.array(places, "<u2").tobytes()  # roaring, with one array container
    vector = {"storageType": "i", "pathOrInlineDv": z85(bitmap)}
    if where is not None:
        name = uuid.UUID(int=3**80)
        vector = {"storageType": "u", "pathOrInlineDv": where + z85(name.bytes), "offset": 1}
        stored = struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
        (path / where).mkdir(exist_ok=True)
        (path / where / f"deletion_vector_{name}.bin").write_bytes(stored)
    vector |= {"sizeInBytes": len(bitmap), "cardinality": len(places)}
    added = actions(path, "add")
    removed = [{"remove": {"path": add["path"], "dataChange": True}} for add in added]
    commit(path, *removed, *({"add": add | {"deletionVector": vector}} for add in added))


def alter(path, change):
    (metadata,) = actions(path, "metaData")
    schema = json.loads(metadata["schemaString"])
    change({field["name"]: field for field in schema["fields"]})
    metadata["configuration"]["delta.columnMapping.maxColumnId"] = "99"
    commit(path, {"metaData": metadata | {"schemaString": json.dumps(schema)}})


def assert_as_queried(path, found=None):
    query = QueryBuilder().register("t", DeltaTable(path)).execute("select * from t order by id")
    found = (rows(path) if found is None else found).sort_values("id")
    assert pa.Table.from_pandas(found, preserve_index=False).to_pylist() == (
        pa.table(query).to_pylist()
    )


def shops(n=600):
    return line(n).assign(id=np.arange(n), shop=["a b", "50%"] * (n // 2), note="text")


@pytest.mark.parametrize(("where", "mapping"), [("", "none"), ("x7", "name"), (None, "id")])
def test_deleted_rows_are_left_out(tmp_path, where, mapping):
    write(tmp_path, shops(), mapping, partition_by="shop")
    delete(tmp_path, [0, 7, *range(100, 200), 250], where)  # a whole row group among them
    found = rows(tmp_path)
    assert len(found) == 600 - 2 * 103
    assert list(found.index) == list(range(len(found)))
    assert_as_queried(tmp_path, found)


def test_deletions_in_a_row_group_that_is_read_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "CHUNK_VALUES", 60)
    write(tmp_path, shops())
    delete(tmp_path, [*range(5, 35), 599])
    DeltaTable(tmp_path).create_checkpoint()
    assert_as_queried(tmp_path)


def test_a_fit_and_its_screening_see_no_deleted_row(tmp_path, s3):
    table = line().assign(id=np.arange(300))
    table.loc[:199, "y"] *= -1
    write(tmp_path, table)
    delete(tmp_path, range(200))
    s3.fs.put(str(tmp_path), f"{s3.url}/t", recursive=True)
    stored = read_table(f"{s3.url}/t", storage_options=s3.options)
    model = MOMRegressor().fit(stored, "y", features=["x"])
    assert (model.n_rows_, model.coef_[0]) == (100, pytest.approx(2, abs=0.05))
    assert list(model.screen(stored, id_column="id").compute()["id"]) == list(range(200, 300))


def test_a_damaged_or_lost_deletion_vector_is_an_error(tmp_path):
    write(tmp_path, shops())
    delete(tmp_path, [1, 2])
    with pytest.raises(DataError, match="loosely"):
        read_table(list(tmp_path.glob("*.parquet")))
    (vector,) = tmp_path.glob("*.bin")
    vector.write_bytes(vector.read_bytes()[:-6] + b"\3\0" + vector.read_bytes()[-4:])
    with pytest.raises(DataError, match=r"A deletion vector of .* is damaged"):
        read_table(tmp_path)
    vector.unlink()
    with pytest.raises(FileNotFoundError, match="deletion_vector_"):
        read_table(tmp_path)


@pytest.mark.parametrize("mapping", ["name", "id"])
def test_renamed_and_dropped_columns(tmp_path, mapping):
    nested = [{"u": 1, "items": [{"w": 2.5}], "old": 3}, None] * 300
    write(tmp_path, pa.table(shops()).append_column("more", pa.array(nested)), mapping)

    def change(fields):
        fields["x"]["name"], fields["y"]["name"] = "y", "x"
        inner = {field["name"]: field for field in fields["more"]["type"]["fields"]}
        inner["u"]["name"] = "unit price"
        inner["items"]["type"]["elementType"]["fields"][0]["name"] = "weight"
        for number, field in enumerate([fields["note"], inner["old"]], 98):  # dropped, added again
            own = {"id": number, "physicalName": f"col-{number}"}
            field["metadata"] = {f"delta.columnMapping.{key}": value for key, value in own.items()}

    alter(tmp_path, change)
    found = rows(tmp_path)
    assert list(found["y"]) == list(shops()["x"])
    assert found["note"].isna().all()
    assert found["more"].iloc[0] == {"unit price": 1, "items": [{"weight": 2.5}], "old": None}
    assert_as_queried(tmp_path, found)


def test_a_renamed_partition_column(tmp_path):
    write(tmp_path, shops(), "name", partition_by="shop")
    (metadata,) = actions(tmp_path, "metaData")
    text = json.dumps({"metaData": metadata}).replace("shop", "store")
    commit(tmp_path, json.loads(text))
    assert set(rows(tmp_path)["store"]) == {"a b", "50%"}
    assert_as_queried(tmp_path)


def test_field_ids_count_whatever_a_file_calls_its_columns(tmp_path):
    write(tmp_path, shops(), "id")
    (file,) = tmp_path.rglob("*.parquet")
    table = pq.read_table(file)
    schema = pa.schema(field.with_name(f"c{j}") for j, field in enumerate(table.schema))
    pq.write_table(pa.table(table.columns, schema=schema), file)
    (add,) = actions(tmp_path, "add")
    commit(tmp_path, {"add": add | {"size": file.stat().st_size}})
    assert list(rows(tmp_path)["y"]) == list(shops()["y"])
