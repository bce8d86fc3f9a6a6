"""Progress on a terminal's standard error, and silence anywhere else."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


@cache
def _display() -> "Progress":
    from rich import progress as bars
    from rich.console import Console

    return bars.Progress(
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )


@contextmanager
def progress(label: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show `label` while the block runs, and yield a function that adds to the work done."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    display = _display()
    display.start()
    task = display.add_task(label, total=total)
    try:
        yield lambda done: display.advance(task, done)
    finally:
        display.remove_task(task)
        if not display.tasks:
            display.stop()
