"""Opens the files of format version 1, which held the classes of release 0.1.0 as they were."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from dask_mom._families import CLASSIFICATION, REGRESSION, Biweight, Family, Squared
from dask_mom._families.regression import BIWEIGHT
from dask_mom._fit.reference import Reference
from dask_mom._fit.weighting import Weighting
from dask_mom._model_files.kinds import RECORDS, Estimator, require_keys
from dask_mom._model_files.old_judges import detector_of, reference_of
from dask_mom._screening.detection import Detection
from dask_mom._screening.linear import LinearJudge

#: The multiple of its fence at which version 1 took a value for an error, whatever the target.
_GROSS_FOR_NUMBERS, _GROSS_FOR_CLASSES = 8.0, 3.0

#: By tag, today's record and the fields of then. ``a>b`` is today's b, and ``a>`` is dropped.
#: A field that has been added since takes its default.
_KEPT = {
    "layout": ("layout", "features coded timestamps named target"),
    "schema": (
        "schema",
        "layout centre spread indicator levels classes fit_intercept sparse> class_weights "
        "weight_scale",
    ),
    "standard_errors": ("errors", "values degrees why_none"),
    "fit": (
        "fit",
        "theta converged n_iter scale history rule>weighting n_set_aside estimand "
        "rejected_chunks doubts>warnings n_blocks rounds_seed",
    ),
    "coded": ("coded", "codes labels"),
    "chunk": ("rows", "numeric coded target weights source> first_row> index> ids>"),
    "drawn": ("sample", "chunk>rows keys origins"),
    "tally": (
        "counts",
        "n_rows n_dropped missing unusual first varied levels classes class_totals "
        "nonzero_targets total_weight",
    ),
    "reservoir": ("reservoir", "layout tally>counts drawn>sample"),
    "quadratic": ("quadratic", "hessian pull>linear counts classes"),
    "pool": ("pool", "settled recent runs n_rejected"),
    "stream": (
        "stream",
        "classes schema fit alpha reservoir pool anchored_at>refitted_at n_batches earlier_theta "
        "earlier_rows n_dropped",
    ),
    "metric": ("metric", "theta n_blocks n_iter set_aside history"),
}
#: These have no record today. The screening model becomes the judge, which replaces the rules.
_GONE = (
    "regression_judge class_judge feature_limits fences regression-rule window noisy-groups "
    "bounded-rule judged-rule bounded-logistic wide_rule wide_guard "
    "profile noise noise_curve tails shape"
)


def builders() -> dict[str, Callable[[dict[str, Any]], Any]]:
    """For each tag of version 1, what makes today's object of its fields."""
    return {
        **{tag: partial(_kept, *entry) for tag, entry in _KEPT.items()},
        **dict.fromkeys(_GONE.split(), lambda fields: SimpleNamespace(**fields)),
        "gauge": lambda fields: SimpleNamespace(**fields, stretch=None),
        "scatter": lambda fields: SimpleNamespace(**fields, scored=None, groups=()),
        "scatter_judge": lambda fields: Detection(
            detector_of(fields["scatter"]), fields["threshold"]
        ),
        **{tag: partial(_estimator, r) for tag, r in RECORDS.items() if isinstance(r, Estimator)},
    }


def _kept(tag: str, names: str, fields: dict[str, Any]) -> Any:
    record, keys = RECORDS[tag], {n.split(">")[0]: n.split(">")[-1] for n in names.split()}
    require_keys(fields, keys, record.title)
    return record.cls(**{record.attributes[new]: fields[old] for old, new in keys.items() if new})


def _estimator(record: Estimator, fields: dict[str, Any]) -> Any:
    model = record.cls(**fields["parameters"])
    require_keys([key for key in fields["state"] if hasattr(record.cls, key)], (), "'state'")
    vars(model).update(fields["state"])
    public = [key for key in record.fields if key.endswith("_") and key not in record.unset]
    if fields["state"]:
        require_keys(fields["state"].keys() & public, public, "'state'")
    if "_fit" in fields["state"]:
        _adopt_judge(model, fields["parameters"].get("loss", "squared"))
    return model


def _adopt_judge(model: Any, loss: str) -> None:
    old, family = model._judge, (REGRESSION | CLASSIFICATION)[loss]()
    model._judge = LinearJudge(_reference(old), family, old.theta, None)
    model._errors = replace(old.errors, final=True)
    if model._fit.weighting is not None:
        weighting = _weighting(
            _reference(old, strict=True), family, model._fit.estimand, model.n_rows_
        )
        model._fit = replace(model._fit, weighting=weighting)
        if hasattr(model, "_stream"):
            stream = model._stream
            model._stream = replace(stream, fit=replace(stream.fit, weighting=weighting))


def _weighting(
    reference: Reference, family: Family, estimand: str | None, n_rows: int
) -> Weighting:
    """For `partial_fit`, until its next refit."""
    if family == Squared() and estimand == "bulk":
        return Weighting(Biweight(BIWEIGHT * reference.scale), reference, bulk=True)
    return Weighting(family.stages(reference.scale, reference.theta.size / n_rows)[-1], reference)


def _reference(old: Any, strict: bool = False) -> Reference:
    """From the screening model `old`, by way of version 2. In a fit, which is `strict`, a value
    past its fence never had full weight."""
    fences, spread = old.limits.fences, old.limits.spread
    if old.schema.classes is None:
        target = SimpleNamespace(spread=old.noise, limits=old.tails, tie=np.nan, middle=0.0)
        gross, vouches, known = _GROSS_FOR_NUMBERS, old.vouches, spread * np.sqrt(old.n_rows)
    else:
        target, gross, vouches, known = old, _GROSS_FOR_CLASSES, False, None
    limit = np.vstack([fences.below, fences.above]) * (1.0 if strict else gross)
    cells = SimpleNamespace(centre=fences.centre[0], spread=spread, limit=limit)
    parts = {"cells": cells, "target": target, "known": known, "vouches": vouches, "codes": ()}
    return reference_of(SimpleNamespace(schema=old.schema, theta=old.theta, **parts))
