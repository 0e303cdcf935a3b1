"""A recording's level: where it sounds, and where it is quietest. Times here are frames of 10 ms."""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from melmill.features.request import Request

FRAMES = 100  # a second
# A few bands, so that a hiss at the end of a word shows above rumble; none so low that mains hum counts.
LEVEL = Request(
    "mel",
    {"as": "level", "sample_rate": 16000, "n_fft": 512, "win_length": 400, "hop_length": 16000 // FRAMES}
    | {"n_mels": 5, "fmin": 100, "norm": None, "log": None, "pad_mode": "constant", "precision": "float32"},
)
_FULL_SCALE = 512 * 400 * 3 / 8 / 2  # the bands' sum for a signal whose mean square is 1
_NOTHING = -120.0  # dB; digital silence

_WINDOW = 10 * FRAMES  # long enough to hold a pause, short enough to follow the noise from scene to scene
_AUDIBLE = 4.0  # times a band's floor, which its noise seldom reaches
_RANGE = 45.0  # dB below the loud parts, past which nothing belongs to a word or a note

_PAUSE = FRAMES // 4  # a lull as long as this shows the noise floor; those between beats are shorter
_ABOVE_NOISE = 3.0  # dB
_CONTRAST = 10.0  # dB from the lulls to the loud parts; with less, they are no pauses
_FAINT = -50.0  # dB; a recording with no contrast that stays below this holds only noise


class Level:
    """From blocks of the `LEVEL` column."""

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        decibels, audible, waiting = [], [], np.empty((0, LEVEL.settings["n_mels"]), np.float32)

        def measure(bands: np.ndarray) -> None:
            padded = np.pad(bands, ((1, 1), (0, 0)), "edge")
            bands = (padded[:-2] + padded[1:-1] + padded[2:]) / np.float32(3 * _FULL_SCALE)
            power = bands.sum(axis=1) + np.float32(10 ** (_NOTHING / 10))
            least = np.maximum(_AUDIBLE * np.quantile(bands, 0.1, axis=0), power.max() * 10 ** (-_RANGE / 10))
            decibels.append(10 * np.log10(power))
            audible.append((bands > least).any(axis=1))

        for block in blocks:
            waiting = np.concatenate([waiting, block])
            while len(waiting) >= 2 * _WINDOW:
                measure(waiting[:_WINDOW])
                waiting = waiting[_WINDOW:]
        measure(waiting)
        self.decibels = np.concatenate(decibels)  # below full scale
        self.audible = np.concatenate(audible)  # whether any band is clear of the noise around it

    def quietest(self, first: int, last: int) -> int:
        """The frame from `first` to `last` around which it is quietest, or of several as quiet, the middle one."""
        if last <= first:
            return first
        around = self.decibels.take(np.arange(first - 3, last + 4), mode="clip")
        level = np.convolve(around, np.ones(7) / 7, "valid")  # wider than the closure of most stops
        quiet = np.flatnonzero(level <= level.min() + 1)
        return first + int(quiet[len(quiet) // 2])

    def depth(self, frame: int) -> float:
        """How many dB a frame lies below the second around it."""
        near, around = (self.decibels[max(0, frame - reach) : frame + reach + 1] for reach in (3, FRAMES // 2))
        return float(around.max() - near.mean())

    def silence(self) -> float:
        """The level below which this recording is silent: just over its noise, or far below its loud parts."""
        sound = self.decibels[self.decibels > _NOTHING + 10]
        if len(sound) < _PAUSE:
            return _FAINT
        held = sliding_window_view(sound, _PAUSE)[::5]
        loud = max(float(np.quantile(sound, 0.95)), float(held.min(axis=1).max()) - _CONTRAST)
        lulls = held.max(axis=1)
        noise = float(np.quantile(np.minimum.reduceat(lulls, np.arange(0, len(lulls), _WINDOW // 5)), 0.25))
        if loud - noise < _CONTRAST:
            return _FAINT if loud < _FAINT - _ABOVE_NOISE else loud - _RANGE
        if len(sound) < 0.98 * len(self.decibels):  # its pauses are digital silence, so a lull may be a soft passage
            noise = min(noise, loud - 2 * _CONTRAST)
        return max(noise + _ABOVE_NOISE, loud - _RANGE)


def runs(mask: np.ndarray, bridge: int = 0) -> np.ndarray:
    """Rows of (start, end) for where a mask is true, across gaps of up to `bridge`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    if len(edges) > 2:
        apart = np.repeat(edges[2::2] - edges[1:-1:2] > bridge, 2)
        edges = edges[np.r_[True, apart, True]]
    return edges.reshape(-1, 2)
