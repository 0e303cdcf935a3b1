"""Rows for audio that arrives in chunks, live or from a long recording."""

import numpy as np
from numpy.typing import ArrayLike

from melmill.audio.samples import as_samples
from melmill.errors import MelmillError
from melmill.features.contract import Stream
from melmill.features.frontend.frames import FrameMaker


class RowStream(Stream):
    """One clip's rows, bit for bit those of the whole clip. It keeps about a frame of samples.

    `samples` counts those pushed so far, which is the length that `collate` may ask for.
    """

    def __init__(self, maker: FrameMaker) -> None:
        self.samples = 0
        self._maker = maker
        self._leveller = maker.leveller()
        self._previous = 0.0  # the last sample pushed
        self._finished = False
        self._start_piece()

    def push(self, samples: ArrayLike) -> np.ndarray:
        """Take any number of mono float samples and return the rows that they complete, (frames, width) float32."""
        self._check_open()
        raw = as_samples(samples)
        rest = self._maker.emphasised(raw, self._previous)
        if len(raw):
            self._previous = raw[-1]
        self.samples += len(raw)
        size, parts = self._maker.geometry.framing.piece_samples, []
        while size and len(rest) >= (room := size - self._dropped - len(self._kept)):
            parts.append(self._advance(rest[:room], last=True))
            rest = rest[room:]
            self._start_piece()
        parts.append(self._advance(rest, last=False))
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def finish(self) -> np.ndarray:
        """Return the rows that needed the clip's end."""
        self._check_open()
        self._finished = True
        return self._advance(self._kept[:0], last=True)

    def revise(self, rows: np.ndarray) -> np.ndarray:
        """Apply what needs the whole clip to any of the rows, after `finish`."""
        if self._leveller is None or not self._leveller.revises:
            return rows
        return self._leveller.revise(np.array(rows, np.float32, order="C"))

    def _check_open(self) -> None:
        if self._finished:
            raise MelmillError("this stream has finished; call stream() again for the next clip")

    def _start_piece(self) -> None:
        self._kept = np.empty(0, np.float32)
        self._dropped = 0  # samples of this piece before those kept
        self._frames = 0  # rows made of this piece

    def _advance(self, samples: np.ndarray, last: bool) -> np.ndarray:
        geometry = self._maker.geometry
        first, length, hop = geometry.first, geometry.window_length, geometry.framing.hop_length
        kept = np.concatenate([self._kept, samples])
        received = self._dropped + len(kept)
        stop = geometry.piece_count(received) if received or not self.samples else 0
        if not last:
            # A frame waits for its own samples and for those that the start mirrors.
            complete = (received - first - length) // hop + 1
            stop = min(stop, complete) if received > -first else 0
        rows = np.empty((max(0, stop - self._frames), geometry.width), np.float32)
        peak = self._maker.fill(rows, kept, self._frames, self._dropped)
        self._frames += len(rows)
        # The end may yet mirror a frame's worth of samples.
        needed = min(first + self._frames * hop, received - length - hop - 1)
        drop = max(0, needed - self._dropped)
        self._kept, self._dropped = kept[drop:].copy(), self._dropped + drop
        return self._leveller.push(rows, peak, self._finished) if self._leveller else rows
