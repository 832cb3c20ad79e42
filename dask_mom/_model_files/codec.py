"""Values to JSON and back. Nothing is built from a file but plain values and the records."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from scipy import sparse

from dask_mom._model_files.kinds import RECORDS, FormatError

Path = tuple[str | int, ...]
#: The Python types of an array's values, by the kind of its dtype.
_ITEMS: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}, "f": {int, float}, "U": {str}}


class Encoder:
    """Plain values stand for themselves; every other kind is an object with the key "$"."""

    def __init__(self) -> None:
        self._records = {record.cls: record for record in RECORDS.values()}
        self._written: dict[int, Path] = {}

    def encode(self, value: Any, path: Path = ()) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"$": "float", "value": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.encode(item, (*path, i)) for i, item in enumerate(value)]
        if isinstance(value, np.ndarray) and not np.ma.isMaskedArray(value):
            return self._array(value, path)
        if id(value) in self._written:
            return {"$": "same", "as": list(self._written[id(value)])}
        if record := self._records.get(type(value)):
            self._written[id(value)] = path
        head, parts = ({"$": record.tag}, record.read(value)) if record else _parts(value)
        return head | {str(key): self.encode(item, (*path, key)) for key, item in parts.items()}

    def _array(self, array: np.ndarray, path: Path) -> dict[str, Any]:
        values = array.ravel().tolist()
        if array.dtype.kind == "O" or (array.dtype.kind == "f" and not np.isfinite(array).all()):
            values = self.encode(values, (*path, "values"))
        dtype = "str" if array.dtype.kind == "U" else array.dtype.name
        return {"$": "array", "dtype": dtype, "shape": list(array.shape), "values": values}


def _parts(value: Any) -> tuple[dict[str, str], Mapping[str, Any]]:
    """The tag of a container, and what it holds."""
    if isinstance(value, tuple | range):
        return {"$": "tuple"}, {"items": list(value)}
    if isinstance(value, np.ma.MaskedArray):
        mask = np.ma.getmaskarray(value)
        data = np.where(mask, np.zeros((), value.dtype), value.data)
        return {"$": "masked"}, {"data": data, "mask": mask}
    if isinstance(value, sparse.csr_array | sparse.csr_matrix):
        arrays = [value.data, value.indices, value.indptr]
        return {"$": "sparse"}, {"arrays": arrays, "shape": list(value.shape)}
    if isinstance(value, Counter):  # as pairs, since their order breaks ties
        return {"$": "counter"}, {"counts": [list(pair) for pair in value.items()]}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and key != "$" for key in value):
            return {}, value
        return {"$": "dict"}, {"items": [list(pair) for pair in value.items()]}
    kind = type(value)
    hint = " Use an integer random_state." if kind.__module__.startswith("numpy.random") else ""
    raise TypeError(f"A model file cannot hold a {kind.__name__}.{hint}")


def decode(body: Any, records: Mapping[str, Callable[[dict[str, Any]], Any]]) -> Any:
    """The value that `body` stands for. `records` builds each record from its fields."""
    built: dict[int, Any] = {}

    def visit(node: Any) -> Any:
        if isinstance(node, list):
            return [visit(item) if isinstance(item, list | dict) else item for item in node]
        if not isinstance(node, dict):
            return node
        if node.get("$") == "same":
            node = reduce(getitem, node["as"], body)
            if node["$"] not in records:
                raise FormatError("a reference leads to no record")
        if id(node) not in built:
            tag, parts = node.get("$"), {k: visit(item) for k, item in node.items() if k != "$"}
            if tag in records:
                built[id(node)] = records[tag](parts)
            elif tag in _VALUES:
                return _VALUES[tag](**parts)
            elif "$" in node:
                raise FormatError(f"there is no record {str(tag)[:50]!r}")
        return built[id(node)] if "$" in node else parts

    return visit(body)


def _array(dtype: str, shape: list[int], values: list[Any]) -> np.ndarray:
    if not isinstance(values, list) or math.prod(map(float, shape)) != len(values):
        raise FormatError("an array's values do not fill its shape")
    if dtype == "object":
        return np.fromiter(values, dtype=object, count=len(values)).reshape(shape)
    if not (dtype == "str" or dtype.startswith(("bool", "int", "uint", "float"))):
        raise FormatError("an array is of an unknown type")
    if not set(map(type, values)) <= _ITEMS[np.dtype(dtype).kind]:
        raise FormatError("an array has values that are not of its type")
    return np.array(values, dtype=dtype).reshape(shape)


def _sparse(arrays: list[np.ndarray], shape: list[int]) -> sparse.csr_array:
    matrix = sparse.csr_array(tuple(arrays), shape=tuple(shape))
    matrix.check_format(full_check=True)
    return matrix


def _listed(items: Any) -> list[Any]:
    if not isinstance(items, list):
        raise FormatError("the items of a tuple or dict are not a list")
    return items


_VALUES: dict[Any, Callable[..., Any]] = {
    "float": lambda value: {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}[value],
    "tuple": lambda items: tuple(_listed(items)),
    "dict": lambda items: dict(_listed(items)),
    "counter": lambda counts: Counter(dict(counts)),
    "masked": lambda data, mask: np.ma.MaskedArray(data, mask.reshape(data.shape)),
    "array": _array,
    "sparse": _sparse,
}
