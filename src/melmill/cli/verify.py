"""`melmill verify`."""

import sys
from pathlib import Path

import click

from melmill.cli.options import json_option, store_argument
from melmill.cli.output import SOME_FAILED, UNFINISHED, count, show, show_json, size_text
from melmill.cli.progress import progress_bar
from melmill.remote import is_url


@click.command("verify")
@store_argument
@json_option
def command(store: Path, as_json: bool) -> None:
    """Check every byte of STORE. The next build repairs what this finds."""
    from melmill.store.verify import verify

    with progress_bar("Verifying") as progress:
        verdict = verify(store, progress)
    if as_json:
        show_json(verdict)
    else:
        for damage in verdict.damage:
            show(f"Damaged: {damage.file} {damage.problem}" + "".join(f"\n  {clip}" for clip in damage.clips))
        remedy = f"run `melmill pack STORE {store}`" if is_url(store) else "run the build"
        found = f"{len(verdict.damage):,} damaged; {remedy} again to repair them" if verdict.damage else "no damage"
        show(f"Checked {count(verdict.files, 'file')} ({size_text(verdict.size)}): {found}.")
        if not verdict.complete:
            show(f"The store is unfinished: {UNFINISHED}.")
    if verdict.damage:
        sys.exit(SOME_FAILED)
