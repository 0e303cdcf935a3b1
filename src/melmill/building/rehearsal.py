"""Computing a few clips to see what comes out, and storing nothing."""

import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from melmill.audio.versions import is_current
from melmill.building import sources
from melmill.building.clipwork import ClipWork, Context
from melmill.building.compare import Comparison, is_same_stretch, new_record
from melmill.building.corrections import without_dropped
from melmill.building.definitions import Definitions
from melmill.building.listing import Listing
from melmill.building.recordings import File, hash_files, look_at
from melmill.building.task import ClipTask, Task, discard
from melmill.building.unit import compute, cut
from melmill.corpus.clip import Clip, Corpus
from melmill.errors import ClipError, DamageError
from melmill.features.columns import Column
from melmill.features.contract import Layout
from melmill.locations import runs
from melmill.store.fitted import fitted_state, state_file
from melmill.store.index import Index
from melmill.store.records import Record, Value
from melmill.store.values import ShardReader, decoded

Columns = Mapping[str, Column]
SPOT_CHECKS = 3  # clips
_DRAWN = 100  # from which they are chosen
_OFFERED = 200  # clips from which a feature takes as many as it needs to learn its layout
_MOST_SKIPPED = 36_000.0  # seconds of recordings that are decoded only to reach those clips
_QUICK = 60.0  # seconds; a clip that ends later in its recording is checked only if there is no other
_ROUNDING = {None: 1e-5, "float16": 1e-3, "int16": 1e-3}  # of a value's largest cell: another CPU's, or its type's
_SCATTER = 10  # times the difference between two runs now, for a function that does not repeat itself exactly


def rehearse(clips: Iterable[Clip], columns: Columns, until: str | None = None) -> Iterator[ClipWork]:
    """Each clip whose file is there, with `columns` computed from nothing; or all before `until`, and its samples."""
    clips = list(clips)
    tasks = (_from_nothing(clip, file, columns) for clip in clips if not (file := look_at(clip.path)).problem)
    with runs.gathered(clip.path for clip in clips):
        yield from _run(tasks, columns, until)


def state_of(name: str, columns: Columns, corpus: Corpus, root: Path) -> bytes:
    """What the store keeps for a feature that fits. Clips that cannot be had are passed over: the build lists them."""
    feature = columns[name].feature
    clips = feature.sample(without_dropped(corpus))
    items = (work for work in rehearse(clips, _with_needs(name, columns), name) if name in work.todo)
    return fitted_state(root, columns[name].info.identity, lambda: feature.fit(items))


class Rehearsal:
    """Tries a column on a few clips. What it reads comes from the store where that holds, and is otherwise computed.

    `damaged` are the ids of clips whose stored values cannot be used. Without `write`, no state is fitted.
    """

    def __init__(self, listing: Listing, index: Index, damaged: Collection[str], write: bool) -> None:
        self._listing, self._index, self._damaged, self._write = listing, index, damaged, write
        self._reader = ShardReader(index.root)

    def has_values(self, name: str) -> bool:
        return bool(self._index.having([name]).any())

    def learn_layout(self, name: str, columns: Columns) -> Layout:
        count, columns = len(self._listing.keys), _with_needs(name, columns)
        drawn = np.random.default_rng(0).choice(count, min(count, _OFFERED), replace=False)  # the same in every shard
        pairs = sorted(self._pairs(drawn), key=lambda pair: pair[0].start or 0)
        skipped = np.cumsum([clip.start or 0 for clip, _ in pairs])
        pairs = pairs[: np.searchsorted(skipped, _MOST_SKIPPED) + 1]
        with runs.gathered(clip.path for clip, _ in pairs):
            columns[name].feature.learn(work for clip, old in pairs for work in self._item(name, columns, clip, old))
        return columns[name].feature.layout

    def has_drifted(self, name: str, columns: Columns) -> bool:
        """Whether a few stored values of a column come out otherwise today."""
        rows, columns = self._index.rows_of(self._listing.keys), _with_needs(name, columns)
        stored = np.flatnonzero(np.append(self._index.having([name]), False)[rows])
        # Other clips each time, so that a change in few of them is found in the end.
        pairs = [(clip, old) for clip, old in self._pairs(np.random.default_rng().permutation(stored)[:_DRAWN]) if old]
        checked = 0
        for clip, old in sorted(pairs, key=lambda pair: (_cost(pair[1]), runs.turn(pair[0].path))):
            if not is_current(old.decoder or "") or (verdict := self._differs(name, columns, clip, old)) is None:
                continue
            if verdict or (checked := checked + 1) == SPOT_CHECKS or _cost(old) > _QUICK:
                return verdict
        return False

    def _pairs(self, positions: np.ndarray) -> list[tuple[Clip, Record | None]]:
        rows = self._index.rows_of(self._listing.keys[positions])
        olds = {old.id: old for old in self._index.records(rows[rows >= 0]) if old.id not in self._damaged}
        return [(clip, olds.get(clip.id)) for clip in self._listing.clips(positions)]

    def _compared(self, columns: Columns, clip: Clip, file: File, old: Record) -> tuple[Record, ClipTask | None] | None:
        """The values of `columns` that hold, and the work on the rest. None if `old` is of other audio."""
        if sources.same_stamp(file.stamp, old.stamp):
            file.content = old.content
        elif not file.content and file.size == old.size:
            hash_files([(clip.path, file)], 1)
        if file.problem or file.content != old.content or not is_same_stretch(clip, old):
            return None
        infos, stored = {name: column.info for name, column in columns.items()}, self._index.head.features
        discard(old, {name for name in stored if name not in infos or infos[name].identity != stored[name].identity})
        record, definitions = new_record(clip, clip.path, file), Definitions(infos, dict(columns), {}, {}, set(), {})
        return record, Comparison(clip, record, old, definitions, sources.SideFiles()).task

    def _item(self, name: str, columns: Columns, clip: Clip, old: Record | None) -> Iterator[ClipWork]:
        """The clip as the feature would get it, if it can be had."""
        if (file := look_at(clip.path)).problem:
            return
        if old is not None:
            discard(old, {name})
        compared = old and self._compared(columns, clip, file, old)
        task = compared[1] if compared else _from_nothing(clip, file, columns)
        if task and all(self._use_state(other, columns) for other in task.redo or task.todo):
            yield from (work for work in _run([task], columns, name, self._reader) if name in work.todo)

    def _use_state(self, name: str, columns: Columns) -> bool:
        column, root = columns[name], self._index.root
        if column.feature.fits:
            if not self._write and not state_file(root, column.info.identity).exists():
                return False
            column.feature.use(state_of(name, columns, self._listing.corpus, root))
        return True

    def _differs(self, name: str, columns: Columns, clip: Clip, old: Record) -> bool | None:
        """None if this clip cannot tell: it, or something else that the column reads, is no longer the same."""
        compared = self._compared(columns, clip, look_at(clip.path), old)
        if not compared or name not in (values := compared[0].values):
            return None
        feature, info, value = columns[name].feature, columns[name].info, values[name]

        def computed(work: ClipWork) -> Any:
            try:
                work.todo[name] = Value()
                work.keep(name, feature.compute(work))
            except ClipError:
                return None
            return work.value(name)

        try:
            was = decoded(self._reader.read(name, value, info.layout), info.layout) if value.shard else value.cell
            for work in self._item(name, columns, clip, old):
                # A rounded input has been made afresh, and a GPU need not give the same again.
                if not all(work.gives(other, values[other]) for other in info.needs if values[other].encoding):
                    return False
                change = _distance(was, fresh := computed(work))
                rounding = _ROUNDING[value.encoding] * _size(was)
                return change > rounding and change > _SCATTER * _distance(fresh, computed(work))
        except DamageError:
            pass
        return None


def _from_nothing(clip: Clip, file: File, columns: Columns) -> ClipTask:
    return ClipTask(clip, new_record(clip, clip.path, file), {name: Value() for name in columns})


def _run(
    tasks: Iterable[ClipTask], columns: Columns, until: str | None, reader: ShardReader | None = None
) -> Iterator[ClipWork]:
    with tempfile.TemporaryDirectory() as scratch:
        context = Context(Path(scratch), columns)
        context.reader = reader or context.reader
        names = [name for name in columns if name != until]
        for task in tasks:
            for name in (name for name in task.redo or task.todo if name != until):
                columns[name].feature.load()
            for work in cut(Task(task.clip.path, [task]), context):
                compute([work], context, names)
                yield work


def _with_needs(name: str, columns: Columns) -> dict[str, Column]:
    """A column, after all those that its values are made from."""
    found: dict[str, Column] = {}
    for other in columns[name].info.needs:
        found |= _with_needs(other, columns)
    return found | {name: columns[name]}


def _cost(record: Record) -> float:
    return max(_QUICK, (record.start or 0) + record.seconds)


def _size(value: Any) -> float:
    """The largest float in a value."""
    if isinstance(value, list | dict):
        return max(map(_size, value.values() if isinstance(value, dict) else value), default=0.0)
    return float(np.abs(value).max(initial=0)) if np.asarray(value).dtype.kind == "f" else 0.0


def _distance(one: Any, other: Any) -> float:
    """The largest difference between the numbers of two values; infinite if they differ in any other way."""
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        one, other = list(one.values()), [other[key] for key in one]
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return max(map(_distance, one, other), default=0.0)
    if not all(isinstance(each, np.ndarray | float | int) for each in (one, other)):
        return 0.0 if type(one) is type(other) and one == other else np.inf
    if np.shape(one) != np.shape(other):
        return np.inf
    return float(np.abs(np.asarray(one, float) - other).max(initial=0))
