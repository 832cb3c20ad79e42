"""The map between a user's columns and the coefficients that solvers work on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from dask_mom._schema.chunk import Label, Layout
from dask_mom._schema.stand_ins import StandIns

if TYPE_CHECKING:
    from dask_mom._schema.chunk import Chunk
    from dask_mom._schema.rows import Rows


class Expansion(Protocol):
    """Builds a schema's columns from raw ones."""

    @property
    def raw(self) -> Schema: ...

    def encode(self, chunk: Chunk, schema: Schema, number: int, start: int) -> Rows: ...

    def expand(self, raw: Rows, gaps: Any, schema: Schema) -> Rows: ...

    def culprit(self, factor: int) -> tuple[str, int]:
        """The name of an entry of `Rows.undefined`, and the raw column to blame."""


@dataclass(frozen=True)
class Schema:
    """How rows become a standardised design matrix with `width` columns.

    Its columns, and so the entries of a solver's `theta`, are: ``(x - shift) / spread`` for each
    numeric feature; an indicator for every level but the first of each coded feature; and last the
    constant `one`, which is 0 without an intercept. `theta` has shape (width,), or (width, k) for
    k >= 3 classes or several models. The target keeps the user's units.

    With a `design`, `layout` describes the columns that it builds, and `raw` those of the input.
    """

    layout: Layout
    centre: np.ndarray  # (p,) each numeric column's median
    spread: np.ndarray  # (p,) its robust deviation, always positive
    indicator: np.ndarray  # (p,) True where it is constant or holds 0 and 1 alone
    levels: tuple[tuple[Label, ...], ...] = ()  # per coded feature, the most frequent first
    classes: tuple[Label, ...] | None = None  # sorted
    fit_intercept: bool = True
    class_weights: np.ndarray | None = None  # multiplied into the rows' weights
    weight_scale: float = 1.0  # makes the weights' mean 1
    design: Expansion | None = None
    stand_ins: StandIns | None = None  # for codes among the input's cells

    @property
    def raw(self) -> Schema:
        return self if self.design is None else self.design.raw

    @cached_property
    def shift(self) -> np.ndarray:
        return self.centre if self.fit_intercept else np.zeros_like(self.centre)

    @property
    def one(self) -> float:
        return float(self.fit_intercept)

    @property
    def n_numeric(self) -> int:
        return len(self.centre)

    @property
    def n_outputs(self) -> int:
        """How many linear predictions a row has."""
        n_classes = len(self.classes or ())
        return n_classes if n_classes > 2 else 1

    def empty(self, intercept: np.ndarray | float = 0.0) -> np.ndarray:
        """The `theta` that has no slopes."""
        theta = np.zeros((self.width, self.n_outputs) if self.n_outputs > 1 else self.width)
        theta[-1] = self.one * intercept
        return theta

    @cached_property
    def level_starts(self) -> np.ndarray:
        """Where each coded feature's entries start in `theta`; the last value is the intercept."""
        return self.n_numeric + np.cumsum([0, *(len(levels) - 1 for levels in self.levels)])

    @property
    def width(self) -> int:
        return int(self.level_starts[-1]) + 1

    @cached_property
    def slots(self) -> list[dict[Label, int]]:
        """Per coded feature, each level's entry in `theta`; the first level has none."""
        return [
            {level: int(start) + i for i, level in enumerate(levels[1:])}
            for start, levels in zip(self.level_starts, self.levels, strict=False)
        ]

    @cached_property
    def units(self) -> np.ndarray:
        """(width,) factors from `theta` to slopes in the user's units; 0 for the intercept."""
        return np.r_[1.0 / self.spread, np.ones(self.width - self.n_numeric - 1), 0.0]

    @cached_property
    def names(self) -> list[str]:
        """The name of each entry of `theta`, the intercept aside."""
        names = list(self.layout.numeric)
        for column, levels in zip(self.layout.coded, self.levels, strict=True):
            names += [str(level) if self.design else f"{column}={level}" for level in levels[1:]]
        return names

    @cached_property
    def user_order(self) -> np.ndarray:
        """The entries of `theta`, the intercept aside, in the order of the user's columns."""
        place = {name: i for i, name in enumerate(self.layout.features)}
        owners = [place[name] for name in self.layout.numeric]
        for column, levels in zip(self.layout.coded, self.levels, strict=True):
            owners += [place[column]] * (len(levels) - 1)
        return np.argsort(owners, kind="stable")

    def to_user(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Slopes in the user's units and order, shape (width - 1,) or (k, width - 1), and the
        intercept."""
        slopes = theta.T * self.units
        intercept = self.one * theta[-1] - slopes[..., : self.n_numeric] @ self.shift
        return slopes[..., self.user_order] + 0.0, np.asarray(intercept)
