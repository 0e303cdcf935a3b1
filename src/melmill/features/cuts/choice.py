"""Choosing the cuts of a whole recording at once. Times here are frames of 10 ms."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Annotated, TypeVar

import msgspec
import numpy as np

from melmill.errors import SettingError
from melmill.features.cuts.level import FRAMES, Level
from melmill.features.cuts.spans import Cuts, Span

TOO_SHORT = "too short"

# What is weighed, in units of one more clip.
_PAUSES, _PAUSE_COSTS = (0, 10, 20, 40, 80), (8, 4, 2, 0.7, 0)  # a cut in a pause of so many frames
_DEPTHS, _DEPTH_COSTS = (0, 15, 30, 45), (12, 4, 1, 0)  # and at so many dB below what is around it
_SQUEEZED = 1.0  # a clip with no room for its margins
_LOST = 50.0  # a piece that is left out, and as much again for each of its seconds

_STEP = FRAMES // 2  # where there is no pause, the quietest point of each such stretch may be cut
_SOFT_EDGE = 30  # how far a breathy start or a fading end may lie outside what was detected
_FILLING = FRAMES // 2  # how much of the pause on each side may bring a short clip up to the least length
_BUSY = 6.0  # dB; a gap that stays this near the level beside it holds music or noise, and counts double


class Limits(msgspec.Struct, frozen=True):
    min_seconds: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 1.0  # the shortest clip
    max_seconds: Annotated[float, msgspec.Meta(ge=0.5, le=3600)] = 30.0  # the longest clip, with its margins
    max_pause: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 2.0  # seconds; a longer pause always ends a clip
    margin: Annotated[float, msgspec.Meta(ge=0, le=5)] = 0.15  # seconds of the pause that are kept at each end

    def __post_init__(self) -> None:
        if self.min_seconds >= self.max_seconds:
            raise SettingError(f"min_seconds={self.min_seconds:g} is not below max_seconds={self.max_seconds:g}")

    @property
    def shortest(self) -> int:
        return int(np.ceil(round(self.min_seconds * FRAMES, 6)))

    @property
    def longest(self) -> int:
        return int(round(self.max_seconds * FRAMES, 6))


class Piece(msgspec.Struct):
    """A stretch that is never cut. A clip is one or more in a row."""

    start: int
    end: int
    earliest: int  # how far the margins may reach
    latest: int
    cost: float = 0.0  # of a cut after it
    joins: bool = False  # whether the next may be in the same clip


P = TypeVar("P", bound=Piece)


def pieces_of(
    sounds: Sequence[tuple[int, int]], level: Level, first: int, last: int, longest: int | None
) -> list[Piece]:
    """The stretches that sound between `first` and `last`, in parts where they may prove over `longest`."""
    parts: list[tuple[int, int]] = []
    for start, end in sounds:
        dips = []
        if longest and end - start > longest // 3:
            step = min(_STEP, longest // 4)
            dips = [level.quietest(frame, frame + step - 1) for frame in range(start + step, end - step, step)]
        parts += pairwise([start, *dips, end])
    pieces = [Piece(start, end, first, last) for start, end in parts]
    for before, after in pairwise(pieces):
        pause = after.start - before.end
        # In a long pause, each side gets room for its margin before the quietest point is sought.
        room = max(0, pause // 2 - _SOFT_EDGE // 2)
        before.latest = after.earliest = middle = level.quietest(before.end + room, after.start - room)
        before.cost = float(np.interp(pause, _PAUSES, _PAUSE_COSTS))
        before.cost += float(np.interp(level.depth(middle), _DEPTHS, _DEPTH_COSTS)) * before.cost / _PAUSE_COSTS[0]
        before.joins = True
    for piece in pieces:
        outside = level.audible[max(piece.earliest, piece.start - _SOFT_EDGE) : piece.start]
        piece.start -= _soft_edge(outside[::-1])
        piece.end += _soft_edge(level.audible[piece.end : min(piece.latest, piece.end + _SOFT_EDGE)])
    return pieces


def _soft_edge(audible: np.ndarray) -> int:
    return len(audible) if audible.all() else int(audible.argmin())


def part_at_long_pauses(pieces: Sequence[Piece], level: Level, limits: Limits) -> None:
    for before, after in pairwise(pieces):
        pause = (after.start - before.end) / FRAMES
        if limits.max_pause / 2 < pause <= limits.max_pause:
            beside = level.decibels[max(before.start, before.end - FRAMES) : before.end + 1]
            pause *= 2 if np.median(level.decibels[before.end : after.start]) > np.median(beside) - _BUSY else 1
        before.joins &= pause <= limits.max_pause


def choose(pieces: Sequence[P], limits: Limits) -> Iterator[tuple[Sequence[P], tuple[int, int] | None]]:
    """The pieces in groups, each with its clip's start and end, or None if it is left out.

    Of all ways to meet the limits, it is the one that loses least, and then has the fewest and best cuts.
    """
    shortest, longest, margin = limits.shortest, limits.longest, round(limits.margin * FRAMES)
    starts = np.array([piece.start for piece in pieces])
    padded = np.array([max(piece.earliest, piece.start - margin) for piece in pieces])
    filled = np.array([max(piece.earliest, piece.start - margin - _FILLING) for piece in pieces])
    totals = np.zeros(len(pieces) + 1)  # the least cost of all before each piece
    openers: list[int | None] = []  # the first piece of the best clip that ends with each
    first = 0
    for at, piece in enumerate(pieces):
        while first <= at and piece.end - starts[first] > longest:
            first += 1
        some = slice(first, at + 1)
        costs = totals[some] + 1 + _SQUEEZED * (min(piece.latest, piece.end + margin) - padded[some] > longest)
        costs[min(piece.latest, piece.end + margin + _FILLING) - filled[some] < shortest] = np.inf
        lost = totals[at] + _LOST * (1 + (piece.end - piece.start) / FRAMES)
        is_kept = first <= at and costs.min() < lost
        openers.append(first + int(costs.argmin()) if is_kept else None)
        totals[at + 1] = min(costs.min(initial=np.inf), lost) + piece.cost
        if not piece.joins:
            first = at + 1

    groups, stop = [], len(pieces)
    while stop:
        opener = openers[stop - 1]
        group = pieces[stop - 1 if opener is None else opener : stop]
        groups.append((group, None if opener is None else _with_margins(group[0], group[-1], margin, limits)))
        stop -= len(group)
    return reversed(groups)


def _with_margins(first: Piece, last: Piece, margin: int, limits: Limits) -> tuple[int, int]:
    before, after, length = first.start - first.earliest, last.latest - last.end, last.end - first.start
    extra = min(max(min(before, margin) + min(after, margin), limits.shortest - length), limits.longest - length)
    lead = min(before, max(extra // 2, extra - after))
    return first.start - lead, last.end + extra - lead


class Tally:
    """What becomes of each frame of a recording. Later marks replace earlier ones."""

    def __init__(self, seconds: float, reason: str) -> None:
        self.frames = int(round(seconds * FRAMES, 6))
        self.notes: list[str] = []
        self._seconds, self._reasons, self._marks = seconds, [reason], np.zeros(self.frames, np.uint8)
        self._spans: list[Span] = []

    def leave(self, start: int, end: int, reason: str) -> None:
        if reason not in self._reasons:
            self._reasons.append(reason)
        self._marks[start:end] = self._reasons.index(reason)

    def keep(self, start: int, end: int, speaker: str | None = None, text: str | None = None) -> None:
        self._spans.append(Span(start / FRAMES, end / FRAMES, speaker, text))

    def cuts(self) -> Cuts:
        left = np.ones(self.frames, bool)
        for span in self._spans:
            left[round(span.start * FRAMES) : round(span.end * FRAMES)] = False
        marks = self._marks[left]
        counts = Counter({reason: int((marks == mark).sum()) for mark, reason in enumerate(self._reasons)})
        seconds = {reason: count / FRAMES for reason, count in counts.most_common() if count}
        if rest := round(self._seconds - self.frames / FRAMES, 6):  # less than a frame
            reason = next(iter(seconds), self._reasons[0])
            seconds[reason] = round(seconds.get(reason, 0) + rest, 6)
        return Cuts(sorted(self._spans, key=lambda span: span.start), seconds, self.notes)
