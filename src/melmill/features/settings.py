"""Settings are frozen msgspec Structs. This fills them from what users type.

The comment beside a setting is what `melmill features` and the reference say of it (descriptions.py).
"""

import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec
import numpy as np

from melmill.errors import SettingError, unknown
from melmill.files import user_path

S = TypeVar("S", bound=msgspec.Struct)

# Marks a setting that some stores are older than, as in `cost: Annotated[float, ADDED] = 0.9`. Its default must give
# the values that there were without it, and is not recorded, so that those stores keep them.
ADDED = msgspec.Meta(extra={"added": True})

_WORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None, "null": None}


def with_settings(base: S, changes: Mapping[str, Any], owner: str) -> S:
    """`base` with `changes`, which may be text. `owner` names the feature in errors.

    Ranges are declared with `msgspec.Meta`; `__post_init__` may raise `SettingError` about combinations.
    """
    if not changes:
        return base
    types = _types(type(base))
    values = msgspec.structs.asdict(base)
    for name, value in changes.items():
        if name not in types:
            raise SettingError(f"{owner}: {unknown('setting', name, types)}")
        try:
            values[name] = _convert(value, types[name])
        except msgspec.ValidationError as error:
            known = choices(types[name])
            problem = f"choose from {', '.join(known)}" if known else str(error).replace("Expected", "expected")
            raise SettingError(f"{owner}: {name}={value!r} is not valid; {problem}") from None
    try:
        return type(base)(**values)
    except SettingError as error:
        raise SettingError(f"{owner}: {error}") from None


def settings_dict(settings: msgspec.Struct) -> dict[str, Any]:
    """Every setting as a JSON value."""
    return msgspec.to_builtins(settings, enc_hook=str)


def recorded(settings: msgspec.Struct) -> dict[str, Any]:
    """The settings as a store keeps and hashes them: all but the `ADDED` ones that are at their default."""
    unset = _added_defaults(type(settings)).items()
    return {name: value for name, value in settings_dict(settings).items() if (name, value) not in unset}


def differences(settings: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the usual settings that have another value."""
    return {name: value for name, value in settings.items() if value != usual.get(name, value)}


def as_typed(value: Any) -> str:
    """A setting's value as it is written after `-f`."""
    return value if isinstance(value, str) else str(value).lower().removesuffix(".0")


@cache
def _added_defaults(settings: type[msgspec.Struct]) -> dict[str, Any]:
    return {field.name: field.default for field in msgspec.structs.fields(settings) if ADDED in get_args(field.type)}


@cache
def _types(settings: type[msgspec.Struct]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(settings)}


def _convert(value: Any, kind: Any) -> Any:
    if isinstance(value, np.generic | Path):
        value = value.item() if isinstance(value, np.generic) else str(value)
    if isinstance(value, str) and value.lower() in _WORDS:
        try:
            return msgspec.convert(_WORDS[value.lower()], kind, dec_hook=_path)
        except msgspec.ValidationError:
            pass  # the word itself may be a choice, as in log=none
    value = msgspec.convert(value, kind, strict=False, dec_hook=_path)
    if isinstance(value, float) and not math.isfinite(value):
        raise msgspec.ValidationError("Expected a finite number")
    return value


def _path(kind: type, value: Any) -> Path:
    if not isinstance(value, str) or "\0" in value:
        raise msgspec.ValidationError("Expected a path")
    return user_path(value).absolute()


def choices(kind: Any) -> list[str]:
    """The words that a setting of this type may be, if it is one of a few."""
    return _choices(msgspec.inspect.type_info(kind))


def _choices(info: msgspec.inspect.Type) -> list[str]:
    if isinstance(info, msgspec.inspect.Metadata):
        return _choices(info.type)
    if isinstance(info, msgspec.inspect.UnionType):
        words = [choice for member in info.types for choice in _choices(member)]
        return [*words, "none"] if words and info.includes_none else words
    return [str(value) for value in info.values] if isinstance(info, msgspec.inspect.LiteralType) else []
