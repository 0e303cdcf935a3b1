"""`melmill build`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import melmill
from melmill.cli.options import PATH, PATH_OR_URL, built_store_argument, device_option, jobs_option, json_option
from melmill.cli.output import (
    LISTED,
    NOTHING_DONE,
    count,
    cutting_text,
    finish,
    hours_text,
    say,
    say_failures,
    say_first_few,
    show_json,
    size_text,
)
from melmill.cli.progress import watching

if TYPE_CHECKING:
    from melmill.building.summary import Summary
    from melmill.store.stages import Cutting


@click.command("build")
@click.argument("source", type=PATH_OR_URL)
@built_store_argument
@click.option(
    "-f",
    "--feature",
    "features",
    multiple=True,
    metavar="NAME[:key=value,...]",
    help="A feature to compute. Repeatable.",
)
@click.option("--recipe", metavar="NAME|FILE", help="A built-in recipe or a TOML file. -f adds to it.")
@click.option("--cut", metavar="KIND[:key=value,...]", help="Cut recordings into clips by speech, silence or text.")
@click.option("--columns", metavar="ROLE,...", help="What a list's columns hold, as in path,text,speaker.")
@jobs_option
@device_option
@click.option("--alignments", type=PATH, metavar="DIR", help="Where TextGrids are, if not with the audio.")
@click.option("--channel", type=int, metavar="N", help="Use this channel (from 0) instead of a mix of all.")
@click.option("--track", type=int, metavar="N", help="Use this audio track (from 0) instead of the default one.")
@click.option("--dry-run", is_flag=True, help="Say what would be computed, why, and its likely size.")
@click.option("--prune", is_flag=True, help="Go on even if that takes much from STORE, as when clips have left SOURCE.")
@click.option("--shard", metavar="I/N", help="Do part I (from 0) of N; the N parts fill one store.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler.")
@json_option
def command(source: Path | str, store: Path, as_json: bool, **options: Any) -> None:
    """Compute the features that STORE lacks for the clips of SOURCE.

    SOURCE is a folder, a tar or zip, a Parquet file, a manifest or one recording, on a disk or at an s3://, gs:// or
    hf:// URL. `melmill features` lists the features and recipes.
    """
    with watching() as watcher:
        summary = melmill.build(source, store, watcher=watcher, **options)
    if summary.cutting:
        _say_cutting(summary.cutting, options["dry_run"])
    say_failures(summary.skipped)
    say_failures(summary.failed)
    if not options["dry_run"]:
        _say_result(summary, store)
    elif not summary.cutting or summary.cutting.recordings:
        _say_forecast(summary, store)
    if as_json:
        forecast = {"why": summary.why, "dropped": summary.dropped, "estimated_bytes": summary.size}
        show_json(summary.as_json() | (forecast if options["dry_run"] else {}))
    if summary.cutting and not (summary.clips or summary.failed or options["shard"] or options["dry_run"]):
        sys.exit(NOTHING_DONE)
    finish(summary.clips or bool(options["shard"]), summary.failed)  # the other shards may have good clips


def _say_cutting(cutting: "Cutting", dry_run: bool) -> None:
    say_first_few([f"Note on {id}: {note}" for id, notes in cutting.notes.items() for note in notes])
    if cutting.recordings:
        say(cutting_text(cutting.recordings, cutting.seconds, cutting.kept_seconds, cutting.left_out))
    elif dry_run:
        say("Dry run: the clips, their features and their size cannot be told until the recordings are cut.")
    for column, number in cutting.computed.items():
        done = ("to compute", "to reuse") if dry_run else ("computed", "reused")
        say(f"  {column}: {number:,} {done[0]}, {cutting.reused[column]:,} {done[1]}")


def _say_result(summary: "Summary", store: Path) -> None:
    pace = f", {summary.computed_seconds / summary.elapsed:,.0f} times real time" if summary.computed_seconds else ""
    if summary.clips or summary.size:
        say(f"{_clips(summary)} in {summary.elapsed:.1f} s{pace}. {store} takes {size_text(summary.size)}.")
    elif not summary.waiting_for:
        say(f"{_clips(summary)}. {'No clip' if summary.cutting else 'Nothing'} was written to {store}.")
        return
    for column, computed in summary.computed.items():
        say(f"  {column}: {computed:,} computed, {summary.reused[column]:,} reused")
    _say_withheld(summary)
    if not summary.complete:
        few = 0 < len(summary.waiting_for) <= LISTED
        which = f": {', '.join(map(str, summary.waiting_for))}" if few else ""
        say(f"The store will be complete when the other shards have ended{which}.")


def _say_forecast(summary: "Summary", store: Path) -> None:
    say(f"Dry run: {_clips(summary)}. About {size_text(summary.size)} would be written to {store}.")
    for column, computed in summary.computed.items():
        why = ", ".join(f"{reason}: {number:,}" for reason, number in summary.why[column].most_common())
        say(f"  {column}: {computed:,} to compute{f' ({why})' if why else ''}, {summary.reused[column]:,} to reuse")
    _say_withheld(summary)
    if summary.to_check:
        say(f"{count(summary.to_check, 'clip')} from another decoder would be recomputed if their samples differ.")


def _say_withheld(summary: "Summary") -> None:
    for column, number in summary.withheld.items():
        say(f"  {column}: {number:,} out of date and withheld; name it in a build to compute them")


def _clips(summary: "Summary") -> str:
    others = {"failed": len(summary.failed), "skipped": len(summary.skipped), "removed": summary.dropped}
    notes = [f"{number:,} {what}" for what, number in others.items() if number]
    return f"{count(summary.clips, 'clip')}{''.join(f', {note}' for note in notes)}, {hours_text(summary.seconds)}"
