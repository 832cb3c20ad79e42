"""The columns of a model, built from a chunk's raw cells."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from dask_mom._design.arithmetic import evaluate, inputs
from dask_mom._design.formula import Factor, Formula, read_formula
from dask_mom._errors import DataError
from dask_mom._schema.chunk import Chunk, Label, Layout, Matrix, is_dense
from dask_mom._schema.missing import filled
from dask_mom._schema.rows import Origin, Rows, encode
from dask_mom._schema.schema import Schema

MISSING = "missing"  # the level of a gap
_NAMED = 10
_DENSE_LEVELS = 48  # up to this many, dense columns are faster than sparse ones


class Block(NamedTuple):
    """The columns of one term: products of `numbers`, for each combination of some levels."""

    numbers: tuple[Factor, ...]
    coded: tuple[tuple[int, int], ...]  # a coded feature, and how many first levels have no column
    both: tuple[Factor, ...] = ()  # the `numbers` that have a column for false, and one for true


@dataclass(frozen=True)
class Design:
    """Implements `Expansion`. Without a formula, the terms are the raw columns as they are."""

    raw: Schema
    formula: str | None = None
    bases: tuple[np.ndarray, ...] = ()  # what each factor that has a basis learnt, in their order
    gaps: tuple[int, ...] = ()  # the raw numeric columns that have a term "column=missing"

    def encode(self, chunk: Chunk, schema: Schema, number: int, start: int) -> Rows:
        raw, gaps = self.without_gaps(chunk, number, start)
        return self.expand(raw, gaps, schema)

    def without_gaps(self, chunk: Chunk, number: int = 0, start: int = 0) -> tuple[Rows, Any]:
        """The raw rows with each gap at its column's centre or a level of its own, and the gaps."""
        chunk, gaps = filled(chunk, self.raw.centre, MISSING)
        rows = encode(chunk, self.raw, number, start)
        return rows.densified() if self.formula else rows, gaps

    @np.errstate(all="ignore")
    def expand(self, raw: Rows, gaps: Any, schema: Schema) -> Rows:
        numeric, offset, undefined = raw.numeric, raw.offset, None
        if self.formula:
            values, undefined = self.arguments(raw)
            numeric = self._numeric(raw, values)
            for factor in self.terms.offsets:
                offset = values[factor] + (0.0 if offset is None else offset)
        slots = np.full((len(schema.levels), len(raw)), -1, dtype=np.int32)
        places = [self._places(raw, block) for block in self.blocks if not block.numbers]
        if gaps is not None:
            places += list(gaps[:, list(self.gaps)].toarray().T - 1)
        for out, start, place in zip(slots, schema.level_starts, places, strict=False):
            np.add(place, start, out=out, where=place >= 0)
        origin = Origin(
            raw.numeric if self.formula else None, raw.slots, raw.offset, gaps, undefined
        )
        return replace(
            raw, schema=schema, numeric=numeric, slots=slots, offset=offset, origin=origin
        )

    @np.errstate(all="ignore")
    def arguments(self, raw: Rows) -> tuple[dict[Factor, np.ndarray], np.ndarray | None]:
        """The value of each numeric factor before any basis, and for each row the number of a
        factor that is undefined there, or -1. Such a factor takes its value at the centre."""
        places = self._numeric_places.items()
        columns: dict[Any, Any] = {
            name: raw.numeric[:, j].astype(np.float64, copy=False) for name, j in places
        }
        centres: dict[Any, Any] = {name: self.raw.centre[j] for name, j in places}
        for key, (feature, by_level) in self._from_levels.items():
            columns[key], centres[key] = by_level[raw.level_numbers(feature)], by_level[0]
        values, undefined = {}, np.full(len(raw), -1, dtype=np.int16)
        for number, factor in enumerate(self.factors):
            values[factor] = evaluate(factor.argument, columns)
            if not (defined := np.isfinite(values[factor])).all():
                usual = np.nan_to_num(evaluate(factor.argument, centres), posinf=0.0, neginf=0.0)
                values[factor], undefined[~defined] = (
                    np.where(defined, values[factor], usual),
                    number,
                )
        return values, undefined if (undefined >= 0).any() else None

    @cached_property
    def terms(self) -> Formula:
        return read_formula(self.formula) if self.formula else Formula((), ())

    @cached_property
    def factors(self) -> list[Factor]:
        """Those that are numbers."""
        return [f for f in self.terms.factors if not self.terms.is_coded(f, self.raw.layout)]

    def inputs(self, factor: Factor) -> list[int]:
        """The raw numeric columns that a factor reads."""
        places = self._numeric_places
        return [places[name] for name in factor.argument.columns if name in places]

    def culprit(self, factor: int) -> tuple[str, int]:
        return self.factors[factor].name, [*self.inputs(self.factors[factor]), 0][0]

    @cached_property
    def blocks(self) -> list[Block]:
        """Each term's columns, less those that earlier terms span."""
        if not self.formula:
            return [Block((), ((feature, 1),)) for feature in range(len(self.raw.levels))]
        places, blocks = self._coded_places, []
        spanned: dict[frozenset, set] = {frozenset(): {frozenset()} if self.raw.one else set()}
        for term in self.terms.terms:
            numbers = tuple(factor for factor in term if factor in self.factors)
            coded = [places[factor.name] for factor in term if factor not in numbers]
            flags = [f for f in numbers if self.terms.is_flag(f, self.raw.layout)]
            own = spanned.setdefault(frozenset(numbers).difference(flags), set())
            blocks += [
                Block(
                    tuple(f for f in numbers if f in part or f not in flags),
                    tuple((key, skip) for key, skip in part.items() if key not in flags),
                    tuple(f for f in flags if part.get(f) == 0),
                )
                for part in _new_parts([*dict.fromkeys(coded), *flags], own)
            ]
        return blocks

    def is_whole(self) -> bool:
        """Whether a stored design's bases and gaps are such as a fit could have learnt."""
        return all(0 <= j < self.raw.n_numeric for j in self.gaps) and all(
            factor.basis and factor.basis.accepts(learnt) for factor, learnt in self._learnt.items()
        )

    def count(self, block: Block) -> int:
        """The block's combinations of levels."""
        return math.prod(len(self.raw.levels[feature]) - skip for feature, skip in block.coded)

    def title(self, block: Block) -> str:
        coded = [self.raw.layout.coded[feature] for feature, _ in block.coded]
        return ":".join([*coded, *(factor.name for factor in block.numbers)])

    def names(self, block: Block) -> list[str]:
        layout, levels = self.raw.layout, self._levels
        parts = [[f"{layout.coded[j]}={x}" for x in levels[j][skip:]] for j, skip in block.coded]
        for f in block.numbers:
            width = f.basis.width(self._learnt[f]) if f.basis else 0
            plain = [f"{f.name}=False", f"{f.name}=True"] if f in block.both else [f.name]
            parts.append([f"{f.name}[{i}]" for i in range(width)] or plain)
        return [":".join(each) for each in product(*parts)]

    def layout(self) -> tuple[Layout, tuple[tuple[Label, ...], ...]]:
        """The built columns, and the coded ones' levels. A level is its coefficient's name."""
        features = [] if self.formula else list(self.raw.layout.features)
        levels = {}
        for block in self.blocks:
            if not block.numbers:
                levels[self.title(block)] = ("", *self.names(block))
            if self.formula:
                features += self.names(block) if block.numbers else list(levels)[-1:]
        gaps = [f"{self.raw.layout.numeric[j]}={MISSING}" for j in self.gaps]
        levels |= {name: ("", name) for name in gaps}
        return Layout((*features, *gaps), tuple(levels)), tuple(levels.values())

    def _numeric(self, raw: Rows, values: dict[Factor, np.ndarray]) -> Matrix:
        """Sparse if levels multiply the columns many times over."""
        columns = {
            f: f.basis.columns(self._learnt[f], x) if f.basis else x[:, None]
            for f, x in values.items()
        }
        blocks = [block for block in self.blocks if block.numbers]
        parts: list[Matrix] = [np.empty((len(raw), 0))]
        for block in blocks:
            own = (
                np.hstack([1 - columns[f], columns[f]]) if f in block.both else columns[f]
                for f in block.numbers
            )
            part = reduce(_row_products, own)
            if block.coded:
                part = _by_level(part, self._places(raw, block), self.count(block))
            parts.append(part)
        if sum(self.count(block) for block in blocks if block.coded) > _DENSE_LEVELS:
            from scipy import sparse

            matrix = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
        else:
            matrix = np.vstack([part.T if is_dense(part) else part.toarray().T for part in parts]).T
        stored = matrix if is_dense(matrix) else matrix.data
        if not np.isfinite(stored.sum()):  # a wrong cell may overflow, and 0 times infinity is NaN
            np.nan_to_num(stored, copy=False)
        return matrix

    def _places(self, raw: Rows, block: Block) -> np.ndarray:
        """Each row's place among the block's combinations of levels; negative if it has none."""
        places = np.zeros(len(raw), dtype=np.int64)
        for feature, skip in block.coded:
            own = raw.level_numbers(feature)
            if first := self._references.get(feature):
                own = np.where(own == first, 0, own + (own < first))
            own = own - skip
            places = np.where(own < 0, -1, places * (len(self.raw.levels[feature]) - skip) + own)
        return places

    @cached_property
    def _references(self) -> dict[int, int]:
        """By coded feature, the place among its levels of the one that the formula puts first."""
        chosen = self.terms.references.items()
        return dict(self._find(name, label) for name, label in chosen if name in self._coded_places)

    @cached_property
    def _levels(self) -> list[tuple[Label, ...]]:
        """Each coded feature's, with the reference first."""
        firsts = (own[self._references.get(j, 0)] for j, own in enumerate(self.raw.levels))
        pairs = zip(firsts, self.raw.levels, strict=True)
        return [tuple(dict.fromkeys((first, *own))) for first, own in pairs]

    @cached_property
    def _from_levels(self) -> dict[Any, tuple[int, np.ndarray]]:
        """What arithmetic reads of coded features: the feature, and the value at each level."""
        found: dict[Any, tuple[int, np.ndarray]] = {}
        for key in (key for factor in self.factors for key in inputs(factor.argument)):
            if isinstance(key, tuple):
                feature, place = self._find(*key)
                found[key] = feature, 1.0 * (np.arange(len(self.raw.levels[feature])) == place)
            elif (feature := self._coded_places.get(key, -1)) >= 0:
                found[key] = feature, _as_numbers(key, self.raw.levels[feature])
        return found

    def _find(self, name: str, label: str) -> tuple[int, int]:
        """The coded feature, and the place among its levels."""
        levels = self.raw.levels[feature := self._coded_places[name]]
        if label not in levels:
            shown = ", ".join(map(repr, levels[:_NAMED])) + ", …" * (len(levels) > _NAMED)
            raise DataError(f"In the formula, {name!r} has no level {label!r}. It has {shown}.")
        return feature, levels.index(label)

    @cached_property
    def _coded_places(self) -> dict[str, int]:
        return self._places_among(self.raw.layout.coded) if self.formula else {}

    @cached_property
    def _learnt(self) -> dict[Factor, np.ndarray]:
        return dict(zip((f for f in self.factors if f.basis), self.bases, strict=True))

    @cached_property
    def _numeric_places(self) -> dict[str, int]:
        return self._places_among(self.raw.layout.numeric)

    def _places_among(self, names: tuple[str, ...]) -> dict[str, int]:
        """By the formula's spelling."""
        spelled = dict(zip(self.raw.layout.features, self.terms.columns, strict=True))
        return {spelled[name]: place for place, name in enumerate(names)}


def _as_numbers(name: str, levels: tuple[Label, ...]) -> np.ndarray:
    """The values of a column that C() made levels of. A gap takes the most frequent one."""
    words = {"False": 0, "True": 1, MISSING: levels[0]}
    try:
        return np.array([float(words.get(str(label), label)) for label in levels])
    except ValueError:
        raise DataError(f"In the formula, {name!r} holds times, so write C() throughout.") from None


def _new_parts(coded: list[Any], spanned: set[frozenset]) -> list[dict[Any, int]]:
    """What an interaction of these features adds to the `spanned` ones, which it joins.

    It is the sum over all their subsets of the products of contrasts. A subset, and that subset
    with the contrasts of one more feature, together make that feature's every level.
    """
    subsets = [own for size in range(len(coded) + 1) for own in combinations(coded, size)]
    parts = [dict.fromkeys(own, 1) for own in subsets if frozenset(own) not in spanned]
    spanned.update(map(frozenset, subsets))
    for feature in coded:
        for short in [part for part in parts if feature not in part]:
            if (long := short | {feature: 1}) in parts:
                parts[parts.index(long)][feature] = 0
                parts.remove(short)
    return parts


def _row_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    products = left[:, :, None] * right[:, None, :]
    return products.reshape(len(left), left.shape[1] * right.shape[1])


def _by_level(values: np.ndarray, places: np.ndarray, count: int) -> Any:
    """A sparse matrix with `count` runs of columns, and each row's `values` in its own run."""
    from scipy import sparse

    (n, width), own = values.shape, places >= 0
    columns = places[own, None] * width + np.arange(width)
    ends = np.r_[0, np.cumsum(own) * width]
    return sparse.csr_array((values[own].ravel(), columns.ravel(), ends), shape=(n, count * width))
