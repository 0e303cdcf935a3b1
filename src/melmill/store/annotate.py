"""`melmill.annotate`."""

import math
import os
import re
import reprlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import compress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from melmill.corpus.by_id import CellsById, cells_by_id
from melmill.corpus.cells import CellTypes
from melmill.corpus.normal_form import normalised
from melmill.errors import SettingError
from melmill.store.annotations import Changes, tidy_annotations
from melmill.store.arrays import is_present, take_cells
from melmill.store.cells import CellType, from_column, spelled, to_column, type_of, widest
from melmill.store.columns import Columns, columns_of
from melmill.store.folder import existing_store, writing
from melmill.store.index import Index, load_index
from melmill.store.locks import without_readers
from melmill.store.records import key_of
from melmill.store.selection import Selection

MOST_COLUMNS = 1000  # in one table; more is a table turned on its side
_ROUNDING = 1e-6  # of a number that has been through a spreadsheet
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_OWNERS = {
    "clip": "is the clip's own; change it in the corpus and build again, or correct it in `melmill review`",
    "corpus": "is the corpus's own column; change it there and build again",
    "feature": "is computed by a feature",
    "review": "is decided in `melmill review`, or with melmill.decide",
    "measurement": "is measured by the build",
}


class Annotated(msgspec.Struct):
    clips: int = 0  # that the table names and the store has
    changed: dict[str, int] = {}  # the cells that changed in each column
    types: dict[str, CellType] = {}  # of those columns
    unknown: list[str] = []  # ids that the store does not have
    kept: int = 0  # values that an empty cell left as they were


def annotate(store: Selection | str | os.PathLike[str], table: Any, *, clear: bool = False) -> Annotated:
    """Add columns to a store's clips by id, or change their cells. No build drops them.

    Parameters
    ----------
    store
        A store's folder, or a store that is open. Open it again to see the change.
    table
        A CSV, TSV, JSON lines or Parquet file, a DataFrame, an Arrow table, a dict of columns or a list of dicts,
        each with an `id` column; or `{id: {column: cell}}`. Only the cells that it gives change, and None clears one.
    clear
        Let an empty cell of a CSV or TSV file clear its value too.

    Examples
    --------
    >>> melmill.annotate("store", {"id": ["p225/001", "p225/002"], "rating": [4, 2]})
    """
    root, given = store_folder(store), cells_by_id(table)
    result = Annotated()

    def plan(index: Index, columns: Columns) -> Changes:
        rows = _rows(index, given)
        result.clips, result.changed, result.types, result.kept = len(np.unique(rows[rows >= 0])), {}, {}, 0
        result.unknown = list(dict.fromkeys(compress(given.ids, rows < 0)))
        _check(root, index, given, result)
        changed = {}
        for name, (places, cells) in given.columns.items():
            known = rows[places] >= 0
            change = _Change(index, columns, given, name, rows[places][known], list(compress(cells, known)))
            result.kept += change.drop_unchanged(clear)
            if change.is_wanted():
                changed[change.stored_name] = change.merged()
                result.changed[change.name] = len(change.cells)
                result.types[change.name] = changed[change.stored_name][0]
        return changed

    change_annotations(root, plan)
    return result


def store_folder(store: Selection | str | os.PathLike[str]) -> Path:
    return existing_store(store.path if isinstance(store, Selection) else store)


def change_annotations(root: Path, plan: Callable[[Index, Columns], Changes]) -> None:
    """`plan` is asked again if another writer was quicker. A build may run beside this."""
    done = False
    while not done:
        with load_index(root) as index:  # whose hold keeps a sweep from the files that are being written
            columns = columns_of(index)
            if not (changes := plan(index, columns)):
                return
            done = columns.annotations.rewrite(changes)
    with without_readers(root) as free, writing(root):
        if free:
            tidy_annotations(root)


def _rows(index: Index, given: CellsById) -> np.ndarray:
    """Each id's row of the index, or -1. An accent is the same however it is encoded."""
    rows = index.rows_of(np.fromiter(map(key_of, given.ids), np.int64, len(given.ids)))
    for form in ("NFC", "NFD"):
        if lost := [place for place in np.flatnonzero(rows < 0).tolist() if not given.ids[place].isascii()]:
            rows[lost] = index.rows_of(np.array([key_of(normalised(given.ids[place], form)) for place in lost]))
    if given.numbers:
        rows[given.numbers] = _rows_of_numbers(index, given)
    return rows


def _rows_of_numbers(index: Index, given: CellsById) -> list[int]:
    """An id that is a number, as pandas makes of 007, names the one clip whose id reads as that number."""
    ids, readings = index.table["id"].to_pylist(), defaultdict(list)
    for row, id in enumerate(ids):
        if _NUMBER.fullmatch(id):
            readings[Decimal(id)].append(row)
    found = []
    for number in (given.ids[place] for place in given.numbers):
        if len(rows := readings.get(Decimal(number), [-1])) > 1:
            raise SettingError(
                f"{given.source} has the number {number} for an id, which fits both {ids[rows[0]]!r} and"
                f" {ids[rows[1]]!r}; give ids as text, as with pandas' read_csv(..., dtype={{'id': str}})"
            )
        found.append(rows[0])
    return found


def _check(root: Path, index: Index, given: CellsById, result: Annotated) -> None:
    if not result.clips:
        ours = f"the store's look like {index.table['id'][0].as_py()!r}" if len(index) else "the store is empty"
        theirs = f"Its ids look like {given.ids[0]!r}" if given.ids else "It has no rows"
        raise SettingError(f"{given.source} names no clip of {root}. {theirs}, and {ours}; see `melmill list`")
    if not 0 < len(given.columns) <= MOST_COLUMNS:
        raise SettingError(
            f"{given.source} has {len(given.columns):,} columns beside its ids; give 1 to {MOST_COLUMNS}"
        )
    seen: dict[str, str] = {}
    for name in given.columns:
        if (other := seen.setdefault(name.lower(), name)) != name:
            raise SettingError(f"{given.source} has {other!r} and {name!r}, which SQL cannot tell apart; rename one")


class _Change:
    """The `cells` that a table gives one column, for these `rows` of the index."""

    def __init__(
        self, index: Index, columns: Columns, given: CellsById, name: str, rows: np.ndarray, cells: list[Any]
    ) -> None:
        self._index, self._columns, self._given = index, columns, given
        self.name, self.rows, self.cells = columns.find(name) or name, rows, cells
        self._column = columns.named.get(self.name)
        self._is_new = self._column is None or self._column.origin != "annotation"
        self.stored_name = self._column.given if self._column and not self._is_new else name
        self._now: list[Any] = [None] * len(rows)
        if self._column:
            self._now = from_column(take_cells(columns.array(self.name), rows), self._column.type)

    def drop_unchanged(self, clear: bool) -> int:
        """Returns how many values of an annotation stay because their cell is empty."""
        is_text, kept = self._given.delimiter is not None, 0
        if is_text and not clear:
            filled = list(map(bool, self.cells))
            kept = sum(now is not None for now, has in zip(self._now, filled, strict=True) if not has)
            self._keep(filled)
        self._check_repeats()
        self._keep([not self._is_same(now, cell) for now, cell in zip(self._now, self.cells, strict=True)])
        return 0 if self._is_new else kept

    def is_wanted(self) -> bool:
        """Raises if it would change what is not an annotation."""
        source, column = self._given.source, self._column
        if column is None and self.name.lower() in self._columns.reserved:
            raise SettingError(f"{source}: the name {self.name} belongs to a feature; call the column something else")
        if column and self._is_new and self.cells:
            now, cell = reprlib.repr(self._now[0]), reprlib.repr(self.cells[0])
            raise SettingError(
                f"{source} changes {self.name} of {self._id(0)} from {now} to {cell}, but {self.name}"
                f" {_OWNERS[column.origin]}. Leave the column out, or call it something else"
            )
        return bool(self.cells) or column is None

    def merged(self) -> tuple[CellType, pa.ChunkedArray]:
        """The column's type, and its cell for each row of the index."""
        staying, count = self._staying(), len(self._index)
        was = self._column.type if self._column and len(staying) else None
        cells = self._typed(self.cells, was)
        kind = type_of(cells) or was or "text"
        if was and (kind := widest([was, kind])) == "json" != was:
            alone = (type_of(self._typed([cell], was)) or was for cell in self.cells)
            odd = next((at for at, own in enumerate(alone) if widest([was, own]) == "json"), 0)
            raise SettingError(
                f"{self._given.source}: {self.name} holds {was} values, and {self._id(odd)} has"
                f" {reprlib.repr(cells[odd])}; correct that, or remove the column and annotate again"
            )
        if kind == "float":
            self._check_digits([*cells, *(staying.to_pylist() if was == "int" else ())])
        new, places = to_column(cells, kind), np.arange(count) if was else np.full(count, -1)
        old = self._columns.array(self.name).cast(new.type, safe=False).chunks if was else [pa.nulls(count, new.type)]
        places[self.rows] = count + np.arange(len(new))
        return kind, take_cells(pa.chunked_array([*old, new]), places)

    def _staying(self) -> pa.ChunkedArray:
        """The annotation's values that are not being replaced, with those of clips that have left."""
        if self._is_new:
            return pa.chunked_array([], pa.null())
        staying = np.array(is_present(column := self._columns.array(self.name)))
        staying[self.rows] = False
        here, absent = take_cells(column, np.flatnonzero(staying)), self._columns.annotations.absent(self.stored_name)
        return pa.chunked_array([*here.chunks, *absent.chunks], column.type)

    def _check_digits(self, cells: list[Any]) -> None:
        if rounded := next((cell for cell in cells if type(cell) is int and float(cell) != cell), None):
            raise SettingError(
                f"{self._given.source}: {self.name} would hold floats, which cannot keep the digits of {rounded};"
                " give it only integers, or give those as text"
            )

    def _typed(self, cells: Sequence[Any], was: CellType | None) -> Sequence[Any]:
        if self._given.delimiter is None:
            return cells
        if was == "json":
            return list(map(_from_json, cells))
        if was != "text":
            # A cell of the column's own type goes with them, so that NA alone is still known for a missing value.
            example, comma = {"bool": ["true"], None: []}.get(was, ["0"]), self._given.delimiter == ";"
            cells = CellTypes().typed("" if was else self.name, [*cells, *example], decimal_comma=comma)[: len(cells)]
        return [None if cell == "" else cell for cell in cells]

    def _is_same(self, now: Any, cell: Any) -> bool:
        if self._given.delimiter is not None:
            if cell == (text := spelled(now)) or cell.split() == text.split():
                return True
            if isinstance(now, str) or now is None:
                return False
            cell = _from_json(cell.lower().replace(",", ".") if isinstance(now, int | float) else cell)
        elif self._column and self._column.type == "json" and cell == msgspec.json.encode(now).decode():
            return True  # as `store.table` has it
        elif self._is_new and type(cell) is int and now == str(cell):
            return True  # a speaker, as pandas reads one
        if self._is_new and isinstance(now, float) and type(cell) in (int, float):
            return math.isclose(now, cell, rel_tol=_ROUNDING, abs_tol=_ROUNDING / 1000)
        return now == cell and isinstance(now, bool) == isinstance(cell, bool)

    def _check_repeats(self) -> None:
        if len(np.unique(self.rows)) == len(self.rows):
            return
        first: dict[int, Any] = {}
        for at, (row, cell) in enumerate(zip(self.rows.tolist(), self.cells, strict=True)):
            if first.setdefault(row, cell) != cell:
                both = f"{reprlib.repr(first[row])} and {reprlib.repr(cell)}"
                raise SettingError(f"{self._given.source} gives {self._id(at)} both {both} for {self.name}; keep one")

    def _keep(self, mask: list[bool]) -> None:
        self.rows = self.rows[np.array(mask, bool)]
        self.cells, self._now = list(compress(self.cells, mask)), list(compress(self._now, mask))

    def _id(self, at: int) -> str:
        return self._index.table["id"][self.rows[at]].as_py()


def _from_json(text: str) -> Any:
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text)
    return text or None
