"""`--cut`: a feature of each recording yields spans, which are the next stage's clips.

Each stage is a store of its own inside the user's, so it is cached, shared out and resumed like any other.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from melmill.backlog import Backlog
from melmill.building.heard_pieces import HEARD, HeardPieces
from melmill.building.job import Engine, Job, Source
from melmill.building.listing import Listing, Shard, shard_of
from melmill.building.recordings import look_at
from melmill.building.summary import Summary
from melmill.building.task import changed_error
from melmill.corpus.books import BETWEEN, Books
from melmill.corpus.clip import NO_CLIPS, Clip, Corpus, Failure
from melmill.corpus.folder_names import speaker_of
from melmill.corpus.seconds import span_id
from melmill.corpus.text import printable, read_text
from melmill.errors import SettingError
from melmill.extras import require
from melmill.features import cuts as cutters
from melmill.features.cuts.spans import Cuts
from melmill.features.cuts.text import TextCuts
from melmill.features.cuts.unread import unread
from melmill.features.request import Request, parse_request
from melmill.store.folder import create_store, is_store
from melmill.store.head import Cut
from melmill.store.index import stretches
from melmill.store.records import key_of
from melmill.store.stages import CUTS, PIECES, RECORDINGS, TEXTS, Cutting, longest_whole
from melmill.store.view import Store

_WITH_TEXT = "its text cannot be shared out among its clips by their sound; to keep it, use --cut text"


def chosen_cut(spec: str | None, channel: int | None, track: int | None, stored: Cut | None) -> Cut | None:
    """A store goes on being cut as it was, unless a build says otherwise."""
    if spec is None:
        audio = {key: value for key, value in (("channel", channel), ("track", track)) if value is not None}
        return stored and replace(stored, **audio)
    if not isinstance(spec, str):
        raise SettingError(f"cut={spec!r} is not valid; write it as --cut takes it, such as 'speech:max_seconds=20'")
    request = parse_request(spec)
    if request == Request("none"):
        return None
    settings = dict(request.settings)
    if os.path.exists(model := os.path.expanduser(settings.get("model", ""))):  # a later build may start elsewhere
        settings["model"] = os.path.abspath(model)
    return Cut(request.name, settings, channel, track)


class Stages:
    """Making one checks the cut's settings.

    Attributes
    ----------
    summaries
        Of the stages that have been run.
    """

    def __init__(self, root: Path, cut: Cut) -> None:
        self._root, self._cut, self._request = root, cut, Request(cut.kind, cut.settings)
        self._first = self._job(RECORDINGS, cutters.requests_for(self._request))
        self._hearing = None
        if cut.kind == "text":
            require("transcript", "--cut text")
            self._hearing = self._job(PIECES, [cutters.recognition_for(self._request)])
        self.summaries: list[Summary] = []
        self.cutting = Cutting()

    def run(self, engine: Engine, corpus: Corpus, announce: bool) -> Source | None:
        """Cut the recordings. None if a dry run cannot tell their clips."""
        books = Books(str(corpus.root))
        recordings = Listing(corpus := books.with_text(corpus) if self._hearing else corpus)
        for job in filter(None, (self._first, self._hearing)):  # so that a missing model is named before any work
            job.columns.prepare(corpus, engine.device)
        if not engine.dry_run:
            create_store(self._root)
        counted = {"detection": "level" if self._cut.kind == "silence" else "voice"}
        counted |= {} if self._hearing else {"cuts": CUTS}
        last, whole = self._first, Source(lambda shard: corpus, cut=self._cut)
        if not self._run(last, engine, whole, "Cutting", counted, announce):
            return None
        if self._hearing:
            pieces = self._clips_of(last.root, recordings, None)
            if not self._run(self._hearing, engine, pieces, "Listening", {"recognition": HEARD}):
                return None
            cutter = TextCuts(cutters.limits_of(self._request), HeardPieces(last.root, self._hearing.root), books)
            last = Job(self._root / TEXTS, [Request(CUTS, feature=cutter)], {})
            if not self._run(last, engine, Source.of(corpus), "Matching", {"cuts": CUTS}):
                return None
            if self.summaries[-1].complete:  # until then, another shard's chapters may have the rest of a book
                self.cutting.notes = _unread_notes(Store(last.root), corpus, books)
        return self._clips_of(last.root, recordings, self._cut)

    def _job(self, stage: Path, requests: Sequence[Request]) -> Job:
        return Job(self._root / stage, requests, {"channel": self._cut.channel, "track": self._cut.track})

    def _run(
        self, job: Job, engine: Engine, source: Source, stage: str, counted: dict[str, str], announce: bool = False
    ) -> bool:
        """False if the stage's values are not there, which happens only in a dry run.

        `counted` gives, for each kind of work that the summary names, the column that stands for it.
        """
        self.summaries.append(summary := job.run(engine, source, stage, announce))
        for work, column in counted.items():
            self.cutting.computed[work], self.cutting.reused[work] = summary.computed[column], summary.reused[column]
        return not engine.dry_run or not any(summary.computed.values())

    def _clips_of(self, stage: Path, recordings: Listing, cut: Cut | None) -> Source:
        """With `cut`, these are the clips of the user's store: they are accounted for, and text is respected."""
        failed = {failure.id: failure for failure in self.summaries[-1].failed}

        def clips(shard: Shard) -> Corpus:
            # They may be listed several times, and are counted the first.
            cutting = self.cutting if cut and not self.cutting.recordings else Cutting()
            return _Lister(stage, recordings, failed, cut, cutting).corpus(shard)

        return Source(clips, recordings, cut)


def _unread_notes(texts: Store, corpus: Corpus, books: Books) -> dict[str, list[str]]:
    """What no recording has of each text. A book is judged by all its chapters together."""
    notes: dict[str, list[str]] = {}
    shared = defaultdict[tuple[str, ...], list[tuple[int, int]]](list)
    for clip in corpus.clips:
        if clip.id in texts and CUTS in texts[clip.id]:
            read = msgspec.convert(texts[clip.id][CUTS], Cuts).read
            if clip.text:
                notes[clip.id] = unread(clip.text, read)
            else:
                shared[tuple(books.beside(clip.path))] += read
    for paths, read in shared.items():
        offset = 0
        for path in paths:
            text = read_text(path)
            own = [(max(0, start - offset), end - offset) for start, end in read if start - offset < len(text)]
            notes[printable(os.path.relpath(path, corpus.root))] = unread(text, own)
            offset += len(text) + len(BETWEEN)
    return {name: own for name, own in notes.items() if own}


class _Lister:
    """Turns a stage's cuts into a corpus, and adds them to `cutting`. Without `cut`, they are pieces to be heard."""

    def __init__(
        self, stage: Path, recordings: Listing, failed: dict[str, Failure], cut: Cut | None, cutting: Cutting
    ) -> None:
        self._store = Store(stage) if is_store(stage) else None  # a stage with no good recording leaves none
        self._recordings, self._cutting, self._longest = recordings, cutting, longest_whole(cut) if cut else 0.0
        self._by_text = cut is None or cut.kind == "text"
        self._trusts_folders = cut is None or cutters.trusts_folders(Request(cut.kind, cut.settings))
        self._failed = {failure.id: failure for failure in self._store.failures} | failed if self._store else failed
        self._taken = np.sort(np.concatenate([recordings.keys, recordings.failure_keys]))
        self._failures: list[Failure] = []
        self._paths: set[str] = set()
        self._speaker_of = cache(speaker_of)

    def corpus(self, shard: Shard) -> Corpus:
        recordings, (number, shards) = self._recordings, shard
        listed = np.flatnonzero(shard_of(recordings.failure_keys, shards) == number)
        self._failures = [recordings.corpus.failures[at] for at in listed.tolist()]
        clips = Backlog(Clip)
        for some in stretches(np.flatnonzero(shard_of(recordings.shares, shards) == number)):
            clips.extend(clip for recording in recordings.clips(some) for clip in self._clips(recording))
        self._cutting.recordings = len(self._paths)
        return replace(recordings.corpus, clips=clips, failures=self._failures)

    def _clips(self, recording: Clip) -> Iterator[Clip]:
        store, id = self._store, recording.id
        if store is None or id not in store or CUTS not in store[id]:
            self._failures.append(self._failed.get(id) or Failure(id, "not cut yet", "run the build again"))
            return
        file, stored = look_at(recording.path), store.index.records(store.index.rows_of(np.array([key_of(id)])))[0]
        if not file.problem and (file.size, file.mtime) != (stored.size, stored.mtime):
            self._failures.append(Failure(id, (error := changed_error(recording.path)).cause, error.detail))
            return
        self._paths.add(recording.path)
        named = self._speaker(recording)
        if recording.text and stored.seconds <= self._longest:
            self._cutting.add(stored.seconds, None)
            yield recording if recording.start is None else replace(recording, speaker=named)
            return
        self._cutting.add(stored.seconds, cuts := msgspec.convert(store[id][CUTS], Cuts))
        if notes := cuts.notes + [_WITH_TEXT] * bool(recording.text and not self._by_text):
            self._cutting.notes[id] = notes + self._cutting.notes.get(id, [])
        if not cuts.spans:
            why = ", ".join(f"{name} ({seconds:,.0f} s)" for name, seconds in Counter(cuts.left_out).most_common())
            # Music gives no speech, as it should; but a recording should give its own text.
            cause = "text not found" if self._by_text else NO_CLIPS
            remedy = "; check that the text is this recording's, and in its language" * self._by_text
            self._failures.append(Failure(id, cause, f"all of {recording.path} was left out: {why}{remedy}"))
        for span in cuts.spans:
            start, end = span.within(recording.start)
            name, speaker = self._free(span_id(id, start, end)), span.speaker or named
            yield replace(recording, id=name, speaker=speaker, text=span.text, start=start, end=end, longest=None)

    def _speaker(self, recording: Clip) -> str | None:
        """The name of the folder that holds all the recordings never says who speaks. One below it may."""
        corpus = self._recordings.corpus
        folder = str(corpus.root) if self._trusts_folders else os.path.dirname(recording.path)
        is_guess = corpus.kind.startswith(("folder", "file")) and recording.speaker == self._speaker_of(folder)
        return None if is_guess else recording.speaker

    def _free(self, id: str) -> str:
        """The corpus may hold clips that an export of these very cuts has named."""
        at = np.searchsorted(self._taken, key := key_of(id))
        return self._free(id + "_") if at < len(self._taken) and self._taken[at] == key else id
