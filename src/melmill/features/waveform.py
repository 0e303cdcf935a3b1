"""The `audio` feature."""

from typing import Annotated

import msgspec
import numpy as np

from melmill.audio import USUAL_RESAMPLER, ResamplerName
from melmill.features.contract import SAME_SAMPLES, AudioInput, Feature, Grid, Item, Layout, Stream


class WaveformSettings(msgspec.Struct, frozen=True):
    sample_rate: Annotated[int, msgspec.Meta(ge=1000, le=384_000)] | None = None  # Hz; None keeps each recording's own
    resampler: ResamplerName = USUAL_RESAMPLER  # whose filter changes the rate


class Waveform(Feature):
    """The mono float32 waveform itself, as the front ends of its rate read it."""

    defaults = WaveformSettings()
    agrees_in = SAME_SAMPLES

    def __init__(self, settings: WaveformSettings) -> None:
        super().__init__(settings)
        self.audio: AudioInput = AudioInput(settings.sample_rate, settings.resampler)
        self.layout = Layout("waveform", grid=Grid(settings.sample_rate))

    def compute(self, item: Item) -> np.ndarray:
        return item.samples(self.audio)[0]

    def stream(self, sample_rate: int) -> Stream:
        return _Unchanged()


class _Unchanged(Stream):
    def push(self, samples: np.ndarray) -> np.ndarray:
        return samples

    def finish(self) -> np.ndarray:
        return np.empty(0, np.float32)
