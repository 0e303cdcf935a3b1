"""Joining a corpus to a store's index, a stretch at a time. Planning changes nothing."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import compress, groupby

import msgspec
import numpy as np
from msgspec.structs import replace

from melmill.backlog import Backlog, batches
from melmill.building import sources
from melmill.building.compare import Comparison, is_same_stretch, new_record
from melmill.building.definitions import Definitions
from melmill.building.listing import WHOLE, Listing, Shard, shard_of, shard_of_name, share_keys
from melmill.building.moves import Vacated
from melmill.building.plan import Plan
from melmill.building.recordings import File, hash_files, look_at
from melmill.building.settled import is_settled
from melmill.building.summary import LONG, Summary, is_uncut
from melmill.building.task import ClipTask, Task, discard, mark_failed
from melmill.corpus.clip import NO_CLIPS, UNCORRECTED, Clip, Failure
from melmill.errors import ClipError
from melmill.store.arrays import take, to_numpy
from melmill.store.index import Index, stretches
from melmill.store.records import Record, key_of, real_path
from melmill.store.tables import from_table


class Repair(msgspec.Struct):
    """A record without its damaged values, and the columns that it has so lost."""

    record: Record
    lost: set[str]


class _Pair(msgspec.Struct, gc=False, array_like=True):
    """A clip, and what the index has under its id."""

    clip: Clip
    row: int = -1
    old: Record | None = None  # without the values of redefined columns
    was_served: bool = False
    is_replaced: bool = False  # whether it was served with any of those
    donor: Record | None = None  # a record of the same audio under another id


class _Recording(msgspec.Struct, gc=False, array_like=True):
    file: File
    pairs: list[_Pair]


class Planner:
    def __init__(
        self, listing: Listing, index: Index, definitions: Definitions, repairs: Mapping[str, Repair], workers: int
    ) -> None:
        self._listing, self._index, self._definitions = listing, index, definitions
        self._repairs, self._workers = repairs, workers
        self._repaired_keys = np.array([key_of(id) for id in repairs], np.int64)
        why = {column: Counter[str]() for column in definitions.computed}
        self._plan = Plan(Summary(computed=dict.fromkeys(why, 0), reused=dict.fromkeys(why, 0), why=why))
        self._side_files = sources.SideFiles()
        self._unlisted = np.ones(len(index), bool)  # for each row of the index, whether the corpus lacks its id
        self._moved = np.zeros(len(index), bool)  # and whether another clip takes over its values
        self._recut = np.zeros(len(index), bool)  # and whether its recording is still there, to be cut otherwise
        self._shards = 1

    def plan(self, shard: Shard = WHOLE, shards: int | None = None) -> Plan:
        """`shards` is how many the build has, if this is a look at all of them."""
        self._shards = shards or shard[1]
        rows, failed_rows = self._join()
        strangers = Backlog(_Recording)  # those with a clip whose audio is not that of its record
        for positions in self._listing.batches(shard):
            self._side_files = sources.SideFiles()
            for recording in self._unsettled(self._listing.clips(positions), rows[positions]):
                if len(self._index) and not recording.file.problem and not self._is_known(recording):
                    strangers.append(recording)
                else:
                    self._compare(recording)
        for recording in self._with_donors(strangers):
            self._compare(recording)
        self._list_failures(failed_rows, shard)
        # A shard cannot tell whether a clip that has gone is one of the new clips of another.
        self._drop_unlisted(wait=self._listing.is_partial or (shard[1] > 1 and bool((rows < 0).any())))
        self._plan.lengths.estimated |= shard[1] > 1
        return self._plan

    def _join(self) -> tuple[np.ndarray, np.ndarray]:
        """The row of the index that each clip has, and each input that failed; -1 for none."""
        rows, failed_rows = map(self._index.rows_of, (self._listing.keys, self._listing.failure_keys))
        for found in (rows, failed_rows):
            self._unlisted[found[found >= 0]] = False
        if self._listing.cut_from:
            self._sort_unlisted(self._listing.cut_from)
        return rows, failed_rows

    def _sort_unlisted(self, recordings: Listing) -> None:
        """Tell apart the clips whose recording is still in the corpus, and leave those of other shards alone."""
        (number, shards), known = self._listing.shard, np.unique(recordings.recordings)
        for rows in stretches(np.flatnonzero(self._unlisted)):
            paths = self._index.gather(rows)["path"].to_pylist()
            keys = np.array([key_of(path or "") for path in paths], np.int64)
            present = np.searchsorted(known, keys) < np.searchsorted(known, keys, side="right")
            self._recut[rows] = present & (shard_of(share_keys([path or "" for path in paths]), shards) == number)
            if self._listing.is_partial:
                self._unlisted[rows] = self._recut[rows] | (~present & (keys != key_of("")))

    def _unsettled(self, clips: list[Clip], rows: np.ndarray) -> list[_Recording]:
        """Count the clips that plainly need nothing, and give the rest, with the content of files that were touched."""
        closer, olds = np.ones(len(clips), bool), {}
        if len(known := np.flatnonzero(rows >= 0)):
            stored = self._index.gather(rows[known])
            theirs = [clips[at] for at in known.tolist()]
            settled = is_settled(stored, theirs, self._definitions, self._side_files)
            settled &= ~np.isin(to_numpy(stored["key"]), self._repaired_keys)
            self._count_settled(theirs, np.where(settled, to_numpy(stored["seconds"]), 0), int(settled.sum()))
            closer[known[settled]] = False
            if not settled.all():
                records = from_table(take(stored, np.flatnonzero(~settled)), self._index.head)
                olds = dict(zip(known[~settled].tolist(), records, strict=True))
        pairs = (self._pair(clips[at], int(rows[at]), olds.get(at)) for at in np.flatnonzero(closer).tolist())
        recordings = [_Recording(look_at(path), list(own)) for path, own in groupby(pairs, lambda pair: pair.clip.path)]
        self._find_contents(recordings)
        return recordings

    def _count_settled(self, clips: list[Clip], seconds: np.ndarray, count: int) -> None:
        summary = self._plan.summary
        summary.clips += count
        summary.seconds += float(seconds.sum())
        summary.uncut += sum(is_uncut(clips[at], seconds[at]) for at in np.flatnonzero(seconds > LONG).tolist())
        summary.reused = {column: number + count for column, number in summary.reused.items()}
        if count:
            self._plan.lengths.add(clips[seconds.argmax()].id, float(seconds.max()))

    def _pair(self, clip: Clip, row: int, old: Record | None) -> _Pair:
        if old is None:
            return _Pair(clip)
        replaced = old.is_served and not self._definitions.redefined.isdisjoint(old.values)
        return _Pair(clip, row, was_served=old.is_served, is_replaced=replaced, old=self._usable(old))

    def _usable(self, old: Record) -> Record:
        if repair := self._repairs.get(old.id):
            old = replace(repair.record, values=dict(repair.record.values), aside=dict(repair.record.aside))
        discard(old, self._definitions.redefined)
        return old

    def _find_contents(self, recordings: list[_Recording]) -> None:
        unsure = []
        for file, pairs in ((recording.file, recording.pairs) for recording in recordings):
            if not file.problem and (olds := [pair.old for pair in pairs if pair.old and any(pair.old.holdings)]):
                same = (old.content for old in olds if sources.same_stamp(file.stamp, old.stamp))
                file.content = next(same, file.content)
                unsure += [] if file.content else [(pairs[0].clip.path, file)]
        hash_files(unsure, self._workers)

    def _is_known(self, recording: _Recording) -> bool:
        return all(_same_audio(pair, recording.file) for pair in recording.pairs)

    def _with_donors(self, strangers: Backlog[_Recording]) -> Iterator[_Recording]:
        """The same recordings, in which a clip that was stored under another id has that record as its donor."""
        left = self._unlisted.copy()
        for recording in strangers:
            for pair in recording.pairs:
                if pair.old and not _same_audio(pair, recording.file):
                    left[pair.row] = True
        vacated, hashed = Vacated(self._index, np.flatnonzero(left & bool(strangers))), Backlog(_Recording)
        for some in batches(strangers) if vacated.sizes else ():
            unsure = (each for each in some if each.file.size in vacated.sizes and not each.file.content)
            hash_files([(each.pairs[0].clip.path, each.file) for each in unsure], self._workers)
            for pair, file in _wanting(some, vacated):
                vacated.ask(pair.clip, file)
            hashed.extend(some)
        rows = vacated.donors()
        self._moved[rows[rows >= 0]] = True
        for some in batches(hashed or strangers):
            self._side_files = sources.SideFiles()
            wanting = [pair for pair, _ in _wanting(some, vacated)]
            own, rows = np.split(rows, [len(wanting)])
            found = zip(compress(wanting, own >= 0), own[own >= 0], self._index.records(own[own >= 0]), strict=True)
            for pair, row, donor in found:
                self._moved[row] = is_same_stretch(pair.clip, donor)
                if self._moved[row]:
                    former = [*msgspec.json.decode(donor.former_ids or "[]"), donor.id]
                    pair.donor = replace(self._usable(donor), former_ids=msgspec.json.encode(former).decode())
            yield from some

    def _compare(self, recording: _Recording) -> None:
        path, file = recording.pairs[0].clip.path, recording.file
        tasks = []
        for pair in recording.pairs:
            record = new_record(pair.clip, self._listing.relative(path), file)
            if file.problem:
                self._fail(record, pair, file.problem)
            elif task := self._compare_clip(record, pair, file):
                tasks.append(task)
        if tasks:
            self._plan.tasks.append(Task(path, tasks))

    def _compare_clip(self, record: Record, pair: _Pair, file: File) -> ClipTask | None:
        plan, old = self._plan, pair.old
        basis = old if _same_audio(pair, file) else pair.donor
        if earlier := basis or (old if old and not self._moved[pair.row] else None):
            # These go with the audio, and stay with the id if its audio was only edited.
            record.former_ids, record.serial = earlier.former_ids, earlier.serial or record.serial
        comparison = Comparison(pair.clip, record, basis, self._definitions, self._side_files)
        if comparison.bereft and pair.was_served:
            plan.bereft.add(record.id)
            plan.bereft_column = comparison.bereft
        # Format 1 may have misread its text, and a correction may have been taken back.
        had_text = old and old.listed and old.own_text and old.extra.get(UNCORRECTED, {}).get("text", True)
        if had_text and not record.own_text and pair.was_served:
            plan.textless.add(record.id)
        if task := comparison.task:
            record.hidden = old is not None and old.hidden and bool(record.values)
            gives_way = old is not None and (not record.values or not old.values.keys() <= record.values.keys())
            task.at_risk = pair.is_replaced or (pair.was_served and gives_way)
            plan.changed += task.at_risk and not pair.is_replaced
            self._explain(task, old, basis)
            plan.workload.add(record)
            if old is None or old.cause is None:  # a failure is tried again on every run, and is not waited for
                plan.behind.add(shard_of_name(record.path or "", self._shards))
        else:
            plan.summary.count(record)
        if old is not None and old.values:
            plan.summary.withheld.update(old.values.keys() - record.values.keys() - self._definitions.computed.keys())
        if record.levels:
            plan.lengths.add(record.id, record.seconds)
        else:
            plan.lengths.add_new(pair.clip, file.size)
        # A clip that is about to be computed from nothing needs no record yet, unless one must be withdrawn.
        if old is not None or basis is not None or not task:
            self._change(record, old)
        return task

    def _explain(self, task: ClipTask, old: Record | None, basis: Record | None) -> None:
        """Count why each column is to be computed."""
        summary, repair = self._plan.summary, self._repairs.get(task.clip.id)
        summary.to_check += task.redo is not None
        for name in task.todo:
            if basis is None and (old is None or old.cause or any(old.holdings)):
                why = "new clip" if old is None else "audio changed" if any(old.holdings) else "failed before"
            elif basis is not None and name in basis.values:
                why = "stored too roughly" if name in task.record.values else "inputs changed"
            else:
                why = "damaged" if repair and name in repair.lost else self._definitions.reasons.get(name, "")
            summary.why[name][why or "not computed yet"] += 1

    def _list_failures(self, rows: np.ndarray, shard: Shard) -> None:
        failures = self._listing.corpus.failures
        ours = (shard_of(self._listing.failure_keys, shard[1]) == shard[0]) | self._listing.is_partial
        for some in stretches(np.flatnonzero(ours)):
            olds = iter(self._index.records(rows[some][rows[some] >= 0]))
            for at in some.tolist():
                pair = self._pair(Clip(failures[at].id, ""), rows[at], next(olds) if rows[at] >= 0 else None)
                self._fail(Record(failures[at].id), pair, failures[at])

    def _fail(self, record: Record, pair: _Pair, problem: Failure) -> None:
        """List a failure, keeping the clip's values in case its source comes back unchanged."""
        old, hidden = pair.old, True
        if old is not None and old.path and problem.cause == "unreadable":
            # Unreadable is not deleted: the clip is served as it was, unless it is seen to have changed.
            same = not record.path or (is_same_stretch(pair.clip, old) and _said(old) == _said(record))
            now = look_at(os.path.join(self._listing.corpus.root, real_path(old.path)))
            hidden = old.hidden or not same or (not now.problem and (now.size, now.mtime) != (old.size, old.mtime))
        if old is not None and any(old.holdings):
            record = replace(old)
        if hidden and pair.was_served and problem.cause != NO_CLIPS:
            self._plan.leaving.add(record.id)
        mark_failed(record, ClipError(problem.cause, problem.detail), self._definitions.computed)
        record.hidden = hidden
        self._plan.summary.count(record)
        self._change(record, old)

    def _drop_unlisted(self, wait: bool) -> None:
        corpus = self._listing.corpus
        unreadable = tuple(os.path.join(path, "") for path in map(os.path.normpath, corpus.unreadable))
        for row, old in self._records(np.flatnonzero(self._unlisted)):
            if not self._moved[row]:
                if old.path and os.path.join(corpus.root, real_path(old.path), "").startswith(unreadable):
                    self._change(kept := self._usable(old), kept)
                    continue
                if old.is_served and not self._recut[row] and not self._listing.is_partial:
                    self._plan.leaving.add(old.id)
                if wait and not self._recut[row]:
                    continue
                self._plan.summary.dropped += old.is_served
            self._plan.changes.append(Record(old.id))
            self._plan.urgent.append(Record(old.id))

    def _records(self, rows: np.ndarray) -> Iterable[tuple[int, Record]]:
        for some in stretches(rows):
            yield from zip(some.tolist(), self._index.records(some), strict=True)

    def _change(self, record: Record, old: Record | None) -> None:
        if record != old or record.id in self._repairs:
            self._plan.changes.append(record)
            if _shown(record) != _shown(old):
                self._plan.urgent.append(record)
                self._plan.behind.add(shard_of_name(record.path or record.id, self._shards))


def _same_audio(pair: _Pair, file: File) -> bool:
    old = pair.old
    return old is not None and any(old.holdings) and old.content == file.content and is_same_stretch(pair.clip, old)


def _wanting(recordings: list[_Recording], vacated: Vacated) -> list[tuple[_Pair, File]]:
    """The clips that may have a donor."""
    likely = (each for each in recordings if each.file.size in vacated.sizes)
    return [(pair, each.file) for each in likely for pair in each.pairs if not _same_audio(pair, each.file)]


def _said(record: Record) -> tuple:
    return record.own_text, record.path


def _shown(record: Record | None) -> tuple | None:
    """What a reader sees of a clip."""
    if record is None or not record.is_served:
        return None
    return record.speaker, record.text, record.extra, record.content, record.values.keys()
