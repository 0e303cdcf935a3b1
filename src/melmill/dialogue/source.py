"""Reading the user's JSON Lines file."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from melmill.corpus.text import printable
from melmill.dialogue.records import Exchange, Turn, checked_reply
from melmill.errors import ClipError, CorpusError

_ONE_PER_LINE = "write each record as one JSON object on one line"


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Each line that is not blank, with its zero-based number."""
    try:
        # Bytes that are not UTF-8 fail only their own line, in `parse`.
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            return [(number, line) for number, line in enumerate(file) if line.strip()]
    except OSError as error:
        raise CorpusError(f"cannot read {path}: {error.strerror}; give a JSON Lines file") from None


def read_input(path: Path) -> list[tuple[int, str]]:
    """As `read_lines`, but refuses a file of which no line could be a record."""
    if not (lines := read_lines(path)):
        raise CorpusError(f"{path} is empty; write one dialogue on each line")
    if _is_one_value(lines):
        raise CorpusError(f"{path} is one JSON value, and not JSON Lines; {_ONE_PER_LINE}")
    return lines


def _is_one_value(lines: list[tuple[int, str]]) -> bool:
    """Whether it is a list, or is indented, as `json.dump` writes them."""
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads("".join(line for _, line in lines)), list) or len(lines) > 1
    return False


def parse(line: str) -> dict[str, Any]:
    """A line's object, with keys in lower case."""
    try:
        line.encode()
        record = json.loads(line.lstrip("\ufeff"), object_pairs_hook=_fields)  # joined files keep each one's BOM
        json.dumps(record, ensure_ascii=False).encode()  # an escape may hold half a character
    except ClipError:
        raise
    except UnicodeError:
        raise ClipError("bad text", "the line is not valid Unicode; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        raise ClipError("bad JSON", f"{error.msg} (column {error.pos + 1}); {_ONE_PER_LINE}") from None
    except (ValueError, RecursionError):
        raise ClipError("bad JSON", "a number is too long or the nesting too deep") from None
    if not isinstance(record, dict):
        raise ClipError("bad JSON", f"the line is not an object; {_ONE_PER_LINE}")
    return record


def turns(record: dict[str, Any]) -> list[Turn]:
    """The turns of a record in either form, with their paths as written."""
    if conversation := _conversation(record):
        return [_turn(fields, "audio_path", f"turn {number}") for number, fields in enumerate(conversation, 1)]
    for key in ("merge_path", "audio_path"):
        if record.get(key) is not None:
            return [_turn(record, key, "the record")]
    raise ClipError("missing key", "give a `conversation` list of turns, or `audio_path` and `assistant`")


def exchange(idx: int, record: dict[str, Any], folder: Path) -> Exchange:
    """An offline record: one turn with audio, the user's text or both."""
    fields, *rest = _conversation(record) or [record]
    if rest:
        raise ClipError("several turns", f"an offline sample is one turn, not {len(rest) + 1}; give each its own line")
    # Audio-Interaction's offline data also writes a missing value as "None".
    fields = {key: value for key, value in fields.items() if value not in (None, "", "None")}
    audio, merged, user = (
        _text(fields, key, "the record") if key in fields else None for key in ("audio_path", "merge_path", "user")
    )
    written = audio or merged
    if not written and not user:
        raise ClipError("missing key", "give `audio_path`, `user` or both")
    reply = checked_reply(_text(fields, "assistant", "the record"))
    return Exchange(idx, locate(written, folder) if written else None, user, reply)


def locate(written: str, folder: Path) -> str:
    """The file that a record names: relative to the input's folder or, failing that, to the working directory."""
    name = os.path.expanduser(written)
    for path in (folder / name, Path(name).absolute()):
        if os.path.isfile(path):
            return utf8(os.path.join(os.path.realpath(path.parent), path.name))
    raise ClipError("missing file", f"there is no file {folder / name}; correct the path")


def utf8(path: str) -> str:
    """A path that can be written into JSON."""
    if printable(path) != path:
        raise ClipError("bad name", f"the path {printable(path)} is not UTF-8; rename it")
    return path


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        name = key.strip().lower()
        if name in fields and name in ("conversation", "audio_path", "merge_path", "assistant", "emotion", "user"):
            raise ClipError("repeated key", f"`{name}` is given twice; keep one")
        fields[name] = value
    return fields


def _conversation(record: dict[str, Any]) -> list[dict[str, Any]]:
    conversation = record.get("conversation") or []
    if not isinstance(conversation, list) or not all(isinstance(turn, dict) for turn in conversation):
        raise ClipError("bad value", "`conversation` must be a list of objects, one for each turn")
    return conversation


def _turn(fields: dict[str, Any], audio_key: str, where: str) -> Turn:
    emotion = str(fields.get("emotion") or "").strip() or "normal"
    return Turn(_text(fields, audio_key, where), checked_reply(_text(fields, "assistant", where)), emotion)


def _text(fields: dict[str, Any], key: str, where: str) -> str:
    if fields.get(key) is None:
        raise ClipError("missing key", f"{where} has no `{key}`; add it")
    if not isinstance(fields[key], str):
        raise ClipError("bad value", f"`{key}` of {where} must be text in quotes")
    return fields[key]
