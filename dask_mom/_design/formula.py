"""What a formula means: terms that are products of factors (Wilkinson and Rogers, 1973)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np

from dask_mom._design.bases import Polynomial, Spline
from dask_mom._design.syntax import Node, parse
from dask_mom._errors import DataError
from dask_mom._schema.chunk import Layout
from dask_mom._schema.limits import MAX_HESSIAN

MAX_WIDTH = MAX_HESSIAN  # terms, and their columns before any level multiplies them
_MAX_FACTORS = 6  # in one term
_MAX_DEGREE = 10
_OPERATORS: dict[str, Callable[..., Any]] = {
    "sum": lambda *values: reduce(np.add, values),
    "negative": np.negative,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"I": np.positive} | {
    name: getattr(np, name)
    for name in ("log", "log1p", "log2", "log10", "sqrt", "exp", "abs", "sin", "cos")
}
_OPTIONS = {"bs": ("df", "degree", "knots"), "poly": ("degree",), "C": (), "offset": ()}


@dataclass(frozen=True)
class Factor:
    """A column, or arithmetic on columns, and what is made of it."""

    argument: Node
    role: str = ""  # a key of `_OPTIONS`, or empty
    basis: Spline | Polynomial | None = None
    name: str = field(default="", compare=False)


Term = tuple[Factor, ...]


@dataclass(frozen=True)
class Formula:
    terms: tuple[Term, ...]  # the lower orders first
    offsets: tuple[Factor, ...]
    intercept: bool = True

    @cached_property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(f for term in (*self.terms, self.offsets) for f in term))

    @cached_property
    def columns(self) -> list[str]:
        """A model's features are these, in this order, as its input spells them."""
        return list(dict.fromkeys(name for f in self.factors for name in f.argument.columns))

    @property
    def levels(self) -> tuple[int, ...]:
        """The places in `columns` of those that hold levels whatever their type."""
        return tuple(self.columns.index(f.name) for f in self.factors if f.role == "C")

    @property
    def width(self) -> int:
        return sum(math.prod(f.basis.df for f in term if f.basis) for term in self.terms)

    def check(self, layout: Layout) -> None:
        """Refuse arithmetic on levels."""
        own = dict(zip(self.columns, layout.features, strict=True))
        for factor in self.factors:
            coded = [name for name in factor.argument.columns if own[name] in layout.coded]
            if coded and (factor.role not in ("", "C") or factor.argument.kind != "name"):
                raise DataError(
                    f"In the formula, {factor.name!r} needs numbers, but {coded[0]!r} holds levels."
                )


@lru_cache(maxsize=16)
def read_formula(text: str) -> Formula:
    """Raises ValueError, which names the faulty term."""
    tree = parse(text)
    terms = sorted(filter(None, _terms(tree)), key=len)
    offsets = tuple(term[0] for term in terms if term[0].role == "offset")
    formula = Formula(tuple(term for term in terms if term[0].role != "offset"), offsets)
    if not formula.columns:
        raise tree.error("leaves no column")
    if formula.width > MAX_WIDTH:
        raise ValueError(
            f"The formula makes {formula.width:,} columns; the limit is {MAX_WIDTH:,}."
        )
    levels = {factor.name for factor in formula.factors if factor.role == "C"}
    for factor in formula.factors:
        if factor.role != "C" and (both := levels.intersection(factor.argument.columns)):
            raise ValueError(
                f"In the formula, {min(both)!r} stands both inside C() and in {factor.name!r}. "
                "Write C() throughout, or give the table a copy of the column."
            )
    return formula


def evaluate(node: Node, columns: Mapping[str, Any]) -> Any:
    """The value of arithmetic that `read_formula` has checked."""
    if node.kind in ("name", "number"):
        return columns[node.value] if node.kind == "name" else np.float64(node.value)
    function = _FUNCTIONS[node.value] if node.kind == "call" else _OPERATORS[node.kind]
    return function(*(evaluate(child, columns) for child in node.children))


def _terms(node: Node) -> list[Term]:
    """The empty term is the intercept."""
    if node.kind == "sum":
        found: dict[frozenset[Factor], Term] = {}
        for child in node.children:
            removed = child.kind == "negative" and child.children[0].kind != "number"
            for term in _terms(child.children[0] if removed else child):
                found.pop(frozenset(term), ()) if removed else found.setdefault(
                    frozenset(term), term
                )
            _check_count(node, len(found))
        return list(found.values())
    if node.kind in ("*", ":"):
        left, right = map(_terms, node.children)
        products = _products(node, left, right)
        return products if node.kind == ":" else _distinct([*left, *right, *products])
    if node.kind == "**" and len(base := _terms(node.children[0])) > 1:
        terms = base
        for _ in range(_whole(node, node.children[1], 1, _MAX_FACTORS) - 1):
            terms = _products(node, terms, base)
        return terms
    if node.kind in ("name", "call"):
        return [(_factor(node),)]
    if node.text == "1":
        return [()]
    if node.text.replace(" ", "") in ("0", "-1"):
        raise node.error("cannot remove the intercept; set fit_intercept=False")
    raise node.error("is no term; arithmetic goes inside I(), as in I(x**2)")


def _products(node: Node, left: list[Term], right: list[Term]) -> list[Term]:
    _check_count(node, len(left) * len(right) // _MAX_FACTORS)
    terms = _distinct(tuple(dict.fromkeys(a + b)) for a in left for b in right)
    if any(len(term) > 1 and any(f.role == "offset" for f in term) for term in terms):
        raise node.error("has an offset in an interaction")
    if any(len(term) > _MAX_FACTORS for term in terms):
        raise node.error(f"multiplies more than {_MAX_FACTORS} factors")
    return terms


def _distinct(terms: Iterable[Term]) -> list[Term]:
    found: dict[frozenset[Factor], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    return list(found.values())


def _check_count(node: Node, count: int) -> None:
    if count > MAX_WIDTH:
        raise node.error(f"makes more than {MAX_WIDTH:,} terms")


def _factor(node: Node) -> Factor:
    role = node.value if node.kind == "call" and node.value in _OPTIONS else ""
    argument = node.children[0] if role else node
    _check_arithmetic(argument)
    if not argument.columns:
        raise node.error("names no column")
    options = _options(node, _OPTIONS[role]) if role else {}
    if role == "C":
        if argument.kind != "name":
            raise node.error("takes a column's name alone")
        return Factor(argument, role, None, argument.value)
    degree = _whole(node, options["degree"], 1, _MAX_DEGREE) if "degree" in options else None
    basis: Any = Polynomial(degree or 1) if role == "poly" else None
    return Factor(
        argument, role, _spline(node, options, degree or 3) if role == "bs" else basis, node.text
    )


def _check_arithmetic(tree: Node) -> None:
    for node in tree.walk():
        if node.kind == "call" and node.value in _OPTIONS:
            raise node.error("cannot stand inside a function")
        if node.kind == "call" and node.value not in _FUNCTIONS:
            raise node.error(f"calls none of the functions {', '.join([*_OPTIONS, *_FUNCTIONS])}")
        if node.kind == "call" and len(node.children) > 1:
            raise node.error("takes one argument")
        if node.kind not in ("name", "number", "call", *_OPERATORS):
            raise node.error("is no arithmetic")


def _options(call: Node, names: tuple[str, ...]) -> dict[str, Node]:
    """The arguments after the first, by their names."""
    options, by_place = {}, dict(enumerate(names))
    for place, node in enumerate(call.children[1:]):
        name = node.value if node.kind == "=" else by_place.get(place, "")
        if name not in names or name in options:
            known = f"; it has the options {', '.join(names)}" if names else ""
            raise call.error(f"cannot take {node.text!r}{known}")
        options[name] = node.children[0] if node.kind == "=" else node
    return options


def _spline(call: Node, options: dict[str, Node], degree: int) -> Spline:
    if (listed := options.get("knots")) is None:
        df = _whole(call, options["df"], degree, MAX_WIDTH) if "df" in options else degree + 2
        return Spline(df, degree)
    plain = all(node.kind in ("list", "number", "negative") for node in listed.walk())
    flat = [node.kind for node in listed.walk()].count("list") == 1
    if listed.kind != "list" or not (plain and flat) or "df" in options:
        raise call.error("takes either df or knots, a list of numbers such as [20, 40.5]")
    knots = tuple(float(evaluate(node, {})) for node in listed.children)
    if not np.isfinite(knots).all():
        raise call.error("has an infinite knot")
    return Spline(len(knots) + degree, degree, knots)


def _whole(term: Node, node: Node, low: int, high: int) -> int:
    if not (node.kind == "number" and float(node.value) in range(low, high + 1)):
        raise term.error(f"needs a whole number from {low} to {high:,} in place of {node.text!r}")
    return int(float(node.value))
