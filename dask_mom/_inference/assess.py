"""A fit's standard errors, from its sample or from every row; or the reason why it has none."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dask_mom._engine.data import Data
from dask_mom._families import Family, Hinge
from dask_mom._fit.problem import Fit
from dask_mom._fit.separation import moved
from dask_mom._inference.clusters import clustered
from dask_mom._inference.equations import Equations
from dask_mom._inference.errors import Errors, reported, reported_entries
from dask_mom._inference.influence import bread, influence
from dask_mom._inference.noise import learn_noise
from dask_mom._inference.sandwich import LEAST_DEGREES, meat, spread_of
from dask_mom._inference.totals import totals, with_totals
from dask_mom._penalties import ElasticNet
from dask_mom._schema.limits import MAX_HESSIAN
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample
from dask_mom._schema.schema import Schema

_MIN_ROWS, _ROWS_PER_COEFFICIENT = 6000, 20
_ROWS_PER_LEVEL = 10  # with m sampled rows to a level, variances come out m / (m - 1) too large
_WHY = {
    "separated": "separated rows leave no finite estimate",
    "loose": "the data does not determine the value",
    "nested": "the levels are nested in the clusters, so each rests on a single one",
    "heaped": "the quantile sits on tied targets, and jumps between them instead of varying",
    "row": "nearly all the evidence is a single row",
    "cluster": "nearly all the evidence is a single cluster",
}


def assess(sample: Sample, fit: Fit, family: Family, penalty: ElasticNet) -> Errors:
    """All that `summary` and `predict_interval` can say with no further pass."""
    rows, regression = sample.rows, sample.rows.schema.classes is None
    sums = totals(family, fit, rows, sample.expansion, sample.chunks)
    errors = with_totals(_from_sample(sample, fit, bool(penalty)), sums, fit, regression)
    if not regression:
        return errors
    some, counts = _thinned(sample, fit)
    return replace(errors, noise=learn_noise(some, counts, fit, family, penalty))


def obstacle(schema: Schema, fit: Fit, penalised: bool, n_rows: int) -> str:
    """Why a fit has no valid errors; empty if it has."""
    if penalised:
        return "a penalty shrinks the coefficients, so intervals around them would not cover"
    if fit.weighting is None:
        return "the fit was not refined, and MOM rounds alone solve no estimating equation"
    if type(fit.weighting.family) is Hinge:
        return "the hinge loss has a corner, at which its estimates jump; use loss='logistic'"
    if fit.escape is not None and np.array_equal(fit.escape, fit.theta):
        return "the classes are separated, so no coefficient has a finite estimate"
    if (fit.theta.size if fit.theta.ndim > 1 else schema.n_numeric + 1) > MAX_HESSIAN:
        return f"there are more than {MAX_HESSIAN:,} coefficients"
    if n_rows < 2 * (schema.n_numeric + 1):
        return "there are fewer than two rows for each coefficient"
    return ""


def from_table(data: Data, sample: Sample, fit: Fit, by_cluster: bool) -> Errors:
    """The chunks of `data` are those of the fit, if that left any out."""
    chunks = [c for c in range(len(data.counts)) if c not in fit.rejected_chunks]
    reduce = partial(data.reduce, chunks=chunks, stage="summary")
    return _errors(reduce, *_thinned(sample, fit), fit, by_cluster)


def _from_sample(sample: Sample, fit: Fit, penalised: bool) -> Errors:
    schema, size = sample.rows.schema, fit.theta.size
    why_none = obstacle(schema, fit, penalised, sample.n_rows)
    needed = _ROWS_PER_LEVEL * size if size > MAX_HESSIAN else 2 * schema.width
    if not (why_none or sample.complete) and len(sample.rows) < needed:
        why_none = (
            "the fit's sample is too small for so many coefficients; pass the data to summary"
        )
    if why_none:
        return Errors(None, why_none=why_none)
    rows, counts = _thinned(sample, fit)
    return _errors(lambda task: task(rows, counts), rows, counts, fit, False)


def _thinned(sample: Sample, fit: Fit) -> tuple[Rows, np.ndarray]:
    """Enough sampled rows from the chunks that were fitted, and how many each stands for."""
    if sample.complete:
        chosen, counts = np.arange(len(sample.rows)), sample.expansion
    else:
        chosen, counts = sample.thinned(max(_MIN_ROWS, _ROWS_PER_COEFFICIENT * len(fit.theta)))
    fitted = ~np.isin(sample.chunks[chosen], fit.rejected_chunks)
    whole = fitted.sum() == len(sample.rows)
    return sample.rows if whole else sample.rows.take(chosen[fitted]), counts[fitted]


def _errors(
    reduce: Callable[..., Any], sampled: Rows, counts: np.ndarray, fit: Fit, by_cluster: bool
) -> Errors:
    schema, equations = sampled.schema, Equations.of(fit, sampled, counts)
    found = influence(reduce(partial(bread, equations)), schema, equations.rotation)
    if isinstance(found, str):
        return Errors(None, why_none=found)
    spread = spread_of(found, reduce(partial(meat, equations, found)))
    degrees, lacking = found.n_kept - found.n_fitted, {}
    if fit.escape is not None:
        lacking["separated"] = moved(schema, fit.escape)[reported_entries(schema)].ravel()
    lacking |= {"loose": found.loose, "heaped": spread.heaped}
    if by_cluster:
        spread, lacking["nested"], n_clusters = clustered(reduce, schema, equations, found, spread)
        if n_clusters < 2:
            return Errors(None, why_none="the rows that were kept lie in a single cluster")
        degrees = n_clusters - 1
    alone = lacking["cluster" if by_cluster else "row"] = spread.degrees < LEAST_DEGREES
    invalid, notes = _explained(lacking, schema)
    variances = np.maximum(np.einsum("ij,ij->i", spread.root, spread.root), spread.least)
    own_degrees = np.where(alone | spread.heaped, 0.0, np.fmin(spread.degrees.clip(1.0), degrees))
    return Errors(
        _for_all(np.where(invalid, np.nan, np.sqrt(variances)), schema),
        float(degrees),
        weighted=sampled.weights is not None,
        own_degrees=_for_all(own_degrees, schema),
        root=spread.root,
        notes=notes,
        widening=_for_all(spread.widening * np.ones(len(variances)), schema),
    )


def _explained(
    lacking: dict[str, np.ndarray], schema: Schema
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The coefficients that get no error, and a sentence for each cause. The first cause counts."""
    names = np.array([*schema.names, "intercept"], dtype=object)[reported_entries(schema)]
    names = names.repeat(schema.n_outputs)
    invalid, notes = np.zeros(len(names), dtype=bool), []
    invalid[-schema.n_outputs :] = not schema.fit_intercept
    for cause, mask in lacking.items():
        if own := list(dict.fromkeys(names[mask & ~invalid])):
            more = f" and {len(own) - 3:,} more" * (len(own) > 3)
            notes.append(f"No error for {', '.join(map(repr, own[:3]))}{more}: {_WHY[cause]}.")
        invalid |= mask
    return invalid, tuple(notes)


def _for_all(values: np.ndarray, schema: Schema) -> np.ndarray:
    """In the shape of `Errors.values`, with NaN for the coefficients that are not reported."""
    out = np.full((schema.width, schema.n_outputs), np.nan)
    out[reported(schema)] = values.reshape(-1, schema.n_outputs)
    return out[:, 0] if schema.n_outputs == 1 else out.T
