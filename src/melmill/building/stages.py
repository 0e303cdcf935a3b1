"""`--cut`: a feature of each recording yields spans, which are the next stage's clips.

Each stage is a store of its own inside the user's, so it is cached, shared out and resumed like any other.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from melmill.backlog import Backlog
from melmill.building.heard_pieces import HeardPieces
from melmill.building.job import Engine, Job, Source
from melmill.building.listing import Listing, Shard, shard_of
from melmill.building.recordings import look_at
from melmill.building.summary import Cutting, Summary
from melmill.building.task import changed_error
from melmill.corpus.books import Books
from melmill.corpus.clip import NO_CLIPS, Clip, Corpus, Failure
from melmill.corpus.folder_names import speaker_of
from melmill.corpus.seconds import span_id
from melmill.errors import SettingError
from melmill.features import cuts as cutters
from melmill.features.cuts.spans import Cuts, Span
from melmill.features.cuts.text import TextCuts
from melmill.features.request import Request, parse_request
from melmill.store.folder import STAGES, create_store, is_store
from melmill.store.head import Cut
from melmill.store.index import stretches
from melmill.store.records import key_of
from melmill.store.view import Store

_CUTS = "cuts"  # the column of a stage that holds them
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
        self._first = self._job("recordings", cutters.requests_for(self._request))
        self._longest = cutters.longest_seconds(self._request)
        self._hearing = self._job("pieces", [cutters.recognition_for(self._request)]) if cut.kind == "text" else None
        self.summaries: list[Summary] = []
        self.cutting = Cutting()

    def run(self, engine: Engine, corpus: Corpus, announce: bool) -> Source | None:
        """Cut the recordings. None if a dry run cannot tell their clips."""
        if not engine.dry_run:
            create_store(self._root)
        books = Books(str(corpus.root))
        recordings = Listing(corpus := books.with_text(corpus) if self._hearing else corpus)
        if not self._run(self._first, engine, Source.of(corpus), "Cutting", announce):
            return None
        last = self._first
        if self._hearing:
            if not self._run(self._hearing, engine, self._clips_of(last.root, recordings, None), "Listening"):
                return None
            cutter = TextCuts(cutters.limits_of(self._request), HeardPieces(last.root, self._hearing.root), books)
            last = Job(self._root / STAGES / "texts", [Request(_CUTS, feature=cutter)], {})
            if not self._run(last, engine, Source.of(corpus), "Matching"):
                return None
        return self._clips_of(last.root, recordings, self._cut)

    def _job(self, name: str, requests: Sequence[Request]) -> Job:
        return Job(self._root / STAGES / name, requests, {"channel": self._cut.channel, "track": self._cut.track})

    def _run(self, job: Job, engine: Engine, source: Source, stage: str, announce: bool = False) -> bool:
        """False if the stage's values are not there, which happens only in a dry run."""
        self.summaries.append(summary := job.run(engine, source, stage, announce))
        self.cutting.computed.update(summary.computed)
        self.cutting.reused.update(summary.reused)
        return not engine.dry_run or not any(summary.computed.values())

    def _clips_of(self, stage: Path, recordings: Listing, cut: Cut | None) -> Source:
        """With `cut`, these are the clips of the user's store: they are accounted for, and text is respected."""
        failed = {failure.id: failure for failure in self.summaries[-1].failed}

        def clips(shard: Shard) -> Corpus:
            lister = _Lister(stage, recordings, failed, self._longest if cut and cut.kind != "text" else None)
            corpus = lister.corpus(shard)
            if cut and not self.cutting.recordings:
                self.cutting = replace(lister.cutting, computed=self.cutting.computed, reused=self.cutting.reused)
            return corpus

        return Source(clips, recordings, cut)


class _Lister:
    """Turns a stage's cuts into a corpus. A recording with text is left whole if it is no longer than `longest`."""

    def __init__(self, stage: Path, recordings: Listing, failed: dict[str, Failure], longest: float | None) -> None:
        self._store = Store(stage) if is_store(stage) else None  # a stage with no good recording leaves none
        self._recordings, self._longest = recordings, longest
        self._failed = {failure.id: failure for failure in self._store.failures} | failed if self._store else failed
        self._taken = np.sort(np.concatenate([recordings.keys, recordings.failure_keys]))
        self._failures: list[Failure] = []
        # A folder for each speaker says who speaks. The name of the one that holds all the recordings does not.
        corpus = recordings.corpus
        self._nobody = speaker_of(str(corpus.root)) if corpus.kind.startswith(("folder", "file")) else None
        self.cutting = Cutting()

    def corpus(self, shard: Shard) -> Corpus:
        recordings, (number, shards) = self._recordings, shard
        listed = np.flatnonzero(shard_of(recordings.failure_keys, shards) == number)
        self._failures = [recordings.corpus.failures[at] for at in listed.tolist()]
        clips = Backlog(Clip)
        for some in stretches(np.flatnonzero(shard_of(recordings.shares, shards) == number)):
            clips.extend(clip for recording in recordings.clips(some) for clip in self._clips(recording))
        return replace(recordings.corpus, clips=clips, failures=self._failures)

    def _clips(self, recording: Clip) -> Iterator[Clip]:
        store, id = self._store, recording.id
        if store is None or id not in store or _CUTS not in store[id]:
            self._failures.append(self._failed.get(id) or Failure(id, "not cut yet", "run the build again"))
            return
        file, stored = look_at(recording.path), store.index.records(store.index.rows_of(np.array([key_of(id)])))[0]
        if not file.problem and (file.size, file.mtime) != (stored.size, stored.mtime):
            self._failures.append(Failure(id, (error := changed_error(recording.path)).cause, error.detail))
            return
        cuts = msgspec.convert(store[id][_CUTS], Cuts)
        if recording.text and self._longest is not None:
            if stored.seconds <= self._longest:
                self.cutting.add(id, stored.seconds, Cuts([Span(0.0, stored.seconds)], {}, []))
                yield recording
                return
            cuts.notes.append(_WITH_TEXT)
        self.cutting.add(id, stored.seconds, cuts)
        if not cuts.spans:
            why = ", ".join(f"{name} ({seconds:,.0f} s)" for name, seconds in Counter(cuts.left_out).most_common())
            # Music gives no speech, as it should; but a recording should give its own text.
            cause = NO_CLIPS if self._longest is not None else "text not found"
            remedy = "" if cause == NO_CLIPS else "; check that the text is this recording's, and in its language"
            self._failures.append(Failure(id, cause, f"all of {recording.path} was left out: {why}{remedy}"))
        named = None if recording.speaker == self._nobody else recording.speaker
        for span in cuts.spans:
            start, end = span.within(recording.start)
            name, speaker = self._free(span_id(id, start, end)), span.speaker or named
            yield replace(recording, id=name, speaker=speaker, text=span.text, start=start, end=end, longest=None)

    def _free(self, id: str) -> str:
        """The corpus may hold clips that an export of these very cuts has named."""
        at = np.searchsorted(self._taken, key := key_of(id))
        return self._free(id + "_") if at < len(self._taken) and self._taken[at] == key else id
