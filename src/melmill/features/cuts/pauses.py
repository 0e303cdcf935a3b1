"""Cutting a recording at its pauses, which are found by voice activity or by level."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec
import numpy as np

from melmill.corpus.clip import Clip, Corpus
from melmill.corpus.speaker_tags import NUMBERED_SPEAKER
from melmill.corpus.text import printable
from melmill.features.contract import Feature, Item, Layout
from melmill.features.cuts.choice import TOO_SHORT, Limits, Tally, choose, part_at_long_pauses, pieces_of
from melmill.features.cuts.level import FRAMES, Level, runs
from melmill.features.cuts.spans import Cuts
from melmill.features.cuts.turns import Turn, TurnFiles, who_speaks
from melmill.features.cuts.voice import HOP, RATE

NO_SPEECH = "no speech"
_ROW = FRAMES * HOP / RATE  # frames in a row of the `voice` column

# In frames of 10 ms.
_BRIDGE = 6  # a shorter lull is no pause
_SHORTEST = 10  # a shorter sound with nothing near it is a click
_NEAR = 60
_SURE = 9  # the model is sure of speech for so long, and a quarter of the time
_WAVERING = 80  # while over the murmur of a crowd it may stay in doubt for longer than this
_FAINT, _DOUBTED = 50, 0.4  # a clip is murmur if the model is sure for less, and of less than this share of its sound
_SLACK = 40  # how far from the edge of a turn its words may start or end


class SpeechSettings(Limits, frozen=True):
    threshold: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.5  # the probability from which a sound is speech


class SilenceSettings(Limits, frozen=True):
    threshold: Annotated[float, msgspec.Meta(ge=-120, lt=0)] | None = None  # dBFS; None follows each recording's level


def _degrees(threshold: float) -> tuple[float, float, float]:
    """The probabilities from which speech is possible, likely and sure."""
    return 0.7 * threshold, threshold + 0.4 * (1 - threshold), threshold + 0.8 * (1 - threshold)


def speech_in(chances: np.ndarray, threshold: float, frames: int) -> np.ndarray:
    """Rows of (start, end), in frames, from the `voice` column."""
    possible, likely, sure = _degrees(threshold)
    voiced = np.zeros(len(chances), bool)
    for start, end in runs(chances >= possible):  # it goes on while it is less likely than it took to begin
        wavers = (end - start) * _ROW > _WAVERING and chances[start:end].mean() < likely
        voiced[start:end] = chances[start:end].max() >= threshold and not wavers
    for start, end in runs(voiced, round(_NEAR / _ROW)):
        voiced[start:end] &= (chances[start:end] >= sure).sum() >= max(_SURE / _ROW, voiced[start:end].sum() / 4)
    found = np.minimum(np.round(runs(voiced, round(_BRIDGE / _ROW)) * _ROW).astype(int), frames)
    return found[found[:, 0] < found[:, 1]]


class _Solo(NamedTuple):
    """Where one person has the floor."""

    speaker: str
    start: int
    end: int
    earliest: int  # how far margins may reach
    latest: int


class _PauseCutter(Feature):
    layout = Layout("json")
    settings: Limits
    _nothing: ClassVar[str]  # why what lies between the sounds is left out

    def _sounds(self, item: Item, level: Level, frames: int) -> np.ndarray:
        raise NotImplementedError

    def _doubter(self, item: Item) -> Callable[[int, int], bool]:
        """Tells a clip that holds only what was mistaken for sound because it lay beside some."""
        return lambda start, end: False

    def prepare(self, corpus: Corpus, device: str) -> None:
        self._turns = TurnFiles()

    def files(self, clip: Clip) -> Sequence[Path]:
        return self._turns.paths(clip.path)

    def inputs(self, clip: Clip) -> Any:
        return clip.id if self.files(clip) else None  # which picks its turns, and goes into its speakers' names

    def compute(self, item: Item) -> Cuts:
        level, tally = Level(item.blocks("level")), Tally(item.seconds, self._nothing)
        sounds = self._sounds(item, level, tally.frames)
        is_doubted = self._doubter(item)

        def cut(sounds: Any, first: int, last: int, speaker: str | None) -> None:
            pieces = pieces_of(sounds, level, first, last, self.settings.longest)
            part_at_long_pauses(pieces, level, self.settings)
            for group, clip in choose(pieces, self.settings):
                if not clip:
                    tally.leave(group[0].start, group[-1].end, TOO_SHORT)
                elif speaker or not is_doubted(*clip):  # a turn vouches for its speech
                    tally.keep(*clip, speaker)

        if (turns := self._turns.read(item.clip.path)) is None:
            if files := self.files(item.clip):
                tally.notes.append(f"{printable(str(files[0]))} has no turns for it, so it was cut without any.")
            cut(sounds.tolist(), 0, tally.frames, None)
            return tally.cuts()
        for start, end in sounds:
            tally.leave(start, end, "in nobody's turn")
        for solo in _solos(_in_frames(turns, item.clip, tally), sounds, level, tally):
            tally.leave(solo.start, solo.end, self._nothing)
            inside = _between(sounds, solo.start, solo.end)
            if inside:  # a turn may open or close with words too soft to be detected
                inside[0][0] = solo.start if inside[0][0] - solo.start < _NEAR else inside[0][0]
                inside[-1][1] = solo.end if solo.end - inside[-1][1] < _NEAR else inside[-1][1]
            cut(inside, solo.earliest, solo.latest, solo.speaker)
        return tally.cuts()


class SpeechCuts(_PauseCutter):
    """Where --cut speech cuts a recording: at the best pauses in its speech, and by the turns of its .rttm file."""

    defaults = SpeechSettings()
    settings: SpeechSettings
    needs = ("voice", "level")
    _nothing = NO_SPEECH

    def _sounds(self, item: Item, level: Level, frames: int) -> np.ndarray:
        return speech_in(item.value("voice"), self.settings.threshold, frames)

    def _doubter(self, item: Item) -> Callable[[int, int], bool]:
        chances, (possible, _, sure) = item.value("voice"), _degrees(self.settings.threshold)

        def is_doubted(start: int, end: int) -> bool:
            own = chances[round(start / _ROW) : round(end / _ROW)]
            return (own >= sure).sum() <= min(_FAINT / _ROW, _DOUBTED * (own >= possible).sum())

        return is_doubted


class SilenceCuts(_PauseCutter):
    """Where --cut silence cuts a recording: where its level falls to its own noise, with no model."""

    defaults = SilenceSettings()
    settings: SilenceSettings
    needs = ("level",)
    _nothing = "silence"

    def _sounds(self, item: Item, level: Level, frames: int) -> np.ndarray:
        loud = level.decibels[:frames] > (self.settings.threshold or level.silence())
        for start, end in runs(loud, _NEAR // 2):
            loud[start:end] &= loud[start:end].sum() >= _SHORTEST
        return runs(loud, _BRIDGE)


def _between(sounds: np.ndarray, start: int, end: int) -> list[list[int]]:
    """The parts of the sounds that lie there."""
    first, stop = np.searchsorted(sounds[:, 1], start, "right"), np.searchsorted(sounds[:, 0], end)
    return sounds[first:stop].clip(start, end).tolist() if start < end else []


def _in_frames(turns: Sequence[Turn], clip: Clip, tally: Tally) -> list[tuple[int, int, str]]:
    framed = []
    for start, end, speaker in turns:
        first, last = (min(max(0, round((time - (clip.start or 0)) * FRAMES)), tally.frames) for time in (start, end))
        # A diariser numbers the speakers of each recording afresh, so two with one number are not one person.
        if NUMBERED_SPEAKER.fullmatch(speaker) or len(speaker) == 1 or (speaker.isdigit() and len(speaker) < 3):
            speaker = f"{clip.id if clip.start is None else Path(clip.path).stem}/{speaker}"
        if first < last:
            framed.append((first, last, speaker))
    if clip.end is None and (late := sum(turn.start - (clip.start or 0) > tally.frames / FRAMES for turn in turns)):
        tally.notes.append(f"{late} of its turns start after its end; check that the .rttm file is this recording's.")
    return framed


def _solos(turns: Sequence[tuple[int, int, str]], sounds: np.ndarray, level: Level, tally: Tally) -> Iterator[_Solo]:
    """Also marks the overlaps in `tally`."""
    floors: list[tuple[int, int, frozenset[str]]] = []
    for start, end, speakers in who_speaks(turns):
        if floors and floors[-1][2] == speakers:
            unclaimed = sum(last - first for first, last in _between(sounds, floors[-1][1], start))
            start = floors.pop()[0] if unclaimed <= _SLACK else start  # more may be somebody else's
        if speakers:
            floors.append((start, end, speakers))
    for at, (start, end, speakers) in enumerate(floors):
        if len(speakers) > 1:
            tally.leave(start, end, "speakers overlap")
            continue
        before, after = floors[at - 1] if at else None, floors[at + 1] if at + 1 < len(floors) else None
        earliest = (before[1] + start + 1) // 2 if before else 0
        latest = (end + after[0]) // 2 if after else tally.frames
        # A margin takes in no sound but what runs on from the turn.
        outside = [last for _, last in _between(sounds, earliest, start) if last < start]
        earliest = max(earliest, *outside) if outside else earliest
        latest = min([latest, *(first for first, _ in _between(sounds, end, latest) if first > end)])
        # Another may break in or stop in the middle of a word, so the clip keeps to the nearest lull.
        slack = min(_SLACK, (end - start) // 2)
        if before and before[1] == start and speakers < before[2]:
            earliest = level.quietest(start, start + slack)
            tally.leave(start, earliest, "speakers overlap")
        if after and after[0] == end and speakers < after[2]:
            latest = level.quietest(end - slack, end)
            tally.leave(latest, end, "speakers overlap")
        yield _Solo(min(speakers), max(start, earliest), min(end, latest), earliest, latest)
