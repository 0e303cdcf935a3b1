"""Aligning words with frames, a piece at a time, so that the work for each second does not grow with the clip."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from melmill import dsp
from melmill.errors import ClipError
from melmill.features.align.frames import FRAME_RATE, change
from melmill.features.align.graph import Graph, Passing, Path, UnitVariants, any_phones
from melmill.features.align.model import SILENCE, Model

_WINDOW = 30 * FRAME_RATE  # a longer clip is cut,
_CUTS = slice(17 * FRAME_RATE, 26 * FRAME_RATE)  # somewhere here, with the rest of the window heard in advance
_WINDOW_PHONES = 750  # more than anyone says in one
_LOSING_PLACE = Passing(40.0, 2.0)  # dear enough that a chance likeness does not draw the search ahead
_LOST = 0.1  # the share of a window that the text may leave unexplained
_OTHER_SPEECH = 2.5  # a frame, below the best phones

# Frames overlap, so their scores count the same evidence several times over.
_EVIDENCE = 0.15


class Piece:
    """A stretch of a clip's frames, from `start`, and the words that are said in it, from `first_word`."""

    def __init__(
        self, frames: np.ndarray, scores: np.ndarray, words: Sequence[UnitVariants], start: int = 0, first_word: int = 0
    ) -> None:
        self.frames, self.scores, self.words, self.start, self.first_word = frames, scores, words, start, first_word

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.words, self.scores.shape[1] - 1)

    @cached_property
    def path(self) -> Path:
        """Through every word, with nothing but pauses between them."""
        phones = sum(min(map(len, word)) for word in self.words)
        if phones >= len(self.frames) or (path := self.graph.follow(self.scores)) is None:
            raise ClipError(
                "text too long",
                f"{phones} phones cannot be said in the {len(self.frames) / FRAME_RATE:.2f} s of audio from "
                f"{self.start / FRAME_RATE:g} s on; check that the transcript is this clip's",
            )
        return path

    @cached_property
    def heard(self) -> np.ndarray:
        """Each frame's state if the text is not known."""
        return any_phones(self.scores)

    def along(self, states: np.ndarray) -> np.ndarray:
        return self.scores[np.arange(len(states)), states]

    def loose_path(self, **options: Any) -> Path:
        """With room for speech that the text lacks."""
        self.scores[:, -1] = self.along(self.heard) - _OTHER_SPEECH
        return self.graph.follow(self.scores, other_speech=True, **options) or self.path

    def timed(self, path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each state on a path: a frame that it has there, whether it begins a phone or a gap, and its start.

        Starts are in frames, and are means over all likely paths, which lie closer to the truth than the best one.
        """
        begins = path.begins
        moves = begins | (path.states != np.roll(path.states, 1))
        firsts, places = np.flatnonzero(moves), np.cumsum(moves) - 1
        starts = dsp.hmm.expected_starts(
            self.scores, path.states[firsts], places, begins[firsts], change(self.frames), _EVIDENCE
        )
        return firsts, begins[firsts], starts


def pieces(model: Model, frames: np.ndarray, words: Sequence[UnitVariants]) -> Iterator[Piece]:
    """A clip in order, cut between words. Each cut is found by following the text on from the one before."""
    start = first = 0
    before = list(accumulate((len(word[0]) for word in words), initial=0))  # phones
    while len(frames) - start > _WINDOW:
        near = words[first : bisect_right(before, before[first] + _WINDOW_PHONES)]
        ahead = frames[start : start + _WINDOW]
        window = Piece(ahead, model.scores(ahead), near, start)
        path = window.loose_path(passing=_LOSING_PLACE, to_end=False)
        if path.unexplained.mean() > _LOST:  # the text may go on much further ahead
            path = window.loose_path(passing=_LOSING_PLACE, to_end=False, beam=np.inf)
        cut = _best_cut(path)
        said = int(path.words[:cut].max()) + 1
        yield Piece(ahead[:cut], window.scores[:cut], near[:said], start, first)
        start, first = start + cut, first + said
    yield Piece(frames[start:], model.scores(frames[start:]), words[first:], start, first)


def _best_cut(path: Path) -> int:
    """The middle of the longest pause, or else the start of a word, if possible where the text is surely followed."""
    unsure = path.unexplained | (np.diff(np.maximum.accumulate(path.words), prepend=-1) > 1)
    sure = np.convolve(unsure, np.ones(2 * FRAME_RATE), "same")[_CUTS] == 0
    quiet, between = path.states[_CUTS] == SILENCE, np.diff(path.words, prepend=-1)[_CUTS] != 0
    for allowed in (quiet & sure, between & sure, quiet, between):
        starts, stops = runs(allowed)
        if len(starts):
            return _CUTS.start + int((starts + stops)[np.argmax(stops - starts)]) // 2
    return _CUTS.stop


def runs(mask: np.ndarray) -> np.ndarray:
    """The starts, and the stops, of the runs in which `mask` is true."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).T
