"""Each candidate's model on each fold's training rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dask_mom._compose.fit import Judged, Settings, fit_table
from dask_mom._engine.data import Data
from dask_mom._events import emit
from dask_mom._fit.reference import Reference
from dask_mom._schema.sample import Sample
from dask_mom._tuning.folding import Folding
from dask_mom._tuning.lockstep import Training, run_together
from dask_mom._tuning.penalties import fit_penalties

_LIVE_VALUES = 2**26  # in the samples of the fits that run together, as each may copy its own
_MAX_TOGETHER = 100


def fit_candidates(
    data: Data,
    sample: Sample,
    reference: Reference,
    candidates: Sequence[Settings],
    folding: Folding,
) -> np.ndarray:
    """Models of shape (folds, candidates, *theta.shape). One judge serves them all."""
    found: dict[int, np.ndarray] = {}
    for group in _penalty_groups(candidates):
        problems = [
            candidates[i].problem(data, sample, reference, candidates[i].alpha or 0.0)
            for i in group
        ]
        weakest = min(problems, key=lambda problem: (problem.penalty.l1 + problem.penalty.l2).sum())
        thetas = fit_penalties(weakest, [problem.penalty for problem in problems], folding)
        if thetas is not None:
            found.update(zip(group, thetas.swapaxes(0, 1), strict=True))
    if others := [i for i in range(len(candidates)) if i not in found]:
        models = _fit_each(data, sample, reference, [candidates[i] for i in others], folding)
        found.update(zip(others, models, strict=True))
    return np.stack([found[i] for i in range(len(candidates))], axis=1)


def _penalty_groups(candidates: Sequence[Settings]) -> list[list[int]]:
    """The default fits that differ from another one in the penalty alone."""
    groups = defaultdict(list)
    for i, settings in enumerate(candidates):
        if settings.rounds is None and settings.alpha is not None:
            groups[replace(settings, alpha=0.0, l1_ratio=1.0, standardize=True)].append(i)
    return [group for group in groups.values() if len(group) > 1]


def _fit_each(
    data: Data,
    sample: Sample,
    reference: Reference,
    candidates: Sequence[Settings],
    folding: Folding,
) -> np.ndarray:
    """The whole fit for each fold and candidate, with shape (candidates, folds, *theta.shape)."""
    trainings = [Training.of(data, folding, fold) for fold in range(folding.n_folds)]
    samples = [training.sample(sample) for training in trainings]
    jobs = [
        (training, partial(_theta, part, reference, settings))
        for settings in candidates
        for training, part in zip(trainings, samples, strict=True)
    ]
    size = sample.rows.numeric.size + len(sample.rows) + data.schema.width * data.schema.n_outputs
    batch = int(np.clip(_LIVE_VALUES // size, folding.n_folds, _MAX_TOGETHER))
    thetas: list[np.ndarray] = []
    for first in range(0, len(jobs), batch):
        emit("search", first, len(jobs))
        thetas += run_together(data, jobs[first : first + batch])
    return np.reshape(thetas, (len(candidates), folding.n_folds, *thetas[0].shape))


def _theta(sample: Sample, reference: Reference, settings: Settings, data: Data) -> np.ndarray:
    return fit_table(Judged(data, sample, reference), settings)[0].theta
