"""Measure a clip as its blocks go by."""

import math

import numpy as np
import xxhash

from melmill.audio.channels import downmix
from melmill.audio.checks import check_samples
from melmill.audio.layouts import Layout
from melmill.audio.levels import CLIPPED_SHARE, SILENT_SWING, Levels
from melmill.dsp.levels import Scan

_SHORTEST = 1.0  # seconds, below which too little is known for a bandwidth or a fingerprint


class Meter:
    """Gathers `Levels` for one channel, or for the mix of all if `channel` is None."""

    def __init__(self, rate: int, channel: int | None, layout: Layout | None = None) -> None:
        self._rate, self._channel, self._layout = rate, channel, layout
        self._hash = xxhash.xxh3_64(seed=rate)
        self._mono = Scan(rate)
        self._parts: list[Scan] = []  # the channels that are mixed, since a mix hides cancelling and clipping

    def push(self, block: np.ndarray) -> np.ndarray:
        """Take float32 (frames, channels), and return the mono signal that was measured."""
        if self._channel is None and block.strides[0] > block.itemsize:
            block = np.asfortranarray(block)  # each channel is read twice, and far quicker in one piece
        mono = downmix(block, self._channel, self._layout)
        self._hash.update(mono.data)
        self._mono.push(mono)
        if self._channel is None and block.shape[1] > 1:
            self._parts = self._parts or [Scan(self._rate) for _ in range(block.shape[1])]
            for channel, part in enumerate(self._parts):
                part.push(downmix(block, channel))
        return mono

    def finish(self) -> Levels:
        """Raises `ClipError` for audio that is empty, not finite, or lost in the downmix."""
        mono = self._mono
        check_samples(mono.count, mono.energy, [part.energy for part in self._parts], self._layout)
        low, high = mono.low, mono.high
        silent = high - low < SILENT_SWING
        share = 0.0 if silent else max(scan.clipped_share for scan in self._parts or [mono])
        telling = not silent and mono.count >= _SHORTEST * self._rate
        return Levels(
            peak=max(abs(low), abs(high)),
            rms_db=10 * math.log10(max(mono.energy / mono.count, 1e-20)),
            clipped_share=share,
            bandwidth=mono.bandwidth if telling else 0.0,
            sample_hash=int.from_bytes(self._hash.digest(), signed=True),
            fingerprint=mono.rhythm if telling and not mono.steady else 0,
            silent=silent,
            clipped=share >= CLIPPED_SHARE,
        )
