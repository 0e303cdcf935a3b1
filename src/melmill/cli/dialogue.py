"""`melmill dialogue`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from melmill.cli.options import PATH, device_option, jobs_option, json_option
from melmill.cli.output import LISTED, count, finish, say, say_failures, show, show_json
from melmill.cli.progress import progress_bars
from melmill.errors import MelmillError

if TYPE_CHECKING:
    from melmill.dialogue import Summary

_STEPS = ("plan", "splice", "encode", "tokens")


def _token_ids(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str] | None:
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"write NAME=ID, as in PAD=151608, not {wrong[0]!r}")
    return {name.strip(): value.strip() for name, _, value in (pair.partition("=") for pair in pairs)} or None


@click.command("dialogue")
@click.argument("source", type=PATH, metavar="INPUT.jsonl")
@click.argument("out", type=PATH)
@click.option("--noise", type=PATH, metavar="DIR", help="Background recordings to put between the turns.")
@click.option("--checkpoint", type=PATH, metavar="DIR", help="Audio-Interaction's, for its tokenizer and audio tower.")
@click.option("--tokenizer", metavar="NAME|DIR", help="A tokenizer in place of the checkpoint's.")
@click.option("--encoder", metavar="NAME|DIR", help="A Qwen2.5-Omni or Whisper model in place of the checkpoint's.")
@click.option("--step", "steps", multiple=True, type=click.Choice(_STEPS), help="Run only this step. Repeatable.")
@click.option(
    "--show", "drawn", type=int, metavar="IDX", help="Draw this sample's timeline. Given alone, nothing is built."
)
@click.option("--chunk-size", type=int, metavar="FRAMES", help="Frames of 40 ms in a chunk. [default: 10]")
@click.option("--min-noise", type=int, metavar="FRAMES", help="The shortest noise to draw. [default: 20]")
@click.option("--max-noise", type=int, metavar="FRAMES", help="The longest noise to draw. [default: 60]")
@click.option("--seed", type=int, metavar="N", help="For the choice of noise. [default: 1337]")
@click.option("--system-prompt", metavar="TEXT", help="In place of Audio-Interaction's.")
@click.option("--token", "tokens", multiple=True, callback=_token_ids, metavar="NAME=ID", help="Set a special token.")
@click.option("--max-length", type=int, metavar="TOKENS", help="A longer sample fails. [default: 4096]")
@click.option("--mel-floor", type=click.Choice(["recording", "chunk"]), help="Whose peak sets it. [default: recording]")
@click.option("--turn-map", is_flag=True, default=None, help="Add turn_audio_end_map to each sample.")
@click.option("--eval-share", type=float, metavar="SHARE", help="The trainer's, for a warning. [default: 0.0005]")
@click.option("--offline", is_flag=True, default=None, help="Make single-turn samples that are heard whole.")
@click.option("--prune", is_flag=True, default=None, help="Go on even if many earlier samples would be withdrawn.")
@jobs_option
@device_option
@json_option
def command(source: Path, out: Path, drawn: int | None, device: str, as_json: bool, **options: Any) -> None:
    """Make streaming dialogue samples that Audio-Interaction's trainer reads from OUT.

    The turns on each line of INPUT.jsonl are spliced with noise, encoded, and laid out as tokens.
    """
    from melmill.dialogue import build_dialogues, draw_timeline

    given = {name: value for name, value in options.items() if value not in (None, ())}
    if drawn is not None and not given and not as_json:
        show(draw_timeline(out, drawn))
        return
    with progress_bars() as progress:
        summary = build_dialogues(source, out, device=device, progress=progress, **given)
    _say_result(summary, out, max(options["steps"] or _STEPS, key=_STEPS.index))
    if as_json:
        show_json(summary.as_json())
    if drawn is not None and summary.clips:
        try:
            (say if as_json else show)(draw_timeline(out, drawn))
        except MelmillError as error:  # the samples are made, and the exit status speaks of those
            say(f"No timeline: {error}")
    finish(summary.clips, summary.failed)


def _say_result(summary: "Summary", out: Path, last: str) -> None:
    say_failures(summary.failed)
    path = out / ("train.jsonl" if last == "tokens" else f"steps/step{_STEPS.index(last) + 1}.jsonl")
    made = f"{count(summary.clips, 'sample')} in {path}" if summary.clips else "No samples"
    say(f"{made}{f', {len(summary.failed):,} failed' if summary.failed else ''}.")
    for name, computed in summary.computed.items():
        say(f"  {name}: {computed:,} computed, {summary.reused[name]:,} reused")
    if emotions := summary.unknown_emotions:
        names = [f"{name} ({turns:,})" for name, turns in emotions.items()]
        listed = ", ".join(names[:LISTED] + ["..."] * (len(names) > LISTED))
        say(f"{count(sum(emotions.values()), 'turn')} with an unknown emotion, taken as normal: {listed}")
    for warning in summary.warnings:
        say(f"Warning: {warning}")
