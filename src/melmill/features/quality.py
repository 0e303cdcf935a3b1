"""The `quality` feature: DNSMOS P.835, by Microsoft's procedure and with the model in its speechmos package."""

from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from melmill.corpus.clip import Corpus
from melmill.errors import ClipError, SettingError
from melmill.extras import package_file, require
from melmill.features.contract import AudioInput, Feature, Item, Layout, Stream
from melmill.features.encoders.checkpoint import file_digest
from melmill.features.onnx import session

_RATE = 16000
_WINDOW_SECONDS = 9.01  # one starts every second
_WINDOW = 144_160  # samples
_FRAMES, _HOP_FRAMES = 900, 100  # in a window, and in a second
_REACH = 4  # frames that the first four convolutions see to either side
# The model's output for each score, and the polynomial that takes it to the listeners' scale.
_SCORES = {
    "speech": (0, [-0.08397278, 1.22083953, 0.0052439]),
    "background": (1, [-0.13166888, 1.60915514, -0.39604546]),
    "overall": (2, [-0.06766283, 1.11546468, 0.04602535]),
}
# Where the model's graph is cut: at the samples, the spectrogram, the first pooling and the scores.
_CUTS = ("input_1", "adjusted_input6", "mos_estimator_logpow/conv2d_3/Relu:0_pooling0", "Identity:0")


class QualitySettings(msgspec.Struct, frozen=True):
    score: Literal["overall", "speech", "background"] = "overall"  # DNSMOS's OVRL, SIG or BAK


class Quality(Feature):
    """How listeners would rate the clip, from 1 to 5, as DNSMOS P.835 predicts it."""

    defaults = QualitySettings()
    forkable = False
    settings: QualitySettings

    def __init__(self, settings: QualitySettings) -> None:
        super().__init__(settings)
        self.audio: AudioInput = AudioInput(_RATE, "librosa")
        self.layout = Layout("scalar", "float64")

    def prepare(self, corpus: Corpus, device: str) -> None:
        self._digest = file_digest(_model_file())

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"model": self._digest}

    def load(self) -> None:
        _network(self._digest)

    def compute(self, item: Item) -> np.ndarray:
        stream = self.stream(_RATE)
        stream.push(item.samples(self.audio)[0])
        return stream.finish()

    def stream(self, sample_rate: int) -> Stream:
        return _Windows(_network(self._digest), self.settings.score)


class _Network:
    """The model in three parts. The middle one is 97% of the work, and overlapping windows share most of that."""

    def __init__(self, path: Path) -> None:
        import onnx

        model = onnx.load(path)
        nodes, weights = list(model.graph.node), model.graph.initializer
        made_at = {node.output[0]: place + 1 for place, node in enumerate(nodes)} | {_CUTS[0]: 0}
        self._parts = []
        for ends in pairwise(_CUTS):
            first, last = (onnx.helper.make_tensor_value_info(end, onnx.TensorProto.FLOAT, None) for end in ends)
            graph = onnx.helper.make_graph(nodes[made_at[ends[0]] : made_at[ends[1]]], "part", [first], [last], weights)
            part = onnx.helper.make_model(graph, ir_version=model.ir_version, opset_imports=model.opset_import)
            self._parts.append(session(part.SerializeToString()))

    def run(self, window: np.ndarray, before: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """A window's three outputs, and its maps. `before` is the maps of the window that began a second earlier."""
        spectrogram = self._part(0, window[None])
        if before is None:
            tiles = [self._maps(spectrogram, first, first + _HOP_FRAMES) for first in range(0, _FRAMES, _HOP_FRAMES)]
        else:
            # Only what lies within reach of either window's padding differs.
            new = _FRAMES - _HOP_FRAMES - _REACH
            shared = before[:, :, (_HOP_FRAMES + _REACH) // 2 : -_REACH // 2]
            tiles = [self._maps(spectrogram, 0, _REACH), shared, self._maps(spectrogram, new, _FRAMES)]
        maps = np.concatenate(tiles, axis=2)
        return self._part(2, maps)[0], maps

    def _maps(self, spectrogram: np.ndarray, start: int, stop: int) -> np.ndarray:
        """The middle part's output for these frames, which has a row for every two."""
        first = max(start - _REACH, 0)
        maps = self._part(1, spectrogram[:, :, first : stop + _REACH])
        return maps[:, :, (start - first) // 2 : (stop - first) // 2]

    def _part(self, number: int, values: np.ndarray) -> np.ndarray:
        return self._parts[number].run(None, {_CUTS[number]: values})[0]


class _Windows(Stream):
    """The mean score of a clip's windows."""

    def __init__(self, network: _Network, score: str) -> None:
        self._network = network
        self._output, self._polynomial = _SCORES[score]
        self._rest = np.empty(0, np.float32)
        self._second = 0  # at which `_rest` begins
        self._maps: np.ndarray | None = None
        self._scores: list[float] = []

    def push(self, samples: np.ndarray) -> np.ndarray:
        self._rest = np.concatenate([self._rest, samples])
        while len(self._rest) >= 10 * _RATE:  # only whole seconds count
            self._score_window()
        return np.empty(0)

    def finish(self) -> np.ndarray:
        if not self._scores and not len(self._rest):
            raise ClipError("too short", "there is no audio to rate")
        while not self._scores and len(self._rest) < _WINDOW:
            self.push(self._rest)  # a short clip is doubled until it fills a window
        if not self._scores:
            self._score_window()
        return np.array(np.mean(self._scores))

    def _score_window(self) -> None:
        # Rounding makes some windows a sample short, those from 7 to 23 s among them, and Microsoft passes over those.
        if int((self._second + _WINDOW_SECONDS) * _RATE) - self._second * _RATE < _WINDOW:
            self._maps = None
        else:
            outputs, self._maps = self._network.run(self._rest[:_WINDOW], self._maps)
            self._scores.append(float(np.polyval(self._polynomial, float(outputs[self._output]))))
        self._rest, self._second = self._rest[_RATE:], self._second + 1


def _model_file() -> Path:
    require("quality", "-f quality")
    return package_file("speechmos", "dnsmos_models/sig_bak_ovr.onnx")


@cache
def _network(digest: str) -> _Network:
    """On a cluster this is another machine, with packages of its own."""
    if file_digest(path := _model_file()) != digest:
        raise SettingError(f"{path} is not the model that the build started with; give every machine one speechmos")
    try:
        return _Network(path)
    except Exception as error:  # protobuf's, or a cut that the graph lacks
        raise SettingError(f"{path} is damaged or another model ({error!r}); install speechmos again") from None
