"""What the commands print, and their exit status. Results go to standard output, everything else to standard error."""

import json
import logging
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

if TYPE_CHECKING:
    from melmill.corpus.clip import Failure
    from melmill.export import Exported

SOME_FAILED, NOTHING_DONE, PARTLY_DONE = 1, 2, 3
LISTED = 20  # lines of a list that are printed; --json has them all
UNFINISHED = "its build is running, was stopped or kept no clip"


def say(message: str) -> None:
    click.echo(printable(message), err=True)


def show(text: str) -> None:
    click.echo(printable(text))


def show_json(result: Any) -> None:
    click.echo(json.dumps(result, default=msgspec.to_builtins))


def printable(text: str) -> str:
    """Users' names stay text: a control character in one never reaches the terminal."""
    return re.sub("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def first_few(lines: Sequence[str]) -> list[str]:
    more = [f"... and {len(lines) - LISTED:,} more; --json lists them all"]
    return [*lines[:LISTED], *more] if len(lines) > LISTED else list(lines)


def say_first_few(lines: Sequence[str]) -> None:
    for line in first_few(lines):
        say(line)


def say_failures(failures: Sequence["Failure"]) -> None:
    say_first_few([f"{'Skipped' if each.skipped else 'Failed'} {each.id}: {each.reason}" for each in failures])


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


def cutting_text(recordings: int, seconds: float, kept_seconds: float, left_out: Mapping[str, float]) -> str:
    kept = f"kept {hours_text(kept_seconds)}, {kept_seconds / (seconds or 1):.0%}"
    reasons = sorted((reason for reason in left_out if round(left_out[reason])), key=lambda reason: -left_out[reason])
    lines = [f"  left out, {reason}: {hours_text(left_out[reason])}" for reason in reasons]
    return "\n".join([f"Cut {count(recordings, 'recording')}, {hours_text(seconds)}: {kept}.", *lines])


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
