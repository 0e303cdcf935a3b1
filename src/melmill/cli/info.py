"""`melmill info`."""

from itertools import groupby
from pathlib import Path
from typing import Any

import click

from melmill.cli import common
from melmill.cli.common import LISTED, count, hours_text, show, size_text
from melmill.cli.features import settings_text

_DECIDED = {"unbuilt": "waiting for a build", "set_aside": "set aside", "gone": "no longer in the store"}


@click.command("info")
@common.store_argument
@common.json_option
def command(store: Path, as_json: bool) -> None:
    """Describe STORE: its clips, columns, features, failures and suspect clips."""
    from melmill.corpus.outline import Outline
    from melmill.describe import describe
    from melmill.store.reader import open_built

    facts = describe(open_built(store))
    if as_json:
        common.show_json(facts)
        return
    state = "complete" if facts["complete"] else "UNFINISHED: its build is running or was stopped"
    show(f"{store} (format {facts['format']}), built from {facts['source']}: {state}")
    show("\n".join(Outline(**facts["corpus"]).lines()))
    show(f"{hours_text(facts['seconds'])} in {size_text(facts['bytes'])}")
    if decided := ", ".join(f"{n:,} {_DECIDED.get(name, name)}" for name, n in facts["decisions"].items() if n):
        show(f"Reviewed: {decided}; see `melmill review --list`")
    show("\nColumns, for --where and `melmill list`:")
    for origin, group in groupby(facts["columns"].items(), key=lambda item: item[1]["origin"]):
        show(f"  {origin}: " + ", ".join(f"{name} ({column['type']})" for name, column in group))
    for column, feature in facts["features"].items():
        show(f"\n{column}: {_feature_text(feature)}\n{settings_text(feature['settings'])}")
    for outcome in ("failed", "skipped"):
        _show_list(outcome.capitalize(), [f"{failure['id']}: {failure['reason']}" for failure in facts[outcome]])
    if kinds := ", ".join(f"{len(ids):,} {kind}" for kind, ids in facts["flags"].items() if ids):
        lines = [f"{suspect['id']}: {suspect['kind']}: {suspect['reason']}" for suspect in facts["suspects"]]
        _show_list("Suspects", lines, f" ({kinds}); `melmill review` plays them")


def _feature_text(feature: dict[str, Any]) -> str:
    layout = feature["layout"]
    parts = [feature["feature"], count(feature["clips"], "clip"), size_text(feature["bytes"])]
    if layout["kind"] != "json":
        stored = "text" if layout["kind"] == "text" else feature["encoding"] or layout["dtype"]
        parts.append(f"{layout['width']} x {stored}" if layout["width"] else stored)
    if layout["grid"] and layout["grid"]["frame_rate"]:
        parts.append(f"{layout['grid']['frame_rate']:g} rows a second")
    return ", ".join(parts)


def _show_list(title: str, lines: list[str], note: str = "") -> None:
    if lines:
        show(f"\n{title}: {len(lines):,}{note}" + "".join(f"\n  {line}" for line in lines[:LISTED]))
    if len(lines) > LISTED:
        show("  ... --json lists them all")
