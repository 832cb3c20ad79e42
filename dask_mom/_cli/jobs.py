"""What fit and predict do. Each checks all that it can before it reads a row."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import click
import numpy as np

from dask_mom._cli import models
from dask_mom._cli.cluster import check_cluster, running
from dask_mom._cli.files import Files
from dask_mom._cli.outcome import Outcome, count
from dask_mom._cli.predictions import Counts, Predictor
from dask_mom._engine.once import reduce_source
from dask_mom._errors import DataError, DataWarning
from dask_mom._io.carry import partitions
from dask_mom._io.open import fitted_offset, open_source
from dask_mom._io.writing.write import write_source
from dask_mom._model_files import save

Given = Mapping[str, Any]


def fit(given: Given) -> Outcome:
    check_cluster(given)
    files, model = Files(given, writes_table=False), models.new_model(given)
    table = files.read()
    files.check_outputs(table)
    arguments = models.prepare(model, table, files, given)
    with running(given), models.suggesting_task(files, given):
        model.fit(table, **arguments)
        save(model, given["output"], storage_options=files.storage_options)
        if given["cluster"] is None:
            summary = model.summary()
        else:
            summary = model.summary(table, None, given["weights"], cluster=given["cluster"])
    lines = [*str(summary).split("\n"), "", models.fit_line(model), wrote(files)]
    errors = summary.table["std_err"].astype(object)
    facts = models.model_facts(model) | {"std_err": errors.where(errors.notna(), None).tolist()}
    if np.isfinite(summary.target_set_aside):
        facts["target_set_aside"] = summary.target_set_aside
    return Outcome(files.written | facts, lines)


def predict(given: Given) -> Outcome:
    check_cluster(given)
    files = Files(given, writes_table=True)
    table = files.read()
    files.check_outputs(table)
    model = models.load_model(given, files, needs="coef_")
    chances = hasattr(model, "predict_proba")
    bounds, weights = _intervals(model, given)
    predictor = Predictor(
        model._applied_schema(),
        model._judge.family,
        model._fit.theta,
        chances,
        model.missing,
        given["id"],
        bounds,
    )
    check_id(given, predictor.columns)
    layout = model._schema.raw.layout
    offset = fitted_offset(layout, given["offset"])
    source = open_source(table, None, weights, like=layout, id_column=given["id"], offset=offset)
    with running(given):
        counts = write_source(
            source,
            predictor,
            predictor.meta(source.id_dtype),
            given["output"],
            reduce=reduce_source,
            combine=Counts.merge,
            storage_options=files.storage_options,
            partitions=partitions(table),
            stage="predict",
        )
    if counts is None:
        raise DataError("There are no rows to predict.")
    warn_of_new_levels(counts.new_levels)
    line = f"Predicted {count(counts.n_rows - counts.n_missing, 'row')}."
    if counts.n_missing:
        line += f" The prediction is null for {count(counts.n_missing, 'row')} with missing values."
    return Outcome(files.written | counts._asdict(), [line, wrote(files)])


def _intervals(model: Any, given: Given) -> tuple[Any, Any]:
    """The function that gives the rows' bounds, and the column of the weights that it needs."""
    if given["interval"] is None:
        return None, None
    if not hasattr(model, "predict_interval"):
        raise click.UsageError("--interval needs a regression, and this model is a classifier.")
    of = given["interval_of"] or "row"
    try:
        return model._bounds(given["interval"], of), model._weights_for(of, given["weights"])
    except ValueError as error:
        raise click.UsageError(str(error)) from error


def check_id(given: Given, results: Any) -> None:
    if given["id"] in results:
        raise click.UsageError(f"--id {given['id']} is also the name of a column of the output.")


def warn_of_new_levels(rows: Mapping[str, int]) -> None:
    for name, n_rows in rows.items():
        message = f"Column {name!r} has levels that the fit never saw, in {count(n_rows, 'row')}."
        warnings.warn(f"{message} They count as its most frequent one.", DataWarning, stacklevel=1)


def wrote(files: Files) -> str:
    return f"Wrote {', '.join(files.written.values())}."
