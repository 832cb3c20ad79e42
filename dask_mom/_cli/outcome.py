"""What a command has to say, for people and for scripts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

SUCCESS, FAILURE, WRONG_USAGE, TOO_MANY_OUTLIERS, BAD_FILES = range(5)
#: A run that a signal ends exits with this plus the signal's number, as shells report it.
SIGNALLED = 128
_STATUSES = ("ok", "failed", "wrong_usage", "too_many_outliers", "bad_files")


@dataclass(frozen=True)
class Outcome:
    facts: dict[str, Any] = field(default_factory=dict)  # for --json
    lines: Sequence[str] = ()  # the same for people, on standard output
    code: int = SUCCESS
    error: str | None = None  # why the code is not 0, for standard error

    @property
    def status(self) -> str:
        return "interrupted" if self.code > SIGNALLED else _STATUSES[self.code]


def count(n: float, noun: str, plural: str | None = None) -> str:
    return f"{n:,.15g} {noun if n == 1 else plural or noun + 's'}"
