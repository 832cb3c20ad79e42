"""Opens the files of format version 2, by bringing each record's fields up to date."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from dask_mom._model_files.kinds import RECORDS, Record
from dask_mom._model_files.old_judges import detector_of, reference_of

Fields = dict[str, Any]


def _undated_baseline(fields: Fields) -> Fields:
    """It knew its files by their last names and their order alone."""
    if "receipts" in fields:
        return fields
    fields = dict(fields)
    receipts = fields.pop("checksums")[:, [0, 1, 1]] * [1, 1, 0]  # their folders are not known
    order = {"places": np.arange(len(receipts)), "path_dates": np.full(len(receipts), np.nan)}
    unknown: Fields = {name: {} for name in ("dates", "repeats", "common", "shares")}
    return fields | order | unknown | {"receipts": receipts, "depth": 1}


def _added(**defaults: Any) -> Callable[[Fields], Fields]:
    return lambda fields: defaults | fields


def _with_reference(fields: Fields) -> Fields:
    kept = {key: value for key, value in fields.items() if key not in ("judge", "profile", "shape")}
    return kept | {"reference": fields["judge"]}


def _trusting_none(fields: Fields) -> Fields:
    return fields | {"parameters": {"trust": ()} | fields["parameters"]}


#: The parts of the judges of then.
_GONE = "cells curve spread residuals amounts labels profile shape tails gauge group scatter"
#: By tag, the functions that turn a record's fields of then into today's, in turn. The values
#: of the fields are today's objects already.
_STEPS: dict[str, list[Callable[[Fields], Fields]]] = {
    "schema": [_added(stand_ins=None)],
    "stream": [_added(recent=(), numbers=(), lost=())],
    "weighting": [_with_reference],
    "screening": [_with_reference],
    "detection": [
        lambda old: {"judge": detector_of(old["scatter"]), "threshold": old["threshold"]}
    ],
    **{
        f"MOM{name}": [_trusting_none]
        for name in ("Regressor", "Lasso", "Classifier", "OutlierDetector")
    },
    "baseline": [_undated_baseline],
    "layout": [_added(weights=None, flags=())],
    "fit": [_added(escape=None)],
    "errors": [
        _added(target_set_aside=float("nan"), own_degrees=None, root=None, notes=(), noise=None)
    ],
}


def builders() -> dict[str, Callable[[Fields], Any]]:
    """For each tag of version 2, what makes today's object of its fields."""
    return {
        **{tag: partial(_upgraded, record) for tag, record in RECORDS.items()},
        **dict.fromkeys(_GONE.split(), lambda fields: SimpleNamespace(**fields)),
        "judge": lambda fields: reference_of(SimpleNamespace(**fields)),
    }


def _upgraded(record: Record, fields: Fields) -> Any:
    for step in _STEPS.get(record.tag, ()):
        fields = step(fields)
    return record.build(fields)
