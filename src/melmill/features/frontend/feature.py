"""A front end as a feature that the engine builds."""

import numpy as np

from melmill.corpus.clip import Corpus
from melmill.errors import ClipError
from melmill.features.contract import AudioInput, Feature, Item, Layout, Stream
from melmill.features.frontend.definition import Definition
from melmill.features.frontend.extractor import FrontEnd
from melmill.features.frontend.steps import Batching, Filtering
from melmill.features.frontend.tables import warn_of_empty_filters


class FrontEndFeature(Feature):
    """A front end's rows."""

    checks_values = True
    # All but `stack`, since a clip with fewer frames than that fails.
    batch_settings = tuple(name for name in Batching.__struct_fields__ if name != "stack")
    audio: AudioInput

    def __init__(self, settings: Definition) -> None:
        super().__init__(settings)
        self.frontend = FrontEnd(settings)
        self.audio = AudioInput(settings.sample_rate, settings.resampler, mix=settings.mix)
        self.layout = Layout("frames", width=self.frontend.width, grid=self.frontend.grid)

    def prepare(self, corpus: Corpus, device: str) -> None:
        d = self.frontend.definition
        warn_of_empty_filters(d.step(Filtering), d.sample_rate, d.n_fft)

    def load(self) -> None:
        _ = self.frontend.maker  # so that forked workers share it

    def warm_up(self) -> None:
        samples = next((2**n for n in range(24) if self.frontend.frame_count(2**n)), 0)
        self.frontend(np.zeros(samples, np.float32))

    def compute(self, item: Item) -> np.ndarray:
        samples, _ = item.samples(self.audio)
        rows = self.frontend.maker.clip(samples)
        _check_length(self.frontend, len(samples), len(rows))
        return rows

    def stream(self, sample_rate: int) -> Stream:
        return _CheckedStream(self.frontend)


class _CheckedStream(Stream):
    def __init__(self, frontend: FrontEnd) -> None:
        self._frontend, self._stream = frontend, frontend.two_pass_stream()

    def push(self, samples: np.ndarray) -> np.ndarray:
        return self._stream.push(samples)

    def finish(self) -> np.ndarray:
        _check_length(self._frontend, self._stream.samples, self._frontend.frame_count(self._stream.samples))
        return self._stream.finish()

    def revise(self, rows: np.ndarray) -> np.ndarray:
        return self._stream.revise(rows)


def _check_length(frontend: FrontEnd, samples: int, frames: int) -> None:
    d = frontend.definition
    if frames < (needed := max(d.stack, 2 if d.normalize else 1)):
        raise ClipError(
            "too short", f"{samples} samples at {d.sample_rate} Hz give {frames} frames, and the model needs {needed}"
        )
