"""A feature as users ask for it: `NAME[:key=value,...]`."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from melmill.errors import SettingError
from melmill.features.contract import CLIP_CELLS, Feature
from melmill.features.settings import as_typed


class Request(msgspec.Struct, frozen=True):
    """A feature's name and the settings given for it. With `feature`, a ready instance instead of a built-in one."""

    name: str
    settings: dict[str, Any] = {}
    feature: Feature | None = None
    brought_by: str | None = None  # the column that was asked for, if this is one of several that it stands for

    @property
    def column(self) -> str:
        """The name that the values are stored under."""
        column = self.settings.get("as", self.name)
        is_name = "as" not in self.settings or (isinstance(column, str) and re.fullmatch(r"\w[\w.-]{0,63}", column))
        if not is_name or column in CLIP_CELLS:
            raise SettingError(
                f"{self.name}: {column!r} cannot name a column; give as= up to 64 letters, digits, '.', '-' or '_',"
                f" other than {', '.join(CLIP_CELLS)}"
            )
        return column


def parse_request(spec: str) -> Request:
    """Read `NAME[:key=value,...]`. A value may hold commas and colons; so may the model in `hf:MODEL`."""
    spec = spec.strip()
    if spec.startswith("hf:"):
        name, *rest = re.split(r"[:,]\s*(?=[\w-]+\s*=)", spec, maxsplit=1)
    else:
        name, *rest = spec.split(":", 1)
    if not name.startswith("hf:") and re.search("[,=]", name):
        raise SettingError(f"cannot read the feature {spec!r}; write NAME or NAME:key=value,... and one -f for each")
    settings: dict[str, Any] = {}
    for pair in re.split(r",(?=\s*[\w-]+\s*=)", rest[0]) if any(rest) else ():
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not (key and equals and value):
            raise SettingError(f"{name}: cannot read the setting {pair!r}; write it as key=value")
        if key in settings:
            raise SettingError(f"{name}: {key} is given twice; keep one")
        settings[key] = value
    return Request(name.strip(), settings)


def spell(name: str, settings: Mapping[str, Any]) -> str:
    """`NAME[:key=value,...]`, which reads back as exactly these values."""
    return name + ":" * bool(settings) + ",".join(f"{key}={as_typed(value)}" for key, value in settings.items())
