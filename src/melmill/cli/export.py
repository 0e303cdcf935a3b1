"""`melmill export`."""

from pathlib import Path

import click

from melmill.cli.options import PATH_OR_URL, json_option, store_argument, where_option
from melmill.cli.output import finish_export
from melmill.cli.progress import progress_bar
from melmill.errors import SettingError
from melmill.export import FORMATS


@click.command("export")
@store_argument
@click.argument("out", type=PATH_OR_URL)
@click.option("--format", required=True, type=click.Choice(FORMATS), help="docs/reference.md describes each.")
@click.option(
    "-f", "--feature", "features", multiple=True, metavar="COLUMN", help="Only these, and clips that have them."
)
@click.option("--exclude", multiple=True, metavar="FLAG", help="Leave out clips with this flag. Repeatable.")
@where_option
@click.option("--split", metavar="NAME", help="Names the files, and chooses that split if the corpus has it.")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="A setting of the format. Repeatable.")
@click.option("--prune", is_flag=True, help="Go on even if many clips of an earlier export would be withdrawn.")
@json_option
def command(
    store: Path,
    out: Path,
    format: str,
    features: tuple[str, ...],
    exclude: tuple[str, ...],
    where: str | None,
    split: str | None,
    settings: tuple[str, ...],
    prune: bool,
    as_json: bool,
) -> None:
    """Write STORE to OUT, a folder or a URL, in another program's format."""
    from melmill.export import export
    from melmill.store.reader import open_whole

    if bad := [setting for setting in settings if "=" not in setting]:
        raise SettingError(f"cannot read --set {bad[0]}; write it as KEY=VALUE")
    options = dict(setting.split("=", 1) for setting in settings) | ({} if split is None else {"split": split})
    if own := options.keys() & {"store", "out", "format", "where", "prune", "progress"}:
        raise SettingError(f"{min(own)} is not a setting of the format; see `melmill export --help`")
    clips = open_whole(store, features or None).select(exclude=exclude or None)
    with progress_bar("Exporting") as progress:
        result = export(clips, out, format, where=where, prune=prune, progress=progress, **options)
    finish_export(result, out, as_json)
