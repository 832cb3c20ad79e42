"""Models as versioned JSON. docs/model-files.md describes the format."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

from sklearn.utils.validation import check_is_fitted

import dask_mom
from dask_mom._errors import DataError
from dask_mom._io.paths.location import public
from dask_mom._io.writing.write import read_bytes, write_bytes
from dask_mom._model_files import version1, version2
from dask_mom._model_files.codec import Encoder, decode
from dask_mom._model_files.kinds import RECORDS, FormatError
from dask_mom._model_files.records import MODEL

FORMAT, VERSION = "dask_mom model", 3
MAX_BYTES = 2**30
#: What Python and NumPy raise on values of the wrong type or size.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def save(
    model: Any, path: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None
) -> None:
    """Write a fitted model, or a stream in progress, as JSON.

    The file appears whole or not at all. Every later release opens it.

    Parameters
    ----------
    model : a fitted dask_mom estimator
    path : str or path
        A local path, or a URL that fsspec knows.
    storage_options : dict, optional
        Passed to fsspec, and never stored.
    """
    if not MODEL.takes(model):
        names = ", ".join(name for name in dask_mom.__all__ if name in RECORDS)
        raise TypeError(f"save takes one of {names}, not a {type(model).__name__}.")
    check_is_fitted(model)
    try:
        MODEL.check(model, {}, "model")
    except FormatError as error:
        raise DataError(f"This model would not open again, so it is not saved: {error}.") from None
    body = Encoder().encode(model)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": dask_mom.__version__,
        "sha256": _digest(body),
        "model": body,
    }
    data = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    if len(data) > MAX_BYTES:
        raise DataError(f"The model takes {len(data):,} bytes; a file may have {MAX_BYTES:,}.")
    write_bytes(path, data + b"\n", storage_options)


def load(path: str | os.PathLike[str], *, storage_options: Mapping[str, Any] | None = None) -> Any:
    """Read a model that `save` wrote. It needs no cluster, and runs no code from the file.

    Raises
    ------
    DataError
        If the file is damaged, is no model file, or comes from a newer release.
    """
    name = public(os.fspath(path))
    version, body = _verified(read_bytes(path, storage_options, MAX_BYTES + 1), name)
    older = {1: version1.builders, 2: version2.builders}
    records = older[version]() if version in older else {t: r.build for t, r in RECORDS.items()}
    try:
        model = decode(body, records)
        MODEL.check(model, {}, "model")
    except _MALFORMED as error:
        cause = error if isinstance(error, FormatError) else "a value is missing or malformed"
        raise DataError(f"{name} is damaged: {cause}.") from error
    return model


def _verified(data: bytes, name: str) -> tuple[int, Any]:
    """The version of a file, and the JSON of its model."""
    try:
        document = json.loads(data)
        digest = _digest(document.get("model")) if isinstance(document, dict) else None
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} is damaged, or is no model file: it is not valid JSON.") from error
    if digest is None or document.get("format") != FORMAT:
        raise DataError(f"{name} is not a dask_mom model file.")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise DataError(f"{name} is damaged: it has no format version.")
    if version > VERSION:
        raise DataError(
            f"{name} has format version {version}, and this release reads up to {VERSION}. "
            "Upgrade dask_mom to open it."
        )
    if document.get("sha256") != digest:
        raise DataError(f"{name} is damaged: its content does not match its checksum.")
    return version, document.get("model")


def _digest(body: Any) -> str:
    """Of the values, not the bytes: the file may be indented or have its keys sorted."""
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
