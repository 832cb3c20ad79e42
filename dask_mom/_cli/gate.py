"""The screen command: the rows' verdicts, the files' findings, and the exit code that follows."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Sequence
from copy import copy
from typing import Any

import click

from dask_mom._cli import models
from dask_mom._cli.cluster import check_cluster, running
from dask_mom._cli.files import Files
from dask_mom._cli.jobs import Given, check_id, warn_of_new_levels, wrote
from dask_mom._cli.outcome import BAD_FILES, TOO_MANY_OUTLIERS, Outcome, count
from dask_mom._errors import DataWarning
from dask_mom._events import emit
from dask_mom._findings.finding import FAIL, Ignored
from dask_mom._findings.wording import percent
from dask_mom._io.deliveries import tolerant
from dask_mom._io.open import has_column, open_source
from dask_mom._io.table import Table
from dask_mom._io.writing.write import write_bytes
from dask_mom._model_files import save
from dask_mom._report.run import screen_table
from dask_mom._screening.digest import Digest, WorstRow
from dask_mom._screening.screener import RESERVED

_FILES_SHOWN, _ROWS_SHOWN, _FINDINGS_SHOWN = 5, 5, 10


def screen(given: Given) -> Outcome:
    check_cluster(given)
    check_id(given, RESERVED)
    files, saved = Files(given, writes_table=True), given["model"] is not None
    if given["target"] is None and not saved and not models.missing_was_given():
        given = {**given, "missing": "keep"}
    model = None if saved else models.new_model(given)
    table = tolerant(files.read())
    files.check_outputs(table)
    columns = table.columns
    if model is None:
        model = models.load_model(given, files, needs="screen")
        columns += model._schema.raw.layout.features
        _check_columns(model, table, given)
    ignore = _entries(given["ignore"], columns)
    arguments = {} if saved else models.prepare(model, table, files, given)
    with running(given), models.suggesting_task(files, given):
        if not saved:
            model.fit(table, **arguments)
        digest = _screen(model, table, files, given, ignore)
    limit = given["max_outlier_rate"]
    facts = files.written | digest.as_dict() | {"max_outlier_rate": limit}
    facts["model"] = models.model_facts(model)
    lines = [models.fit_line(model)] * (not saved) + [*_rows(digest), *_findings(digest)]
    lines += [wrote(files)] * bool(files.written)
    if _fails_closed(given) and (failures := digest.failures):
        n_files = count(len({finding.source for finding in failures}), "file")
        held = ", whose rows are kept out of --clean" * (given["clean"] is not None)
        error = f"{count(len(failures), 'check')} failed, in {n_files}{held}. {failures[0].message}"
        return Outcome(facts, lines, BAD_FILES, error)
    if digest.exceeds(limit):
        return Outcome(facts, lines, TOO_MANY_OUTLIERS, _too_many(digest, limit))
    return Outcome(facts, lines)


def _fails_closed(given: Given) -> bool:
    """Whether the findings decide the exit code."""
    return bool(given["fail_on_findings"]) or given["clean"] is not None


def _judging_gaps(model: Any) -> Any:
    """Unless --missing says otherwise, a row with gaps is judged by the cells that it has."""
    if models.missing_was_given() or "keep" not in model._missing_rules:
        return model
    return copy(model).set_params(missing="keep")


def _screen(model: Any, table: Table, files: Files, given: Given, ignore: list[str]) -> Digest:
    options = files.storage_options
    digest = screen_table(
        _judging_gaps(model),
        table,
        output=given["output"],
        clean=given["clean"],
        quarantine=given["quarantine"],
        threshold=given["threshold"],
        id_column=given["id"],
        offset=given["offset"],
        only_outliers=given["only_outliers"],
        with_input=given["with_input"],
        ignore=ignore,
        mend=_fails_closed(given),
        plotted=given["report"] is not None,
        storage_options=options,
    )
    if hasattr(model, "coef_"):
        warn_of_new_levels(digest.total.new_levels)
    if given["save_model"] is not None:
        save(model, given["save_model"], storage_options=options)
    if given["report"] is not None:
        emit("report")
        from dask_mom._report.page import render_page  # matplotlib is slow to import

        limit, written = given["max_outlier_rate"], files.written
        page = render_page(model, digest, name=files.name, max_outlier_rate=limit, written=written)
        write_bytes(given["report"], page.encode(), options)
    return digest


def _entries(given: Sequence[str], columns: Collection[str]) -> list[str]:
    """Commas part the entries, unless they are in a column's name."""
    entries = []
    for text in given:
        whole = text in columns or text.rpartition(":")[0] in columns
        entries += [text] if whole else [entry.strip() for entry in text.split(",")]
    try:
        Ignored(entries, columns)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    return entries


def _check_columns(model: Any, table: Table, given: Given) -> None:
    """Where findings do not decide the exit code, a missing column must stop the run."""
    layout = model._schema.raw.layout
    if not _fails_closed(given):
        open_source(table, like=layout, id_column=given["id"])
    if hasattr(model, "coef_") and not (layout.target and has_column(table, layout.target)):
        target = f"column {layout.target!r}" if layout.target else "column"
        message = f"The data has no target {target}, so only the features are screened."
        warnings.warn(message, DataWarning, stacklevel=1)


def _too_many(digest: Digest, limit: float) -> str:
    total = digest.total
    if total.share > limit:
        return f"The outlier rate, {total.share:.6g}, exceeds --max-outlier-rate {limit:g}."
    return (
        f"{total.n_missing:,} of {count(total.n_rows, 'row')} have missing values and were not "
        f"judged, too many to pass --max-outlier-rate {limit:g}. See --missing keep."
    )


def _rows(digest: Digest) -> list[str]:
    total = digest.total
    judged = count(total.n_rows - total.n_missing, "row")
    lines = [f"Outliers: {total.n_outliers:,} of {judged} ({percent(total.share)})."]
    lines += [f"  {total.details}"] * bool(total.details)
    lines += ["  Rows with missing values were not judged. See --missing keep."] * bool(
        total.n_unseen
    )
    files = [file for file in digest.worst_files if file.problem][:_FILES_SHOWN]
    if digest.n_files > 1 and files:
        lines += [f"Worst of {digest.n_files:,} files:"]
        lines += [f"  {file.source}: {file.problem}" for file in files]
    if digest.rows:
        lines += ["Worst rows:", *map(_row_line, digest.rows[:_ROWS_SHOWN])]
    return lines


def _row_line(row: WorstRow) -> str:
    place = f"{row.source}, row {row.row}" if row.id is None else row.id
    return f"  {place}: score {row.score:,.1f}, {row.reason}, {row.sentence}"


def _findings(digest: Digest) -> list[str]:
    ordered = sorted(digest.findings, key=lambda finding: finding.severity != FAIL)
    accepted = f" Accepted with --ignore: {len(digest.accepted):,}." * bool(digest.accepted)
    if not ordered:
        return [f"Findings: none.{accepted}"]
    n_failures = len(digest.failures)
    lines = [f"Findings: {n_failures:,} fail, {len(ordered) - n_failures:,} warn.{accepted}"]
    lines += [
        f"  {finding.severity} [{finding.ignore_entry}] {finding.source}: {finding.message}"
        for finding in ordered[:_FINDINGS_SHOWN]
    ]
    more = len(ordered) - _FINDINGS_SHOWN
    return lines + [f"  {more:,} more; --json lists them all."] * (more > 0)
