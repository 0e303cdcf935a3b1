"""`melmill verify`."""

import sys
from pathlib import Path

import click

from melmill.cli import common
from melmill.cli.common import count, show, size_text
from melmill.remote import is_url


@click.command("verify")
@common.store_argument
@common.json_option
def command(store: Path, as_json: bool) -> None:
    """Check every byte of STORE. The next build repairs what this finds."""
    import msgspec

    from melmill.store.verify import verify

    with common.progress_bar("Verifying") as progress:
        verdict = verify(store, progress)
    if as_json:
        common.show_json(msgspec.to_builtins(verdict))
    else:
        for damage in verdict.damage:
            show(f"Damaged: {damage.file} {damage.problem}" + "".join(f"\n  {clip}" for clip in damage.clips))
        remedy = f"run `melmill pack STORE {store}`" if is_url(store) else "run the build"
        found = f"{len(verdict.damage):,} damaged; {remedy} again to repair them" if verdict.damage else "no damage"
        show(f"Checked {count(verdict.files, 'file')} ({size_text(verdict.size)}): {found}.")
        if not verdict.complete:
            show("The store is unfinished: its build is running or was stopped.")
    if verdict.damage:
        sys.exit(common.SOME_FAILED)
