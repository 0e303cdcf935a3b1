"""`melmill info`."""

from collections import defaultdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from melmill.cli.options import json_option, store_argument
from melmill.cli.output import UNFINISHED, count, cutting_text, first_few, hours_text, show, show_json, size_text

if TYPE_CHECKING:
    from melmill.features.columns import ColumnInfo

_DECIDED = {"unbuilt": "waiting for a build", "set_aside": "set aside", "gone": "no longer in the store"}


@click.command("info")
@store_argument
@json_option
def command(store: Path, as_json: bool) -> None:
    """Describe STORE: its clips, columns, features, failures and suspect clips."""
    from melmill.corpus.outline import Outline
    from melmill.describe import describe
    from melmill.features.catalog import PARTS
    from melmill.features.request import spell
    from melmill.store.reader import open_built

    opened = open_built(store)
    facts = describe(opened)
    if as_json:
        show_json(facts)
        return
    state = "complete" if facts["complete"] else f"UNFINISHED: {UNFINISHED}"
    show(f"{store} (format {facts['format']}), built from {facts['source']}: {state}")
    show("\n".join(Outline(**facts["corpus"]).lines()))
    show(f"{hours_text(facts['seconds'])} in {size_text(facts['bytes'])}")
    if cut := opened.index.head.cut:
        show("Cut by " + spell(cut.kind, cut.settings))
    if account := facts.get("cut", {}).get("account"):
        show(cutting_text(**account))
    if decided := ", ".join(f"{n:,} {_DECIDED.get(name, name)}" for name, n in facts["decisions"].items() if n):
        show(f"Reviewed: {decided}; see `melmill review --list`")
    show("\nColumns, for --where and `melmill list`:")
    for origin, group in groupby(facts["columns"].items(), key=lambda item: item[1]["origin"]):
        show(f"  {origin}: " + ", ".join(f"{name} ({column['type']})" for name, column in group))
    show("\nFeatures, with the settings that are not their defaults (--json has all):")
    for column, info in opened.features.items():
        if not (info.brought_by and info.feature in PARTS):
            show(
                f"  {info.brought_by or column}: {_request_text(info)}\n    {_feature_text(facts['features'][column])}"
            )
    for outcome in ("failed", "skipped"):
        _show_list(outcome.capitalize(), [f"{failure['id']}: {failure['reason']}" for failure in facts[outcome]])
    if kinds := ", ".join(f"{len(ids):,} {kind}" for kind, ids in facts["flags"].items() if ids):
        reasons = defaultdict(list)
        for suspect in facts["suspects"]:
            reasons[suspect["id"]].append(f"{suspect['kind']}: {suspect['reason']}")
        lines = [f"{id}: {'; '.join(own)}" for id, own in reasons.items()]
        _show_list("Suspects", lines, f" ({kinds}); `melmill review` plays them")


def _request_text(info: "ColumnInfo") -> str:
    """The feature as `-f` would name it."""
    from melmill.features.catalog import default_settings, feature_names
    from melmill.features.columns import AudioSettings
    from melmill.features.request import spell
    from melmill.features.settings import differences, settings_dict

    if info.given is None:
        return "your own function"
    if info.feature in feature_names():
        audio = {key: getattr(info.audio, key) for key in AudioSettings.__struct_fields__} if info.audio else {}
        usual = settings_dict(AudioSettings()) | settings_dict(default_settings(info.feature))
        changes = differences(info.settings | audio, usual)
    else:  # a model's own defaults would have to be fetched
        changes = {key: value for key, value in info.given.items() if key != "as"}
    return spell(info.feature, changes)


def _feature_text(feature: dict[str, Any]) -> str:
    layout = feature["layout"]
    parts = [count(feature["clips"], "clip"), size_text(feature["bytes"])]
    if layout["kind"] != "json":
        stored = "text" if layout["kind"] == "text" else feature["encoding"] or layout["dtype"]
        parts.append(f"{layout['width']} x {stored}" if layout["width"] else stored)
    if layout["grid"] and layout["grid"]["frame_rate"]:
        parts.append(f"{layout['grid']['frame_rate']:g} rows a second")
    return ", ".join(parts)


def _show_list(title: str, lines: list[str], note: str = "") -> None:
    if lines:
        show(f"\n{title}: {len(lines):,}{note}" + "".join(f"\n  {line}" for line in first_few(lines)))
