"""The files that the index is read from: the parts of a snapshot, and commits."""

import os
from collections.abc import Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import pyarrow as pa

from melmill.errors import DamageError
from melmill.store.folder import is_intact
from melmill.store.format_1 import is_format_1, upgraded
from melmill.store.head import Head
from melmill.store.tables import schema_of, set_aside_in

COPIES = "ab"  # of a snapshot: the index is the one thing that a damaged store could not compute again
_CHECKERS = 4  # threads
CONTENTS = pa.schema(dict.fromkeys(COPIES, pa.large_string()))  # a snapshot names each of its parts' copies


@dataclass
class Part:
    """Some rows of the index. Its file is mapped only while they are in use, so going through all takes no memory."""

    names: Sequence[str]  # its copies, a whole one first
    head: Head  # under which it was written
    columns: list[str]
    rows: int
    held: pa.Table | None = None  # if it is not in its file as such

    def table(self, root: Path) -> pa.Table:
        try:
            return _mapped(root, self.names[0]) if self.held is None else self.held
        except (OSError, pa.ArrowException):
            raise DamageError(f"{root / self.names[0]}, part of the index, has gone; open the store again") from None


def read_headed(root: Path, name: str) -> tuple[Head, Part | list[list[str]]] | None:
    """A commit's head and rows, or a snapshot's head and the names of its parts. None if the file is damaged."""
    (root / name).stat()  # a file that has gone is another matter
    if (table := checked_table(root, name)) is None:
        return None
    try:
        text, held = (table.schema.metadata or {})[b"melmill"], None
        if is_format_1(table):
            head, table = _, held = upgraded(msgspec.json.decode(text, type=dict), table)
        else:
            head = msgspec.json.decode(text, type=Head)
    except (pa.ArrowException, msgspec.MsgspecError, KeyError, AttributeError, ValueError):
        return None
    if table.schema.equals(CONTENTS):
        names = [list(row.values()) for row in table.to_pylist()]
        return (head, names) if all(map(all, names)) else None
    return (head, Part([name], head, table.column_names, len(table), held)) if _fits(table, head) else None


def read_parts(
    root: Path, names: list[list[str]], head: Head, thorough: bool, intact: Container[str]
) -> list[tuple[Part | None, list[str]]]:
    """Checking them is most of the time that it takes to open a large store, and needs no GIL."""
    read = partial(_read_part, root, head=head, thorough=thorough, intact=intact)
    if len(names) < 2 * _CHECKERS:
        return list(map(read, names))
    with ThreadPoolExecutor(_CHECKERS) as pool:
        return list(pool.map(read, names))


def _read_part(
    root: Path, names: Sequence[str], head: Head, thorough: bool, intact: Container[str]
) -> tuple[Part | None, list[str]]:
    """A part of a snapshot, and those of its copies that are damaged. Unless `thorough`, one whole copy will do."""
    part, damaged = None, []
    for name in names:
        if part is None:
            if (table := checked_table(root, name, name in intact)) is not None and _fits(table, head):
                part = Part([name, *(other for other in names if other != name)], head, table.column_names, len(table))
            else:
                damaged.append(name)
        elif thorough and name not in intact and not is_intact(root, name):
            damaged.append(name)
    return part, damaged


def checked_table(root: Path, name: str, was_checked: bool = False) -> pa.Table | None:
    if not was_checked and not is_intact(root, name):
        return None
    try:
        table = _mapped(root, name)
        # Anyone can give a file a right checksum, and Arrow follows its offsets unchecked.
        table.validate(full=not was_checked)
        return table if all(table.column_names) else None
    except (pa.ArrowException, OSError, UnicodeDecodeError):
        return None


def _mapped(root: Path, name: str) -> pa.Table:
    with pa.memory_map(os.fsencode(root / name)) as file:
        return pa.ipc.open_file(file).read_all()


def _fits(table: pa.Table, head: Head) -> bool:
    return table.schema.equals(schema_of(head, set_aside_in(table.column_names))) and not table["key"].null_count
