"""`melmill features`."""

import textwrap
from typing import Any

import click

from melmill.cli.options import json_option
from melmill.cli.output import show, show_json
from melmill.errors import SettingError, unknown

_SHARED = """\
hf:MODEL is the front end of a hub model or a model folder. Every feature takes as=COLUMN, and arrays take
dtype=float16 (audio, dtype=int16). Those that read audio also take the settings of `melmill features audio`."""


@click.command("features")
@click.argument("names", nargs=-1)
@json_option
def command(names: tuple[str, ...], as_json: bool) -> None:
    """List the recipes, cuts and features, or describe the settings of NAMES."""
    listed = _listing(names)
    if as_json:
        show_json(listed)
        return
    (_show_settings if names else _show_summaries)(listed)
    if listed["features"]:
        show(_SHARED)


def _listing(names: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    from melmill.features.catalog import default_settings, summaries
    from melmill.features.cuts import CUTS
    from melmill.features.recipes import built_in_recipes, read_recipe
    from melmill.features.settings import settings_dict

    described = summaries() | {name: "The front end of that model." for name in names if name.startswith("hf:")}
    known = [*built_in_recipes(), *CUTS, *described]
    for name in names:
        if name not in known:
            raise SettingError(unknown("feature", name, known))
    recipes = {name: read_recipe(name) for name in built_in_recipes() if name in (names or known)}
    return {
        "features": {
            name: {"summary": described[name], "settings": settings_dict(default_settings(name))}
            for name in names or described
            if name in described
        },
        "recipes": {name: {"summary": each.summary, "features": each.features} for name, each in recipes.items()},
        "cuts": {
            name: {"summary": each.__doc__, "settings": settings_dict(each)}
            for name, each in CUTS.items()
            if name in (names or known)
        },
    }


def _show_summaries(listed: dict[str, dict[str, Any]]) -> None:
    from melmill.features.catalog import PARTS, is_front_end

    features = listed["features"]
    groups = {
        "Recipes": {f"--recipe {name}": each for name, each in listed["recipes"].items()},
        "Cuts, for long recordings": {f"--cut {name}": each for name, each in listed["cuts"].items()},
        "Front ends, for -f": {name: each for name, each in features.items() if is_front_end(name)},
        "Other features": {name: each for name, each in features.items() if not (is_front_end(name) or name in PARTS)},
    }
    for title, group in groups.items():
        show(title + "".join(f"\n  {name + ':':20} {each['summary']}" for name, each in group.items()) + "\n")
    show("`melmill features NAME` describes the settings of any of these.")


def _show_settings(listed: dict[str, dict[str, Any]]) -> None:
    from melmill.features.catalog import default_settings
    from melmill.features.columns import AudioSettings
    from melmill.features.cuts import CUTS

    for name, recipe in listed["recipes"].items():
        show(f"--recipe {name}: {recipe['summary']}" + "".join(f"\n  -f {spec}" for spec in recipe["features"]) + "\n")
    for name, cut in listed["cuts"].items():
        show(f"--cut {name}: {cut['summary']}\n{_settings_text(CUTS[name])}\n")
    for name, feature in listed["features"].items():
        shared = [AudioSettings()] * (name == "audio")
        show(f"{name}: {feature['summary']}\n{_settings_text(default_settings(name), *shared)}\n")


def _settings_text(*groups: Any) -> str:
    from melmill.features.descriptions import describe_settings

    settings = {each.name: each for group in groups for each in describe_settings(group)}
    return "\n".join(
        textwrap.fill(
            each.meaning + f" ({', '.join(each.choices)})" * bool(each.choices),
            116,
            initial_indent=f"  {each.name}={each.value} ".ljust(30),
            subsequent_indent=" " * 30,
        )
        for each in settings.values()
    )
