"""The test for labels that were changed at random, whatever the features say."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dask_mom._solvers.classification.losses import class_probabilities
from dask_mom._solvers.classification.newton import Objective, minimise

#: The gain in log likelihood that a flip rate must bring.
_EVIDENCE = 5.0
_FIRST_RATE = 0.04


def with_flips(objective: Objective, x: np.ndarray) -> tuple[Objective, np.ndarray]:
    """`objective` and its minimiser `x`, with a flip rate added if the rows call for one."""
    k = objective.n_classes
    flipped = replace(objective, patterns=np.full((1, k), 1.0 / k))
    found = minimise(flipped, np.r_[x, np.log(_FIRST_RATE)], max_steps=25).x
    p = class_probabilities(objective.design @ objective.theta(x))
    open_question = p.max(axis=0) < 0.998
    gain = (objective.weights * open_question) @ (objective.values(x) - flipped.values(found))
    return (flipped, found) if gain > _EVIDENCE else (objective, x)
