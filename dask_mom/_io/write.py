"""Outputs that appear whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from uuid import uuid4

from dask_mom._errors import DataError
from dask_mom._io.location import Location, PathLike


def read_bytes(
    path: PathLike, storage_options: Mapping[str, Any] | None = None, limit: int | None = None
) -> bytes:
    """A small file's content. One of more than `limit` bytes is refused without being read."""
    file = Location.of(path, storage_options)
    with file.reading():
        if limit is not None and (size := file.fs.size(file.path) or 0) > limit:
            raise DataError(f"{file.name} has {size:,} bytes; the limit is {limit:,}.")
        return file.fs.cat_file(file.path)


def write_bytes(
    path: PathLike, data: bytes, storage_options: Mapping[str, Any] | None = None
) -> None:
    """Create or replace a small file in one step."""
    file = Location.of(path, storage_options)
    with file.reading():
        if not file.local:
            file.fs.pipe_file(file.path, data)
            return
        final = Path(file.path)
        final.parent.mkdir(parents=True, exist_ok=True)
        draft = final.with_name(f".{final.name}.{uuid4().hex}")
        try:
            draft.write_bytes(data)
            os.replace(draft, final)
        finally:
            draft.unlink(missing_ok=True)
