"""Progress on a terminal, for ``mom.progress`` and for the command line."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from dask_mom._events import Event, listening


@contextmanager
def showing_progress() -> Iterator[None]:
    """One line on standard error that follows the current stage, and is gone afterwards."""
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description:<10}"),
        BarColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        line = display.add_task("opening", total=None)

        def show(event: Event) -> None:
            # One more than the total, or the display would take a stage's end for the job's.
            total = (event.total or 0) + 1
            display.update(line, description=event.stage, completed=event.done, total=total)

        with listening(show):
            yield
