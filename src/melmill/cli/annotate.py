"""`melmill annotate`."""

import sys
from pathlib import Path

import click

from melmill.cli.options import PATH, json_option, store_argument
from melmill.cli.output import SOME_FAILED, count, say, say_first_few, show_json


@click.command("annotate")
@store_argument
@click.argument("table", type=PATH)
@click.option("--clear", is_flag=True, help="Let an empty cell clear the value that a clip has.")
@json_option
def command(store: Path, table: Path, clear: bool, as_json: bool) -> None:
    """Add the columns of TABLE to STORE's clips, by id. No build drops them.

    TABLE is CSV, TSV, JSON lines or Parquet, with a column `id`. Only the cells that it gives are changed.
    """
    from melmill.store.annotate import annotate

    result = annotate(store, table, clear=clear)
    say_first_few([f"Unknown id: {id}" for id in result.unknown])
    changes = ", ".join(f"{count(n, 'cell')} of {name} ({result.types[name]})" for name, n in result.changed.items())
    say(f"Found {count(result.clips, 'clip')}, and changed {changes or 'nothing'}.")
    if result.kept:
        say(f"{count(result.kept, 'empty cell')} left a value as it was; --clear clears those.")
    if as_json:
        show_json(result)
    if result.unknown:
        sys.exit(SOME_FAILED)
