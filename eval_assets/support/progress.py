"""Progress bars on the terminal. Work that goes on at the same time, such as trials and judging, shares one display."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from eval_assets.support import process_state

if TYPE_CHECKING:
    from rich.progress import Progress


@contextmanager
def progress_bar(title: str | None, total: int) -> Iterator[Callable[[], None]]:
    """Gives the function that moves the bar on by one. There is none without a title or a terminal, or in CI."""
    if title is None or (terminal := process_state.terminal()) is None or os.environ.get("CI"):
        yield lambda: None
        return
    display = _display(terminal)
    task = display.add_task(title, total=total)
    display.start()
    try:
        yield lambda: display.advance(task)
    finally:
        if display.task_ids == [task]:
            display.stop()
        display.remove_task(task)


@cache
def _display(terminal: int) -> "Progress":
    from rich import progress
    from rich.console import Console

    console = Console(file=os.fdopen(terminal, "w", closefd=False))
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    return progress.Progress("{task.description}", *columns, console=console, transient=True, redirect_stdout=False)
