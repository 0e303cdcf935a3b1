"""FFmpeg's frames to arrays, and those to blocks."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from av.audio.plane import AudioPlane

from melmill.audio.limits import block_frames

_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_SPARE = 4096  # samples by which a stated length may fall short: a codec's padding


def samples_of(frames: list[Any]) -> np.ndarray:
    """Frames of one form and type as float32, (channels, samples)."""
    # Not `to_ndarray`: it is slow, knows no 64-bit integers, and before PyAV 18.1.1 crashes on eight planes or more.
    format, channels = frames[0].format, frames[0].layout.nb_channels
    planes, width = (channels, format.bytes) if format.is_planar else (1, channels * format.bytes)
    parts: list[Any] = [AudioPlane(frame, n) for n in range(planes) for frame in frames]
    sizes = [frame.samples * width for frame in frames]
    if sizes != [part.buffer_size for part in parts[: len(frames)]]:  # some have room to spare
        parts = [memoryview(part)[:size] for part, size in zip(parts, sizes * planes, strict=True)]
    samples = np.frombuffer(b"".join(parts), _SAMPLE_TYPES[format.name.removesuffix("p")])
    samples = samples.reshape(channels, -1) if format.is_planar else samples.reshape(-1, channels).T
    if samples.dtype == np.float32:
        return samples
    if samples.dtype == np.float64:
        with np.errstate(over="ignore"):  # what does not fit is refused later, as not finite
            return samples.astype(np.float32)
    scaled = samples.astype(np.float32) * np.float32(2.0 ** (1 - 8 * samples.itemsize))
    return scaled - np.float32(1) if samples.dtype.kind == "u" else scaled


def in_blocks(runs: Iterable[np.ndarray], rate: int, channels: int, seconds: float | None) -> Iterator[np.ndarray]:
    """Arrays of (channels, frames), which are expected to last `seconds`, as a reader's blocks.

    Each channel stays in one piece, as codecs give it and as mixing and measuring want it.
    """
    step = block_frames(rate, channels)
    block, filled = np.empty((channels, min(step, _SPARE + int(max(0, seconds or step) * rate))), np.float32), 0
    for run in runs:
        while run.size:
            if filled == block.shape[1]:
                yield block.T
                block, filled = np.empty((channels, step), np.float32), 0
            count = min(run.shape[1], block.shape[1] - filled)
            block[:, filled : filled + count] = run[:, :count]
            run, filled = run[:, count:], filled + count
    # A user may keep what `load` returns, and with it any room that was not needed.
    yield (block[:, :filled].copy() if block.shape[1] - filled > 2 * _SPARE else block[:, :filled]).T
