"""The arithmetic inside a term: what it may hold, and its value."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np

from dask_mom._design.syntax import COMPARISONS, Node


def _test(test: Callable[..., Any], *values: Any) -> Any:
    """1 or 0; undefined where an operand is."""
    return np.where(reduce(np.logical_or, map(np.isnan, values)), np.nan, test(*values))


_TESTS: dict[str, Callable[..., Any]] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
    "not": np.logical_not,
}
_OPERATORS: dict[str, Callable[..., Any]] = {
    "sum": lambda *values: reduce(np.add, values),
    "negative": np.negative,
    "*": np.multiply,
    "/": np.divide,
    "//": np.floor_divide,
    "%": np.mod,
    "**": np.power,
    **{sign: partial(_test, test) for sign, test in _TESTS.items()},
}
_NAMES = "log log1p log2 log10 sqrt exp abs sin cos floor minimum maximum power"
_FUNCTIONS: dict[str, np.ufunc] = {"I": np.positive} | {n: getattr(np, n) for n in _NAMES.split()}


def check(tree: Node, outer: tuple[str, ...]) -> None:
    """The `outer` functions make whole factors, and so cannot stand in here."""
    labelled = {id(child) for node in tree.walk() if label_test(node) for child in node.children}
    for node in tree.walk():
        if node.kind == "call" and node.value in outer:
            raise node.error("cannot stand inside a function")
        if node.kind == "call" and node.value not in _FUNCTIONS:
            raise node.error(f"calls none of the functions {', '.join([*outer, *_FUNCTIONS])}")
        if node.kind == "call" and len(node.children) != (count := _FUNCTIONS[node.value].nin):
            raise node.error("takes one argument" if count == 1 else "takes two arguments")
        if node.kind == "string" and id(node) not in labelled:
            raise node.error("is text, which can only be compared with a column by == or !=")
        if node.kind not in ("name", "number", "string", "call", *_OPERATORS):
            raise node.error("is no arithmetic")


def evaluate(node: Node, columns: Mapping[Any, Any]) -> Any:
    """`columns` holds the numbers by name, and the result of each `label_test` by its pair."""
    if node.kind in ("name", "number"):
        return columns[node.value] if node.kind == "name" else np.float64(node.value)
    if pair := label_test(node):
        return columns[pair] if node.kind == "==" else 1 - columns[pair]
    function = _FUNCTIONS[node.value] if node.kind == "call" else _OPERATORS[node.kind]
    return function(*(evaluate(child, columns) for child in node.children))


def label_test(node: Node) -> tuple[str, str] | None:
    """The column and the label of a node such as ``region == "north"``."""
    sides = {child.kind: child.value for child in node.children}
    matches = node.kind in COMPARISONS[:2] and sides.keys() == {"name", "string"}
    return (sides["name"], sides["string"]) if matches else None


def inputs(node: Node) -> Iterator[str | tuple[str, str]]:
    """The keys that `evaluate` looks up."""
    if pair := label_test(node):
        yield pair
    elif node.kind == "name":
        yield node.value
    else:
        for child in node.children:
            yield from inputs(child)


def bare(node: Node) -> Node:
    """Without any ``I()`` around it."""
    return bare(node.children[0]) if (node.kind, node.value) == ("call", "I") else node


def is_test(node: Node) -> bool:
    """Whether its value is true or false."""
    return bare(node).kind in _TESTS
