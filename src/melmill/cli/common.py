"""Options and output that the commands share. Results go to standard output, everything else to standard error."""

import json
import logging
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from melmill import remote

if TYPE_CHECKING:
    from melmill.corpus.clip import Failure
    from melmill.export import Exported

SOME_FAILED, NOTHING_DONE, PARTLY_DONE = 1, 2, 3
LISTED = 20  # failures that are printed; --json has them all


class _Place(click.Path):
    """A path, or if it `may_be_url` a URL, which `Path` would spoil."""

    def __init__(self, may_be_url: bool) -> None:
        super().__init__(path_type=Path)
        self._may_be_url = may_be_url

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not remote.is_url(value):
            return super().convert(value, param, ctx)
        name = param.human_readable_name.upper() if param else "it"
        return remote.checked(value) if self._may_be_url else remote.local(value, f"give a local path as {name}")


PATH, PATH_OR_URL = _Place(may_be_url=False), _Place(may_be_url=True)


def _built_here(ctx: click.Context, param: click.Parameter, store: Any) -> Path:
    """A build needs locks and renames, so its store goes to a bucket afterwards."""
    folder = shlex.quote(store.name or "store")
    words = (remote.shown(word) for word in ctx.meta.get("arguments", ()))
    build = " ".join(folder if word.rstrip("/") == store else shlex.quote(word) for word in words)
    commands = f"  melmill {build}\n  melmill pack {folder} {shlex.quote(str(store))}"
    return remote.local(store, f"build in a folder, and then send that:\n{commands}")


store_argument = click.argument("store", type=PATH_OR_URL)
built_store_argument = click.argument("store", type=PATH_OR_URL, callback=_built_here)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
where_option = click.option("--where", metavar="SQL", help='Only clips that pass this, such as "seconds < 30".')
jobs_option = click.option("-j", "--jobs", type=int, metavar="N", help="Workers. [default: one for each core]")
device_option = click.option(
    "--device", default="cpu", show_default=True, help="Where models run: cpu, cuda or cuda:N."
)


def say(message: str) -> None:
    click.echo(printable(message), err=True)


def show(text: str) -> None:
    click.echo(printable(text))


def show_json(result: Any) -> None:
    click.echo(json.dumps(result))


def printable(text: str) -> str:
    """Users' names stay text: a control character in one never reaches the terminal."""
    return re.sub("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def say_failures(failures: Sequence["Failure"]) -> None:
    for failure in failures[:LISTED]:
        say(f"{'Skipped' if failure.skipped else 'Failed'} {failure.id}: {failure.reason}")
    if len(failures) > LISTED:
        say(f"... and {len(failures) - LISTED:,} more; --json lists them all")


def finish(good: int, failures: Sequence["Failure"]) -> None:
    """Leave with the exit status that these counts call for."""
    if failures:
        sys.exit(SOME_FAILED if good else NOTHING_DONE)


def finish_export(result: "Exported", out: Path, as_json: bool) -> None:
    say_failures(result.failed)
    say(f"{result.written:,} written, {result.reused:,} reused, {len(result.failed):,} failed in {out}.")
    if as_json:
        failed = [failure.as_json() for failure in result.failed]
        show_json({"written": result.written, "reused": result.reused, "failed": failed})
    finish(result.written + result.reused, result.failed)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.95 or unit == "TB":
            break
        size /= 1000
    return f"{size:,.{0 if unit == 'B' else 1}f} {unit}"


def hours_text(seconds: float) -> str:
    return f"{seconds / 3600:,.2f} hours" + (f" ({seconds:.0f} s)" if seconds < 600 else "")


def cutting_text(recordings: int, seconds: float, kept_seconds: float, left_out: dict[str, float]) -> str:
    kept = f"kept {hours_text(kept_seconds)}, {kept_seconds / (seconds or 1):.0%}"
    reasons = sorted((reason for reason in left_out if round(left_out[reason])), key=lambda reason: -left_out[reason])
    lines = [f"  left out, {reason}: {hours_text(left_out[reason])}" for reason in reasons]
    return "\n".join([f"Cut {count(recordings, 'recording')}, {hours_text(seconds)}: {kept}.", *lines])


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
    columns += [progress.MofNCompleteColumn(), progress.TimeElapsedColumn(), progress.TimeRemainingColumn()] * bool(
        label
    )
    # Redrawing by itself would take a thread, beside which a build cannot fork.
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task, drawn = bar.add_task("", total=None), 0.0

        def move(done: float, total: float, text: str = "") -> None:
            nonlocal drawn
            if due := not done or time.monotonic() > drawn + 0.25:
                drawn = time.monotonic()
            bar.update(task, completed=done, total=total, description=text, refresh=due)

        yield move


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)  # looked up now, as a live bar replaces it


@contextmanager
def log_to_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("melmill"), _Say()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
