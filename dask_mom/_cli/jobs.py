"""What the commands do. Each checks all that it can before it reads a row."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import click

from dask_mom._cli import models
from dask_mom._cli.cluster import check_cluster, running
from dask_mom._cli.files import Files
from dask_mom._cli.outcome import TOO_MANY_OUTLIERS, Outcome, count
from dask_mom._cli.predictions import Counts, Predictor
from dask_mom._engine.once import reduce_source
from dask_mom._errors import DataError, DataWarning
from dask_mom._events import emit
from dask_mom._io.open import has_column, open_source
from dask_mom._io.table import Table
from dask_mom._io.write import write_bytes, write_source
from dask_mom._model_files import save
from dask_mom._report.run import screen_table
from dask_mom._screening.digest import Digest
from dask_mom._screening.files import percent
from dask_mom._screening.screener import COLUMNS

Given = Mapping[str, Any]
_FILES_SHOWN, _ROWS_SHOWN = 5, 5


def fit(given: Given) -> Outcome:
    check_cluster(given)
    files, model = Files(given, writes_table=False), models.new_model(given)
    table = files.read()
    files.check_outputs(table)
    arguments = models.prepare(model, table, files, given)
    with running(given), models.suggesting_task(files, given):
        model.fit(table, **arguments)
        summary = model.summary()
        save(model, given["output"], storage_options=files.storage_options)
    lines = [*str(summary).split("\n"), "", models.fit_line(model), _wrote(files)]
    return Outcome(files.written | models.model_facts(model), lines)


def predict(given: Given) -> Outcome:
    check_cluster(given)
    files = Files(given, writes_table=True)
    table = files.read()
    files.check_outputs(table)
    model = models.load_model(given, files, needs="coef_")
    chances = hasattr(model, "predict_proba")
    predictor = Predictor(model._schema, model._fit.theta, chances, given["missing"], given["id"])
    _check_id(given, predictor.columns)
    source = open_source(table, like=model._schema.layout, id_column=given["id"])
    with running(given):
        counts = write_source(
            source,
            predictor,
            predictor.meta(source.id_dtype),
            given["output"],
            reduce=reduce_source,
            combine=Counts.merge,
            storage_options=files.storage_options,
            stage="predict",
        )
    if counts is None:
        raise DataError("There are no rows to predict.")
    _warn_of_new_levels(counts.new_levels)
    line = f"Predicted {count(counts.n_rows - counts.n_missing, 'row')}."
    if counts.n_missing:
        line += f" The prediction is null for {count(counts.n_missing, 'row')} with missing values."
    return Outcome(files.written | counts._asdict(), [line, _wrote(files)])


def screen(given: Given) -> Outcome:
    check_cluster(given)
    _check_id(given, COLUMNS)
    files, saved = Files(given, writes_table=True), given["model"] is not None
    model = None if saved else models.new_model(given)
    table = files.read()
    files.check_outputs(table)
    if model is None:
        model = models.load_model(given, files, needs="screen")
        _check_columns(model, table, given)
    arguments = {} if saved else models.prepare(model, table, files, given)
    with running(given), models.suggesting_task(files, given):
        if not saved:
            model.fit(table, **arguments)
        digest = _screen(model, table, files, given)
    limit = given["max_outlier_rate"]
    facts = files.written | digest.as_dict() | {"max_outlier_rate": limit}
    facts["model"] = models.model_facts(model)
    lines = [models.fit_line(model)] * (not saved) + [*_verdict(digest), _wrote(files)]
    if not digest.exceeds(limit):
        return Outcome(facts, lines)
    error = f"The outlier rate, {digest.total.share:.6g}, exceeds --max-outlier-rate {limit:g}."
    return Outcome(facts, lines, TOO_MANY_OUTLIERS, error)


def _screen(model: Any, table: Table, files: Files, given: Given) -> Digest:
    options = files.storage_options
    digest = screen_table(
        model,
        table,
        output=given["output"],
        threshold=given["threshold"],
        id_column=given["id"],
        only_outliers=given["only_outliers"],
        plotted=given["report"] is not None,
        storage_options=options,
    )
    _warn_of_new_levels(digest.total.new_levels)
    if given["save_model"] is not None:
        save(model, given["save_model"], storage_options=options)
    if given["report"] is not None:
        emit("report")
        from dask_mom._report.page import render_page  # matplotlib is slow to import

        limit = given["max_outlier_rate"]
        page = render_page(model, digest, name=files.name, max_outlier_rate=limit)
        write_bytes(given["report"], page.encode(), options)
    return digest


def _check_id(given: Given, results: Any) -> None:
    if given["id"] in results:
        raise click.UsageError(f"--id {given['id']} is also the name of a column of the output.")


def _check_columns(model: Any, table: Table, given: Given) -> None:
    layout = model._schema.layout
    open_source(table, like=layout, id_column=given["id"])
    if hasattr(model, "coef_") and not (layout.target and has_column(table, layout.target)):
        target = f"column {layout.target!r}" if layout.target else "column"
        message = f"The data has no target {target}, so only the features are screened."
        warnings.warn(message, DataWarning, stacklevel=1)


def _warn_of_new_levels(rows: Mapping[str, int]) -> None:
    for name, n_rows in rows.items():
        message = f"Column {name!r} has levels that the fit never saw, in {count(n_rows, 'row')}."
        warnings.warn(f"{message} They count as its most frequent one.", DataWarning, stacklevel=1)


def _verdict(digest: Digest) -> list[str]:
    total = digest.total
    judged = count(total.n_rows - total.n_missing, "row")
    lines = [f"Outliers: {total.n_outliers:,} of {judged} ({percent(total.share)})."]
    lines += [f"  {total.details}"] * bool(total.details)
    files = [file for file in digest.worst_files if file.problem][:_FILES_SHOWN]
    if digest.n_files > 1 and files:
        lines += [f"Worst of {digest.n_files:,} files:"]
        lines += [f"  {file.source}: {file.problem}" for file in files]
    if digest.rows:
        lines += ["Worst rows:", *map(_row_line, digest.rows[:_ROWS_SHOWN])]
    return lines


def _row_line(row: Any) -> str:
    place = f"{row.source}, row {row.row}" if row.id is None else row.id
    value = f"{row.value:.10g}" if isinstance(row.value, float) else row.value
    blame = "" if row.column is None else f", {row.column} = {value}"
    return f"  {place}: score {row.score:,.1f}, {row.reason}{blame}"


def _wrote(files: Files) -> str:
    return f"Wrote {', '.join(files.written.values())}."
