"""Values to JSON and back. Only estimators and registered dataclasses are ever built."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

import dask_mom
from dask_mom._stored import CLASSES

ESTIMATORS = tuple(name for name in dask_mom.__all__ if name.startswith("MOM"))


def encode(value: Any) -> Any:
    """Plain values stand for themselves; every other kind is an object with the key "$"."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": "float", "value": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple | range):
        return {"$": "tuple", "items": [encode(item) for item in value]}
    if isinstance(value, np.ndarray):
        return _encode_array(value)
    if isinstance(value, sparse.csr_array | sparse.csr_matrix):
        arrays = [value.data, value.indices, value.indptr]
        return {"$": "sparse", "arrays": encode(arrays), "shape": list(value.shape)}
    if isinstance(value, Counter):
        return {"$": "counter", "counts": encode(dict(value))}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and key != "$" for key in value):
            return {str(key): encode(item) for key, item in value.items()}
        return {"$": "dict", "items": [encode(list(pair)) for pair in value.items()]}
    return _encode_object(value)


def _encode_array(array: np.ndarray) -> dict[str, Any]:
    if isinstance(array, np.ma.MaskedArray):
        mask = np.ma.getmaskarray(array)
        data = np.where(mask, np.zeros((), array.dtype), array.data)
        return {"$": "masked", "data": _encode_array(data), "mask": _encode_array(mask)}
    values = array.ravel().tolist()
    if array.dtype.kind == "O" or (array.dtype.kind == "f" and not np.isfinite(array).all()):
        values = encode(values)
    kind = "str" if array.dtype.kind == "U" else array.dtype.name
    return {"$": "array", "dtype": kind, "shape": list(array.shape), "values": values}


def _encode_object(value: Any) -> dict[str, Any]:
    kind = type(value)
    for tag, cls in CLASSES.items():
        if cls is kind:
            fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
            return {"$": tag, **encode(fields)}
    if kind.__name__ in ESTIMATORS and kind is getattr(dask_mom, kind.__name__):
        params = value.get_params(deep=False)
        state = {name: item for name, item in vars(value).items() if name not in params}
        return {"$": kind.__name__, "parameters": encode(params), "state": encode(state)}
    hint = " Use an integer random_state." if kind.__module__.startswith("numpy.random") else ""
    raise TypeError(f"A model file cannot hold a {kind.__name__}.{hint}")


def decode(record: dict[str, Any]) -> Any:
    """An `object_hook` for `json.loads`, so the record's own values are decoded already."""
    if "$" not in record:
        return record
    tag = record.pop("$")
    if tag == "float":
        return float(record["value"])
    if tag == "tuple":
        return tuple(record["items"])
    if tag == "dict":
        return dict(record["items"])
    if tag == "array":
        return _decode_array(**record)
    if tag == "counter":
        return Counter(record["counts"])
    if tag == "sparse":
        return sparse.csr_array(tuple(record["arrays"]), shape=tuple(record["shape"]))
    if tag == "masked":
        return np.ma.MaskedArray(record["data"], record["mask"])
    if tag in ESTIMATORS:
        model = getattr(dask_mom, tag)(**record["parameters"])
        vars(model).update(record["state"])
        return model
    return CLASSES[tag](**record)


def _decode_array(dtype: str, shape: list[int], values: list[Any]) -> np.ndarray:
    if dtype == "object":
        return np.fromiter(values, dtype=object, count=len(values)).reshape(shape)
    if dtype != "str" and np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"an array of type {dtype}")
    return np.array(values, dtype=dtype).reshape(shape)
