"""Laying a person's decisions over the corpus, so that a build makes its values from the corrected texts and speakers.

Which clip has which audio is sure only after the build. Readers go by that, so a wrong guess here is never served.
"""

import logging
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from melmill.backlog import Backlog
from melmill.building.compare import is_same_stretch
from melmill.building.recordings import hash_files, look_at
from melmill.building.summary import Summary
from melmill.corpus.clip import UNCORRECTED, Clip, Corpus
from melmill.store.decision_log import CORRECTABLE, Entry, log_size
from melmill.store.decisions import Decisions, holds
from melmill.store.index import load_index
from melmill.store.records import Record, key_of


def without_dropped(corpus: Corpus) -> Corpus:
    """What may be learnt from. Dropped clips are still built, so that they can come back at once."""
    if not corpus.dropped:
        return corpus
    return replace(corpus, clips=Backlog(Clip, (clip for clip in corpus.clips if clip.id not in corpus.dropped)))


def corrected(corpus: Corpus, root: Path) -> Corpus:
    if not log_size(root):
        return corpus
    with load_index(root, tolerant=True) as index:
        decisions = Decisions(index)
        corpus = replace(corpus, dropped=_dropped_ids(decisions))
        if not (entries := {row: each for row, each in decisions.by_row.items() if each.text or each.speaker}):
            return corpus
        stored = dict(zip(entries, index.records(np.array(list(entries))), strict=True))
        keys = np.fromiter((key_of(clip.id) for clip in corpus.clips), np.int64, len(corpus.clips))
        rows = index.rows_of(keys)
    by_id = {stored[row].id: entry for row, entry in entries.items()}
    if left := entries.keys() - set(rows.tolist()):
        new = (corpus.clips[at] for at in np.flatnonzero(rows < 0).tolist())
        by_id |= _renamed(list(new), [(stored[row], entries[row]) for row in left])
    clips = (_laid_over(clip, by_id[clip.id]) if clip.id in by_id else clip for clip in corpus.clips)
    return replace(corpus, clips=Backlog(Clip, clips))


def _renamed(new: list[Clip], left: list[tuple[Record, Entry]]) -> dict[str, Entry]:
    """The decisions of clips that have left, by the ids of the new clips that have their files."""
    sizes, files = {record.size for record, _ in left}, {path: look_at(path) for path in {clip.path for clip in new}}
    hash_files([(path, file) for path, file in files.items() if file.size in sizes and not file.problem], 1)
    by_place = {(record.content, record.start, record.channel): (record, entry) for record, entry in left}
    found = ((clip, by_place.get((files[clip.path].content, clip.start, clip.channel))) for clip in new)
    return {clip.id: pair[1] for clip, pair in found if pair and is_same_stretch(clip, pair[0])}


def _laid_over(clip: Clip, entry: Entry) -> Clip:
    own = {"text": clip.text, "speaker": clip.speaker}
    asked = {name: correction for name in CORRECTABLE if (correction := getattr(entry, name))}
    cells = {name: each.now for name, each in asked.items() if holds(each, name, own[name]) and each.now != own[name]}
    if not cells:
        return clip
    extra = (clip.extra or {}) | {UNCORRECTED: {name: own[name] for name in cells}}
    return replace(clip, **cells, extra=extra)


def _dropped_ids(decisions: Decisions) -> frozenset[str]:
    return frozenset(decisions.cells(np.flatnonzero(decisions.having("drop")).tolist(), "id").values())


def is_behind(root: Path) -> bool:
    """Whether decoding has shown that corrections belong elsewhere, as for a clip that has come back."""
    if not log_size(root):
        return False
    with load_index(root, tolerant=True) as index:
        return any(Decisions(index).unbuilt.values())


def account_for_decisions(summary: Summary, root: Path) -> None:
    """A dropped clip's failure does not count against a build, and decisions that are set aside are told of."""
    if not log_size(root):
        return
    with load_index(root, tolerant=True) as index:
        decisions = Decisions(index)
        dropped, rows = _dropped_ids(decisions), [row for row, _ in decisions.set_aside()]
    summary.failed = [failure for failure in summary.failed if failure.id not in dropped]
    warn, gone = logging.getLogger("melmill").warning, rows.count(-1)
    if changed := len(rows) - gone:
        note = "The audio or text has changed under %s of the decisions, which are set aside; see `melmill review`."
        warn(note, f"{changed:,}")
    if gone and summary.dropped:  # as after cutting again, which brings dropped sound back in other clips
        note = "The clips of %s of the decisions have left the store. A new clip with their dropped sound is a suspect"
        warn(f"{note}; see `melmill review`.", f"{gone:,}")
