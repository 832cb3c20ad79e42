"""The kinds of value that a field of a model file may hold, and the check that it does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse

#: What the names in a shape stand for. A name may stand for several axes, or for none.
Sizes = dict[str, tuple[int, ...]]
RECORDS: dict[str, Record] = {}


class FormatError(ValueError):
    """Something is not as the format has it."""


class Kind:
    """The values that pass a test. ``a | b`` is either kind."""

    def __init__(self, title: str, takes: Callable[[Any], bool]) -> None:
        self.title, self.takes = title, takes

    def __or__(self, other: Kind) -> Kind:
        return Either(self, other)

    def check(self, value: Any, sizes: Sizes, path: str) -> None:
        if not self.takes(value):
            raise FormatError(f"{path} is not {self.title}")
        self.check_parts(value, sizes, path)

    def check_parts(self, value: Any, sizes: Sizes, path: str) -> None:
        """Look inside a value that has passed the test."""


class Either(Kind):
    def __init__(self, *kinds: Kind) -> None:
        title = " or ".join(kind.title for kind in kinds)
        super().__init__(title, lambda value: any(kind.takes(value) for kind in kinds))
        self.kinds = kinds

    def check_parts(self, value: Any, sizes: Sizes, path: str) -> None:
        next(kind for kind in self.kinds if kind.takes(value)).check_parts(value, sizes, path)


class Array(Kind):
    """`shape` has numbers and names, such as "2 p". `dtypes` are NumPy's letters for kinds."""

    def __init__(self, shape: str, dtypes: str = "f", *, csr: bool = False) -> None:
        types = (np.ndarray, sparse.csr_array, sparse.csr_matrix) if csr else (np.ndarray,)
        title = {"f": "floats", "iu": "integers", "b": "booleans"}.get(dtypes, "values")
        super().__init__(
            f"an array of {title}",
            lambda value: type(value) in types and value.dtype.kind in dtypes,
        )
        self.shape = shape

    def check_parts(self, value: Any, sizes: Sizes, path: str) -> None:
        _check_shape(self.shape, value.shape, sizes, path)


class Each(Kind):
    """A tuple or list whose items are of one kind, or a mapping whose values are."""

    def __init__(self, item: Kind, length: str = "", container: type = tuple) -> None:
        super().__init__(f"a {container.__name__}", lambda value: isinstance(value, container))
        self.item, self.length = item, length

    def check_parts(self, value: Any, sizes: Sizes, path: str) -> None:
        if self.length:
            _check_shape(self.length, (len(value),), sizes, path)
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            self.item.check(item, dict(sizes), f"{path}[{key!r}]")


class Record(Kind):
    """The fields that a file holds under `tag`, and the class that holds them in memory.

    Parameters
    ----------
    attributes
        The class's name for a field, where that is not the file's.
    omitted
        The class's fields that no file needs. They take their defaults.
    gives
        The sizes that the record sets for the fields after it.
    holds
        A condition among the fields.
    """

    def __init__(
        self,
        tag: str,
        cls: type,
        /,
        *,
        attributes: Mapping[str, str] | None = None,
        omitted: tuple[str, ...] = (),
        gives: Callable[[Any], Sizes] = lambda value: {},
        holds: Callable[[Any], Any] = lambda value: True,
        **fields: Kind,
    ) -> None:
        super().__init__(f"a record {tag!r}", lambda value: type(value) is cls)
        self.tag, self.cls, self.fields, self.omitted = tag, cls, fields, omitted
        self.attributes = {key: (attributes or {}).get(key, key) for key in fields}
        self.gives, self.holds = gives, holds
        RECORDS[tag] = self

    def read(self, value: Any) -> dict[str, Any]:
        """The fields of an instance."""
        return {key: getattr(value, name) for key, name in self.attributes.items()}

    def build(self, fields: dict[str, Any]) -> Any:
        """The instance with these fields."""
        require_keys(fields, self.fields, self.title)
        return self.cls(**{self.attributes[key]: item for key, item in fields.items()})

    def check_parts(self, value: Any, sizes: Sizes, path: str) -> None:
        own, fields = dict(sizes), self.read(value)
        for key, kind in self.fields.items():
            kind.check(fields.get(key), own, f"{path}.{key}")
        if not self.holds(value):
            raise FormatError(f"the fields of {path} contradict each other")
        for name, shape in self.gives(value).items():
            if sizes.setdefault(name, shape) != shape:
                raise FormatError(f"{path} does not fit the rest of the model")


class Apart(Kind):
    """The record of this tag, which may be defined later, and whose sizes are its own."""

    def __init__(self, tag: str) -> None:
        super().__init__(f"a record {tag!r}", lambda value: RECORDS[tag].takes(value))
        self.tag = tag

    def check_parts(self, value: Any, sizes: Sizes, path: str) -> None:
        RECORDS[self.tag].check_parts(value, {}, path)


class Estimator(Record):
    """Its parameters and, once it is fitted, its fields. A null under `unset` is no attribute."""

    def __init__(self, cls: type, /, unset: tuple[str, ...], **fields: Any) -> None:
        super().__init__(cls.__name__, cls, **fields)
        self.unset = unset

    def read(self, value: Any) -> dict[str, Any]:
        names = self.attributes if hasattr(value, "n_features_in_") else {}
        fitted = {key: getattr(value, name, None) for key, name in names.items()}
        return {"parameters": value.get_params(deep=False), **fitted}

    def build(self, fields: dict[str, Any]) -> Any:
        fitted = {key: item for key, item in fields.items() if key != "parameters"}
        require_keys(fields, ["parameters", *(self.fields if fitted else ())], self.title)
        model = self.cls(**fields["parameters"])
        require_keys(fields["parameters"], model.get_params(deep=False), "'parameters'")
        for key, item in fitted.items():
            if item is not None or key not in self.unset:
                setattr(model, self.attributes[key], item)
        return model


def require_keys(found: Any, expected: Any, title: str) -> None:
    if lacking := set(expected) - set(found):
        raise FormatError(f"{title} lacks {min(lacking)!r}")
    if unknown := set(found) - set(expected):
        raise FormatError(f"{title} has the unknown key {min(unknown)[:50]!r}")


def _check_shape(names: str, shape: tuple[int, ...], sizes: Sizes, path: str) -> None:
    """A name that is new takes the size that it finds, for the rest of its record."""
    expected: tuple[int, ...] = ()
    for name in names.split():
        found = shape[len(expected) :][:1] or (0,)
        expected += (int(name),) if name.isdigit() else sizes.setdefault(name, found)
    if shape != expected:
        raise FormatError(f"{path} has the shape {shape}, not {expected}")


def _scalar(title: str, cls: Any) -> Kind:
    return Kind(title, lambda value: isinstance(value, cls) and not isinstance(value, bool))


NULL = Kind("null", lambda value: value is None)
FLAG = Kind("true or false", lambda value: isinstance(value, bool | np.bool_))
INTEGER, NUMBER = _scalar("an integer", Integral), _scalar("a number", Real)
TEXT = _scalar("a string", str)
LABEL = TEXT | NUMBER | FLAG
COUNTS = Each(NUMBER, container=Counter)
DICT = Kind("a dict", lambda value: isinstance(value, dict))
