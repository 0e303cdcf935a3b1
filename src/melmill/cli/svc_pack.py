"""`melmill svc-pack`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from melmill.cli.options import PATH, json_option
from melmill.cli.output import finish_export
from melmill.cli.progress import progress_bar


def _folder_option(name: str, default: str, files: str) -> Callable[..., Any]:
    return click.option(name, type=PATH, metavar="DIR", default=default, show_default=True, help=f"<speaker>/{files}")


@click.command("svc-pack")
@click.option("-w", "--wav", type=PATH, metavar="DIR", required=True, help="<speaker>/<id>.wav")
@click.option("-o", "--out", type=PATH, metavar="DIR", required=True, help="Gets <speaker>/<id>.pt")
@_folder_option("--ppg", "data_svc/whisper", "<id>.ppg.npy, (rows, width)")
@_folder_option("--hubert", "data_svc/hubert", "<id>.vec.npy, (rows, width)")
@_folder_option("--f0", "data_svc/pitch", "<id>.pit.npy, (rows,) in Hz")
@_folder_option("--spk", "data_svc/speaker", "<id>.spk.npy, (width,)")
@click.option(
    "-t", "--thread_count", "jobs", type=click.IntRange(0), metavar="N", default=4, help="0 is every core. [default: 4]"
)
@click.option("--prune", is_flag=True, help="Go on even if many of the earlier bundles would be withdrawn.")
@json_option
def command(wav: Path, out: Path, as_json: bool, **options: Any) -> None:
    """Pack a whisper-vits-svc data folder into one .pt bundle per clip.

    Running it again redoes only the bundles that are damaged or whose inputs have changed.
    """
    from melmill.export.svc_pack import pack_bundles

    with progress_bar("Packing") as progress:
        result = pack_bundles(wav, out, progress=progress, **options)
    finish_export(result, out, as_json)
