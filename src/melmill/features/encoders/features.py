"""The encoders: Whisper's states, the states of HuBERT and its kin, and a speaker embedding."""

from typing import Annotated, Any

import msgspec
import numpy as np

from melmill.corpus.clip import Corpus
from melmill.errors import SettingError
from melmill.features.contract import Grid, Layout, Stream
from melmill.features.encoders.base import Encoder, EncoderSettings
from melmill.features.encoders.checkpoint import RESEMBLYZER, Checkpoint
from melmill.features.encoders.pieces import Cutting, PieceStream

Layer = Annotated[int, msgspec.Meta(ge=0)] | None
PieceSeconds = Annotated[float, msgspec.Meta(ge=2, le=120)]  # attention's memory grows with the square of this

_WHISPER_HOP = 320  # samples per row: two mel frames
_WHISPER_ROWS = 1500  # in its window of 30 s


class WhisperSettings(EncoderSettings, frozen=True):
    layer: Layer = None  # how many blocks run; None is the whole model
    norm: bool = True  # follow the last block that runs with the encoder's final layer norm


class WaveformSettings(EncoderSettings, frozen=True):
    layer: Layer = None  # how many blocks run, giving transformers' hidden_states[layer]; None is the whole model
    piece_seconds: PieceSeconds = 30.0  # a long clip is run in pieces of this length


class SpeakerSettings(EncoderSettings, frozen=True):
    model: str  # resemblyzer, or an x-vector model's folder or hub name; auto is the store's own, or else resemblyzer
    piece_seconds: PieceSeconds = 30.0  # a long clip's vector is the mean of such pieces', weighted by length


class _WhisperShape(msgspec.Struct):
    d_model: int
    encoder_layers: int
    num_mel_bins: int
    max_source_positions: int


class _WaveformShape(msgspec.Struct):
    hidden_size: int
    num_hidden_layers: int
    conv_kernel: list[int]
    conv_stride: list[int]
    conv_pos_batch_norm: bool = False


class _SpeakerShape(msgspec.Struct):
    xvector_output_dim: int
    tdnn_kernel: list[int]
    tdnn_dilation: list[int]


class WhisperStates(Encoder):
    """Whisper encoder states at a chosen layer (the "PPG" of voice conversion), 50 rows a second."""

    defaults = WhisperSettings("openai/whisper-large-v2")
    model_types = ("whisper",)
    agrees_in = ("trim",)
    settings: WhisperSettings

    def describe(self) -> None:
        from melmill.features.frontend import frontend

        shape = self.shape(_WhisperShape)
        if shape.max_source_positions != _WHISPER_ROWS:
            raise SettingError(f"{self.checkpoint.name} does not have Whisper's window of 30 s; choose one that does")
        _check_layer(self.settings.layer, shape.encoder_layers, self.checkpoint)
        self._layer = shape.encoder_layers if self.settings.layer is None else self.settings.layer
        self._frontend = frontend("whisper", n_mels=shape.num_mel_bins)
        self.layout = Layout("frames", "float32", shape.d_model, Grid(self.sample_rate / _WHISPER_HOP))
        self.cutting = Cutting(_WHISPER_ROWS * _WHISPER_HOP, overlap=0, least=_WHISPER_HOP)
        self.shortest = _WHISPER_HOP

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"layer": self._layer}

    def build(self, checkpoint: Checkpoint) -> Any:
        from melmill.features.encoders.networks import WhisperNetwork

        return WhisperNetwork(checkpoint, self.device, self._layer, self.settings.norm)

    def network_input(self, piece: np.ndarray) -> tuple[Any, int]:
        piece = piece[: self.cutting.step]  # the last piece may run over, but by less than a row
        [mel] = self._frontend.collate([self._frontend(piece)])["input_features"]
        return (mel, len(piece) // _WHISPER_HOP), self.cutting.step


class _WaveformEncoder(Encoder):
    """A model that reads samples through a stack of strided convolutions."""

    def describe_convolutions(self) -> tuple[int, int]:
        """Set up the input and the cuts. Returns the samples from one frame to the next, and those in a frame."""
        shape = self.shape(_WaveformShape)
        hop, span = 1, 1
        for kernel, stride in zip(shape.conv_kernel, shape.conv_stride, strict=False):
            hop, span = hop * stride, span + (kernel - 1) * hop
        self.describe_pieces(hop, span)
        self.pads_exactly = not shape.conv_pos_batch_norm  # batch norm would turn the padding's zeros into values
        self._normalise = bool(self.checkpoint.preprocessor.get("do_normalize", True))
        return hop, span

    def describe_pieces(self, hop: int, span: int) -> None:
        step = round(self.settings.piece_seconds * self.sample_rate / hop) * hop
        # These models have no fixed window, so a short remainder need not go without context.
        self.cutting = Cutting(step, overlap=span - hop, least=step // 3)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"normalise": self._normalise}

    def network_input(self, piece: np.ndarray) -> tuple[Any, int]:
        if self._normalise:
            piece = (piece - piece.mean()) / np.sqrt(piece.var() + 1e-7)
        return piece, len(piece)


class WaveformStates(_WaveformEncoder):
    """HuBERT, wav2vec 2.0 or WavLM states at a chosen layer, 50 rows a second."""

    defaults = WaveformSettings("facebook/hubert-base-ls960")
    model_types = ("hubert", "wav2vec2", "wavlm")
    agrees_in = ("trim",)
    settings: WaveformSettings

    def describe(self) -> None:
        shape = self.shape(_WaveformShape)
        _check_layer(self.settings.layer, shape.num_hidden_layers, self.checkpoint)
        hop, self.shortest = self.describe_convolutions()
        grid = Grid(self.sample_rate / hop, first_centre=self.shortest / 2 / self.sample_rate)
        self.layout = Layout("frames", "float32", shape.hidden_size, grid)

    def build(self, checkpoint: Checkpoint) -> Any:
        from melmill.features.encoders.networks import WaveformNetwork

        return WaveformNetwork(checkpoint, self.device, self.settings.layer)


class SpeakerEmbedding(_WaveformEncoder):
    """One speaker embedding per clip, from Resemblyzer or from a WavLM or wav2vec 2.0 model with an x-vector head."""

    defaults = SpeakerSettings("auto")
    model_types = (RESEMBLYZER, "wav2vec2", "wavlm")
    settings: SpeakerSettings

    def prepare(self, corpus: Corpus, device: str) -> None:
        if self.settings.model == "auto":  # embeddings of two models cannot be compared, so a store keeps its own
            model = self.previous.settings["model"] if self.previous else RESEMBLYZER
            self.settings = msgspec.structs.replace(self.settings, model=model)
        super().prepare(corpus, device)

    def describe(self) -> None:
        if self.checkpoint.name == RESEMBLYZER:
            self.audio = msgspec.structs.replace(self.audio, resampler="librosa")
            self.describe_pieces(hop=160, span=160)
            self.shortest, self._normalise = 480, False  # one block of its voice detector
            self.layout = Layout("vector", "float32", 256)
            return
        names = self.checkpoint.config.get("architectures")
        if names and not any(name.endswith("ForXVector") for name in names):
            raise SettingError(
                f"{self.checkpoint.name} is a {names[0]}, which gives no speaker embedding;"
                f" choose a model with an x-vector head, such as microsoft/wavlm-base-plus-sv"
            )
        shape = self.shape(_SpeakerShape)
        hop, span = self.describe_convolutions()
        # The head loses this many frames at the edges, and takes a standard deviation, which needs two more.
        lost = sum((kernel - 1) * gap for kernel, gap in zip(shape.tdnn_kernel, shape.tdnn_dilation, strict=False))
        self.shortest = span + (lost + 1) * hop
        self.layout = Layout("vector", "float32", shape.xvector_output_dim)

    def build(self, checkpoint: Checkpoint) -> Any:
        if checkpoint.name == RESEMBLYZER:
            from melmill.features.encoders.resemblyzer import ResemblyzerNetwork

            return ResemblyzerNetwork(checkpoint, self.device)
        from melmill.features.encoders.networks import SpeakerNetwork

        return SpeakerNetwork(checkpoint, self.device)

    def join(self, outputs: list[np.ndarray], lengths: list[int]) -> np.ndarray:
        mean = np.average(outputs, axis=0, weights=lengths)
        return self.checked(mean / np.linalg.norm(mean) if self.checkpoint.name == RESEMBLYZER else mean)

    def stream(self, sample_rate: int) -> Stream:
        return _MeanStream(self)


class _MeanStream(PieceStream):
    """Keeps each piece's vector and gives their mean at the end."""

    def __init__(self, feature: SpeakerEmbedding) -> None:
        super().__init__(feature.cutting, self._keep, np.empty(0, feature.layout.dtype))
        self._feature = feature
        self._vectors: list[np.ndarray] = []
        self._lengths: list[int] = []

    def _keep(self, pieces: list[np.ndarray]) -> list[np.ndarray]:
        self._vectors += self._feature.run(pieces)
        self._lengths += map(len, pieces)
        return []

    def finish(self) -> np.ndarray:
        super().finish()
        return self._feature.join(self._vectors, self._lengths)


def _check_layer(layer: int | None, depth: int, checkpoint: Checkpoint) -> None:
    if layer is not None and layer > depth:
        raise SettingError(f"layer={layer} is beyond the {depth} blocks of {checkpoint.name}; choose 0 to {depth}")
