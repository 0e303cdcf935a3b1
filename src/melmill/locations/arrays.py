"""Samples that come as an array are read as a WAV file that holds them exactly."""

import struct
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from melmill.locations.status import unreadable
from melmill.locations.window import PIECE, Payload, SharedFile, as_file, pieces

RATE_NAMES = ("audio_sample_rate", "audio_sampling_rate", "sampling_rate", "sample_rate", "samplerate", "sr", "rate")
_PCM, _FLOAT = 1, 3  # WAV's codes
_MOST_CHANNELS = 256


def wav_of(samples: Any, rate: Any) -> bytes:
    """Floats have a full scale of 1, and integers that of their type. Of two axes, the shorter is the channels."""
    try:
        array = np.asarray(samples)
    except (ValueError, TypeError, RuntimeError) as error:
        raise unreadable(f"its samples are no array ({error})") from None
    if array.ndim == 2 and array.shape[0] < array.shape[1]:
        array = array.T
    if array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            array = array.astype("<f4", copy=False)
    return _header(array.dtype, array.shape, rate) + array.tobytes()


def wav_of_npy(payload: Payload, rate: int) -> Payload:
    with as_file(payload) as file:
        if isinstance(payload, bytes):
            return wav_of(np.lib.format.read_array(file, allow_pickle=False), rate)
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if len(shape) != 1 or dtype == np.float64 or dtype == np.float16:
            raise unreadable(f"an array of over {payload.size // PIECE} MiB must be mono, and float32 or integers")
        return SharedFile().append(chain([_header(dtype, shape, rate)], pieces(file.read, shape[0] * dtype.itemsize)))


def _header(dtype: np.dtype, shape: Sequence[int], rate: Any) -> bytes:
    if dtype.str not in ("<f4", "<i2", "<i4", "|u1"):
        raise unreadable(f"its samples are {dtype}, whose scale is not known; give floats, int16 or int32")
    if len(shape) not in (1, 2) or not 0 < (channels := shape[1] if len(shape) == 2 else 1) <= _MOST_CHANNELS:
        raise unreadable(f"its samples have the shape {tuple(shape)}; give one axis, or a second of channels")
    if not isinstance(rate, int | float | np.number) or not 0 < float(rate) < 2**22 or float(rate) % 1:
        raise unreadable(f"its samples have the rate {rate}; give `sampling_rate` beside them, in whole hertz")
    width, code = channels * dtype.itemsize, _FLOAT if dtype.kind == "f" else _PCM
    if (size := shape[0] * width) >= 2**32 - 44:
        raise unreadable("its samples take over 4 GiB; save them as a file")
    form = code, channels, int(rate), int(rate) * width, width, 8 * dtype.itemsize
    return struct.pack("<4sI8sIHHIIHH4sI", b"RIFF", size + 36, b"WAVEfmt ", 16, *form, b"data", size)
