"""Settings as users read them. A setting is described once: by the comment after it, or else on the line above it."""

import inspect
import re
from typing import NamedTuple

import msgspec

from melmill.features.frontend import steps
from melmill.features.frontend.definition import Definition
from melmill.features.settings import as_typed, choices, settings_dict

_FIELD = re.compile(r"^(?:    # (?P<above>.*)\n)?    (?P<name>\w+): .*?(?:  # (?P<after>.*))?$", re.M)


class Setting(NamedTuple):
    name: str
    value: str
    choices: list[str]  # empty unless it is one of a few words
    meaning: str


def describe_settings(settings: msgspec.Struct) -> list[Setting]:
    kind, values = type(settings), settings_dict(settings)
    owners = (*steps.ROW_STEPS, steps.Batching) if isinstance(settings, Definition) else kind.__mro__[::-1]
    meanings = {
        found["name"]: (found["after"] or found["above"] or "").replace("None", "none").replace("False", "false")
        for owner in owners
        if owner.__module__.startswith("melmill.")
        for found in _FIELD.finditer(inspect.getsource(owner))
    }
    return [
        Setting(field.name, as_typed(values[field.name]), choices(field.type), meanings[field.name])
        for field in msgspec.structs.fields(kind)
    ]
