"""`melmill remove`."""

from pathlib import Path

import click

from melmill.cli.options import json_option, store_argument
from melmill.cli.output import count, say, show_json, size_text
from melmill.cli.progress import progress_bar


@click.command("remove")
@store_argument
@click.argument("columns", nargs=-1, required=True, metavar="COLUMN...")
@click.option("--dependents", is_flag=True, help="Also remove the features that are made from these.")
@json_option
def command(store: Path, columns: tuple[str, ...], dependents: bool, as_json: bool) -> None:
    """Drop features or annotations from STORE, and free their space."""
    from melmill.store.remove import remove

    with progress_bar("Removing") as progress:
        removed = remove(store, columns, dependents=dependents, progress=progress)
    before, after = size_text(removed.size_before), size_text(removed.size)
    say(f"Removed {', '.join(removed.columns)}. {store} took {before} and now takes {after}.")
    if removed.retry:
        say(f"{count(removed.retry, 'clip')} had failed there; build again to fill in any other features.")
    if not removed.swept:
        say("The old files are kept, as a reader may have the store open. The next build or pack deletes them.")
    if as_json:
        show_json(removed)
