"""Replacing a file where there are no transactions, as on HDFS."""

import os

import fsspec
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow.fs import LocalFileSystem

from dask_mom._io.writing.write import write_bytes


class Plain(ArrowFSWrapper):
    """Wrapped as fsspec wraps HDFS."""

    protocol = "plain"

    def __init__(self, **options):
        super().__init__(LocalFileSystem(), **options)


@pytest.fixture
def file(tmp_path):
    fsspec.register_implementation("plain", Plain, clobber=True)
    write_bytes(f"plain://{tmp_path}/new/model.json", b"old")
    return tmp_path / "new/model.json"


def assert_alone(file, content):
    assert {each.name: each.read_bytes() for each in file.parent.iterdir()} == {file.name: content}


def test_a_file_is_replaced(file):
    write_bytes(f"plain://{file}", b"new")
    assert_alone(file, b"new")


@pytest.mark.parametrize("protocol", ["memory", "simplecache::memory"])
def test_where_renaming_is_copying_a_name_is_no_pattern(tmp_path, protocol):
    memory, folder = fsspec.filesystem("memory"), f"/{tmp_path.name}"
    for name, content in (("v1", b"other"), ("v[1]", b"old"), ("v[1]", b"new")):
        write_bytes(f"{protocol}://{folder}/{name}", content)
    found = {path: memory.cat_file(path) for path in memory.find(folder)}
    assert found == {f"{folder}/v1": b"other", f"{folder}/v[1]": b"new"}


def test_where_renaming_onto_a_file_does_nothing(file, monkeypatch):
    """As on WebHDFS."""
    monkeypatch.setattr(Plain, "mv", lambda _, old, new: os.path.exists(new) or os.rename(old, new))
    write_bytes(f"plain://{file}", b"new")
    assert_alone(file, b"new")


def test_a_rename_that_is_declined_in_silence_is_an_error(file, monkeypatch):
    monkeypatch.setattr(Plain, "mv", lambda *_: None)
    with pytest.raises(OSError, match=r"Cannot write .*model\.json"):
        write_bytes(f"plain://{file}", b"new")
    assert_alone(file, b"old")


def test_a_failed_write_keeps_the_old_file(file):
    with pytest.raises(OSError, match=r"Cannot write .*model\.json"):
        write_bytes(f"plain://{file}", object())
    assert_alone(file, b"old")


def test_a_failed_rename_keeps_the_old_file(file, monkeypatch):
    def clear_and_rename(_, old, new):
        """Arrow's HDFS client deletes what is in the way, and then tries again."""
        if os.path.exists(new):
            os.remove(new)
        if old.endswith(".draft"):
            raise OSError("the name node is in safe mode")
        os.rename(old, new)

    monkeypatch.setattr(Plain, "mv", clear_and_rename)
    with pytest.raises(OSError, match="safe mode"):
        write_bytes(f"plain://{file}", b"new")
    assert_alone(file, b"old")
