"""A clip's spectrogram, from its samples or else from a stored front end."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from melmill.audio.resample import resample
from melmill.dsp.filters import mel_points
from melmill.features.frontend import Definition, FrontEnd
from melmill.report.media import picture_url
from melmill.report.recordings import Sound

RANGE_DB = 80.0
_FAINTEST_TOP = -50.0  # dB; below this the colours no longer follow the clip, so silence is dark
_BANDS = 128
_COLUMNS = 1000  # at most
_TOP_RATE = 48000
_TICKS = (0, 500, 1000, 2000, 4000, 8000, 16000)  # Hz


class Picture(NamedTuple):
    url: str
    ticks: list[tuple[int, float]]  # Hz, and how far up the picture that is
    start: float  # the seconds that it covers, on the clock of the times given
    end: float


def of_sound(sound: Sound, start: float) -> Picture:
    """The whole band of samples that begin at `start` seconds."""
    rate = min(sound.rate, _TOP_RATE)
    samples = resample(sound.samples, sound.rate, rate)
    size = 2 ** math.ceil(math.log2(0.04 * rate))
    definition = Definition(
        sample_rate=rate,
        n_fft=size,
        win_length=round(0.03 * rate),
        hop_length=max(rate // 200, math.ceil(len(samples) / _COLUMNS)),
        centering="hop",
        pad_mode="constant",
        precision="float32",
        n_mels=_BANDS,
        log="db",
        floor=10 ** ((_FAINTEST_TOP - RANGE_DB) / 10),  # so that zeros take the darkest colour in any clip
    )
    frontend = FrontEnd(definition)
    rows = np.asarray(frontend(np.pad(samples, (0, definition.hop_length - 1))))
    top = max(float(rows.max()), _FAINTEST_TOP)
    return _picture(1 + (rows - top) / RANGE_DB, start + frontend.grid.times(len(rows)), definition)


def is_drawable(settings: dict) -> bool:
    """Whether a front end with these settings gives a row of frequency bands."""
    return bool(settings["spectrum"] and not settings["n_mfcc"])


def of_rows(rows: np.ndarray, times: np.ndarray, settings: dict) -> Picture:
    """Stored rows, on whatever scale their front end has."""
    definition = msgspec.convert(settings, Definition)
    rows = np.asarray(rows if definition.log else np.log(np.maximum(np.abs(rows), 1e-10)), np.float32)
    low, high = np.quantile(rows, [0.01, 0.999])
    return _picture((rows - low) / max(high - low, 1e-6), times, definition)


def _picture(shades: np.ndarray, times: np.ndarray, d: Definition) -> Picture:
    half = d.hop_length / d.sample_rate / 2
    # Rows are not evenly spaced where a front end starts afresh every 30 s.
    columns = np.linspace(times[0], times[-1], min(len(times), _COLUMNS))
    shades = shades[np.searchsorted(times, columns - half).clip(max=len(times) - 1)]
    if d.n_mels:
        hertz = mel_points(d.n_mels, d.fmin, d.top_frequency, d.mel_scale)
    else:
        hertz = np.arange(-1, d.width + 1) * d.sample_rate / d.n_fft
    heights = (np.arange(len(hertz)) - 0.5) / d.width
    marked = [hz for hz in _TICKS if d.fmin <= hz <= d.top_frequency]
    ticks = list(zip(marked, np.interp(marked, hertz, heights).clip(0, 1).round(4).tolist(), strict=True))
    return Picture(picture_url(shades), ticks, float(times[0] - half), float(times[-1] + half))
