"""Which of an input's columns play which part, and the chunk that they make."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from dask_mom._errors import DataError
from dask_mom._io import columns
from dask_mom._io.columns import Column, Kind
from dask_mom._io.spelling import spelled, spellings
from dask_mom._schema.chunk import Chunk, Coded, Layout, Matrix
from dask_mom._schema.limits import MAX_COLUMNS

_NAMES_SHOWN = 20
#: The arguments that give a value for each row, and the fields of a chunk that take them.
ROLES = {"y": "target", "sample_weight": "weights", "offset": "offset", "cluster": "cluster"}
_UNNAMED_INDEX = ("__index_level_", "__null_dask_index__")


class Columns(Protocol):
    def __getitem__(self, name: str, /) -> Column: ...


@dataclass(frozen=True)
class Request:
    """What the caller wants of an input. A role is set where a column plays it."""

    features: Sequence[str | int] | None = None
    target: str | None = None
    weights: str | None = None
    id_column: str | None = None
    classes: bool = False
    like: Layout | None = None
    keep_index: bool = False
    text_target: bool = False  # whether the fitted model's classes are text
    offset: str | None = None
    cluster: str | None = None
    levels: tuple[int, ...] = ()  # the places of the features that hold levels whatever their type
    width: int = 0  # as in `Layout`

    @property
    def labels(self) -> list[str]:
        """The columns that held labels at the fit. They keep their spelling, digits included."""
        target = [self.target] if self.text_target and self.target is not None else []
        return [*(self.like.coded if self.like else ()), *target]

    @property
    def roles(self) -> dict[str, str]:
        """The column of each role that has one."""
        return {role: name for role in ROLES.values() if (name := getattr(self, role)) is not None}

    @property
    def reserved(self) -> list[str]:
        return [name for name in (*self.roles.values(), self.id_column) if name is not None]

    @cached_property
    def modelled(self) -> frozenset[str | int]:
        """The features, and the columns of the other roles that a model computes with."""
        features = self.like.features if self.like else self.features or ()
        return frozenset([*features, *filter(None, (self.target, self.weights, self.offset))])

    def spelled_as(self, names: Sequence[str]) -> Request:
        """With the roles and the ID in the letter case that they have in `names`."""
        if not self.reserved:
            return self
        own = spellings([*self.reserved, *(self.like.features if self.like else ())], names)
        asked = self.roles | {"id_column": self.id_column}
        return replace(self, **{role: name and own.get(name, name) for role, name in asked.items()})  # type: ignore[arg-type]

    def reading(self, chosen: Sequence[str]) -> Request:
        """With the features, or the fitted model's, named as the `chosen` columns."""
        if self.like is None:
            return replace(self, features=chosen)
        own = dict(zip(self.like.features, chosen, strict=True))
        text = [name for name in self.like.coded if name not in self.like.numbered]
        coded, times = (tuple(map(own.__getitem__, n)) for n in (text, self.like.timestamps))
        like = replace(self.like, features=tuple(chosen), coded=coded, timestamps=times)
        return replace(self, like=like)


@dataclass(frozen=True)
class Plan:
    """How to make a chunk from named columns. Names are the input's own."""

    numeric: tuple[str, ...]
    coded: tuple[str, ...]
    suspect: frozenset[str]  # plain text, which may turn out to be numbers
    dtype: type
    roles: dict[str, str]
    id_column: str | None
    classes: bool
    keep_index: bool

    @property
    def others(self) -> list[str]:
        """The columns to read besides the numeric features."""
        names = (*self.coded, *self.roles.values(), self.id_column)
        return [name for name in dict.fromkeys(names) if name is not None]

    @property
    def needed(self) -> list[str]:
        return list(dict.fromkeys([*self.numeric, *self.others]))

    def matrix(self, table: Columns, n_rows: int, source: str) -> np.ndarray:
        """The numeric features side by side: the only copy that is made of them."""
        out: np.ndarray = np.empty((n_rows, len(self.numeric)), self.dtype, order="F")
        for j, name in enumerate(self.numeric):
            out[:, j] = columns.to_numbers(table[name], describe(name, source))
        return out

    def chunk(
        self, numeric: Matrix, table: Columns, source: str, first_row: int, **rest: Any
    ) -> Chunk:
        """`rest` holds the index and the IDs."""
        for role, name in self.roles.items():
            rest[role] = read_role(role, table[name], describe(name, source), self.classes)
        coded = tuple(self._levels(table[name], name, source) for name in self.coded)
        return Chunk(numeric, coded, source=source, first_row=first_row, **rest)

    def _levels(self, column: Column, name: str, source: str) -> Coded:
        levels = columns.to_levels(column, describe(name, source))
        if name in self.suspect:
            columns.refuse_numbers_as_text(levels, describe(name, source))
        return levels


def read_role(role: str, column: Column, name: str, classes: bool) -> Any:
    """`column` as the field `role` of a chunk."""
    if role == "cluster":
        return columns.to_keys(column, name)
    if role == "target" and classes:
        return columns.to_classes(column, name)
    values = columns.to_floats(column, name)
    if role == "weights" and (values < 0).any():
        raise DataError(f"Negative values in {name}: weights must be zero or more.")
    return values


def describe(name: str, source: str) -> str:
    return f"Column {name!r} of {source}"


def default_names(n_columns: int) -> list[str]:
    refuse_width(n_columns)
    return [f"x{j}" for j in range(n_columns)]


def is_unnamed_index(name: str) -> bool:
    """Whether it is what pandas or Dask call an index in a file, which other tools pass on."""
    return name.startswith(_UNNAMED_INDEX)


def refuse_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise DataError(f"The input has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}.")


def refuse_repeats(names: Sequence[str], where: str) -> None:
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise DataError(f"The name {repeated!r} appears more than once in {where}.")


def require(wanted: Sequence[str], names: Sequence[str], where: str = "The input") -> None:
    """Refuse names that are not among `names`, and say which ones are."""
    present = set(names)
    absent = [name for name in wanted if name not in present]
    if absent:
        close = get_close_matches(str(absent[0]), names[:10_000], n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise DataError(
            f"{where} has no column {listed(absent)}. Its columns are {listed(names)}.{hint}"
        )


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + more


def choose_features(
    names: Sequence[str], named: bool, request: Request, hidden: Sequence[str] = ()
) -> list[str]:
    """The input's columns that are the features, in the model's order.

    `hidden` columns, such as a stored index, are used only where they are asked for by name.
    """
    reserved = request.reserved
    free = [name for name in names if name not in reserved] if reserved else names
    if named:
        free = [name for name in free if not is_unnamed_index(name)]
    names = [*names, *hidden]
    require(reserved, names)
    if request.like is not None:
        return _match(names, free, named, request.like)
    chosen = list(free) if request.features is None else _asked_for(names, request)
    refuse_width(len(chosen))
    if not chosen:
        raise DataError("The input has no column left to use as a feature.")
    return chosen


def _asked_for(names: Sequence[str], request: Request) -> list[str]:
    asked: Any = [request.features] if isinstance(request.features, str) else request.features
    by_place = dict(enumerate(names))
    chosen = spelled([str(by_place.get(name, name)) for name in asked], names)
    require(chosen, names)
    refuse_repeats(chosen, "features")
    if request.target in chosen:
        raise DataError(f"The target {request.target!r} cannot also be a feature.")
    return chosen


def _match(names: Sequence[str], free: Sequence[str], named: bool, like: Layout) -> list[str]:
    """By name where both sides have names; otherwise by position."""
    if (named or like.named) and set(like.features) <= set(names):
        return list(like.features)
    if named and like.named:
        # The target has a claim too: its column must not stand in for a feature.
        own = spellings([*like.features, *filter(None, [like.target])], names)
        chosen = [own.get(name, name) for name in like.features]
        require(chosen, names)
        return chosen
    if len(free) != len(like.features):
        raise DataError(
            f"X has {len(free)} features, but dask_mom is expecting {len(like.features)} "
            "features as input, as many as the model was fitted on."
        )
    return list(free)


def make_plan(
    chosen: Sequence[str],
    kinds: Mapping[str, Kind],
    named: bool,
    request: Request,
    flags: Sequence[str] = (),
) -> tuple[Layout, Plan]:
    """The layout of the `chosen` features, and the plan that reads them. `flags` are booleans."""
    for name in chosen:
        if kinds[name] == "other":
            raise DataError(
                f"Column {name!r} holds neither numbers, times nor text. Convert it, or leave it "
                "out by naming the features."
            )
    declared = [chosen[place] for place in request.levels]
    kinds, stored = {**kinds, **dict.fromkeys(declared, "levels")}, kinds
    layout = request.like or Layout(
        features=tuple(chosen),
        coded=tuple(name for name in chosen if kinds[name] in ("text", "levels")),
        timestamps=tuple(name for name in chosen if kinds[name] == "time"),
        named=named or request.features is not None,
        target=request.target,
        numbered=tuple(name for name in declared if stored[name] not in ("text", "levels")),
        width=request.width,
        flags=tuple(name for name in chosen if name in flags),
    )
    own = dict(zip(layout.features, chosen, strict=True))
    _refuse_changed_times(layout, own, kinds)
    numeric = tuple(own[name] for name in layout.numeric)
    coded = tuple(own[name] for name in layout.coded)
    return layout, Plan(
        numeric=numeric,
        coded=coded,
        suspect=frozenset(name for name in coded if kinds[name] == "text" and not request.like),
        dtype=np.float32 if {kinds[name] for name in numeric} == {"float32"} else np.float64,
        roles=request.roles,
        id_column=request.id_column,
        classes=request.classes,
        keep_index=request.keep_index,
    )


def _refuse_changed_times(layout: Layout, own: dict[str, str], kinds: Mapping[str, Kind]) -> None:
    """A number in place of a time has an unknown unit, and would be silently misread."""
    times = set(layout.timestamps)
    for name in layout.numeric:
        kind = kinds[own[name]]
        if kind != "empty" and (kind == "time") != (name in times):
            was = "times" if name in times else "numbers"
            raise DataError(f"Column {name!r} held {was} when the model was fitted, but not here.")
