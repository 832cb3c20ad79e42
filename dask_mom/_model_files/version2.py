"""Opens the files of format version 2, by bringing each record's fields up to date."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from dask_mom._model_files.kinds import RECORDS, Record

Fields = dict[str, Any]

#: By tag, the functions that turn a record's fields of then into today's, in turn. The values
#: of the fields are today's objects already.
_STEPS: dict[str, list[Callable[[Fields], Fields]]] = {}


def builders() -> dict[str, Callable[[Fields], Any]]:
    """For each tag of version 2, what makes today's object of its fields."""
    return {tag: partial(_upgraded, record) for tag, record in RECORDS.items()}


def _upgraded(record: Record, fields: Fields) -> Any:
    for step in _STEPS.get(record.tag, ()):
        fields = step(fields)
    return record.build(fields)
