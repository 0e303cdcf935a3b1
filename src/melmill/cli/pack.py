"""`melmill pack`."""

from pathlib import Path
from typing import Any

import click
import msgspec

from melmill.cli.options import PATH_OR_URL, json_option, store_argument
from melmill.cli.output import count, finish, say, say_failures, show_json, size_text
from melmill.cli.progress import progress_bar
from melmill.errors import SettingError


@click.command("pack")
@store_argument
@click.argument("to", type=PATH_OR_URL, required=False)
@click.option(
    "--dtype",
    multiple=True,
    metavar="[COLUMN=]TYPE",
    help="Halve columns: float16 for frames, int16 for waveforms. Repeatable.",
)
@click.option("--prune", is_flag=True, help="Go on even if that takes much from the store at TO, or replaces it.")
@click.option(
    "--keep-days",
    type=click.FloatRange(0),
    default=14,
    show_default=True,
    help="How long the bucket keeps superseded objects for readers that opened it earlier.",
)
@json_option
def command(store: Path, to: Path | None, dtype: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Put each clip's features side by side, and drop superseded data; or send STORE to a bucket.

    If TO is a URL, STORE is left as it is, and what has changed is sent there in large objects. If STORE is a URL,
    it is brought back to the folder TO.
    """
    if to is None:
        _pack(store, dtype, as_json)
    elif dtype:
        raise SettingError("--dtype changes a store in its folder; run `melmill pack FOLDER --dtype ...` by itself")
    else:
        _transfer(store, to, as_json, options)


def _transfer(store: Path, to: Path, as_json: bool, options: dict[str, Any]) -> None:
    from melmill.store.transfer import transfer

    with progress_bar("Copying") as progress:
        result = transfer(store, to, progress, **options)
    say(f"Copied {size_text(result.moved)}. {to} is up to date with {store}, which takes {size_text(result.size)}.")
    if result.deleted or result.retired:
        say(f"Deleted {count(result.deleted, 'superseded object')}, and kept {result.retired:,} for earlier readers.")
    if as_json:
        show_json(result)


def _pack(store: Path, dtype: tuple[str, ...], as_json: bool) -> None:
    from melmill.store.pack import pack

    with progress_bar("Packing") as progress:
        packed = pack(store, progress, dtype=dtype)
    say_failures(packed.failed)
    before, after = size_text(packed.size_before), size_text(packed.size)
    say(f"Packed {count(packed.clips, 'clip')}. {store} took {before} and now takes {after}.")
    if not packed.swept:
        say("The old files are kept, as a reader may have the store open. Pack again once it has ended.")
    if as_json:
        show_json(msgspec.structs.asdict(packed) | {"failed": [each.as_json() for each in packed.failed]})
    finish(True, packed.failed)
