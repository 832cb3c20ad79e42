"""What a formula means: terms that are products of factors (Wilkinson and Rogers, 1973)."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from dask_mom._design import arithmetic
from dask_mom._design.bases import Polynomial, Spline
from dask_mom._design.syntax import Node, parse
from dask_mom._errors import DataError
from dask_mom._schema.chunk import Layout
from dask_mom._schema.limits import MAX_HESSIAN

MAX_WIDTH = MAX_HESSIAN  # terms, and their columns before any level multiplies them
_MAX_FACTORS = 6  # in one term
_MAX_DEGREE = 10
_OPTIONS = {
    "bs": ("df", "degree", "knots"),
    "poly": ("degree",),
    "C": ("contrast",),
    "offset": (),
}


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
    references: Mapping[str, str] = field(default_factory=dict)  # chosen first levels, by column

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
        """Refuse arithmetic on levels, and a test of numbers against text."""
        own = dict(zip(self.columns, layout.features, strict=True))
        for factor in (f for f in self.factors if not self.is_coded(f, layout)):
            for key in arithmetic.inputs(factor.argument):
                name = key if isinstance(key, str) else key[0]
                text = own[name] in layout.coded and own[name] not in layout.numbered
                if text == isinstance(key, str):
                    needs, holds = ("numbers", "levels") if text else ("text", "numbers")
                    raise DataError(
                        f"In the formula, {factor.name!r} needs {needs}, but {name!r} holds "
                        f"{holds}."
                    )

    def is_coded(self, factor: Factor, layout: Layout) -> bool:
        """Whether it is a column's levels. Outside of C(), numbers stay numbers."""
        if factor.role or factor.argument.kind != "name":
            return factor.role == "C"
        name = layout.features[self.columns.index(factor.name)]
        return name in layout.coded and (name not in layout.numbered or name in layout.flags)

    def is_flag(self, factor: Factor, layout: Layout) -> bool:
        """Whether it is true or false, and so has two levels in an interaction."""
        node = arithmetic.bare(factor.argument)
        if factor.role or node.kind != "name":
            return not factor.role and arithmetic.is_test(node)
        return layout.features[self.columns.index(node.value)] in layout.flags


@lru_cache(maxsize=16)
def read_formula(text: str) -> Formula:
    """Raises ValueError, which names the faulty term."""
    tree = parse(text)
    terms = sorted(filter(None, _terms(tree)), key=len)
    offsets = tuple(term[0] for term in terms if term[0].role == "offset")
    terms = [term for term in terms if term[0].role != "offset"]
    formula = Formula(tuple(terms), offsets, _intercept(tree) is not False, _references(tree))
    if not formula.columns:
        raise tree.error("leaves no column")
    if formula.width > MAX_WIDTH:
        raise ValueError(
            f"The formula makes {formula.width:,} columns; the limit is {MAX_WIDTH:,}."
        )
    return formula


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
    if node.kind == "/":  # the right side within all of the left
        left, right = map(_terms, node.children)
        whole = tuple(dict.fromkeys(factor for term in left for factor in term))
        if not (left and right and all([*left, *right])):
            raise node.error("is no term; arithmetic goes inside I(), as in I(x / 2)")
        return _distinct([*left, *_products(node, [whole], right)])
    if node.kind == "**" and len(base := _terms(node.children[0])) > 1:
        terms = base
        for _ in range(_whole(node, node.children[1], 1, _MAX_FACTORS) - 1):
            terms = _products(node, terms, base)
        return terms
    if node.kind in ("name", "call"):
        return [(_factor(node),)]
    if (intercept := _intercept(node)) is not None:
        return [()] * intercept
    raise node.error("is no term; arithmetic goes inside I(), as in I(x**2)")


def _intercept(node: Node) -> bool | None:
    """What a sum's last word on the intercept is, if it has one."""
    if node.kind == "sum":
        words = [word for child in node.children if (word := _intercept(child)) is not None]
        return words[-1] if words else None
    if node.kind == "negative" and node.children[0].kind == "number":
        return None if (word := _intercept(node.children[0])) is None else not word
    return {"0": False, "1": True}.get(node.text) if node.kind == "number" else None


def _products(node: Node, left: list[Term], right: list[Term]) -> list[Term]:
    if any(_intercept(side) is False for side in node.children):
        raise node.error("removes the intercept inside a product; write - 1 at the end")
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
    arithmetic.check(argument, tuple(_OPTIONS))
    if not argument.columns:
        raise node.error("names no column")
    options = _options(node, _OPTIONS[role]) if role else {}
    if role == "C":
        if arithmetic.is_test(argument):
            return Factor(argument, "", None, node.text)
        if argument.kind != "name":
            raise node.error("takes a column's name alone, or a comparison")
        return Factor(argument, role, None, argument.value)
    degree = _whole(node, options["degree"], 1, _MAX_DEGREE) if "degree" in options else None
    basis: Any = Polynomial(degree or 1) if role == "poly" else None
    return Factor(
        argument, role, _spline(node, options, degree or 3) if role == "bs" else basis, node.text
    )


def _references(tree: Node) -> dict[str, str]:
    """By column, the level that ``C(column, Treatment(level))`` names."""
    found: dict[str, str] = {}
    for call in tree.walk():
        if (call.kind, call.value) != ("call", "C") or len(call.children) < 2:
            continue
        contrast, column = _options(call, _OPTIONS["C"])["contrast"], call.children[0]
        known = (contrast.kind, contrast.value, len(contrast.children)) == ("call", "Treatment", 1)
        level = contrast.children[0] if known else contrast
        level = level.children[0] if (level.kind, level.value) == ("=", "reference") else level
        if not (known and column.kind == "name" and (label := _label(level)) is not None):
            raise call.error("takes a column and a reference level, as in C(arm, Treatment('old'))")
        if found.setdefault(column.value, label) != label:
            raise call.error(f"contradicts the reference level {found[column.value]!r}")
    return found


def _label(node: Node) -> str | None:
    """A constant, as the readers spell a level."""
    if node.kind == "string" or node.text in ("True", "False"):
        return node.value
    if not all(own.kind in ("number", "negative") for own in node.walk()):
        return None
    value = float(arithmetic.evaluate(node, {}))
    digits = node.text.removeprefix("-").isdigit()  # a float would round a long one
    return str(int(node.text) if digits else int(value) if value.is_integer() else value)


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
    knots = tuple(float(arithmetic.evaluate(node, {})) for node in listed.children)
    if not np.isfinite(knots).all():
        raise call.error("has an infinite knot")
    return Spline(len(knots) + degree, degree, knots)


def _whole(term: Node, node: Node, low: int, high: int) -> int:
    if not (node.kind == "number" and float(node.value) in range(low, high + 1)):
        raise term.error(f"needs a whole number from {low} to {high:,} in place of {node.text!r}")
    return int(float(node.value))
