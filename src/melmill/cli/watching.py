"""A build's progress: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from melmill.cli.common import progress_bar, say

if TYPE_CHECKING:
    from melmill.building.progress import Status, Watcher

_FIRST_LINE, _MOST_BETWEEN = 10.0, 300.0  # seconds; the wait doubles from one to the other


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
