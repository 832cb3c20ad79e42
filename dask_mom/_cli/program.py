"""What surrounds every command: signals, progress, warnings, errors and the exit code."""

from __future__ import annotations

import json
import logging
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NoReturn

import click
from click.exceptions import NoArgsIsHelpError

from dask_mom._cli.messages import Censor, describe_error, inert, one_line
from dask_mom._cli.outcome import FAILURE, SIGNALLED, WRONG_USAGE, Outcome
from dask_mom._events import listening

_MAX_WARNINGS = 20
# These are addressed to programmers, and nothing on the command line would mend them.
_NOT_FOR_USERS = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, ResourceWarning)


class Program(click.Group):
    """A group whose commands return an `Outcome` and print nothing themselves."""

    def main(self, args: Sequence[str] | None = None, **settings: Any) -> NoReturn:  # type: ignore[override]
        words = list(sys.argv[1:] if args is None else args)
        censor, debug = Censor(words), "--debug" in words
        settings |= {"prog_name": self.name, "standalone_mode": False}
        with _Signals() as signals:
            with _collecting_warnings(debug) as warned:
                outcome = _attempt(partial(super().main, words, **settings), signals, censor, debug)
            if isinstance(outcome, int):  # help, or the version
                sys.exit(outcome)
            _print(outcome, [one_line(censor(text)) for text in warned], "--json" in words)
        if outcome.code > SIGNALLED:
            os._exit(outcome.code)  # a normal exit would wait for the tasks that threads still run
        sys.exit(outcome.code)


class _Stop(BaseException):
    """Unwinds the run. Click would take a KeyboardInterrupt for its own."""


class _Signals:
    """Ctrl-C and SIGTERM become an exception, so that caches and drafts are removed."""

    def __init__(self) -> None:
        self.received: signal.Signals | None = None

    def __enter__(self) -> _Signals:
        numbers = signal.SIGINT, signal.SIGTERM
        self._before = {number: signal.signal(number, self._receive) for number in numbers}
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def _receive(self, number: int, frame: object) -> None:
        if self.received is not None:  # a second signal does not wait for the tidying
            os._exit(SIGNALLED + number)
        self.received = signal.Signals(number)
        raise _Stop

    def insist(self, event: object) -> None:
        """Python drops an exception that strikes in a finaliser or in one of Numba's callbacks."""
        if self.received is not None:
            raise _Stop


def _attempt(
    command: Callable[[], Outcome | int], signals: _Signals, censor: Censor, debug: bool
) -> Outcome | int:
    try:
        with listening(signals.insist):
            return command()
    except NoArgsIsHelpError as error:
        error.show()
        return WRONG_USAGE
    except (Exception, _Stop) as error:
        if signals.received is not None:
            return Outcome(
                code=SIGNALLED + signals.received, error=f"Stopped by {signals.received.name}."
            )
        if debug:
            lines = censor(traceback.format_exc()).splitlines()
            click.echo("\n".join(map(inert, lines)), err=True)
        code = WRONG_USAGE if isinstance(error, click.UsageError) else FAILURE
        return Outcome(code=code, error=one_line(censor(describe_error(error))))


@contextmanager
def _collecting_warnings(debug: bool) -> Iterator[dict[str, None]]:
    """The distinct warnings, in order. Dask's log is off, as it repeats errors at length."""
    warned: dict[str, None] = {}

    def collect(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if not issubclass(category, _NOT_FOR_USERS) and len(warned) < _MAX_WARNINGS:
            warned[str(message)] = None

    with warnings.catch_warnings(action="always", category=UserWarning), ExitStack() as stack:
        warnings.showwarning = collect  # type: ignore[assignment]
        if not debug:
            logging.disable(logging.CRITICAL)
            stack.callback(logging.disable, logging.NOTSET)
        yield warned


def _print(outcome: Outcome, warned: list[str], as_json: bool) -> None:
    if as_json:
        head = {"status": outcome.status, "exit_code": outcome.code, "error": outcome.error}
        document = head | {"warnings": warned} | outcome.facts
        lines, notes = json.dumps(document, indent=2, allow_nan=False).splitlines(), []
    else:
        lines, notes = list(outcome.lines), [f"Warning: {text}" for text in warned]
    if outcome.error is not None:
        notes.append(f"Error: {outcome.error}")
    for stream, texts in ((sys.stdout, lines), (sys.stderr, notes)):
        text = "".join(f"{inert(line)}\n" for line in texts)
        with suppress(BrokenPipeError):  # the work is done, whether or not `head` still reads
            stream.buffer.write(text.encode(stream.encoding, "backslashreplace"))
            stream.flush()
