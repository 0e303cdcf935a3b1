"""Writing the index. Writers only ever add files, under names of their own."""

import secrets
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa

from melmill.errors import MelmillError, StoreError
from melmill.store.arrays import is_present, to_arrow
from melmill.store.decision_log import read_log
from melmill.store.folder import FORMAT, Draft, set_format, stored_format, writing
from melmill.store.head import Head
from melmill.store.index import STRETCH, Index, index_files, load_clock
from melmill.store.parts import CONTENTS, COPIES
from melmill.store.records import Record
from melmill.store.speakers import speaker_table
from melmill.store.tables import ASIDE_PREFIX, schema_of, set_aside_in, to_table

PART_PREFIX = "index/rows-"
PART_ROWS = 16_384  # on average


class Journal:
    """One writer's commits. They sort after all those of `index` or, unless it is `alone`, all that precede the first.

    As a context manager, it marks an error that comes after a commit as `partly_done`.
    """

    def __init__(self, index: Index, alone: bool = True) -> None:
        self._root, self._alone, self._clock = index.root, alone, index.clock
        self._before = set(index.found), stored_format(index.root) or FORMAT
        self._count = 0

    @cached_property
    def _name(self) -> str:
        return f"journal/{(self._clock if self._alone else load_clock(self._root)) + 1:012}-{secrets.token_hex(6)}"

    def commit(self, head: Head, records: Sequence[Record], **progress: Any) -> None:
        """Replace these clips' records, all at once and durably. Their shards must already be sealed.

        `progress` gives the head's `begun`, `done` and `checked`.
        """
        if self._alone:
            self._check_alone()
        if not self._count:
            set_format(self._root, FORMAT)
        self._count += 1
        head = msgspec.structs.replace(head, **{"absorbed": [], "begun": [], "done": [], "speakers": []} | progress)
        aside = {name for record in records for name in record.aside}
        tables = (to_table(records[at : at + STRETCH], head, aside) for at in range(0, len(records), STRETCH))
        write_tables(self._root, f"{self._name}-{self._count:08}.", schema_of(head, aside), tables, head)

    def retract(self) -> None:
        """Take back every commit. Since commits only add files, the store is then as it was."""
        with writing(self._root):
            for name in reversed(self._own_files()):
                (self._root / name).unlink()
        files, version = self._before
        if set(index_files(self._root)) == files:
            set_format(self._root, version)

    def _check_alone(self) -> None:
        """Locks keep writers out only where every machine sees them. One that got in may have deleted new shards."""
        if any(not name.startswith(self._name) for name in set(index_files(self._root)) - self._before[0]):
            raise StoreError(f"another build or pack has written to {self._root}; run this again once that has ended")

    def _own_files(self) -> list[str]:
        return [name for name in index_files(self._root) if name.startswith(self._name)] if self._count else []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, MelmillError) and self._own_files():
            error.partly_done = True


def write_snapshot(index: Index, first: np.ndarray | None = None, without: Collection[str] = ()) -> None:
    """Fold the journal into a snapshot, with the keys in `first` first, and leave out the features in `without`.

    A part that has not changed is not written again.
    """
    root, features = index.root, {n: info for n, info in index.head.features.items() if n not in without}
    pending = [name for name in index.head.pending if name not in without]
    speakers = speaker_table(index, read_log(root)[0])
    head = msgspec.structs.replace(
        index.head, features=features, pending=pending, absorbed=index.journal, speakers=speakers
    )
    set_format(root, FORMAT)
    names = [_write_part(index, rows, head) for rows in _in_parts(index, _in_order(index, first, head))]
    contents = pa.table([to_arrow([pair[copy] for pair in names], str) for copy in range(len(COPIES))], schema=CONTENTS)
    for copy in COPIES:
        write_tables(root, f"index/{index.clock + 1:012}-{copy}.", CONTENTS, [contents], head)


def _in_order(index: Index, first: np.ndarray | None, head: Head) -> np.ndarray:
    rows = index.rows_of(first) if first is not None else np.empty(0, np.int64)
    rest = np.ones(len(index), bool)
    rest[rows[rows >= 0]] = False
    rows = np.concatenate([rows[rows >= 0], np.flatnonzero(rest)])
    if head.features.keys() == index.head.features.keys():
        return rows
    telling = [name for name in index.schema.names if name == "cause" or _is_value_of(name, head)]
    return rows[index.numbers(telling, lambda table: np.any(list(map(is_present, table.columns)), axis=0))[rows]]


def _is_value_of(name: str, head: Head) -> bool:
    return name.startswith(("feature:", ASIDE_PREFIX)) and name.partition(":")[2] in head.features


def _in_parts(index: Index, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Ids decide where a part ends, so that adding or deleting a clip changes only its own."""
    ends = np.flatnonzero(index.keys[rows] % PART_ROWS == 0) + 1
    for start, stop in pairwise([0, *ends.tolist(), len(rows)]):
        for at in range(start, stop, 3 * PART_ROWS):
            yield rows[at : min(at + 3 * PART_ROWS, stop)]


def _write_part(index: Index, rows: np.ndarray, head: Head) -> list[str]:
    old = index.part_that_is(rows)
    whole = old and len(old.names) == len(COPIES) and set(old.names).isdisjoint(index.damaged)
    alike = old and old.head.columns == head.columns and old.columns == schema_of(head, set_aside_in(old.columns)).names
    if old and whole and alike:
        return sorted(old.names)
    table = index.gather(rows, schema_of(head, set_aside_in(index.schema.names)).names).combine_chunks()
    empty = [name for name in table.column_names if name.startswith(ASIDE_PREFIX) and not is_present(table[name]).any()]
    table = table.drop_columns(empty)
    return [write_tables(index.root, f"{PART_PREFIX}{copy}.", table.schema, [table]) for copy in COPIES]


def write_tables(
    root: Path, prefix: str, schema: pa.Schema, tables: Iterable[pa.Table], head: Head | None = None
) -> str:
    if head is not None:
        schema = schema.with_metadata({"melmill": msgspec.json.encode(head)})
    with writing(root):
        draft = Draft(root)
        try:
            with pa.ipc.new_file(draft, schema) as writer:
                for table in tables:
                    writer.write_table(table)
            return draft.seal(prefix)
        finally:
            draft.discard()
