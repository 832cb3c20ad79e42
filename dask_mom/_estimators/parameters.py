"""Checks of single parameters. Each returns the value in the form that solvers take."""

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not (isinstance(value, str) and value in options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def number(name: str, value: Any, high: float = math.inf, words: str = "") -> float:
    """A finite number from 0 to `high`. `words` names what else would have been accepted."""
    if _is(value, Real) and 0 <= value <= high and math.isfinite(value):
        return float(value)
    span = "of at least 0" if high == math.inf else f"from 0 to {high:g}"
    raise ValueError(f"{name} must be {words}a number {span}, not {value!r}.")


def share(name: str, value: Any) -> float:
    if _is(value, Real) and 0 < value < 1:
        return float(value)
    raise ValueError(f"{name} must lie between 0 and 1, got {value!r}.")


def number_or_auto(name: str, value: Any) -> float | None:
    return None if _is_word(value, ("auto",)) else number(name, value, words="'auto' or ")


def count(name: str, value: Any, words: str = "") -> int:
    if _is(value, Integral) and value >= 1:
        return int(value)
    raise ValueError(f"{name} must be {words}a positive integer, not {value!r}.")


def count_or_word(name: str, value: Any, words: tuple[str, ...]) -> Any:
    others = f"{', '.join(map(repr, words))} or "
    return value if _is_word(value, words) else count(name, value, others)


def count_or_auto(name: str, value: Any) -> int | None:
    return None if _is_word(value, ("auto",)) else count(name, value, "'auto' or ")


def seed(random_state: Any) -> int:
    if _is(random_state, Integral) and 0 <= random_state < 2**63:
        return int(random_state)
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    raise ValueError(
        "random_state must be a non-negative integer, a NumPy generator or None, "
        f"not {random_state!r}."
    )


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _is_word(value: Any, words: tuple[str, ...]) -> bool:
    return isinstance(value, str) and value in words


def trust(value: Any) -> str | tuple[str | int, ...]:
    """The word "all", or the columns as a tuple. One name may stand alone."""
    if isinstance(value, str):
        return value if value == "all" else (value,)
    if not isinstance(value, Iterable) or not all(isinstance(c, str | Integral) for c in value):
        raise ValueError(f"trust must be 'all' or a list of columns, got {value!r}.")
    return tuple(column if isinstance(column, str) else int(column) for column in value)
