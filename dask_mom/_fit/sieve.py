"""A fit in one read: the scan sums the plainly good rows, and keeps only the others.

A pilot fit to a few chunks says which rows are plain, and at which model to sum them. It decides
nothing else. The table's own judge must agree that they are good, and it judges all the rest.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from dask_mom._engine.data import Data, OneChunk, add
from dask_mom._families import Family
from dask_mom._fit.reference import Reference
from dask_mom._fit.weighting import Weighting
from dask_mom._optimize.newton import Minimum, minimise
from dask_mom._optimize.objective import Objective, Sums, Terms, evenly, sums, sums_given
from dask_mom._optimize.quadratic import pseudo_inverse
from dask_mom._schema.basis import change_of_basis
from dask_mom._schema.chunk import Chunk
from dask_mom._schema.rows import Rows, encode
from dask_mom._schema.sample import Sample
from dask_mom._schema.schema import Schema

_PLAIN = 0.995  # of the pilot's good rows, by their targets and again by their cells
#: How near a plain row may come to the pilot's limits, and to those of the table's judge.
_NEAREST, _AGREED = 0.75, 0.95
_MAX_STEPS = 8


@dataclass(frozen=True)
class Sieve:
    """Implements the scan's `Sieve`."""

    family: Family
    reference: Reference
    theta: np.ndarray
    bounds: np.ndarray  # (2, 1) on the judge's `nearness`

    @classmethod
    def of(cls, family: Family, reference: Reference, theta: np.ndarray, sampled: Rows) -> Sieve:
        nearness = reference.nearness(sampled)
        good = nearness[:, (nearness <= 1).all(axis=0)]
        bounds = np.minimum(np.quantile(good, _PLAIN, axis=1, keepdims=True), _NEAREST)
        return cls(family, reference, theta, bounds)

    def split(self, chunk: Chunk) -> tuple[Rows, np.ndarray, np.ndarray]:
        """The rows as the pilot sees them, which are plain, and their predictions. A row with a
        new level is not plain."""
        schema = self.reference.schema
        rows = encode(chunk, schema)
        nearness, eta = self.reference.nearness_and_predictions(rows, self.theta)
        plain = np.logical_and(*(nearness <= self.bounds))
        for column, levels in zip(chunk.coded, schema.levels, strict=True):
            plain &= ~column.is_new(levels)
        return rows, plain, eta

    def sift(self, chunk: Chunk, part: int) -> tuple[np.ndarray, Sums]:
        rows, plain, eta = self.split(chunk)
        found = sums_given(self.family, plain.astype(np.float64), eta, True, rows)
        return np.flatnonzero(~plain), found._replace(n_set_aside=0)

    def combine(self, left: Sums, right: Sums) -> Sums:
        return add(left, right)


@dataclass(frozen=True)
class Pilot:
    sieve: Sieve
    sampled: Chunk  # all that its judge has learnt from


@dataclass(frozen=True)
class Sifted:
    """What a scan with the pilot's sieve has left."""

    pilot: Pilot
    summed: Sums
    rest: Data

    def minimise(
        self, objective: Objective, sample: Sample, theta: np.ndarray, tol: float
    ) -> Minimum | None:
        """The minimum of `objective`, with no pass over all rows. None where the sums are of no
        use, or leave an error of over `tol` standard errors."""
        weighting, sieve, schema = objective.weighting, self.pilot.sieve, sample.rows.schema
        assert isinstance(weighting, Weighting)
        assert sample.raw is not None
        if weighting.family != sieve.family or not _translates(sieve.reference.schema, schema):
            return None
        before, plain, _ = sieve.split(sample.raw)
        rows = sample.rows.take(plain)
        # A broken file that misled the pilot may have no row in the table's sample.
        own = encode(self.pilot.sampled, schema).take(sieve.split(self.pilot.sampled)[1])
        agreed = all((weighting.reference.nearness(each) <= _AGREED).all() for each in (rows, own))
        if not (agreed and len(rows)):
            return None
        before, rows = (
            replace(r, weights=r.weigh(sample.expansion[plain])) for r in (before.take(plain), rows)
        )
        model = _PlainRows(sieve, self.summed, before, rows)
        rest = self.rest if len(self.rest.counts) else OneChunk(rows.take(slice(0)))
        penalties = objective.penalty, objective.ridge
        completed = _Completed(rest, objective.sample, weighting, *penalties, plain=model)
        found = minimise(completed, theta, tol, _MAX_STEPS, measured=True)
        if not (found.converged and model.error(found.theta) <= tol):
            return None
        history = [record | {"stage": "sifted"} for record in found.history]
        return found._replace(history=history)


def _translates(old: Schema, new: Schema) -> bool:
    """Whether sums under `old` can be carried over."""
    same_start = [a[0] for a in old.levels] == [b[0] for b in new.levels]
    return old.classes == new.classes and (new.fit_intercept or same_start)


class _PlainRows:
    """The loss of all plain rows: the sample's estimate of it, plus the error of that estimate to
    second order around the pilot's fit, which the scan has measured. For squares that is exact."""

    def __init__(self, sieve: Sieve, summed: Sums, before: Rows, rows: Rows) -> None:
        """`before` and `rows` are the sample's plain rows, under the pilot's schema and the
        table's, weighted to stand for them all."""
        self.sieve, self.before, self.rows = sieve, before, rows
        self.change = change_of_basis(before.schema, rows.schema)
        scale = rows.schema.weight_scale / before.schema.weight_scale
        estimate = self._sums(sieve.theta, before)
        pairs: Iterable[tuple[Any, Any]] = zip(summed, estimate, strict=True)
        self.error_sums = Sums._make(scale * (exact - rough) for exact, rough in pairs)

    def __call__(self, theta: np.ndarray) -> Sums:
        known, change = self.error_sums, self.change
        step = change @ theta - self.sieve.theta
        bend = known.hessian @ step
        value, gradient = known.value + step @ (known.gradient + bend / 2), known.gradient + bend
        moved = Sums(value, gradient @ change, known.weight, 0, change.T @ known.hessian @ change)
        return add(moved, self._sums(theta, self.rows))

    def error(self, theta: np.ndarray) -> float:
        old, new = self.before.predict(self.sieve.theta), self.rows.predict(theta)
        return chance_error(self.sieve.family, self.rows, old, new)

    def _sums(self, theta: np.ndarray, rows: Rows) -> Sums:
        return sums(partial(evenly, self.sieve.family), theta, True, rows)


@np.errstate(all="ignore")
def chance_error(family: Family, rows: Rows, old: np.ndarray, new: np.ndarray) -> float:
    """The error of a fit that predicts `new`, if the table's sums were taken at `old` and sampled
    `rows` stand in for all terms past the second order. In standard errors, as a root mean square.
    """
    a, b, c = (family.gradient(rows.target, eta) for eta in (old, (old + new) / 2, new))
    terms = Terms(rows, family, rows.weigh(np.ones(len(rows))), new, np.ones(len(rows), bool))
    variance, hessian = rows.gram(rows.weigh(2 * (a - 2 * b + c)) ** 2), terms.step_hessian()
    if not np.isfinite(variance + hessian).all():
        return np.inf
    squares = np.vdot(pseudo_inverse(hessian), variance) / max(terms.dispersion, 1e-300)
    return float(np.sqrt(max(squares, 0.0) / len(hessian)))


@dataclass(frozen=True)
class _Completed(Objective):
    """Its `data` holds only the rows that are not plain."""

    plain: _PlainRows = field(kw_only=True)

    def evaluate(self, theta: np.ndarray, hessian: bool = False) -> Sums:
        return add(super().evaluate(theta, hessian), self.plain(theta))
