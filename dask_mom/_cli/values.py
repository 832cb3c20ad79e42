"""The kinds of value that options take."""

from __future__ import annotations

import csv
import json
import math
from typing import Any

import click


class Number(click.ParamType):
    """A finite number from 0 to `high`, or one of some words."""

    name = "number"

    def __init__(
        self, *words: str, whole: bool = False, positive: bool = False, high: float = math.inf
    ) -> None:
        self.words, self.whole, self.positive, self.high = words, whole, positive, high

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        number = "N" if self.whole else "X"
        return f"[{'|'.join([number, *self.words])}]" if self.words else number

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value in self.words:
            return value
        try:
            number = int(value) if self.whole else float(value)
        except ValueError:
            number = math.nan
        if 0 <= number <= self.high and number != math.inf and (number or not self.positive):
            return number
        span = "above 0" if self.positive else "of at least 0"
        span = span if self.high == math.inf else f"from 0 to {self.high:g}"
        expected = [*map(repr, self.words), f"a {'whole ' * self.whole}number {span}"]
        self.fail(f"expected {' or '.join(expected)}, not {value!r}.", param, ctx)


class Names(click.ParamType):
    """A list with commas between its entries, quoted as in CSV where one holds a comma."""

    name = "A,B"

    def __init__(self, may_be_empty: bool = False) -> None:
        self.may_be_empty = may_be_empty

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        names = [
            name for row in csv.reader(value.splitlines(), skipinitialspace=True) for name in row
        ]
        if not ((names or self.may_be_empty) and all(names)):
            self.fail(f"expected names with commas between them, not {value!r}.", param, ctx)
        return names


class ClassWeights(Names):
    """The labels stay text until the target's type is known."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "balanced":
            return value
        pairs = [entry.rpartition("=") for entry in super().convert(value, param, ctx)]
        if not all(label for label, _, _ in pairs):
            self.fail(f"expected 'balanced' or LABEL=WEIGHT,..., not {value!r}.", param, ctx)
        return {label: Number().convert(weight, param, ctx) for label, _, weight in pairs}


class StorageOption(click.ParamType):
    """KEY=VALUE or a JSON object. A mistake is never quoted, as it may be a credential."""

    name = "KEY=VALUE"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value.lstrip().startswith("{"):
            try:
                return json.loads(value)
            except ValueError as error:
                self.fail(f"not valid JSON: {error}.", param, ctx)
        key, equals, text = value.partition("=")
        if not (equals and key.isidentifier()):
            self.fail("expected KEY=VALUE or a JSON object.", param, ctx)
        return {key: {"true": True, "false": False}.get(text.lower(), text)}
