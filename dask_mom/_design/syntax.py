"""A formula's text as a tree. Nothing in it is ever run as Python."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

MAX_LENGTH = 20_000  # characters
_MAX_DEPTH = 40  # far inside Python's recursion limit
_TOKEN = re.compile(
    r"(?P<number>(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)|(?P<name>[^\W\d][\w.]*|`[^`]+`)"
    r"""|(?P<string>'[^']*'|"[^"]*")|\*\*|//|[=!<>]=|\S"""
)
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_SUM, _SIGN = 4, 7
#: Operators bind as they do in R, both between terms and inside functions.
_STRENGTH = {
    "|": 1,
    "&": 2,
    **dict.fromkeys(COMPARISONS, 3),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "/", "//", "%"), 5),
    ":": 6,
    **dict.fromkeys(("**", "^"), 8),
}


@dataclass(frozen=True)
class Node:
    """`kind` is "name", "number", "string", "call", "list", "=", "sum", "negative", "not", or
    another operator's sign."""

    kind: str
    value: str = ""  # the column, the digits, the string, the function or the keyword
    children: tuple[Node, ...] = ()
    text: str = field(default="", compare=False)

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(node.value for node in self.walk() if node.kind == "name"))

    def error(self, problem: str) -> ValueError:
        return ValueError(f"In the formula, {self.text!r} {problem}.")


_TRUTHS = {text: Node("number", str(i), (), text) for i, text in enumerate(("False", "True"))}


def parse(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    parser = _Parser(text)
    tree = parser.expression(0, 0)
    if parser.next:
        raise parser.error("an operator such as +")
    return tree


class _Parser:
    """Precedence climbing (Richards and Whitby-Strevens, 1979)."""

    def __init__(self, text: str) -> None:
        self.text, self.tokens, self.place = text, list(_TOKEN.finditer(text)), 0

    @property
    def next(self) -> str:
        return self.tokens[self.place][0] if self.place < len(self.tokens) else ""

    def expression(self, strength: int, depth: int) -> Node:
        """Operands, joined by the operators that bind more tightly than `strength`."""
        first, compared = self.place, False
        summands: list[Node] = []
        node = self.operand(depth)
        while (own := _STRENGTH.get(self.next, 0)) > strength:
            if own == _SUM:  # a sum stays flat, as it may have hundreds of terms
                summands.append(node)
                sign, negative = self.place, self.take() == "-"
                node = self.expression(own, depth + 1)
                node = self.node(sign, "negative", "", node) if negative else node
            else:
                if own < _SUM and summands:
                    node, summands = self.node(first, "sum", "", *summands, node), []
                if self.next in COMPARISONS and compared:
                    raise self.error("& between two comparisons")
                compared = self.next in COMPARISONS
                kind, depth = self.take().replace("^", "**"), depth + 1
                right = self.expression(own - (kind == "**"), depth)
                node = self.node(first, kind, "", node, right)
        return self.node(first, "sum", "", *summands, node) if summands else node

    def operand(self, depth: int) -> Node:
        if depth > _MAX_DEPTH:
            raise ValueError(f"The formula is nested more than {_MAX_DEPTH} deep.")
        first, kind = self.place, self.next and self.tokens[self.place].lastgroup
        if not (kind or self.next in ("(", "[", "-") or (depth and self.next in ("~", "!"))):
            raise self.error("a column, a number or a function")
        word = self.take()
        if word == "-":
            return self.node(first, "negative", "", self.expression(_SIGN, depth + 1))
        if word in ("~", "!"):
            return self.node(first, "not", "", self.expression(_SIGN, depth + 1))
        if kind == "string":
            return self.node(first, "string", word[1:-1])
        if word == "[":
            return self.node(first, "list", "", *self.items("]", depth))
        if word == "(":
            inner = self.expression(0, depth + 1)
            if self.next == ",":
                rest = self.items(")", depth) if self.take() and self.next != ")" else self.ended()
                return self.node(first, "list", "", inner, *rest)
            self.close(")")
            return inner
        if kind == "name" and self.next == "(" and self.take():
            items = self.items(")", depth)
            if word == "Q" and [item.kind for item in items] == ["string"]:
                return self.node(first, "name", items[0].value)
            return self.node(first, "call", word.removeprefix("np."), *items)
        if kind == "name" and self.next == "=" and self.take():
            return self.node(first, "=", word, self.expression(0, depth + 1))
        return self.node(first, str(kind), word.strip("`"))

    def items(self, end: str, depth: int) -> list[Node]:
        items = [self.expression(0, depth + 1)]
        while self.next == "," and self.take():
            items.append(self.expression(0, depth + 1))
        self.close(end)
        return items

    def ended(self) -> list[Node]:
        """The items after the comma of ``(1,)``."""
        self.close(")")
        return []

    def take(self) -> str:
        self.place += 1
        return self.tokens[self.place - 1][0]

    def close(self, end: str) -> None:
        if self.next != end:
            raise self.error(repr(end))
        self.take()

    def node(self, first: int, kind: str, value: str, *children: Node) -> Node:
        text = self.text[self.tokens[first].start() : self.tokens[self.place - 1].end()]
        if kind in COMPARISONS:
            children = tuple(_TRUTHS.get(child.text, child) for child in children)
        return Node(kind, value, children, value if kind == "name" else " ".join(text.split()))

    def error(self, wanted: str) -> ValueError:
        if self.next == "~":
            return ValueError("The formula is the right-hand side only: leave out the '~' part.")
        stop = self.tokens[self.place].start() if self.next else len(self.text)
        before = self.text[:stop].strip()[-40:]
        where = f"after {before!r}" if before else "at its start"
        found = f"has {self.next!r}" if self.next else "ends"
        return ValueError(f"The formula needs {wanted} {where}, but {found} there.")
