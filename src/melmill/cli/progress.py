"""Progress: a bar on a terminal and, for a build, a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from melmill.cli.output import say

if TYPE_CHECKING:
    from melmill.building.progress import Status, Watcher

_FIRST_LINE, _MOST_BETWEEN = 10.0, 300.0  # seconds; the wait doubles from one to the other


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[..., None]]:
    """Yield a function of (done, total) that moves a bar, if standard error is a terminal.

    Without a `label`, all that stands beside the bar is a `text` that the function is given.
    """
    if not sys.stderr.isatty():
        yield lambda done, total, text="": None
        return
    from rich import progress
    from rich.console import Console

    columns: list[Any] = [progress.SpinnerColumn(), label, progress.BarColumn(), "{task.description}"]
    if label:
        columns += [progress.MofNCompleteColumn(), progress.TimeElapsedColumn(), progress.TimeRemainingColumn()]
    # Redrawing by itself would take a thread, beside which a build cannot fork.
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task, drawn = bar.add_task("", total=None), 0.0

        def move(done: float, total: float, text: str = "") -> None:
            nonlocal drawn
            if due := not done or time.monotonic() > drawn + 0.25:
                drawn = time.monotonic()
            bar.update(task, completed=done, total=total, description=text, refresh=due)

        yield move


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function that moves a bar, and starts a new one when the work changes."""
    with ExitStack() as stack:
        bar: dict[str, Callable[[int, int], None]] = {}

        def move(label: str, done: int, total: int) -> None:
            if label not in bar:
                stack.close()
                bar.clear()
                bar[label] = stack.enter_context(progress_bar(label.capitalize()))
            bar[label](done, total)

        yield move


@contextmanager
def watching() -> Iterator["Watcher"]:
    wait, said = _FIRST_LINE, time.monotonic()
    with progress_bar("") as move:

        def watch(status: "Status") -> None:
            nonlocal wait, said
            amount = (status.seconds, status.total_seconds) if status.total_seconds else (status.done, status.total)
            move(*amount, status_text(status))
            if not sys.stderr.isatty() and time.monotonic() > said + wait and status.done < status.total:
                say(status_text(status))
                wait, said = min(2 * wait, _MOST_BETWEEN), time.monotonic()

        yield watch


def status_text(status: "Status") -> str:
    parts = [f"{status.stage}: {status.done:,} of {status.total:,}"]
    if status.total_seconds:
        parts.append(f"{status.seconds / 3600:,.2f} of {status.total_seconds / 3600:,.2f} hours")
    if status.time_left is not None:
        parts.append(f"{timedelta(seconds=round(status.time_left))} left")
    return ", ".join(parts)
