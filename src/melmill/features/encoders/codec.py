"""The tokens of a neural codec: Mimi, EnCodec or DAC."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from melmill.corpus.clip import Corpus
from melmill.errors import ClipError, SettingError
from melmill.features.columns import ColumnInfo
from melmill.features.contract import AudioInput, Feature, Grid, Item, Layout, Stream
from melmill.features.encoders.base import Encoder, EncoderSettings
from melmill.features.encoders.batches import all_outputs, run_in_batches
from melmill.features.encoders.checkpoint import Checkpoint
from melmill.features.encoders.features import PieceSeconds
from melmill.features.encoders.pieces import Cutting
from melmill.features.settings import with_settings

NO_TOKEN = -100  # what pads a batch: PyTorch's losses ignore it

# Frames before and after a piece that its convolutions may reach, with room to spare.
_CONTEXT = {"mimi": (8, 0), "encodec": (32, 32), "dac": (32, 32)}


class CodecSettings(EncoderSettings, frozen=True):
    codebooks: Annotated[int, msgspec.Meta(ge=1)] | None = None  # the first so many; None is the model's own default
    bandwidth: Annotated[float, msgspec.Meta(gt=0)] | None = None  # or as many as fit in so many kbit/s
    piece_seconds: PieceSeconds = 20.0  # how much of a long clip is in the model at once

    def __post_init__(self) -> None:
        if self.codebooks and self.bandwidth:
            raise SettingError("codebooks and bandwidth say the same thing; give one of them")


class _Shape(msgspec.Struct):
    model_type: str
    sampling_rate: int
    codebook_size: int
    upsampling_ratios: list[int] = []
    downsampling_ratios: list[int] = []  # DAC's
    n_codebooks: int = 0  # DAC's
    num_quantizers: int = 32  # Mimi's
    frame_rate: float | None = None  # Mimi's
    target_bandwidths: list[float] = []  # EnCodec's
    audio_channels: int = 1
    normalize: bool = False
    chunk_length_s: float | None = None
    norm_type: str = "weight_norm"
    use_causal_conv: bool = True


class Codec(Encoder):
    """The tokens of Mimi, EnCodec or DAC, as (frames, codebooks)."""

    defaults = CodecSettings("kyutai/mimi")
    model_types = tuple(_CONTEXT)
    agrees_in = ("trim",)
    pads_exactly = False
    settings: CodecSettings
    compute_batch = Feature.compute_batch

    def __init__(self, settings: CodecSettings) -> None:
        super().__init__(settings)
        self.audio = AudioInput()  # at the model's rate, once that is known

    def describe(self) -> None:
        shape, name = self.shape(_Shape), self.checkpoint.name
        is_scaled = shape.model_type == "encodec" and (shape.normalize or shape.norm_type != "weight_norm")
        if is_scaled or shape.audio_channels != 1 or shape.chunk_length_s:
            raise SettingError(
                f"{name} codes stereo, or scales each chunk of audio, so tokens alone would not stand for a mono clip;"
                " choose a model such as facebook/encodec_24khz"
            )
        self.audio = msgspec.structs.replace(self.audio, sample_rate=(rate := shape.sampling_rate))
        self._hop = math.prod(shape.downsampling_ratios or shape.upsampling_ratios)
        self._before, self._after = _CONTEXT[shape.model_type]
        if shape.model_type == "mimi":
            self._hop = round(rate / shape.frame_rate) if shape.frame_rate else 2 * self._hop
            if not shape.use_causal_conv:
                raise SettingError(f"{name} is a Mimi that is not causal; choose one that is, such as kyutai/mimi")
        self._codebooks = self._count_codebooks(shape)
        dtype = "int16" if shape.codebook_size <= 2**15 else "int32"
        self.layout = Layout("frames", dtype, self._codebooks, Grid(rate / self._hop, self._hop / 2 / rate))
        self._codebook_size = shape.codebook_size

    def _count_codebooks(self, shape: _Shape) -> int:
        frame_rate = shape.sampling_rate / self._hop

        def within(bandwidth: float) -> int:
            return math.floor(1000 * bandwidth / (math.log2(shape.codebook_size) * frame_rate) + 1e-9)

        offered = [max(1, within(each)) for each in shape.target_bandwidths] or [
            shape.n_codebooks or shape.num_quantizers
        ]
        codebooks, bandwidth = self.settings.codebooks, self.settings.bandwidth
        if not 1 <= (count := within(bandwidth) if bandwidth else codebooks or offered[0]) <= offered[-1]:
            raise SettingError(
                f"{self.checkpoint.name} has {offered[-1]} codebooks of"
                f" {math.log2(shape.codebook_size) * frame_rate / 1000:g} kbit/s each, and this asks for {count};"
                f" give codebooks=1 to {offered[-1]}"
            )
        return count

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"codebooks": self._codebooks, "bandwidth": None}

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"codebook_size": self._codebook_size, "pad_value": NO_TOKEN}

    def build(self, checkpoint: Checkpoint) -> Any:
        from melmill.features.encoders.codec_network import CodecNetwork

        return CodecNetwork(checkpoint, self.device, self._codebooks, self._hop)

    def compute(self, item: Item) -> np.ndarray:
        stream = self.stream(self.sample_rate)
        return np.concatenate([stream.push(item.samples(self.audio)[0]), stream.finish()])

    def stream(self, sample_rate: int) -> Stream:
        self.load()
        return self._chain(self._network.encode, self._hop, np.empty((0, self._codebooks), self.layout.dtype))

    def sound(self, tokens: np.ndarray) -> np.ndarray:
        """The samples that tokens stand for."""
        self.load()
        chain = self._chain(self._network.decode, 1, np.empty(0, np.float32))
        return np.concatenate([chain.push(tokens), chain.finish()])

    def _chain(self, run: Any, unit: int, none: np.ndarray) -> "_Chain":
        step, overlap = round(self.settings.piece_seconds * self.sample_rate / self._hop), self._before + self._after
        cutting = Cutting(max(step, overlap) * unit, overlap * unit, (overlap + 1) * unit)
        return _Chain(run, cutting, (self._before, self._before + cutting.step // unit), none)


def stored_codec(info: ColumnInfo) -> Codec:
    """The codec that made a store's column, on the CPU."""
    codec = Codec(with_settings(Codec.defaults, info.settings, "codec"))
    codec.prepare(Corpus(Path(), "", []), "cpu")
    if codec.checkpoint.digest != info.facts["weights"]:
        raise SettingError(f"{codec.checkpoint.name} has changed since it made these tokens; build them again")
    return codec


class _Chain(Stream):
    """Runs overlapping pieces in turn. Each gives only the frames between `own`, but for the clip's two ends."""

    def __init__(self, run: Any, cutting: Cutting, own: tuple[int, int], none: np.ndarray) -> None:
        self._run = partial(run, memory={})
        self._cutting, (self._later_start, self._stop), self._none = cutting, own, none
        self._start = 0
        self._rest: np.ndarray | None = None

    def push(self, samples: np.ndarray) -> np.ndarray:
        pieces, self._rest = self._cutting.split(
            samples if self._rest is None else np.concatenate([self._rest, samples])
        )
        return np.concatenate([self._none, *(self._output(piece, self._stop) for piece in pieces)])

    def finish(self) -> np.ndarray:
        if self._rest is None or not len(self._rest):
            raise ClipError("too short", "the clip has no samples")
        return self._output(self._rest, None)

    def _output(self, piece: np.ndarray, stop: int | None) -> np.ndarray:
        own, self._start = slice(self._start, stop), self._later_start
        [output] = all_outputs(run_in_batches(lambda _: [self._run(piece, own)], [piece], [1], 0))
        return output.astype(self._none.dtype, copy=False)
