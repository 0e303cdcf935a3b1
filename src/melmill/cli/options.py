"""Arguments and options that several commands share."""

import shlex
from pathlib import Path
from typing import Any

import click

from melmill import remote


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
