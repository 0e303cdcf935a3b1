"""The index is a snapshot plus a journal of later commits. It is read a stretch at a time, or mapped whole."""

import os
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from melmill.errors import DamageError
from melmill.store.arrays import is_present, take, to_numpy
from melmill.store.cells import CellType, joined
from melmill.store.folder import SEALED
from melmill.store.head import Head, merged
from melmill.store.locks import Handle, hold_for_reading
from melmill.store.parts import Part, read_headed, read_parts
from melmill.store.records import Record
from melmill.store.tables import (
    VALUE_PREFIX,
    ValueColumn,
    conformed,
    field_of,
    from_table,
    schema_of,
    set_aside_in,
    value_columns,
)
from melmill.store.values import ShardReader

STRETCH = 16_384  # rows that are in memory at once, where all are gone through


@dataclass
class Index:
    """A store at one moment. Until it is closed or forgotten, no file of the store is deleted.

    Its rows are the current ones of its parts, counted from 0 in the corpus's order.
    """

    root: Path
    head: Head
    parts: list[Part]
    files: list[str]  # the snapshot and the commits that it was read from
    clock: int = 0  # greater after every commit
    found: list[str] = field(default_factory=list)  # every snapshot and commit on disk, in use or not
    damaged: list[str] = field(default_factory=list)
    copies: int = 0  # of the snapshot, whole or not
    whole: bool = True  # false if there is none, or rows have been lost with a file
    lock: Handle | None = None
    reader: ShardReader | None = None  # of its values, if they are not below `root`

    def __post_init__(self) -> None:
        self._starts = np.cumsum([0, *(part.rows for part in self.parts)])
        self.schema = schema_of(self.head, set_aside_in(name for part in self.parts for name in part.columns))
        # A value counts only if its column has had the same definition ever since.
        self._outdated: list[set[str]] = []
        outdated: set[str] = set()
        for part in reversed(self.parts):
            own, now = part.head.features, self.head.features
            outdated = outdated | {n for n in own if n not in now or own[n].identity != now[n].identity}
            self._outdated.insert(0, outdated)
        self._places = self._replay() if self.commits else None

    def __len__(self) -> int:
        return int(self._starts[-1]) if self._places is None else len(self._places)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.lock:
            self.lock.close()

    @property
    def journal(self) -> list[str]:
        """Every commit on disk, absorbed or not."""
        return [name for name in self.found if name.startswith("journal/")]

    @property
    def commits(self) -> list[str]:
        """The journal's files that the snapshot does not include."""
        return [name for name in self.files if name.startswith("journal/")]

    @property
    def intact(self) -> set[str]:
        """The files of its parts in which a `tolerant` load has found no damage."""
        return {name for part in self.parts for name in part.names} - set(self.damaged)

    @cached_property
    def table(self) -> pa.Table:
        """All of it. For a finished store this is its files, mapped, so that all processes share one copy."""
        return pa.concat_tables([_empty(self.schema), *self.scan()])

    @cached_property
    def values(self) -> dict[str, ValueColumn]:
        return {column: ValueColumn(self.table[VALUE_PREFIX + column]) for column in self.head.features}

    @cached_property
    def keys(self) -> np.ndarray:
        return self.numbers(["key"], lambda table: to_numpy(table["key"]))

    def gather(self, rows: np.ndarray, columns: Sequence[str] | None = None) -> pa.Table:
        """These rows, in this order."""
        schema, places = self._schema(columns), self._place(rows)
        order = np.argsort(places, kind="stable")
        edges = np.searchsorted(places := places[order], self._starts)
        pieces = [
            self._read(number, schema, places[edges[number] : edges[number + 1]] - self._starts[number])
            for number in np.flatnonzero(np.diff(edges)).tolist()
        ]
        table = pa.concat_tables([_empty(schema), *pieces])
        return take(table, np.argsort(order))

    def records(self, rows: np.ndarray) -> list[Record]:
        return from_table(self.gather(rows), self.head) if len(rows) else []

    def scan(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Every row, a stretch at a time."""
        if self._places is None:
            schema = self._schema(columns)
            return (self._read(number, schema) for number in range(len(self.parts)))
        return (self.gather(rows, columns) for rows in stretches(np.arange(len(self))))

    def numbers(self, columns: Sequence[str], of: Callable[[pa.Table], np.ndarray]) -> np.ndarray:
        """A number for each row, from a function of any stretch of these columns."""
        return np.concatenate([of(_empty(self._schema(columns))), *(np.array(of(t)) for t in self.scan(columns))])

    def having(self, features: Sequence[str]) -> np.ndarray:
        """For each row, whether a reader can get its value of any of these features."""
        names = [VALUE_PREFIX + name for name in features]

        def served(table: pa.Table) -> np.ndarray:
            shown = is_present(table["failed_column"]) | ~to_numpy(table["hidden"])
            return shown & np.any([np.zeros_like(shown), *(is_present(table[name]) for name in names)], axis=0)

        return self.numbers(["hidden", "failed_column", *names], served)

    def rows_of(self, keys: np.ndarray) -> np.ndarray:
        """The row that has each key, or -1."""
        if not len(self):
            return np.full(len(keys), -1)
        if np.array_equal(keys, self.keys):  # as on most reruns
            return np.arange(len(self))
        order = np.argsort(self.keys)
        rows = order[np.searchsorted(self.keys, keys, sorter=order) % len(order)]
        return np.where(self.keys[rows] == keys, rows, -1)

    @cached_property
    def shard_names(self) -> set[str]:
        names: set[str] = set()
        for table in self.scan(value_columns(self.schema.names) or ["key"]):
            for name in value_columns(table.column_names):
                names.update(field_of(table[name].drop_null(), "shard").unique().to_pylist())
        return names - {""}

    def part_that_is(self, rows: np.ndarray) -> Part | None:
        """The part of the snapshot that holds just these rows, in this order."""
        places = self._place(rows)
        number = int(np.searchsorted(self._starts, places[0], side="right")) - 1
        same = np.array_equal(places, np.arange(*self._starts[number : number + 2]))
        return self.parts[number] if same and not self._outdated[number] else None

    def _place(self, rows: np.ndarray) -> np.ndarray:
        """Where rows lie among those of all the parts."""
        return np.asarray(rows, np.int64) if self._places is None else self._places[rows]

    def _schema(self, columns: Sequence[str] | None) -> pa.Schema:
        return self.schema if columns is None else pa.schema(map(self.schema.field, columns))

    def _read(self, number: int, schema: pa.Schema, rows: np.ndarray | None = None) -> pa.Table:
        part = self.parts[number]
        table = part.table(self.root).select([name for name in schema.names if name in part.columns] or ["key"])
        table = table if rows is None else take(table, rows)
        return conformed(table, part.head, self.head, schema, self._outdated[number])

    def _replay(self) -> np.ndarray:
        """Each id keeps the place of its first record and the content of its last, unless that deletes it."""
        keys, kept = [np.empty(0, np.int64)], [np.empty(0, bool)]
        for number, part in enumerate(self.parts):
            table = part.table(self.root)
            values = [n for n in value_columns(part.columns) if n.partition(":")[2] not in self._outdated[number]]
            keys.append(np.array(to_numpy(table["key"])))
            kept.append(np.any([is_present(table[name]) for name in ["cause", *values]], axis=0))
        order = np.argsort(every := np.concatenate(keys), kind="stable")
        changes = np.flatnonzero(np.diff(every[order])) + 1
        first, last = order[np.r_[0, changes][: len(order)]], order[np.r_[changes - 1, -1][: len(order)]]
        last = last[np.argsort(first)]
        return last[np.concatenate(kept)[last]]


def stretches(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + STRETCH] for start in range(0, len(rows), STRETCH))


def load_index(
    root: Path,
    files: Sequence[str] | None = None,
    *,
    tolerant: bool = False,
    hold: bool = True,
    intact: Container[str] = (),
) -> Index:
    """The present index, or the one that `files` made.

    `tolerant` checks both copies of the snapshot, and lists damage instead of raising it. Only a caller that has shut
    out readers does not `hold` the store. `intact` is that of an index that the caller has just loaded.
    """
    lock = hold_for_reading(root) if hold else None
    try:
        index = _load(root, index_files(root) if files is None else files, tolerant, intact)
    except FileNotFoundError:  # where there are no locks, a newer snapshot can replace files as they are read
        if files:
            raise DamageError(f"{root} has been rebuilt since it was opened; open it again") from None
        index = _load(root, index_files(root), tolerant, intact)
    index.lock = lock
    return index


def load_head(root: Path) -> Head:
    """The head alone, which is quick however large the store is."""
    _held = hold_for_reading(root)
    try:
        return _merged([*_read_heads(root, index_files(root), thorough=False)[0].values()])
    except FileNotFoundError:
        return load_head(root)


def load_clock(root: Path) -> int:
    """A `clock` after which a commit sorts behind all that there are, told from their names."""
    names = index_files(root)
    latest = max((clock_of(name) for name in names if name.startswith("index/")), default=0)
    return max([latest + sum(name.startswith("journal/") for name in names), *map(clock_of, names)])


def index_files(root: Path) -> list[str]:
    """Snapshots and commits."""
    # The journal first: a snapshot is written before the commits that it absorbs are deleted.
    folders = [folder for folder in ("journal", "index") if (root / folder).is_dir()]
    names = (f"{folder}/{name}" for folder in folders for name in os.listdir(root / folder))
    return sorted(name for name in names if clock_of(name) and SEALED.fullmatch(name.partition("/")[2]))


def clock_of(name: str) -> int:
    digits = name.partition("/")[2][:12]
    return int(digits) if digits.isdecimal() else 0


_Headed = tuple[Head, Part | list[list[str]]]


def _read_heads(root: Path, names: Sequence[str], thorough: bool) -> tuple[dict[str, _Headed], list[str], list[str]]:
    """A whole copy of the latest snapshot and the commits since; that snapshot's copies; and the damaged files."""
    latest = max((clock_of(name) for name in names if name.startswith("index/")), default=0)
    copies = [name for name in names if name.startswith("index/") and clock_of(name) == latest]
    found: dict[str, _Headed] = {}
    damaged = []
    for name in copies:
        if thorough or not found:
            if headed := read_headed(root, name):
                found = found or {name: headed}
            else:
                damaged.append(name)
    absorbed = {name for head, _ in found.values() for name in head.absorbed}
    last = None
    for name in (name for name in names if name.startswith("journal/") and name not in absorbed):
        if not (headed := read_headed(root, name)) or not isinstance(headed[1], Part):
            damaged.append(name)
            continue
        if headed[0] == last:  # thousands of commits have the same
            headed[1].head = last
        found[name], last = (headed[1].head, headed[1]), headed[1].head
    return found, copies, damaged


def _merged(files: list[_Headed]) -> Head:
    head = merged(head for head, _ in files)
    if not all(isinstance(rows, Part) and rows.held is not None for _, rows in files):
        return head
    columns: dict[str, CellType] = {}  # format 1 did not declare them, so each of its files knows only of its own
    for own, _ in files:
        columns = joined(columns, own.columns)
    return replace(head, columns=columns)


def _load(root: Path, names: Sequence[str], tolerant: bool, intact: Container[str]) -> Index:
    found, copies, damaged = _read_heads(root, names, tolerant)
    lost = [name for name in damaged if name not in copies or found.keys().isdisjoint(copies)]
    parts = []
    for head, rows in found.values():
        read = [(rows, [])] if isinstance(rows, Part) else read_parts(root, rows, head, tolerant, intact)
        for part, hurt in read:
            parts += [part] if part else []
            damaged += hurt
            lost += [] if part else hurt
    if lost and not tolerant:
        raise DamageError(f"{root / lost[0]}, part of the index, is damaged; run the build again to repair it")
    commits = [name for name in [*found, *lost] if name.startswith("journal/")]
    clock = max([max(map(clock_of, copies), default=0) + len(commits), *map(clock_of, names)])
    whole = not lost and (bool(copies) or any(clock_of(name) == 1 for name in commits))
    head = _merged([*found.values()])
    return Index(root, head, parts, list(found), clock, list(names), sorted(damaged), len(copies), whole)


def _empty(schema: pa.Schema) -> pa.Table:
    return pa.Table.from_batches([], schema)
