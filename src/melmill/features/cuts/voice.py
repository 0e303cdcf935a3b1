"""Voice activity, by Silero's model."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash

from melmill.corpus.clip import Corpus
from melmill.errors import SettingError
from melmill.extras import package_file, require
from melmill.features.contract import AudioInput, Feature, Grid, Item, Layout, Stream
from melmill.features.onnx import session

RATE = 16000
HOP = 512  # samples that the model judges at a time,
_CONTEXT = 64  # after seeing this many before them
_BLOCK = 256 * HOP  # samples in one call; always the same, so that values do not depend on how the audio arrives
_FILE = "silero_vad_16k_sequence.onnx"
_QUIET = 10 ** (-35 / 20)  # the model misses speech far below this level, so a quieter recording is raised to it,
_MOST_GAIN = 100.0  # by up to 40 dB


class VoiceSettings(msgspec.Struct, frozen=True):
    model: Path | None = None  # Silero's silero_vad_16k_sequence.onnx; None takes it from the silero-vad package


class Voice(Feature):
    """The probability that somebody speaks, every 32 ms, by Silero's model."""

    defaults = VoiceSettings()
    settings: VoiceSettings
    audio: AudioInput = AudioInput(RATE)
    layout = Layout("frames", grid=Grid(RATE / HOP, HOP / RATE / 2))
    forkable = False
    _session: Any = None

    def prepare(self, corpus: Corpus, device: str) -> None:
        try:
            self._weights = xxhash.xxh3_64_hexdigest(self._path().read_bytes())
        except OSError as error:
            remedy = f"give model= the path of Silero's {_FILE}, or install silero-vad 6.2.2 or later"
            raise SettingError(f"voice: cannot read {error.filename}: {error.strerror}; {remedy}") from None

    def identity(self) -> dict[str, Any]:
        return {"weights": self._weights}

    def load(self) -> None:
        if self._session is None:
            model = session(self._path())
            if {each.name for each in model.get_inputs()} != {"input", "h", "c"}:
                raise SettingError(f"voice: {self._path()} is another model; give model= Silero's {_FILE}")
            self._session = model

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_session": None}

    def compute(self, item: Item) -> np.ndarray:
        stream = _Detector(self._session)
        return np.concatenate([stream.push(item.samples(self.audio)[0]), stream.finish()])

    def stream(self, sample_rate: int) -> Stream:
        return _Detector(self._session)

    def _path(self) -> Path:
        if self.settings.model and find_spec("onnxruntime"):
            return self.settings.model
        require("speech", "Finding speech")
        return package_file("silero_vad", f"data/{_FILE}")  # importing it would import torch


class _Detector(Stream):
    def __init__(self, model: Any) -> None:
        self._model = model
        self._waiting = np.zeros(_CONTEXT, np.float32)
        self._state = [np.zeros((1, 1, 128), np.float32)] * 2
        self._loudest = _QUIET / _MOST_GAIN

    def push(self, samples: np.ndarray) -> np.ndarray:
        waiting, rows = np.concatenate([self._waiting, samples]), [np.empty(0, np.float32)]
        while len(waiting) >= _CONTEXT + _BLOCK:
            rows.append(self._judge(waiting[: _CONTEXT + _BLOCK]))
            waiting = waiting[_BLOCK:]
        self._waiting = waiting
        return np.concatenate(rows)

    def finish(self) -> np.ndarray:
        if not (left := len(self._waiting) - _CONTEXT):
            return np.empty(0, np.float32)
        return self._judge(np.pad(self._waiting, (0, -left % HOP)))

    def _judge(self, samples: np.ndarray) -> np.ndarray:
        frames = np.lib.stride_tricks.sliding_window_view(samples, _CONTEXT + HOP)[::HOP]
        if self._loudest < _QUIET:
            self._loudest = max(self._loudest, float(np.quantile(frames.std(axis=1), 0.9)))
        frames = np.ascontiguousarray(frames * np.float32(max(1.0, _QUIET / self._loudest)))
        chances, *self._state = self._model.run(None, {"input": frames, "h": self._state[0], "c": self._state[1]})
        return chances.reshape(-1)
