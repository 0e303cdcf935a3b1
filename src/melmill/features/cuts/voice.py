"""Voice activity, by Silero's model."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash

from melmill import dsp
from melmill.corpus.clip import Corpus
from melmill.errors import SettingError
from melmill.extras import package_file, require
from melmill.features.contract import AudioInput, Feature, Grid, Item, Layout, Stream

RATE = 16000
HOP = 512  # samples that the model judges at a time,
_CONTEXT = 64  # after seeing this many before them
_BLOCK = 256 * HOP  # samples that share a gain; always the same, so that values do not depend on how the audio arrives
_STATE = 128
_FILE = "silero_vad_16k.safetensors"
_QUIET = 10 ** (-35 / 20)  # the model misses speech far below this level, so a quieter recording is raised to it,
_MOST_GAIN = 100.0  # by up to 40 dB


class VoiceSettings(msgspec.Struct, frozen=True):
    model: Path | None = None  # Silero's silero_vad_16k.safetensors; None takes it from the silero-vad package


class Voice(Feature):
    """The probability that somebody speaks, every 32 ms, by Silero's model."""

    defaults = VoiceSettings()
    settings: VoiceSettings
    audio: AudioInput = AudioInput(RATE)
    layout = Layout("frames", grid=Grid(RATE / HOP, HOP / RATE / 2))
    _network: Any = None

    def prepare(self, corpus: Corpus, device: str) -> None:
        try:
            self._weights = xxhash.xxh3_64_hexdigest(self._path().read_bytes())
        except OSError as error:
            remedy = f"give model= the path of Silero's {_FILE}, or install silero-vad 6.2.2 or later"
            raise SettingError(f"voice: cannot read {error.filename}: {error.strerror}; {remedy}") from None

    def identity(self) -> dict[str, Any]:
        return {"weights": self._weights}

    def load(self) -> None:
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        try:
            self._network = self._network or _Network(load_file(self._path()))
        except (SafetensorError, KeyError, ValueError):
            remedy = f"give model= Silero's {_FILE}"
            raise SettingError(f"voice: {self._path()} is damaged, or another model; {remedy}") from None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_network": None}

    def compute(self, item: Item) -> np.ndarray:
        stream = _Detector(self._network)
        return np.concatenate([stream.push(item.samples(self.audio)[0]), stream.finish()])

    def stream(self, sample_rate: int) -> Stream:
        return _Detector(self._network)

    def _path(self) -> Path:
        if self.settings.model and find_spec("safetensors"):
            return self.settings.model
        require("speech", "Finding speech")
        return package_file("silero_vad", f"data/{_FILE}")  # importing it would import torch


class _Network:
    """A spectrogram of four frames, four convolutions and an LSTM. ONNX Runtime takes twice as long over it."""

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        def convolution(name: str) -> Any:
            kernel = weights[f"{name}.weight"]
            return dsp.layers.Dense(kernel.T.reshape(-1, len(kernel)), weights.get(f"{name}.bias", 0.0))

        self._spectrum, self._verdict = convolution("stft_conv"), convolution("final_conv")
        self._encoder = [(convolution(f"conv{number}"), stride) for number, stride in enumerate((1, 2, 2, 1), 1)]
        bias = weights["lstm_cell.bias_ih"] + weights["lstm_cell.bias_hh"]
        self._gates = dsp.layers.Dense(weights["lstm_cell.weight_ih"].T, bias)
        self._memory = np.array(weights["lstm_cell.weight_hh"].T.reshape(_STATE, 4 * _STATE), np.float32, order="C")
        # So that forked workers share the compiled kernels.
        self(np.zeros((1, _CONTEXT + HOP), np.float32), np.zeros((2, _STATE), np.float32))

    def __call__(self, frames: np.ndarray, state: np.ndarray) -> np.ndarray:
        real, imaginary = np.split(self._spectrum(np.pad(frames, ((0, 0), (0, _CONTEXT)), "reflect"), 128), 2, axis=2)
        rows = np.sqrt(real**2 + imaginary**2)
        for layer, stride in self._encoder:
            padded = np.pad(rows, ((0, 0), (1, 1), (0, 0))).reshape(len(rows), -1)
            rows = np.maximum(layer(padded, stride * rows.shape[2]), 0)
        rows = dsp.layers.lstm(np.ascontiguousarray(self._gates(rows[:, 0])[:, 0]), self._memory, state)
        return 0.5 + 0.5 * np.tanh(0.5 * self._verdict(np.maximum(rows, 0)).ravel())


class _Detector(Stream):
    def __init__(self, network: _Network) -> None:
        self._network = network
        self._waiting = np.zeros(_CONTEXT, np.float32)
        self._state = np.zeros((2, _STATE), np.float32)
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
        return self._network(frames * np.float32(max(1.0, _QUIET / self._loudest)), self._state)
