"""The records of the current format version. docs/model-files.md says what they mean.

The tags and the fields' names are the format. If a class renames a field, the record keeps its
name, and maps it in `attributes`. This file has the estimators, which hold all other records.
"""

from __future__ import annotations

from typing import Any

import dask_mom
from dask_mom._model_files.kinds import (
    DICT,
    FLAG,
    INTEGER,
    NULL,
    NUMBER,
    TEXT,
    Apart,
    Array,
    Each,
    Either,
    Estimator,
)
from dask_mom._model_files.records.columns import BASELINE, SCHEMA
from dask_mom._model_files.records.models import (
    DETECTION,
    ERRORS,
    FIT,
    HISTORY,
    METRIC,
    SCREENING,
    STREAM,
)


def _estimator(name: str, **fields: Any) -> Estimator:
    """A field that does not end in an underscore is a private attribute."""
    fields |= {
        "n_features_in_": INTEGER,
        "feature_names_in_": Array("features", "O") | NULL,
        "n_passes_": NUMBER,
    }
    unset = ("feature_names_in_", "classes_", "best_estimator_", "baseline", "stream", "output")
    private = {key: f"_{key}" for key in fields if not key.endswith("_")}
    private["output"] = "_sklearn_output_config"  # where `set_output` leaves its choice
    return Estimator(getattr(dask_mom, name), unset, attributes=private, holds=_holds, **fields)


def _holds(model: Any) -> bool:
    """A search is over a linear model, and a cleaner judges rows with gaps. The others have their
    features' names, if there were any."""
    if hasattr(model, "estimator"):
        return LINEAR_MODEL.takes(model.estimator)
    if hasattr(model, "repair"):
        return model.detector_.missing == "keep"
    return model._schema.raw.layout.named == hasattr(model, "feature_names_in_")


_CLASSES = Array("classes", "biufUO")
_TABLE = {"schema": SCHEMA, "baseline": BASELINE | NULL, "n_rows_": INTEGER, "n_dropped_": INTEGER}
_LINEAR = _TABLE | {
    "fit": FIT,
    "judge": SCREENING,
    "errors": ERRORS,
    "stream": STREAM | NULL,
    "coef_names_": Each(TEXT, "slopes", list),
    "alpha_": NUMBER,
    "scale_": NUMBER,
    "n_iter_": INTEGER,
    "converged_": FLAG,
    "history_": HISTORY,
    "rejected_chunks_": Each(INTEGER, container=list),
    "n_set_aside_": INTEGER,
    "n_blocks_": INTEGER | NULL,
}
_REGRESSION = _LINEAR | {"coef_": Array("slopes"), "intercept_": NUMBER, "estimand_": TEXT | NULL}
LINEAR_MODEL = Either(
    _estimator("MOMRegressor", **_REGRESSION),
    _estimator("MOMLasso", **_REGRESSION),
    _estimator(
        "MOMClassifier",
        **_LINEAR,
        coef_=Array("outputs slopes"),
        intercept_=Array("outputs"),
        classes_=_CLASSES,
    ),
)
MODEL = Either(
    *LINEAR_MODEL.kinds,
    _estimator(
        "MOMSearchCV",
        best_estimator_=LINEAR_MODEL | NULL,
        cv_results_=DICT,
        best_params_=DICT,
        best_index_=INTEGER,
        best_score_=NUMBER,
        n_splits_=INTEGER,
        n_test_blocks_=INTEGER,
        classes_=_CLASSES | NULL,
    ),
    _estimator(
        "MOMOutlierDetector",
        **_TABLE,
        judge=DETECTION,
        threshold_=NUMBER,
        offset_=NUMBER,
        location_=Array("p"),
    ),
    _estimator(
        "MOMCleaner",
        detector_=Apart("MOMOutlierDetector"),
        output=Each(TEXT, container=dict) | NULL,
    ),
    _estimator(
        "MOMMetricLearner",
        **_TABLE,
        metric=METRIC,
        output=Each(TEXT, container=dict) | NULL,
        classes_=_CLASSES,
        components_=Array("k slopes"),
        coef_names_=Array("slopes", "O"),
        n_blocks_=INTEGER,
        n_iter_=INTEGER,
        history_=HISTORY,
    ),
)
