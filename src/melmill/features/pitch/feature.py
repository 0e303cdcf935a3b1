"""Pitch as a column of a store."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from melmill.errors import SettingError
from melmill.features.contract import AudioInput, Feature, Grid, Item, Layout
from melmill.features.pitch.settings import PitchSettings
from melmill.features.pitch.stream import PitchStream, check, hop_frames, tracker


class Pitch(Feature):
    """Fundamental frequency in Hz, 0 where unvoiced; grid=COLUMN puts it on a front end's frames."""

    defaults = PitchSettings()
    settings: PitchSettings
    audio: AudioInput
    agrees_in = ("trim",)

    def __init__(self, settings: PitchSettings) -> None:
        super().__init__(settings)
        self.audio = AudioInput(settings.sample_rate)
        self._grid = Grid(settings.sample_rate / settings.hop_length)
        self.forkable = settings.method != "reaper"  # which has processes of its own
        self._frame_count: Callable[[int], int] = partial(hop_frames, settings.hop_length)
        self.layout = Layout("pitch", grid=self._grid)

    def bind(self, column: Callable[[str], Feature]) -> None:
        if (name := self.settings.grid) is not None:
            followed = column(name)
            if (frontend := getattr(followed, "frontend", None)) is None:
                raise SettingError(f"pitch: grid={name} is not a front end; name a column such as mel or whisper")
            assert followed.audio is not None
            self.audio, self._grid, self._frame_count = followed.audio, frontend.grid, frontend.frame_count
            self.layout = Layout("pitch", grid=self._grid)
        assert self.audio.sample_rate is not None
        check(self.settings, self.audio.sample_rate)

    def identity(self) -> dict[str, Any]:
        fmin, fmax = self.settings.range
        return super().identity() | {"fmin": fmin, "fmax": fmax}

    def facts(self) -> dict[str, Any]:
        fmin, fmax = self.settings.range
        return {"log": self.settings.log, "fmin": fmin, "fmax": fmax}

    def load(self) -> None:
        tracker(self.settings)  # so that forked workers share its imports

    def warm_up(self) -> None:
        if self.settings.method != "reaper" and (rate := self.audio.sample_rate):
            self.stream(rate).whole(np.zeros(rate // 10, np.float32))

    def compute(self, item: Item) -> np.ndarray:
        samples, rate = item.samples(self.audio)
        return self.stream(rate).whole(samples)

    def stream(self, sample_rate: int) -> PitchStream:
        return PitchStream(self.settings, sample_rate, self._grid, self._frame_count)
