"""Progress events. Solvers and the engine emit them, and whoever faces the user listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    """`done` of `total` units of a stage, such as "scan", are finished."""

    stage: str
    done: int
    total: int | None


Listener = Callable[[Event], None]
_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


def emit(stage: str, done: int = 0, total: int | None = None) -> None:
    for listener in _listeners.get():
        listener(Event(stage, done, total))


def is_heard() -> bool:
    return bool(_listeners.get())


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)
