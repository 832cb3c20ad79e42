"""The clean command: a copy of the table in which only the wrong cells differ."""

from __future__ import annotations

from typing import Any

import click

from dask_mom._cli import models
from dask_mom._cli.cluster import check_cluster, running
from dask_mom._cli.files import Files
from dask_mom._cli.jobs import Given, wrote
from dask_mom._cli.outcome import Outcome, count
from dask_mom._errors import DataError
from dask_mom._estimators import parameters
from dask_mom._estimators.cleaner import MOMCleaner, cleaning_by
from dask_mom._io.paths.location import public
from dask_mom._model_files import load, save
from dask_mom._screening.cleaned import Changed, write_cleaned

_KINDS_SHOWN = 10
_NO_ROLES = dict.fromkeys(("target", "weights", "offset", "formula", "class_weight"))


def clean(given: Given) -> Outcome:
    check_cluster(given)
    files, saved = Files(given, writes_table=True), given["model"] is not None
    model = None if saved else _new_cleaner(given)
    table = files.read()
    files.check_outputs(table)
    if model is None:
        model = _load(given, files)
    arguments = {} if saved else models.prepare(model, table, files, _NO_ROLES | dict(given))
    repair = getattr(model, "repair", False) if given["repair"] is None else given["repair"]
    with running(given):
        if not saved:
            model.fit(table, **arguments)
        cleaning = cleaning_by(getattr(model, "detector_", model), table, repair)
        options = files.storage_options
        changed = write_cleaned(cleaning, table, given["output"], given["changes"], options)
        if given["save_model"] is not None:
            save(model, given["save_model"], storage_options=options)
    return _outcome(changed, files)


def _new_cleaner(given: Given) -> MOMCleaner:
    trust = given["trust"] or ()
    try:
        parameters.seed(seed := given["random_state"] or 0)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    return MOMCleaner(bool(given["repair"]), "all" if list(trust) == ["all"] else trust, seed)


def _load(given: Given, files: Files) -> Any:
    """A cleaner, or any model that can screen rows."""
    model = load(given["model"], storage_options=files.storage_options)
    model = getattr(model, "best_estimator_", model)
    if not (isinstance(model, MOMCleaner) or hasattr(model, "screen")):
        kind = type(model).__name__
        raise DataError(f"{public(given['model'])} holds a {kind}, which cannot judge cells.")
    return model


def _outcome(changed: Changed, files: Files) -> Outcome:
    kinds = [
        {"column": column, "cause": cause, "repaired": repaired, "n_cells": n_cells}
        for (column, cause, repaired), n_cells in changed.cells.most_common()
    ]
    n_cells, rows = changed.cells.total(), count(changed.n_rows, "row")
    lines = [f"Changed {count(n_cells, 'cell')}, in {changed.n_rows_changed:,} of {rows}."]
    lines += [
        f"  {column}: {n:,} {'repaired' if repaired else 'made gaps'} ({cause})"
        for (column, cause, repaired), n in changed.cells.most_common(_KINDS_SHOWN)
    ]
    more = len(kinds) - _KINDS_SHOWN
    lines += [f"  {more:,} more; --json lists them all."] * (more > 0)
    facts = {"n_rows": changed.n_rows, "n_rows_changed": changed.n_rows_changed}
    facts |= {"n_cells_changed": n_cells}
    return Outcome(files.written | facts | {"cells": kinds}, [*lines, wrote(files)])
