"""`melmill list`."""

import sys
from pathlib import Path

import click

from melmill.cli.options import store_argument, where_option
from melmill.cli.output import UNFINISHED, say, show


@click.command("list")
@store_argument
@where_option
@click.option("-c", "--columns", default="", metavar="NAME,...", help="Only these columns. `melmill info` names them.")
@click.option("--dropped", is_flag=True, help="List the clips that were dropped in `melmill review` instead.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each clip, with its measurements too.")
def command(store: Path, where: str | None, columns: str, dropped: bool, as_json: bool) -> None:
    """Print a row for each clip of STORE.

    Into a pipe or a file, the rows are tab-separated, and `melmill annotate` reads them back.
    """
    from melmill.store import listing
    from melmill.store.reader import open_whole

    clips = open_whole(store).select(where=where)
    clips = clips.dropped if dropped else clips
    names = listing.chosen_columns(clips, [name.strip() for name in columns.split(",") if name.strip()], as_json)
    if not clips.complete:
        say(f"{store} is unfinished: {UNFINISHED}.")
    if not len(clips):
        say("There are no such clips.")
    if sys.stdout.isatty():
        for text in map(bytes.decode, listing.json_lines(clips, names)) if as_json else listing.aligned(clips, names):
            show(text.removesuffix("\n"))
    else:
        for lines in (listing.json_lines if as_json else listing.tab_separated)(clips, names):
            click.echo(lines, nl=False)
