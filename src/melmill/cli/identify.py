"""`melmill identify`."""

import sys
from pathlib import Path

import click

from melmill.cli.options import PATH, json_option
from melmill.cli.output import SOME_FAILED, show, show_json

_LISTED = 8  # presets that are printed; --json has them all


@click.command("identify")
@click.argument("mel", metavar="MEL.npy", type=PATH)
@click.argument("audio", type=PATH)
@json_option
def command(mel: Path, audio: Path, as_json: bool) -> None:
    """Find the front end that made an array from AUDIO.

    Ranks the presets and, if none matches, searches the settings. Prints the -f that reproduces the array; if none
    does, the exit status is 1.
    """
    from melmill.identify import identify

    verdict = identify(mel, audio)
    best = verdict.best
    if as_json:
        show_json(verdict)
    else:
        if listed := verdict.presets[:_LISTED]:
            width = max(len(preset.feature) for preset in listed) + 2
            show(f"{'Preset':{width}}  Mean error  Largest error    Frames")
            for preset in listed:
                figures = f"{preset.mean_error:12.2g}{preset.largest_error:15.2g}{preset.frames:10,}"
                show(f"{preset.feature:{width}}{figures}{'  matches' * preset.matches}")
        else:
            show(f"No preset makes an array of shape {verdict.shape} from this audio.")
        show("")
        if best and best.matches:
            show(f"Reproduced to within {best.largest_error:.2g}, with the array read as {best.layout}:")
            show(f"  -f {best.feature}")
        else:
            show("No setting that was tried reproduces this array.")
            if best:
                errors = f"mean error {best.mean_error:.2g}, largest {best.largest_error:.2g}"
                show(f"The closest is {best.feature} ({errors}).")
        for note in verdict.notes:
            show(note)
    if not (best and best.matches):
        sys.exit(SOME_FAILED)
