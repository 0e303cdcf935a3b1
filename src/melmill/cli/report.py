"""`melmill report`."""

from pathlib import Path

import click

from melmill.cli.options import PATH, store_argument, where_option
from melmill.cli.output import count, show, size_text
from melmill.cli.progress import progress_bar


@click.command("report")
@store_argument
@click.option(
    "-o", "--out", "--output", type=PATH, metavar="FILE", help="The page. [default: STORE-report.html, in this folder]"
)
@click.option("--clip", "clips", multiple=True, metavar="ID", help="Also draw and play this clip. Repeatable.")
@where_option
def command(store: Path, out: Path | None, clips: tuple[str, ...], where: str | None) -> None:
    """Write one HTML page in which to see and hear STORE and its suspect clips."""
    from melmill.report import report

    with progress_bar("Drawing") as progress:
        written = report(store, out, clips=clips, where=where, progress=progress)
    found = f"{count(written.suspects, 'suspect')} among {count(written.clips, 'clip')}"
    show(f"Wrote {written.path} ({size_text(written.size)}): {found}.")
