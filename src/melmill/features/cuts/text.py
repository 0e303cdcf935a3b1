"""Cutting a recording by its untimed text, from what a recogniser heard in it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from msgspec.structs import replace

from melmill.corpus.books import Books, whole_text
from melmill.corpus.clip import Clip
from melmill.features.contract import Feature, Item, Layout
from melmill.features.cuts.choice import TOO_SHORT, Limits, Piece, Tally, choose, part_at_long_pauses, pieces_of
from melmill.features.cuts.level import FRAMES, Level, runs
from melmill.features.cuts.matching import Passage, passages
from melmill.features.cuts.pauses import NO_SPEECH, SpeechSettings, speech_in
from melmill.features.cuts.spans import Cuts, Span
from melmill.features.cuts.unread import at_most
from melmill.features.cuts.wording import CLAUSE, IN_WORD, PHRASE, SENTENCE, WORD, Text, Words, word_spans
from melmill.features.recognition.disagreement import joined

_UNMATCHED, _AGAIN, _TOO_LONG = "not in the text", "said again", "too long without a pause"

# A cut's cost in units of one more clip, so that each sentence is a clip if it can be. A poor pause adds up to 2.
_COSTS = {SENTENCE: -2.0, CLAUSE: 0.0, PHRASE: 1.5, WORD: 10.0}

# In frames of 10 ms.
_LATE = 6  # by which Whisper's word times lag, on TIMIT and LibriVox readings
_LULL = 14  # a shorter one may lie inside a word
_AT_MARK, _ELSEWHERE = 25, 12  # how much speech may lie between a pause and where a word was heard to end
_LEAD = 4  # and by how much that place must be nearer than any other
_STRAY = 50  # more speech than this between two words was not recognised
_SCRAP, _APART = range(20, 90), 35  # so much speech, this far from the rest of its phrase, may be a word of its own
_SLOW, _DRAWL = 1.6, 70  # a phrase that takes so many times the usual, and this much more, holds more than its words

_QUOTED = 16  # words of a stretch of speech that a note shows

_text = lru_cache(maxsize=1)(Text)  # a book is taken apart once, not for each of its chapters


class Heard(NamedTuple):
    """A stretch of speech, and the value that `transcript` gave for it."""

    span: Span
    value: dict[str, Any]


class Hearing(Protocol):
    """What the earlier stages have of each recording."""

    def digest(self, recording: Clip) -> Any:
        """JSON that changes when any of the rest does."""

    def heard(self, recording: Clip) -> list[Heard]: ...

    def voice(self, recording: Clip) -> np.ndarray: ...

    def level(self, recording: Clip) -> Iterable[np.ndarray]: ...


class TextCuts(Feature):
    """Where --cut text cuts a recording: at the ends of its text's sentences and phrases that fall in pauses."""

    layout = Layout("json")
    reads_text = True

    def __init__(self, settings: Limits, hearing: Hearing, books: Books) -> None:
        super().__init__(settings)
        self._hearing, self._books = hearing, books

    def files(self, clip: Clip) -> Sequence[Path]:
        return [] if clip.text else list(map(Path, self._books.beside(clip.path)))

    def inputs(self, clip: Clip) -> Any:
        return self._hearing.digest(clip)

    def compute(self, item: Item) -> Cuts:
        clip, hearing = item.clip, self._hearing
        text = clip.text or whole_text(self._books.beside(clip.path))
        level = Level(hearing.level(clip))
        return cut_by_text(text, hearing.heard(clip), hearing.voice(clip), level, item.seconds, self.settings)


def cut_by_text(
    text: str, heard: Sequence[Heard], voice: np.ndarray, level: Level, seconds: float, limits: Limits
) -> Cuts:
    tally = Tally(seconds, NO_SPEECH)
    languages = Counter(each.value["language"] for each in heard if each.value["language"])
    is_english = max(languages, key=languages.__getitem__, default=None) == "en"
    speech, written = _Speech(heard, voice, level, tally.frames, is_english), _text(text, is_english)
    for start, end in speech.detected.tolist():
        tally.leave(start, end, _UNMATCHED)
    phrases = _phrases(speech, written, limits, tally)
    part_at_long_pauses(phrases, level, limits)
    for group, clip in choose(phrases, limits):
        first, last = group[0], group[-1]
        if clip:
            tally.keep(*clip, first.speaker, written.written(first.words[0], last.words[1]))
        else:
            tally.leave(first.start, last.end, _TOO_LONG if last.end - first.start > limits.longest else TOO_SHORT)
    tally.notes += at_most(_unwritten(speech, phrases), "stretches of speech were left out")
    return replace(tally.cuts(), read=[written.extent(*phrase.words) for phrase in phrases])


class _Speech:
    """A recording's sounds, between which lie its real pauses, and the words that were heard.

    Attributes
    ----------
    clock
        For each pause, the frames of speech before it. Pause n is before sound n. A recogniser adds a pause to the
        word before or after it, so its times are compared on this clock, which stands still in pauses.
    early, late
        On that clock, where each place between words begins and ends.
    """

    def __init__(self, heard: Sequence[Heard], voice: np.ndarray, level: Level, frames: int, is_english: bool) -> None:
        self.detected = speech_in(voice, SpeechSettings().threshold, frames)
        sounding, given = np.zeros(frames, bool), np.full(frames, -1, np.int32)
        for start, end in self.detected:
            sounding[start:end] = True
        for start, end in runs(~level.audible[:frames]):  # the model hears on through a short pause
            sounding[start:end] &= end - start < _LULL
        for number, (span, _) in enumerate(heard):
            given[round(span.start * FRAMES) : round(span.end * FRAMES)] = number
        for start, end in runs(sounding):  # what is left of its guess on either side of such a pause
            sounding[start:end] = level.audible[start:end].any()
        # Speakers may change with no pause.
        sounding[np.flatnonzero(np.diff(given))] = False
        sounds = runs(sounding)
        self.sounds = pieces_of(sounds.tolist(), level, 0, frames, None)
        self.speakers = [heard[at].span.speaker if at >= 0 else None for at in given[sounds[:, 0]].tolist()]
        self.is_given = given[sounds[:, 0]] >= 0
        self.clock = np.cumsum([0, *(sounds[:, 1] - sounds[:, 0])])

        words = [(span.start, word) for span, value in heard for word in value.get("words", ())]
        times = FRAMES * np.array([(start + word["start"], start + word["end"]) for start, word in words]) - _LATE
        on_clock = np.interp(times.reshape(-1, 2), np.r_[-1, sounds.ravel()], np.repeat(self.clock, 2)[:-1])
        self.spellings: list[str] = []
        probabilities: list[float] = []
        ticks: list[tuple[float, float]] = []
        for (_, word), (first, last) in zip(words, on_clock.tolist(), strict=True):
            parts = [word["word"][start:end] for start, end in word_spans(word["word"])]
            self.spellings += parts
            probabilities += [word["probability"]] * len(parts)
            ticks += pairwise(np.linspace(first, last, len(parts) + 1).tolist())
        self.words = Words(self.spellings, is_english, probabilities)
        edges = np.maximum.accumulate(np.ravel(ticks))
        self.early, self.late = np.r_[0, edges[1::2]], np.r_[edges[::2], self.clock[-1]]

    def near_pauses(self) -> np.ndarray:
        """Whether each place between words is near a pause."""
        after = np.searchsorted(self.clock, self.early - _AT_MARK)
        return self.clock[np.minimum(after, len(self.clock) - 1)] <= self.late + _AT_MARK


class _End(NamedTuple):
    """A pause at which a clip may start or end."""

    pause: int
    place: int  # in the text
    doubt: float


class _Phrase(Piece, kw_only=True):
    sounds: tuple[int, int]
    words: tuple[int, int]  # of the text
    speaker: str | None


def _ends(speech: _Speech, text: Text, passage: Passage) -> list[_End]:
    """The pauses of a passage whose place in the text is sure."""
    ends: list[_End] = []
    first, last = min(passage), max(passage)
    lowest, highest = speech.early[first] - _AT_MARK, speech.late[last] + _AT_MARK
    for pause in range(np.searchsorted(speech.clock, lowest), np.searchsorted(speech.clock, highest, "right")):
        tick, doubts = speech.clock[pause], dict[int | None, float]()
        near = np.searchsorted(speech.late, tick - _AT_MARK), np.searchsorted(speech.early, tick + _AT_MARK, "right")
        for heard in range(*near):
            place, doubt = passage.get(heard), max(0, speech.early[heard] - tick, tick - speech.late[heard])
            # People pause at marks, and beyond the passage there may be one anywhere.
            is_marked = not first <= heard <= last if place is None else text.ends[place] > WORD
            doubt -= (_AT_MARK - _ELSEWHERE) * is_marked
            doubts[place] = min(doubt, doubts.get(place, doubt))
        ranked = sorted(doubts, key=doubts.__getitem__)
        if not ranked or (place := ranked[0]) is None or text.ends[place] == IN_WORD or doubts[place] > _ELSEWHERE:
            continue
        lead = doubts[ranked[1]] - doubts[place] if len(ranked) > 1 else np.inf
        if lead < _LEAD:
            continue
        end = _End(pause, place, doubts[place])
        if ends and ends[-1].place == place and tick - speech.clock[ends[-1].pause] < _STRAY:
            end = min(ends.pop(), end, key=lambda each: each.doubt)  # the sound between may be a part of either word
        if not ends or place >= ends[-1].place:
            ends.append(end)
    return ends


def _at_marks(ends: list[_End], speech: _Speech, text: Text, longest: int) -> list[_End]:
    """Without the pauses inside phrases, but for those that are longer than a clip."""
    marked = [at for at, end in enumerate(ends) if text.may_end[end.place]]
    kept = set(marked)
    for first, last in pairwise([0, *marked, len(ends) - 1]):
        if first < last and speech.sounds[ends[last].pause - 1].end - speech.sounds[ends[first].pause].start > longest:
            kept.update(range(first, last + 1))
    return [ends[at] for at in sorted(kept)]


def _beside_scraps(speech: _Speech, ends: Sequence[_End], placed: set[int]) -> Iterator[_End]:
    """The ends next to a short sound that stands apart from its phrase, at a pause with no known place in the text.

    Whisper often passes over a lone word, such as a chapter's number, or times it as a part of the word beside it.
    So the sound may belong to the phrase on either side, or to neither.
    """
    clock, sounds = speech.clock, speech.sounds
    for first, last in pairwise(ends):
        for pause in range(first.pause + 1, last.pause):
            if pause not in placed and sounds[pause].start - sounds[pause - 1].end >= _APART:
                yield from (end for end in (first, last) if int(abs(clock[pause] - clock[end.pause])) in _SCRAP)


def _phrases(speech: _Speech, text: Text, limits: Limits, tally: Tally) -> list[_Phrase]:
    """The stretches from one sure end to the next that hold their words and nothing else."""
    found: list[tuple[_End, _End]] = []
    for passage in passages(speech.words, text, speech.near_pauses()):
        ends = _at_marks(every := _ends(speech, text, passage), speech, text, limits.longest)
        doubted = set(_beside_scraps(speech, ends, {end.pause for end in every}))
        found += [pair for pair in pairwise(ends) if pair[0].place < pair[1].place and doubted.isdisjoint(pair)]
    lasting = np.array([speech.clock[last.pause] - speech.clock[first.pause] for first, last in found])
    letters = np.array([len(text.between(a.place, b.place)) + text.leeway(a.place, b.place) for a, b in found])
    usual = letters * (np.median(lasting / letters) if found else 0)

    phrases: list[_Phrase] = []
    used = np.zeros(len(text), bool)
    for (first, last), is_slow in zip(found, lasting > _SLOW * usual + _DRAWL, strict=True):
        sounds, words = slice(first.pause, last.pause), slice(first.place, last.place)
        opening, closing = speech.sounds[first.pause], speech.sounds[last.pause - 1]
        if is_slow or (phrases and first.pause < phrases[-1].sounds[1]):
            continue
        if not speech.is_given[sounds].all() or len(set(speech.speakers[sounds])) > 1:
            continue
        if used[words].mean() > 0.5:
            tally.leave(opening.start, closing.end, _AGAIN)
            continue
        used[words], speaker = True, speech.speakers[first.pause]
        if phrases:
            before = phrases[-1]
            before.joins = (before.sounds[1], before.words[1], before.speaker) == (first.pause, first.place, speaker)
        phrase = _Phrase(
            opening.start,
            closing.end,
            opening.earliest,
            closing.latest,
            _COSTS[text.ends[last.place]] + min(2.0, closing.cost / 4),
            sounds=(first.pause, last.pause),
            words=(first.place, last.place),
            speaker=speaker,
        )
        phrases.append(phrase)
    return phrases


def _unwritten(speech: _Speech, phrases: Sequence[_Phrase]) -> Iterator[str]:
    edges = [0, *(edge for phrase in phrases for edge in phrase.sounds), len(speech.sounds)]
    middles = np.maximum.accumulate((speech.late[:-1] + speech.early[1:]) / 2)
    for first, stop in zip(edges[::2], edges[1::2], strict=True):
        ticks = speech.clock[first], speech.clock[stop]
        words = speech.spellings[np.searchsorted(middles, ticks[0]) : np.searchsorted(middles, ticks[1], "right")]
        if first < stop and (words or ticks[1] - ticks[0] > _STRAY):
            start, end = speech.sounds[first].start / FRAMES, speech.sounds[stop - 1].end / FRAMES
            said = f'heard as "{_shortened(words)}"' if words else "no words were made out"
            yield f"The speech from {start:.1f} to {end:.1f} s does not follow the text, and was left out: {said}."


def _shortened(words: Sequence[str]) -> str:
    return joined(words if len(words) <= _QUOTED else [*words[: _QUOTED // 2], "...", *words[-_QUOTED // 2 :]])
