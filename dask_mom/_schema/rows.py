"""A chunk as solvers see it: a standardised design matrix that is never built whole."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from dask_mom._kernels import linear
from dask_mom._kernels.compile import strided
from dask_mom._kernels.gram import add_level_products, fill_tile, weighted_squares
from dask_mom._schema.chunk import Chunk, Coded, Matrix, is_dense
from dask_mom._schema.schema import Schema

_TILE_VALUES = 2**17


class Origin(NamedTuple):
    """The raw rows behind built ones."""

    numeric: np.ndarray | None  # with gaps filled; None where the built columns are the same
    slots: np.ndarray
    offset: np.ndarray | None
    gaps: Any  # sparse, 1 where a cell was missing, the numeric columns first; or None
    undefined: np.ndarray | None  # (n,) a factor that has no value in the row, or -1

    def take(self, rows: np.ndarray | slice) -> Origin:
        picked: Any = (
            None if part is None else part[:, rows] if part is self.slots else part[rows]
            for part in self
        )
        return Origin(*picked)


@dataclass(frozen=True)
class Rows:
    """Rows of the design matrix A that `schema` describes, with their targets and weights."""

    schema: Schema
    numeric: Matrix  # (n, p) raw values
    slots: np.ndarray  # (coded features, n) int32 entries of theta; -1 for the first level
    target: np.ndarray  # (n,) float64; a class's number, or -1 if unknown; empty without a target
    weights: np.ndarray | None = None  # (n,) sample times class weights, of mean 1 over the table
    chunk: int = 0  # the chunk's number
    start: int = 0  # how many usable rows come before it
    offset: np.ndarray | None = None  # (n,) the part of the prediction that is not fitted
    cluster: np.ndarray | None = None  # (n,) equal within a cluster
    origin: Origin | None = None  # where the schema has a design
    as_read: Matrix | None = None  # the input's numeric cells, where stand-ins have replaced some
    #: The last judge's mask of the rows to keep, under its token, so later passes need not ask it.
    verdict: dict[UUID, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @property
    def raw(self) -> Rows:
        """The same rows as cells of the input's columns, which is what a judge looks at."""
        if self.origin is None:
            return self
        numeric, slots, offset, *_ = self.origin
        numeric = self.numeric if numeric is None else numeric
        schema = self.schema.raw
        return replace(
            self, schema=schema, numeric=numeric, slots=slots, offset=offset, origin=None
        )

    @property
    def has_terms(self) -> bool:
        """Whether a formula built the numeric columns, so that they are not those of `raw`."""
        return self.origin is not None and self.origin.numeric is not None

    @property
    def undefined(self) -> np.ndarray | None:
        return None if self.origin is None else self.origin.undefined

    def rebuilt(self, raw: Rows) -> Rows:
        """What these rows would be with the cells of `raw` in place of their own."""
        design = self.schema.design
        return design.expand(raw, self.origin.gaps, self.schema) if design and self.origin else raw

    def mended(self, schema: Schema) -> Rows:
        """The same rows under a `schema` that differs from theirs in its stand-ins alone."""
        own, raw = replace(self, schema=schema), self.raw
        numeric = raw.numeric if schema.stand_ins is None else schema.stand_ins.applied(raw.numeric)
        if numeric is raw.numeric:
            return own
        return own.rebuilt(replace(own.raw, numeric=numeric, as_read=raw.numeric))

    def __len__(self) -> int:
        return int(self.numeric.shape[0])

    def take(self, rows: np.ndarray | slice) -> Rows:
        """The rows at these positions, or under this mask. A slice of dense rows is a view."""
        return replace(
            self,
            numeric=self.numeric[rows],
            slots=self.slots[:, rows],
            target=self.target[rows] if len(self.target) else self.target,
            weights=None if self.weights is None else self.weights[rows],
            offset=None if self.offset is None else self.offset[rows],
            cluster=None if self.cluster is None else self.cluster[rows],
            origin=None if self.origin is None else self.origin.take(rows),
            as_read=None if self.as_read is None else self.as_read[rows],
        )

    def weigh(self, values: np.ndarray) -> np.ndarray:
        """`values`, of shape (n,) or (n, k), times the rows' weights."""
        return values if self.weights is None else (values.T * self.weights).T

    def level_numbers(self, feature: int) -> np.ndarray:
        """Each row's place among a coded feature's levels."""
        return np.maximum(self.slots[feature] - self.schema.level_starts[feature] + 1, 0)

    def dot(self, theta: np.ndarray) -> np.ndarray:
        """``A @ theta``, for `theta` of shape (width,) or (width, k)."""
        schema = self.schema
        slopes = (theta[: schema.n_numeric].T / schema.spread).T
        intercept = schema.one * theta[-1]
        if not is_dense(self.numeric):
            eta = self.numeric @ slopes + (intercept - schema.shift @ slopes)
        elif theta.ndim == 1:
            eta = linear.product(strided(self.numeric), schema.shift, slopes, float(intercept))
        else:
            lines = np.empty((theta.shape[1], len(self)))  # so that sums over classes vectorise
            for span in self.spans():
                np.matmul(slopes.T, (self.numeric[span] - schema.shift).T, out=lines[:, span])
            lines += intercept[:, None]
            eta = lines.T
        return self._with_levels(eta, theta)

    def completed(self, products: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """`predict`, from the numeric columns' part of it, which is overwritten."""
        products += self.schema.one * theta[-1]
        return self.with_offset(self._with_levels(products, theta))

    def _with_levels(self, eta: np.ndarray, theta: np.ndarray) -> np.ndarray:
        if len(self.slots):
            effects = np.concatenate([theta[:-1], np.zeros_like(theta[-1:])])
            for slots in self.slots:
                eta += effects[slots]
        return eta

    def predict(self, theta: np.ndarray) -> np.ndarray:
        """The linear prediction: `dot`, plus the offset."""
        return self.with_offset(self.dot(theta))

    def with_offset(self, eta: np.ndarray) -> np.ndarray:
        """`eta`, of shape (n,) or (n, k), plus the offset."""
        return eta if self.offset is None else (eta.T + self.offset).T

    def empty(self, level: np.ndarray | float) -> np.ndarray:
        """The `theta` that has no slopes, and predicts `level` for a row of typical offset."""
        return self.schema.empty(level if self.offset is None else level - np.median(self.offset))

    def tdot(self, v: np.ndarray) -> np.ndarray:
        """``A.T @ v``, for `v` of shape (n,) or (n, k)."""
        schema, p = self.schema, self.schema.n_numeric
        out = np.zeros((schema.width, *v.shape[1:]))
        total = v.sum(axis=0)
        if not is_dense(self.numeric):
            out[:p] = self.numeric.T @ v - np.multiply.outer(schema.shift, total)
        elif v.ndim == 1:
            v = np.ascontiguousarray(v, dtype=np.float64)
            out[:p] = linear.transposed_product(strided(self.numeric), schema.shift, v)
        else:
            for span in self.spans():
                out[:p] += (self.numeric[span] - schema.shift).T @ v[span]
        out[:p] = (out[:p].T / schema.spread).T
        for slots in self.slots:
            np.add.at(out, slots, v)  # the first level lands on the intercept, which is set next
        out[-1] = schema.one * total
        return out

    def dense(self) -> np.ndarray:
        """A itself, of shape (n, width): for a sample, a block or a tile, not for a whole chunk."""
        schema, p = self.schema, self.schema.n_numeric
        design = np.zeros((len(self), schema.width))
        values = self.numeric if is_dense(self.numeric) else self.numeric.toarray()
        np.subtract(values, schema.shift, out=design[:, :p])
        design[:, :p] /= schema.spread
        for slots in self.slots:
            design[np.arange(len(self)), slots] = 1.0
        design[:, -1] = schema.one
        return design

    def gram(self, w: np.ndarray | None = None) -> np.ndarray:
        """``A.T @ diag(w) @ A``, of shape (width, width). `w` may have either sign, and a row of
        weight 0 any values.

        Weights of shape (n, k) give the matrix over ``theta.ravel()``, a block for each class.
        """
        if w is not None and w.ndim == 2:
            grams = np.array([self.gram(own) for own in w.T])
            blocks = np.einsum("kij,kl->ikjl", grams, np.eye(len(grams)))
            return blocks.reshape(self.schema.width * len(grams), -1)
        w = np.ones(len(self)) if w is None else w
        out, p = self._products(w, self.schema.width), self.schema.n_numeric
        out[-1, p:] = self.schema.one * np.r_[np.diag(out)[p:-1], w.sum()]
        return np.tril(out) + np.tril(out, -1).T

    def sparse_gram(self, w: np.ndarray) -> Any:
        """`gram` as a SciPy matrix, in which a level term's own block is a diagonal."""
        from scipy import sparse

        p, ones = self.schema.n_numeric, np.full((len(self), 1), self.schema.one)
        own, across = map(sparse.csr_array, np.split(self._products(w, p), [p]))
        rest = sparse.hstack([self.indicators(), sparse.csr_array(ones)], format="csr")
        blocks = [[own, across.T], [across, rest.T @ rest.multiply(w[:, None])]]
        return sparse.block_array(blocks, format="csr")

    def _products(self, w: np.ndarray, n_columns: int) -> np.ndarray:
        """`gram`'s numeric columns; with room for all, also the lower triangle of the levels."""
        if (w < 0).any():
            up, down = (self._products(np.maximum(v, 0), n_columns) for v in (w, -w))
            return up - down
        schema, p, roots = self.schema, self.schema.n_numeric, np.sqrt(w, dtype=np.float64)
        out, step = np.zeros((schema.width, n_columns)), max(256, _TILE_VALUES // 2 // (p + 1))
        flat, slots = np.empty(min(step, len(self)) * p), np.ascontiguousarray(self.slots.T)
        scaling = np.array([schema.shift, 1 / schema.spread])
        whole = strided(self.numeric) if is_dense(self.numeric) else None
        for start in range(0, len(self), step):
            span = slice(start, start + step)
            x, count = whole or strided(self.numeric[span].toarray()), len(roots[span])
            fill_tile(x, start if whole else 0, scaling, roots[span], flat)
            tile = flat[: count * p].reshape((count, p), order="C" if x.by_row else "F")
            out[:p, :p] += tile.T @ tile  # BLAS halves the work for this symmetric form
            out[-1, :p] += schema.one * roots[span] @ tile
            if len(self.slots):
                add_level_products(strided(tile), slots[span], roots[span], out)
        return out

    def squares(self, w: np.ndarray) -> np.ndarray:
        """The diagonal of `gram`."""
        schema, x = self.schema, self.numeric
        if is_dense(x):
            numeric = weighted_squares(strided(x), schema.shift, np.array(w, dtype=np.float64))
        else:
            numeric = x.astype(np.float64).power(2).T @ w
            numeric += schema.shift * (schema.shift * w.sum() - 2 * (x.T @ w))
        out = np.zeros(schema.width)
        for slots in self.slots:
            np.add.at(out, slots, w)
        out[: schema.n_numeric], out[-1] = numeric / schema.spread**2, schema.one * w.sum()
        return out

    def indicators(self) -> Any:
        """The design's columns for the levels, as a sparse matrix."""
        from scipy import sparse

        p, (row, feature) = self.schema.n_numeric, np.nonzero(self.slots.T >= 0)
        places = row.astype(np.int32), self.slots[feature, row] - p
        shape = len(self), self.schema.width - p - 1
        return sparse.csr_array((np.ones(len(row)), places), shape=shape)

    def without_levels(self) -> Rows:
        """The same rows under a design of the numeric columns and the intercept alone."""
        return replace(self, schema=replace(self.schema, levels=()), slots=self.slots[:0])

    def densified(self) -> Rows:
        return self if is_dense(self.numeric) else replace(self, numeric=self.numeric.toarray())

    def outer_gram(self, v: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        """The Gram matrix over ``theta.ravel()`` of each row of A times its row of `v`, (n, k)."""
        size = self.schema.width * v.shape[1]
        out, step = np.zeros((size, size)), max(_TILE_VALUES // size, min(size, 1024))
        for span in (slice(start, start + step) for start in range(0, len(self), step)):
            x, own = (np.asarray(each, dtype, "C") for each in (self.take(span).dense(), v[span]))
            tile = (x[:, :, None] * own[:, None, :]).reshape(-1, size)
            out += tile.T @ tile
        return out

    def spans(self) -> Iterator[slice]:
        """Slices of rows whose dense tiles are small."""
        step = max(256, _TILE_VALUES // self.schema.width)
        return (slice(start, start + step) for start in range(0, len(self), step))


def encode(chunk: Chunk, schema: Schema, number: int = 0, start: int = 0) -> Rows:
    """`chunk` under `schema`. A new or missing level counts as the first one."""
    if schema.design is not None:
        return schema.design.encode(chunk, schema, number, start).mended(schema)
    slots = np.empty((len(chunk.coded), len(chunk)), dtype=np.int32)
    for out, column, numbers in zip(slots, chunk.coded, schema.slots, strict=True):
        out[:] = column.recode(numbers, -1)
    target: Any = np.empty(0) if chunk.target is None else chunk.target
    weights = chunk.weights
    if isinstance(target, Coded):
        codes = target.recode({label: i for i, label in enumerate(schema.classes or ())}, -1)
        target = codes.astype(np.float64)
        if schema.class_weights is not None:
            weights = schema.class_weights[codes] * (1.0 if weights is None else weights)
    if weights is not None:
        weights = weights * schema.weight_scale
    return Rows(
        schema, chunk.numeric, slots, target, weights, number, start, chunk.offset, chunk.cluster
    ).mended(schema)
