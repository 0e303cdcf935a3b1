"""The stretches of a clip that Whisper hears one at a time, and whether anyone speaks in them."""

from functools import cache, cached_property

import numpy as np

from melmill.features.cuts.voice import HOP, RATE, Voice

WINDOW = 30 * RATE  # samples: the most that Whisper hears at once

_LEAST_PEAK = 0.25  # quieter audio is raised to this, since neither model is indifferent to level
_FAINT = 0.1  # a probability of voice below which there is surely none
_MARGIN = 64  # frames, two seconds, that are kept around all that may be voice
_SYLLABLE_FRAMES = 4
_PAUSE_FRAMES = 9  # a cut goes in the middle of the stretch of this length that is least like speech


@cache
def _detector() -> Voice:
    detector = Voice(Voice.defaults)
    detector.load()
    return detector


class Window:
    """Samples that begin `start` samples into their clip."""

    def __init__(self, samples: np.ndarray, start: int = 0) -> None:
        self.samples, self.start = samples, start

    @property
    def seconds(self) -> float:
        return len(self.samples) / RATE

    @cached_property
    def audible(self) -> np.ndarray:
        peak = float(np.abs(self.samples).max(initial=0))
        return self.samples * np.float32(_LEAST_PEAK / peak) if 1e-9 < peak < _LEAST_PEAK else self.samples

    @cached_property
    def voice(self) -> np.ndarray:
        """The probability of speech, every `HOP` samples."""
        stream = _detector().stream(RATE)
        return np.concatenate([stream.push(self.audible), stream.finish()])

    @property
    def speech(self) -> float:
        """The highest probability of speech that lasts for a short syllable. A knock or a note does not."""
        return float(np.convolve(self.voice, np.full(_SYLLABLE_FRAMES, 1 / _SYLLABLE_FRAMES)).max())

    @property
    def voiced_seconds(self) -> float:
        return int(np.count_nonzero(self.voice > 0.5)) * HOP / RATE

    def trimmed(self) -> "Window":
        """Without long stretches of no voice at its ends, for which Whisper makes up words."""
        frames = np.flatnonzero(self.voice > _FAINT)
        if not len(frames):
            return self
        first, stop = max(0, frames[0] - _MARGIN), frames[-1] + 1 + _MARGIN
        part = self._part(first * HOP, stop * HOP)
        part.voice = self.voice[first:stop]
        return part

    def halves(self) -> list["Window"]:
        cut = self.pause(len(self.samples) // 4, 3 * len(self.samples) // 4)
        return [self._part(0, cut), self._part(cut, len(self.samples))]

    def pause(self, first: int, stop: int) -> int:
        """The best place for a cut between these samples. Level settles it where all is speech, or none is."""
        frames = self.audible[: len(self.samples) // HOP * HOP].reshape(-1, HOP)
        cost = self.voice[: len(frames)] + np.sqrt(np.square(frames).mean(axis=1))
        cost = np.convolve(cost, np.hanning(_PAUSE_FRAMES + 2), "same")
        return (first // HOP + int(cost[first // HOP : stop // HOP].argmin())) * HOP + HOP // 2

    def _part(self, first: int, stop: int) -> "Window":
        return Window(self.samples[first:stop], self.start + int(first))


def split(rest: Window, is_last: bool) -> tuple[list[Window], Window]:
    """The windows that more audio could not change, and what is left. They end at pauses."""
    windows = []
    while len(rest.samples) > WINDOW:
        # The last second is left out, so that what follows the cut is never a mere scrap.
        cut = Window(rest.samples[:WINDOW]).pause(2 * WINDOW // 3, WINDOW - RATE)
        windows.append(Window(rest.samples[:cut], rest.start))
        rest = Window(rest.samples[cut:], rest.start + cut)
    return [*windows, rest] if is_last else windows, rest
