"""Some clips of a store as it stood when it was opened, and what its index says of them."""

import copy
import operator
import reprlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa

from melmill.corpus.clip import Failure
from melmill.errors import MissingValueError, SettingError, unknown
from melmill.features.columns import ColumnInfo
from melmill.locations.names import is_remote, with_urls
from melmill.remote import Url
from melmill.store.annotations import Annotations, latest_edition
from melmill.store.arrays import is_present, take, take_cells, to_numpy
from melmill.store.columns import Columns
from melmill.store.decisions import Decisions
from melmill.store.index import Index, load_index
from melmill.store.records import key_of, real_path
from melmill.store.speakers import speaker_table
from melmill.store.split import CorpusSplit
from melmill.store.tables import VALUE_PREFIX
from melmill.store.values import ShardReader

Key = str | int | np.integer
Names = str | Iterable[str] | None


class PositionError(MissingValueError, IndexError):
    """A position or a mask does not fit the store."""


class Selection:
    """`index` and `columns` are the whole store's, and `index_rows` are these clips' rows in them."""

    path: Path | Url

    def __init__(self, root: Path, features: Names = None, checksums: bool = True) -> None:
        self._attach(root, checksums)
        self.features = self._chosen(self.index.head.features, features)
        self.split_is_chosen = False  # true once clips were asked for by their split, so that none is held out
        hidden = to_numpy(self._columns["hidden"])
        if features is None:
            self._choose(np.flatnonzero(self._is_stored() & ~hidden))
        else:
            # A clip that failed another feature is as good as any for these.
            unusable = hidden & is_present(self._columns["cause"]) & ~is_present(self._columns["failed_column"])
            self._choose(np.flatnonzero(np.all([~unusable, *self._present()], axis=0)))

    def _choose(self, rows: np.ndarray) -> None:
        """Those that a person has dropped are remembered, so that the others are split as they were."""
        dropped = self.decisions.having("drop")[rows]
        self.index_rows, self._dropped_rows = rows[~dropped], rows[dropped]

    def _load_store(self, files: Sequence[str] | None) -> tuple[Index, ShardReader]:
        return load_index(root := Path(self.path), files), ShardReader(root, self._checksums)

    def _attach(self, root: Path, checksums: bool, as_of: tuple[Sequence[str], str | None, int] | None = None) -> None:
        """`as_of` names the index's files and the edition of the annotations, and gives the size of the decisions."""
        files, edition, decided = as_of or (None, None, None)
        self.path, self._checksums = root, checksums
        index, self._shards = self._load_store(files)
        self._see(Decisions(index, decided), Annotations(index, edition if as_of else latest_edition(root)))

    def _see(self, decisions: Decisions, annotations: Annotations) -> None:
        self.decisions, self.index = decisions, decisions.as_read()
        self._columns = dict(zip(self.index.table.column_names, self.index.table.columns, strict=True))
        self.columns = Columns(self.index, annotations, decisions)
        self._corpus_split = CorpusSplit(self.columns, len(self.index))

    def __getstate__(self) -> tuple:
        # The index itself is mapped from its file again, so that all processes share one copy.
        rows = len(self) if np.array_equal(self.index_rows, np.arange(len(self))) else self.index_rows
        as_of = self.index.files, self.columns.annotations.edition, self.decisions.size
        return self.path, self._checksums, as_of, list(self.features), rows, self._dropped_rows, self.split_is_chosen

    def __setstate__(self, state: tuple) -> None:
        *place, features, rows, self._dropped_rows, self.split_is_chosen = state
        self._attach(*place)
        self.features = self._chosen(self.index.head.features, features)
        self.index_rows = np.arange(rows) if isinstance(rows, int) else rows

    def __copy__(self) -> Self:
        """Without what is cached, which belongs to these rows."""
        twin = object.__new__(type(self))
        vars(twin).update({name: part for name, part in vars(self).items() if not hasattr(type(self), name)})
        return twin

    def __contains__(self, id: object) -> bool:
        return isinstance(id, str) and bool(self._rows_of([id])[0] >= 0)

    def __len__(self) -> int:
        return len(self.index_rows)

    def __repr__(self) -> str:
        state = "" if self.complete else ", unfinished"
        return f"<melmill store {self.path}: {len(self)} clips with {', '.join(self.features) or 'nothing'}{state}>"

    @cached_property
    def ids(self) -> list[str]:
        return self.column("id").to_pylist()

    @cached_property
    def speakers(self) -> list[str | None]:
        """Each clip's speaker."""
        return self.column("speaker").to_pylist()

    @cached_property
    def speaker_table(self) -> list[str]:
        """The whole store's speakers, in the order of the `speaker_ids` in a batch. Builds only append to it."""
        return speaker_table(self.index, self.decisions.history)

    @cached_property
    def seconds(self) -> np.ndarray:
        """Each clip's length."""
        return to_numpy(self._columns["seconds"])[self.index_rows]

    @cached_property
    def splits(self) -> list[str | None]:
        """Each clip's split in the corpus: "train", "validation", "test", another name in lower case, or None."""
        return self._corpus_split.of(self.index_rows)

    @cached_property
    def for_training(self) -> np.ndarray:
        """For each clip, whether a loader takes it: every one if `split_is_chosen`, and else those not held out."""
        if self.split_is_chosen:
            return np.ones(len(self), bool)
        # It goes by the whole store, so that no filter makes training clips of those that it leaves.
        return self._corpus_split.for_training(self._is_stored())[self.index_rows]

    @cached_property
    def held_out(self) -> dict[str | None, int]:
        """How many clips of each split are not `for_training`."""
        return {} if self.split_is_chosen else self._corpus_split.counts(self.index_rows[~self.for_training])

    @cached_property
    def table(self) -> pa.Table:
        """A row for each clip, for pandas, Polars and DuckDB. docs/table.md lists the columns."""
        return self.columns.table(self.index_rows, list(self.columns.named))

    @cached_property
    def failures(self) -> list[Failure]:
        """Every input of the whole store that failed when it was last built."""
        return [failure for failure in self._left_out() if not failure.skipped]

    @cached_property
    def skipped(self) -> list[Failure]:
        """Audio that the corpus's own manifest leaves out."""
        return [failure for failure in self._left_out() if failure.skipped]

    @property
    def complete(self) -> bool:
        """False while a build is running, or after one was stopped."""
        return self.index.head.complete

    @property
    def source(self) -> Path | Url:
        """The corpus's folder or URL, where the last build found it."""
        return _as_given(self.located())

    def located(self, path: str | None = None) -> Path:
        """The corpus's folder, or a cell of `path`, in the form that `melmill.locations` takes."""
        return Path(real_path(self.index.head.source), real_path(path or ""))

    @property
    def dropped(self) -> Self:
        """The clips that would be among these, had a person not dropped them."""
        return self._at(self._dropped_rows)

    def with_dropped(self) -> Self:
        """These clips, and those that are `dropped`."""
        return self._at(np.union1d(self.index_rows, self._dropped_rows)) if len(self._dropped_rows) else self

    def decided_since(self) -> Self:
        """Every clip of the same build, with the decisions as they stand today."""
        whole = copy.copy(self)
        whole._see(Decisions(self.decisions.index), self.columns.annotations)
        whole._choose(np.flatnonzero(whole._is_stored() & ~to_numpy(whole._columns["hidden"])))
        return whole

    def column(self, name: str) -> pa.ChunkedArray:
        """These clips' cells of one column of the index, or of the table that `melmill list` shows."""
        if name in self._columns:
            return take_cells(self._columns[name], self.index_rows)
        if (found := self.columns.find(name)) is None:
            raise SettingError(unknown("column", name, self.columns.named))
        return take_cells(self.columns.array(found), self.index_rows)

    def former_ids(self) -> dict[int, list[str]]:
        """By position, the ids that each renamed clip has had, the first first."""
        cells = self.column("former_ids")
        renamed = np.flatnonzero(is_present(cells)).tolist()
        return dict(zip(renamed, map(msgspec.json.decode, cells.drop_null().to_pylist()), strict=True))

    def check_trainable(self) -> None:
        """Refuse a selection in which every clip is held out."""
        if len(self) and not self.for_training.any():
            held = ", ".join(f"{count:,} {split}" for split, count in self.held_out.items())
            raise SettingError(
                f"the features and filters leave only clips that the corpus keeps from training ({held}); see"
                f" `melmill info`, or ask for them with split={next(iter(self.held_out))!r} (--split in an export)"
            )

    def source_path(self, key: Key) -> Path | Url | None:
        """The recording that a clip came from."""
        path = self._cell(self._row(key), "path")
        return None if path is None else _as_given(self.located(path))

    def _at(self, rows: np.ndarray) -> Self:
        chosen = copy.copy(self)
        chosen.index_rows, chosen._dropped_rows = rows, rows[:0]
        return chosen

    def _is_stored(self) -> np.ndarray:
        """For each row, whether it has a value, be it one that is withheld because of a correction."""
        table = self.decisions.index.table
        present = (is_present(table[VALUE_PREFIX + column]) for column in self.index.head.features)
        return np.any([np.zeros(len(table), bool), *present], axis=0)

    @cached_property
    def _by_key(self) -> tuple[np.ndarray, np.ndarray]:
        """The clips' keys in order, and their rows."""
        rows = self.index_rows[np.argsort(self.index.keys[self.index_rows])]
        return self.index.keys[rows], rows

    def _rows_of(self, ids: Sequence[str]) -> np.ndarray:
        """-1 for an id that is not among these clips."""
        (keys, rows), wanted = self._by_key, np.fromiter(map(key_of, ids), np.int64, len(ids))
        if not len(keys):
            return np.full(len(ids), -1)
        places = np.searchsorted(keys, wanted) % len(keys)
        return np.where(keys[places] == wanted, rows[places], -1)

    def _row(self, key: Key) -> int:
        if not isinstance(key, str):
            try:
                return int(self.index_rows[operator.index(key)])
            except TypeError:
                raise SettingError(f"{reprlib.repr(key)} names no clip; give an id or a whole number") from None
            except (IndexError, OverflowError):
                raise PositionError(f"no clip at position {key}; the store has {len(self)}") from None
        if (row := int(self._rows_of([key])[0])) < 0:
            reason = next((f"; it failed: {failure.reason}" for failure in self.failures if failure.id == key), "")
            if key in self.dropped:
                reason = "; it was dropped in review, and is in .dropped"
            if not reason and key in self.features:
                reason = f"; a feature is read from a clip, as store[0][{key!r}]"
            raise MissingValueError(f"{self.path} has no clip {key!r}{reason or '; see .ids'}")
        return row

    def _left_out(self) -> list[Failure]:
        table = take(self.index.table.select(["id", "cause", "detail"]), np.flatnonzero(~self.decisions.having("drop")))
        return [Failure(**row) for row in table.drop_null().to_pylist()]

    def _cell(self, row: int, name: str) -> Any:
        return self._columns[name][row].as_py()

    def _info(self, column: str) -> ColumnInfo:
        if not isinstance(column, str):
            raise SettingError(f"{column!r} is not a column's name; give one of {', '.join(self.features)}")
        return self.features.get(column) or self._chosen(self.features, column)[column]

    def _present(self) -> list[np.ndarray]:
        return [is_present(self._columns[VALUE_PREFIX + column]) for column in self.features]

    def _chosen(self, known: dict[str, ColumnInfo], names: Names) -> dict[str, ColumnInfo]:
        for name in (names := list(known) if names is None else names_of(names)):
            if name not in known:
                raise MissingValueError(f"{self.path}: {unknown('feature', name, known)}")
        return {name: known[name] for name in names}


def names_of(names: str | Iterable[str]) -> list[str]:
    """Speakers are often numbers."""
    return [str(name) for name in names] if is_several(names) else [str(names)]


def is_several(keys: Any) -> bool:
    return not isinstance(keys, str | bytes) and isinstance(keys, Iterable) and getattr(keys, "ndim", 1) > 0


def bounds(part: slice) -> slice:
    try:
        part.indices(0)
    except (TypeError, ValueError):
        raise SettingError(f"{part} is not valid; give whole numbers, which count clips or rows, not seconds") from None
    return part


def _as_given(path: Path) -> Path | Url:
    return Url(with_urls(str(path))) if is_remote(str(path)) else path
