"""Turns a finished linear fit into a judge of rows."""

import numpy as np

from dask_mom._schema.sample import Sample
from dask_mom._screening.classes import judge_classes
from dask_mom._screening.errors import errors_from_sample
from dask_mom._screening.linear import LinearJudge
from dask_mom._screening.pool import Pool
from dask_mom._screening.regression import judge_regression
from dask_mom._solvers.problem import Fit


def calibrate(
    sample: Sample, fit: Fit, *, loss: str = "squared", penalised: bool = False
) -> LinearJudge:
    """Learn from the sample what a clean row looks like under `fit`."""
    pool, schema = Pool.of(sample), sample.rows.schema
    with np.errstate(all="ignore"):  # bad rows may overflow, and then count as infinitely far
        errors = errors_from_sample(sample, fit, penalised)
        if schema.classes is None:
            mean = fit.rule if fit.estimand == "mean" else None
            spared = mean.terms(sample.rows, fit.theta).kept if mean else None
            return judge_regression(pool, fit.theta, errors, spared)
        if fit.rule is None:
            return judge_classes(pool, fit.theta, errors, np.ones(len(pool.few), bool), False)
        kept = fit.rule.terms(pool.few, fit.theta).kept
        calibrated = loss == "logistic" and not penalised and schema.class_weights is None
        return judge_classes(pool, fit.theta, errors, kept, calibrated)
