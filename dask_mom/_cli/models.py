"""From options to an estimator, fitted or loaded, and from an estimator to a description."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click
import pandas as pd
from click.core import ParameterSource

import dask_mom
from dask_mom._cli.files import Files
from dask_mom._cli.options import LOSSES, SETTINGS, flag
from dask_mom._cli.outcome import count
from dask_mom._errors import DataError
from dask_mom._estimators import parameters
from dask_mom._io.paths.location import public
from dask_mom._io.plan import require
from dask_mom._io.spelling import spelled
from dask_mom._io.table import Table
from dask_mom._model_files import load

_ESTIMATORS = {"regression": "MOMRegressor", "classification": "MOMClassifier"}
_ONLY_FOR = dict.fromkeys(("estimand", "power", "quantile"), "regression") | {
    "class_weight": "classification"
}
_FACTS = ("n_rows", "n_dropped", "n_set_aside", "n_passes", "n_iter", "converged", "alpha")
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def new_model(given: Mapping[str, Any]) -> Any:
    """The estimator that the options describe; without a target, the detector."""
    settings = {name: given[name] for name in [*SETTINGS, "missing"] if given[name] is not None}
    if list(settings.get("trust", ())) == ["all"]:
        settings["trust"] = "all"
    try:
        if given["target"] is None:
            parameters.seed(given["random_state"] or 0)
            return dask_mom.MOMOutlierDetector(**settings)  # type: ignore[operator]
        model = getattr(dask_mom, _ESTIMATORS[_task(given)])(**settings)
        model._settings()
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    return model


def _task(given: Mapping[str, Any]) -> str:
    task: str = given["task"] or "regression"
    needs = {flag(name): own for name, own in _ONLY_FOR.items() if given[name] is not None}
    needs |= {f"--loss {given['loss']}": own for own in LOSSES if given["loss"] in LOSSES[own]}
    for option, own in needs.items():
        if own != task:
            raise click.UsageError(f"{option} needs --task {own}.")
    return task


def prepare(model: Any, table: Table, files: Files, given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of the model's `fit`, once the table is known to have their columns."""
    known = [*table.columns, *table._hidden]
    roles = [
        given["target"],
        given["weights"],
        given["offset"],
        given.get("id"),
        given.get("cluster"),
    ]
    excluded = spelled(given["exclude"] or [], known)
    features = given["features"] and spelled(given["features"], known)
    asked = [*spelled([name for name in roles if name is not None], known), *excluded]
    require([*asked, *(features or ())], known, files.name)
    if given["formula"] is not None:
        if features is not None or excluded:
            raise click.UsageError(
                "--formula names the columns; leave out --features and --exclude."
            )
    elif features is not None:
        features = [name for name in features if name not in excluded]
    elif excluded or any(given.get(name) is not None for name in ("id", "cluster")):
        features = [name for name in table.columns if name not in asked]
    if isinstance(weights := given["class_weight"], dict):
        dtype = _target_type(files, given)
        model.class_weight = {_label(text, dtype): weight for text, weight in weights.items()}
    arguments = {"features": features}
    if given["target"] is not None:
        arguments |= {"y": given["target"], "sample_weight": given["weights"]}
        arguments["offset"] = given["offset"]
    return arguments


@contextmanager
def suggesting_task(files: Files, given: Mapping[str, Any]) -> Iterator[None]:
    """Text is not taken for classes unasked: it may be a numeric column with a word in it."""
    try:
        yield
    except DataError as error:
        target = given["target"]
        about_target = target is not None and given["task"] is None and repr(target) in str(error)
        if about_target and pd.api.types.is_string_dtype(_target_type(files, given)):
            advice = "If the target holds labels, add --task classification."
            raise DataError(f"{str(error).rstrip('.')}. {advice}") from error
        raise


def _target_type(files: Files, given: Mapping[str, Any]) -> Any:
    return files.read([given["target"]]).to_dask().dtypes.iloc[0]


def _label(text: str, dtype: Any) -> Any:
    """A class as typed, in the target's type. The fit refuses one that is no class."""
    if pd.api.types.is_bool_dtype(dtype):
        return _TRUTHS.get(text.lower(), text)
    try:
        return pd.to_numeric(text).item() if pd.api.types.is_numeric_dtype(dtype) else text
    except ValueError:
        return text


def load_model(given: Mapping[str, Any], files: Files, needs: str) -> Any:
    """The saved model, which must have the attribute `needs`. A search gives its best estimator."""
    model = load(given["model"], storage_options=files.storage_options)
    model = getattr(model, "best_estimator_", model)
    if not hasattr(model, needs):
        kind, command = type(model).__name__, click.get_current_context().command_path
        raise DataError(f"{public(given['model'])} holds a {kind}, which {command} cannot use.")
    asked = missing_was_given()
    if given["missing"] not in model._missing_rules:
        raise click.UsageError(f"A {type(model).__name__} cannot use --missing {given['missing']}.")
    return model.set_params(missing=given["missing"]) if asked or model.missing != "keep" else model


def missing_was_given() -> bool:
    return click.get_current_context().get_parameter_source("missing") != ParameterSource.DEFAULT


def model_facts(model: Any) -> dict[str, Any]:
    """The fitted attributes, in values that strict JSON can hold."""
    layout = model._schema.raw.layout
    facts = {"estimator": type(model).__name__, "target": layout.target}
    facts |= {"features": list(layout.features), "parameters": model.get_params()}
    names = (*_FACTS, "scale", "estimand", "rejected_chunks", "classes", "coef_names")
    for name in (*names, "coef", "intercept", "column_roles"):
        if (value := getattr(model, f"{name}_", None)) is not None:
            facts[name] = value.tolist() if hasattr(value, "tolist") else value
    return facts


def fit_line(model: Any) -> str:
    line = f"Fitted {type(model).__name__} to {count(model.n_rows_, 'row')}"
    line += f" in {count(model.n_passes_, 'pass', 'passes')}"
    if model.n_dropped_:
        line += f", leaving out {count(model.n_dropped_, 'row')} with missing values"
    return line + "."
