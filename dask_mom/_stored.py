"""The register of the dataclasses that a model file may hold.

A tag and its class's field names are part of the file format: changing either needs a new format
version and a migration. Fields hold None, bools, numbers, strings, NumPy arrays, tuples, lists,
dicts and other stored dataclasses.
"""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
CLASSES: dict[str, type] = {}


def stored(tag: str) -> Callable[[type[T]], type[T]]:
    def register(cls: type[T]) -> type[T]:
        if CLASSES.setdefault(tag, cls).__qualname__ != cls.__qualname__:
            raise TypeError(f"the tag {tag!r} is taken")
        return cls

    return register
