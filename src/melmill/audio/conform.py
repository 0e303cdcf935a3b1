"""Decoded frames to one rate, one set of channels and one clock."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from typing import NamedTuple

import numpy as np
import soxr

from melmill.audio.channels import downmix
from melmill.audio.data import damaged
from melmill.audio.layouts import Layout
from melmill.audio.limits import JITTER, check_limits

_LOOK_AHEAD = 64  # frames over which an offset must last; a late burst of packets catches up sooner
_MOST_SILENCE = 24 * 3600  # seconds in all
_SILENT_PIECE = 2**14  # samples


class Form(NamedTuple):
    rate: int
    channels: int
    speakers: tuple[str, ...] | None

    def __str__(self) -> str:
        return f"{self.channels} channel{'s' * (self.channels > 1)} at {self.rate} Hz"


class Piece(NamedTuple):
    """One frame, or several in a row."""

    samples: np.ndarray  # (channels, n)
    form: Form
    stamps: list[tuple[float | None, int]]  # each frame's seconds on the container's clock, and its samples

    @property
    def time(self) -> float | None:
        return self.stamps[0][0]

    @property
    def seconds(self) -> float:
        return self.samples.shape[1] / self.form.rate

    def frames(self) -> Iterator["Piece"]:
        start = 0
        for stamp in self.stamps:
            yield Piece(self.samples[:, start : start + stamp[1]], self.form, [stamp])
            start += stamp[1]


def on_the_clock(pieces: Iterator[Piece], repairs: list[str]) -> Iterator[Piece]:
    """Keep the frames to their timestamps: with silence where these jump ahead, and by a drop where they lag."""
    ahead: deque[Piece] = deque()
    due, before, silence, dropped, held = None, -np.inf, 0.0, 0.0, 0
    while True:
        while held < _LOOK_AHEAD and (piece := next(pieces, None)):
            ahead.append(piece)
            held += len(piece.stamps)
        if not ahead:
            break
        if len(ahead[0].stamps) > 1:
            piece = ahead.popleft()
            if (after := _punctual_end(piece, due)) is None:
                ahead.extendleft(reversed([*piece.frames()]))
            else:
                due, before, held = after[0], after[1], held - len(piece.stamps)
                yield piece
            continue
        piece, offset, held = ahead[0], 0.0, held - 1
        if piece.time is not None:
            if due is None or piece.time < min(before, due) - JITTER:  # the clock starts, or starts again
                due = piece.time
            frames = islice(chain.from_iterable(map(Piece.frames, ahead)), _LOOK_AHEAD)
            offset, before = _lasting_offset(frames, due), piece.time
        ahead.popleft()
        if offset < 0 and piece.seconds < -2 * offset:
            dropped += piece.seconds
            continue
        if offset > 0:
            if (silence := silence + offset) > _MOST_SILENCE:
                raise damaged(f"its timestamps leap over more than {_MOST_SILENCE // 3600} hours")
            for left in range(round(offset * piece.form.rate), 0, -_SILENT_PIECE):
                yield piece._replace(samples=np.zeros((piece.form.channels, min(left, _SILENT_PIECE)), np.float32))
        yield piece
        if due is not None:
            due += max(0.0, offset) + piece.seconds
    if dropped:
        repairs.append(f"{dropped:.2f} s of sound that overran its timestamps was left out")


def _punctual_end(piece: Piece, due: float | None) -> tuple[float, float] | None:
    """When the next frame falls due, and the last one's time, if every frame is stamped as it falls due."""
    time, rate = None, piece.form.rate
    for time, count in piece.stamps:
        if time is None or due is None or abs(time - due) > JITTER:
            return None
        due += count / rate
    return None if due is None or time is None else (due, time)


def _lasting_offset(pieces: Iterable[Piece], due: float) -> float:
    """By how much all these pieces are stamped later (or earlier, if negative) than they fall due; 0 for jitter."""
    offsets: list[float] = []
    for piece in pieces:
        if piece.time is not None:
            offset = piece.time - due
            if abs(offset) <= JITTER or (offsets and offset * offsets[0] < 0):
                return 0.0
            offsets.append(offset)
        due += piece.seconds
    least = min(offsets, key=abs)
    return offsets[0] if abs(offsets[0] - least) <= JITTER else least


def in_one_form(pieces: Iterator[Piece], wanted: Form, repairs: list[str]) -> Iterator[np.ndarray]:
    """The samples, converted wherever the rate or the channels are not those wanted."""
    seconds, seen = 0.0, {wanted[:2]}
    for form, run in groupby(pieces, lambda piece: piece.form):
        if form[:2] not in seen:
            check_limits(form.rate, form.channels)
            seen.add(form[:2])
            repairs.append(f"from {seconds:.1f} s it has {form}, which became {wanted}")
        stream = soxr.ResampleStream(form.rate, wanted.rate, wanted.channels) if form.rate != wanted.rate else None
        for piece in run:
            seconds += piece.seconds
            samples = piece.samples if form.channels == wanted.channels else _remixed(piece, wanted)
            yield stream.resample_chunk(np.ascontiguousarray(samples.T)).T if stream else samples
        if stream:
            yield stream.resample_chunk(np.empty((0, wanted.channels), np.float32), last=True).T


def _remixed(piece: Piece, wanted: Form) -> np.ndarray:
    """Each channel in its own place if all have one, or else their mix in the centre or everywhere."""
    have, places = piece.form.speakers, wanted.speakers or ()
    out = np.zeros((wanted.channels, piece.samples.shape[1]), np.float32)
    if have and set(have) <= set(places):
        out[[places.index(name) for name in have]] = piece.samples
    else:
        mono = downmix(piece.samples.T, None, Layout(have) if have else None)
        out[places.index("FC") if "FC" in places else slice(None)] = mono
    return out
