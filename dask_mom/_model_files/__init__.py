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
from dask_mom._io.location import public
from dask_mom._io.write import read_bytes, write_bytes
from dask_mom._model_files.codec import ESTIMATORS, decode, encode

FORMAT, VERSION = "dask_mom model", 1
MAX_BYTES = 2**30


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
    if type(model).__name__ not in ESTIMATORS:
        raise TypeError(f"save takes one of {', '.join(ESTIMATORS)}, not a {type(model).__name__}.")
    check_is_fitted(model)
    body = encode(model)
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
    try:
        document = json.loads(read_bytes(path, storage_options, MAX_BYTES + 1))
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DataError(f"{name} is damaged, or is no model file: it is not valid JSON.") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{name} is not a dask_mom model file.")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise DataError(
            f"{name} has format version {version}, and this release reads up to {VERSION}. "
            "Upgrade dask_mom to open it."
        )
    if version != VERSION or document.get("sha256") != _digest(document.get("model")):
        raise DataError(f"{name} is damaged: its content does not match its checksum.")
    for estimator in ESTIMATORS:  # importing them registers the dataclasses that they store
        getattr(dask_mom, estimator)
    try:
        return json.loads(json.dumps(document["model"]), object_hook=decode)
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"{name} is damaged: {error!r}.") from error


def _digest(body: Any) -> str:
    """Of the values, not the bytes: the file may be indented or have its keys sorted."""
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
