"""A command's input and outputs, checked before any row is read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import click

from dask_mom._cli.options import CSV, flag
from dask_mom._io.csv.cells import CsvOptions
from dask_mom._io.paths.location import Location, public
from dask_mom._io.paths.names import format_of
from dask_mom._io.table import Table, read_table
from dask_mom._io.writing.destination import TABLE_ENDINGS, check_output

_TABLES = ("output", "clean", "quarantine", "changes")
_OUTPUTS = (*_TABLES, "report", "save_model")


class Files:
    """Making one checks the options alone, and touches no storage."""

    def __init__(self, given: Mapping[str, Any], *, writes_table: bool) -> None:
        self._given, self._writes_table = given, writes_table
        self.storage_options = {k: v for each in given["storage_options"] for k, v in each.items()}
        self._csv_options = {name: given[name] for name in CSV.names if given[name] is not None}
        self._outputs = {name: given[name] for name in _OUTPUTS if given.get(name) is not None}
        if not all([*given["data"], *self._outputs.values(), given.get("model") != ""]):
            raise click.UsageError("A path is empty. Is a shell variable not set?")
        for name, path in self._outputs.items():
            known = format_of(public(path)) or public(path).endswith("/")
            if writes_table and name in _TABLES and not known:
                raise click.UsageError(f"{flag(name)} must end in {TABLE_ENDINGS}.")
        try:
            CsvOptions.of(self._csv_options)
        except ValueError as error:
            raise click.UsageError(str(error)) from error

    @property
    def name(self) -> str:
        """The input, as people see it."""
        first, *more = self._given["data"]
        return public(first) + (f" and {len(more):,} more" if more else "")

    @property
    def written(self) -> dict[str, str]:
        return {name: public(path) for name, path in self._outputs.items()}

    def read(self, columns: Sequence[str] | None = None) -> Table:
        return read_table(
            self._given["data"],
            columns=columns,
            format=self._given["format"],
            storage_options=self.storage_options,
            csv_options=self._csv_options,
            absent_chunks=self._given["absent_chunks"] or "auto",
        )

    def check_outputs(self, table: Table) -> None:
        inputs = [*table._inputs, *filter(None, [self._given.get("model")])]
        taken: dict[str, str] = {}
        for name, path in self._outputs.items():
            is_table = self._writes_table and name in _TABLES
            place = Location.of(path, self.storage_options).identity.rstrip("/") + "/"
            for earlier, other in taken.items():
                if place == earlier:
                    raise click.UsageError(f"{flag(other)} and {flag(name)} name the same file.")
                if place.startswith(earlier) or earlier.startswith(place):
                    raise click.UsageError(f"{flag(other)} and {flag(name)} lie one in the other.")
            taken[place] = name
            check_output(path, inputs, self.storage_options, table=is_table)
