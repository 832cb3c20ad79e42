"""Separation: directions in which the loss falls for ever (Albert and Anderson, 1984).

A count of 0, a share of 0 or 1 and a class label lie at an end of their range. Such a row is fitted
the better the further its prediction moves, and is separated if some direction moves it that way,
and no row the other way. Among several classes, this holds for a row and one rival class at a time.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_mom._families import Family
from dask_mom._optimize.hessians import factorise, is_tall
from dask_mom._schema.limits import MAX_HESSIAN
from dask_mom._schema.rows import Rows

_ESCAPING = 0.9  # of a miss: a Newton step that takes all of it shows no finite minimum
_FLOOR = 1e-4  # of the mean weight, so that no row's direction drowns in rounding
_MAX_ROUNDS = 60
_TILE_VALUES = 2**20
_STIFF = 1e4  # how much more the rows that must not move weigh; multipliers do the rest
_MOVED = 1e-5  # a margin's change under a probe of unit size that is no rounding


@dataclass(frozen=True)
class Margins:
    """What each row asks of the prediction. Arrays are (n,), or (n, k) with one entry per rival."""

    rows: Rows
    family: Family

    @staticmethod
    def affordable(rows: Rows) -> bool:
        schema = rows.schema
        small = schema.width * schema.n_outputs <= MAX_HESSIAN
        return small or (schema.n_outputs == 1 and is_tall(rows))

    @property
    def several(self) -> bool:
        return self.rows.schema.n_outputs > 1

    @property
    def exist(self) -> np.ndarray:
        """Everywhere, but for a row against its own class."""
        y = self.rows.target
        return y[:, None] != np.arange(self.rows.schema.n_outputs) if self.several else y == y

    @property
    def one_sided(self) -> np.ndarray:
        """Where the target is at an end of its range."""
        return self.exist if self.several else np.isin(self.rows.target, self.family.support)

    def of(self, eta: np.ndarray) -> np.ndarray:
        """The margins of these predictions. A one-sided row asks for a larger one."""
        if self.several:
            return np.take_along_axis(eta, self.rows.target.astype(np.intp)[:, None], 1) - eta
        return np.where(self.rows.target == self.family.support[0], -eta, eta)

    def misses(self, eta: np.ndarray) -> np.ndarray:
        """How fast the loss falls as each margin grows."""
        gradient = self.family.gradient(self.rows.target, eta)
        return gradient * self.exist if self.several else -self.of(gradient)

    def pull(self, values: np.ndarray) -> np.ndarray:
        """The transpose of the map from `theta` to the margins."""
        if self.several:
            values = values * self.exist
            return self.rows.tdot(np.where(self.exist, -values, values.sum(axis=1)[:, None]))
        return self.rows.tdot(self.of(values))

    def gram(self, w: np.ndarray) -> Any:
        """That of the same map, over ``theta.ravel()``."""
        rows, k = self.rows, self.rows.schema.n_outputs
        if not self.several:
            return rows.gram(w) if rows.schema.width <= MAX_HESSIAN else rows.sparse_gram(w)
        out = np.zeros((rows.schema.width, k, rows.schema.width, k))
        every = np.arange(k)
        for own in every:
            places = np.flatnonzero(rows.target == own)
            blocks = np.zeros((k, rows.schema.width, rows.schema.width))  # one for each rival
            for tile in np.array_split(places, 1 + len(places) * out[0, 0].size // _TILE_VALUES):
                x = rows.take(tile).dense()
                blocks += (x.T * w[tile].T[:, None, :]) @ x
            blocks[own] = 0.0
            out[:, every, :, every] += blocks
            out[:, own, :, own] += blocks.sum(axis=0)
            out[:, own] -= blocks.transpose(1, 2, 0)
            out[:, :, :, own] -= blocks.transpose(1, 0, 2)
        return out.reshape(rows.schema.width * k, -1)


def escaping(margins: Margins, theta: np.ndarray) -> np.ndarray:
    """A mask that holds all separated margins, and maybe more. `theta` is a fit to the rows.

    Nothing is separated if positive weights balance the one-sided margins (Stiemke, 1915). The
    misses nearly do, and a least-squares step corrects them. Where it would take a weight below 0,
    that margin is put by, until the rest are balanced.
    """
    rows, one_sided = margins.rows, margins.one_sided
    eta = rows.predict(theta)
    misses = rows.weigh(margins.misses(eta))
    weights = np.where(one_sided, misses, rows.weigh(margins.family.hessian(rows.target, eta)))
    weights = np.maximum(weights, _FLOOR * weights.mean()) * margins.exist
    misses, found = np.where(one_sided, weights, misses), np.zeros_like(one_sided)
    for _ in range(_MAX_ROUNDS):
        step = _solver(margins.gram(weights * ~found))(margins.pull(misses * ~found))
        new = one_sided & ~found & (margins.of(rows.dot(step)) > _ESCAPING)
        if not new.any():
            break
        found |= new
    return found


def free_of(margins: Margins, fixed: Any) -> np.ndarray:
    """The margins that can move while those with the Gram matrix `fixed` stay as they are."""
    shape = margins.rows.schema.empty().shape
    probe, solve = np.random.default_rng(0).standard_normal(shape), _solver(fixed)
    for _ in range(3):  # each round removes what the solver's damping left
        probe -= solve((fixed @ probe.ravel()).reshape(shape))
    return np.abs(margins.of(margins.rows.dot(probe))) > _MOVED


def closest_move(margins: Margins, fixed: Any, weights: np.ndarray, wanted: np.ndarray) -> Any:
    """The change of `theta` whose margins are nearest to the `wanted` ones under `weights`, of all
    that keep the `fixed` margins. By the method of multipliers (Hestenes, 1969)."""
    own, pull = margins.gram(weights), margins.pull(weights * wanted)
    solve, move, multipliers = _solver(own + _STIFF * fixed), np.zeros_like(pull), 0.0
    for _ in range(8):
        strain = _STIFF * (fixed @ move.ravel())
        multipliers += strain
        move += solve(pull - (own @ move.ravel() + strain + multipliers).reshape(pull.shape))
    return move


def _solver(gram: Any) -> Callable[[np.ndarray], np.ndarray]:
    solve = factorise(gram)
    return lambda right: solve(right.ravel()).reshape(right.shape)
