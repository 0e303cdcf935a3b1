"""Write docs/reference.md from the code's own help, docstrings and comments: python scripts/reference.py"""

import inspect
from importlib import import_module
from pathlib import Path

import click

from melmill.cli import main
from melmill.export import FORMATS
from melmill.features.catalog import PARTS, default_settings, is_front_end, summaries
from melmill.features.columns import AudioSettings
from melmill.features.cuts import CUTS
from melmill.features.descriptions import describe_settings
from melmill.features.frontend import steps
from melmill.features.frontend.presets import PRESETS
from melmill.features.recipes import built_in_recipes, read_recipe
from melmill.features.settings import as_typed, differences, settings_dict
from melmill.suspects import KINDS

PAGE = Path(__file__).parent.parent / "docs/reference.md"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("|" + "|".join(cell.replace("|", r"\|") for cell in line) + "|" for line in lines)


def code(words):
    return ", ".join(f"`{word}`" for word in words)


def prose(text):
    """On one line, and with nothing outside backticks that Markdown would take for a tag."""
    pieces = " ".join(text.split()).split("`")
    return "`".join(piece if n % 2 else piece.replace("<", r"\<") for n, piece in enumerate(pieces))


def meaning(setting):
    return prose(setting.meaning) + f" ({code(setting.choices)})" * bool(setting.choices)


def settings_table(settings):
    return table(["Setting", "Meaning"], [[f"`{s.name}={s.value}`", meaning(s)] for s in describe_settings(settings)])


def shared_settings_table(owners):
    """Each setting once, with all that have it."""
    rows = {}
    for name, settings in owners.items():
        for each in describe_settings(settings):
            rows.setdefault((f"`{each.name}={each.value}`", meaning(each)), []).append(name)
    return table(["Of", "Setting", "Meaning"], [[code(names), *row] for row, names in rows.items()])


def commands():
    yield prose(main.help.partition("\n\n")[2])
    root = click.Context(main, info_name="melmill")
    for name in main.list_commands(root):
        command = main.get_command(root, name)
        context = click.Context(command, root, name)
        options = [each.get_help_record(context) for each in command.params if isinstance(each, click.Option)]
        usage = " ".join(["melmill", name, *command.collect_usage_pieces(context)[1:]])
        usual = [each for each in options if each[0] == "--json"]
        yield f"### `{usage}`"
        yield prose(command.help.partition("\n\n")[0]) + " It takes `--json`." * len(usual)
        if rows := [[f"`{flags}`", prose(text)] for flags, text in options if (flags, text) not in usual]:
            yield table(["Option", "Meaning"], rows)


def presets():
    """Each as the nearest one above it, and what differs from that."""
    earlier = {}
    for name, (summary, definition) in PRESETS.items():
        settings = settings_dict(definition)
        changes = {
            base: [f"{key}={as_typed(value)}" for key, value in differences(settings, other).items()]
            for base, other in earlier.items()
        }
        base = min(changes, key=lambda base: len(changes[base]), default=None)
        yield [f"`{name}`", summary, f"`{base}` with `{', '.join(changes[base])}`" if base else "the defaults below"]
        earlier[name] = settings


def exports():
    for name in FORMATS:
        module = import_module(f"melmill.export.{name.replace('-', '_')}")
        options = [p for p in inspect.signature(module.export).parameters.values() if p.kind is p.KEYWORD_ONLY]
        settings = code(f"{option.name}={as_typed(option.default)}" for option in options)
        yield [f"`{name}`", prose(module.__doc__.splitlines()[0]), prose(module.export.__doc__), settings]


def parts():
    yield "# Reference"
    yield "`python scripts/reference.py` makes this page from the code. Settings are shown with their defaults."
    yield "## Commands"
    yield from commands()
    yield "## Recipes"
    recipes = {name: read_recipe(name) for name in built_in_recipes()}
    yield table(
        ["`--recipe`", "Gives", "Features"], [[f"`{n}`", r.summary, code(r.features)] for n, r in recipes.items()]
    )
    yield "## Cuts"
    yield table(["`--cut`", "Cuts"], [[f"`{name}`", settings.__doc__] for name, settings in CUTS.items()])
    yield shared_settings_table(CUTS)
    yield "## Features"
    features = {name: text for name, text in summaries().items() if not (is_front_end(name) or name in PARTS)}
    yield table(["`-f`", "Stores"], [[f"`{name}`", text] for name, text in features.items()])
    yield shared_settings_table({name: default_settings(name) for name in features})
    yield "### Settings of any feature's audio"
    yield settings_table(AudioSettings())
    yield "## Front ends"
    yield table(["`-f`", "Stores", "Is"], presets())
    yield "### Settings of front ends"
    for step in (*steps.ROW_STEPS, steps.Batching):
        yield step.__doc__.replace("*", r"\*")
        yield settings_table(step())
    yield "## Exports"
    yield table(["`--format`", "Is", "Does", "`--set`"], exports())
    yield "## Suspects"
    yield table(
        ["Kind", "Why a clip is one"], [[f"`{n}`", judge.__doc__.splitlines()[0]] for n, judge in KINDS.items()]
    )


def page():
    return "\n\n".join(parts()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
