"""The extractors of transformers that a preset reproduces: their settings and defaults, and what each one means."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta

from melmill.features.frontend.definition import Definition
from melmill.features.frontend.presets import PRESETS

Count = Annotated[int, Meta(ge=1, le=1_000_000)]
Even = Annotated[int, Meta(ge=2, le=1_000_000, multiple_of=2)]  # transformers misplaces the bins for an odd one
Positive = Annotated[float, Meta(gt=0, le=1e9)]


class Extractor(msgspec.Struct, kw_only=True):
    """What every extractor has."""

    preset: ClassVar[str]
    unused: ClassVar[set[str]] = set()  # saved, but worked out again on loading or never read
    fixed: ClassVar[dict[str, Any]] = {"padding_value": 0}  # the only values that can be reproduced

    sampling_rate: Even = 16000
    padding_side: str = "right"
    padding_value: float = 0.0
    return_attention_mask: bool = True

    def changes(self) -> dict[str, Any]:
        """The settings of the preset that this extractor's own decide."""
        raise NotImplementedError

    def refusals(self) -> Iterator[str]:
        for key, value in ({"padding_side": "right"} | self.fixed).items():
            if (given := getattr(self, key)) != value:
                found = f"{key} is set" if isinstance(given, list) else f"{key} is {given}"
                yield f"{found}, and only {msgspec.json.encode(value).decode()} is supported"

    def definition(self) -> Definition:
        base = PRESETS[self.preset].definition
        changes = {"sample_rate": self.sampling_rate} | self.changes()
        return msgspec.structs.replace(base, **changes)

    @property
    def mask(self) -> str:
        return "always" if self.return_attention_mask else "never"


def _power_of_two(length: int) -> int:
    return 1 << (length - 1).bit_length()


def _lost(saved: str, value: Any, source: str, used: Any) -> str:
    """These extractors save what they work out from a setting, but not the setting, so loading undoes a change."""
    return f"{saved} is {value}, but transformers would load it as {used}; add {source} to say which is meant"


class Whisper(Extractor):
    preset = "whisper"
    unused: ClassVar = {"n_samples", "nb_max_frames", "mel_filters"}

    feature_size: Count = 80
    hop_length: Count = 160
    chunk_length: Count = 30
    n_fft: Even = 400
    dither: float = 0.0
    return_attention_mask: bool = False

    def refusals(self) -> Iterator[str]:
        yield from super().refusals()
        if self.sampling_rate < 16000:
            yield f"sampling_rate is {self.sampling_rate}, too low for filters that reach 8000 Hz"

    def changes(self) -> dict[str, Any]:
        samples = self.chunk_length * self.sampling_rate
        return {
            "n_fft": self.n_fft,
            "hop_length": self.hop_length,
            "n_mels": self.feature_size,
            "min_samples": samples,
            "batch_limit": 0 if self.chunk_length == 30 else samples,  # long-form decoding is Whisper's alone
            "mask": "always" if self.return_attention_mask else "long",
        }


class Gemma3n(Extractor):
    preset = "gemma3n"
    unused: ClassVar = {"fft_length"}
    fixed: ClassVar = {"padding_value": 0, "per_bin_mean": None, "per_bin_stddev": None}
    default_ms: ClassVar = 32.0

    feature_size: Count = 128
    frame_length_ms: Positive | None = None
    hop_length_ms: Positive | None = None
    frame_length: int | None = None
    hop_length: int | None = None
    min_frequency: float = 125.0
    max_frequency: float = 7600.0
    preemphasis: float = 0.97
    preemphasis_htk_flavor: bool = True
    fft_overdrive: bool = True
    dither: float = 0.0
    input_scale_factor: float = 1.0
    mel_floor: float = 1e-5
    per_bin_mean: list[Any] | None = None
    per_bin_stddev: list[Any] | None = None

    def _samples(self, key: str) -> int:
        ms = getattr(self, f"{key}_ms") or (self.default_ms if key == "frame_length" else 10.0)
        return round(self.sampling_rate * ms / 1000)

    def refusals(self) -> Iterator[str]:
        yield from super().refusals()
        if self.preemphasis and not self.preemphasis_htk_flavor:
            yield "preemphasis_htk_flavor is false, and only true is supported"
        for key in "frame_length", "hop_length":
            if getattr(self, f"{key}_ms") is None and getattr(self, key) not in (None, self._samples(key)):
                yield _lost(key, getattr(self, key), f"{key}_ms", self._samples(key))

    def changes(self) -> dict[str, Any]:
        length = self._samples("frame_length")
        return {
            "n_fft": _power_of_two(length) * (2 if self.fft_overdrive else 1),
            "win_length": length,
            "hop_length": self._samples("hop_length"),
            "input_scale": self.input_scale_factor,
            "preemphasis": self.preemphasis,
            "n_mels": self.feature_size,
            "fmin": self.min_frequency,
            "fmax": self.max_frequency,
            "floor": self.mel_floor,
        }


class Gemma4(Gemma3n):
    preset = "gemma4"
    default_ms: ClassVar = 20.0

    min_frequency: float = 0.0
    max_frequency: float = 8000.0
    preemphasis: float = 0.0
    fft_overdrive: bool = False
    mel_floor: float = 1e-3

    def changes(self) -> dict[str, Any]:
        changes = super().changes() | {"floor": 0.0, "log_offset": self.mel_floor}
        if self.mel_floor < 1e-3 * self.input_scale_factor:  # low enough to show a float32 FFT's noise
            changes |= {"precision": "float64", "float32_through": "window"}
        return changes


class Gemma4Unified(Extractor):
    preset = "gemma4-raw"
    unused: ClassVar = {"feature_size"}
    fixed: ClassVar = {}

    audio_samples_per_token: Count = 640

    def changes(self) -> dict[str, Any]:
        return {"hop_length": self.audio_samples_per_token, "pad_value": self.padding_value}


class _Framed(Extractor):
    n_fft: Even = 512
    win_length: Count = 400
    hop_length: Count = 160

    def changes(self) -> dict[str, Any]:
        return {"n_fft": self.n_fft, "win_length": self.win_length, "hop_length": self.hop_length}


class Parakeet(_Framed):
    preset = "parakeet"

    feature_size: Count = 80
    preemphasis: float | None = 0.97

    def changes(self) -> dict[str, Any]:
        return super().changes() | {"n_mels": self.feature_size, "preemphasis": self.preemphasis or 0.0}


class Phi4(_Framed):
    preset = "phi4"
    fixed: ClassVar = {"padding_value": 0, "audio_feat_stride": 1}

    feature_size: Count = 80
    preemphasis: float = 0.97
    audio_compression_rate: Count = 8
    audio_downsample_rate: Count = 1
    audio_feat_stride: int = 1
    mel_min_frequency: float = 0.0
    mel_max_frequency: float = 7690.0

    def changes(self) -> dict[str, Any]:
        return super().changes() | {
            "preemphasis": self.preemphasis,
            "n_mels": self.feature_size,
            "fmin": self.mel_min_frequency,
            "fmax": self.mel_max_frequency,
            "token_rows": self.audio_compression_rate * self.audio_downsample_rate,
        }


class Granite(_Framed):
    preset = "granite"
    unused: ClassVar = {"feature_size"}
    fixed: ClassVar = {}

    n_mels: Count = 80
    projector_window_size: Count = 15
    projector_downsample_rate: Count = 5
    melspec_kwargs: dict[Literal["sample_rate", "n_fft", "win_length", "hop_length", "n_mels"], int] = {}

    def refusals(self) -> Iterator[str]:
        yield from super().refusals()
        for key, value in self.melspec_kwargs.items():
            source = "sampling_rate" if key == "sample_rate" else key
            if value != getattr(self, source):
                yield _lost(f"melspec_kwargs.{key}", value, f"{source} beside it", getattr(self, source))

    def changes(self) -> dict[str, Any]:
        return super().changes() | {
            "n_mels": self.n_mels,
            "token_rows": self.projector_window_size,
            "block_tokens": self.projector_window_size // self.projector_downsample_rate,
        }


class SeamlessM4T(Extractor):
    preset = "w2v-bert"
    unused: ClassVar = {"feature_size", "language_code"}
    fixed: ClassVar = {"stride": 2}  # its padding and mask are written for 2

    num_mel_bins: Count = 80
    stride: int = 2

    def changes(self) -> dict[str, Any]:
        return {"n_mels": self.num_mel_bins, "pad_value": self.padding_value, "mask": self.mask}


class AST(Extractor):
    preset = "ast"
    unused: ClassVar = {"feature_size"}
    fixed: ClassVar = {"sampling_rate": 16000}  # at any other, its frames depend on whether torchaudio is installed

    num_mel_bins: Count = 128
    max_length: Count = 1024
    do_normalize: bool = True
    mean: float = -4.2677393
    std: Positive = 4.5689974

    def changes(self) -> dict[str, Any]:
        scale, offset = (1 / (2 * self.std), -self.mean / (2 * self.std)) if self.do_normalize else (1.0, 0.0)
        return {
            "n_mels": self.num_mel_bins,
            "scale": scale,
            "offset": offset,
            "batch_frames": self.max_length,
            "pad_value": offset,
        }


class SpeechT5(Extractor):
    """Its `audio_target` path."""

    preset = "speecht5"
    unused: ClassVar = {"feature_size", "do_normalize", "reduction_factor"}
    fixed: ClassVar = {"frame_signal_scale": 1}

    num_mel_bins: Count = 80
    hop_length: Count = 16  # ms
    win_length: Count = 64  # ms
    win_function: Literal["hann", "hann_window", "hamming", "hamming_window", "povey", "boxcar"] = "hann_window"
    fmin: float = 80.0
    fmax: float = 7600.0
    mel_floor: float = 1e-10
    frame_signal_scale: float = 1.0

    def changes(self) -> dict[str, Any]:
        length = self.win_length * self.sampling_rate // 1000
        n_fft = _power_of_two(length)
        return ({} if length == n_fft else {"win_length": length, "win_align": "left"}) | {
            "n_fft": n_fft,
            "hop_length": self.hop_length * self.sampling_rate // 1000,
            "window": self.win_function.removesuffix("_window").replace("boxcar", "rectangular"),
            "n_mels": self.num_mel_bins,
            "fmin": self.fmin,
            "fmax": self.fmax,
            "floor": self.mel_floor,
            "pad_value": self.padding_value,
            "mask": self.mask,
        }


class Wav2Vec2(Extractor):
    preset = "wav2vec2-base"
    fixed: ClassVar = {"feature_size": 1}

    feature_size: int = 1
    do_normalize: bool = True
    return_attention_mask: bool = False

    def changes(self) -> dict[str, Any]:
        normalize = "variance" if self.do_normalize else None
        return {"normalize": normalize, "pad_value": self.padding_value, "mask": self.mask}


EXTRACTORS: dict[str, type[Extractor]] = {
    "WhisperFeatureExtractor": Whisper,
    "Gemma3nAudioFeatureExtractor": Gemma3n,
    "Gemma4AudioFeatureExtractor": Gemma4,
    "Gemma4UnifiedAudioFeatureExtractor": Gemma4Unified,
    "ParakeetFeatureExtractor": Parakeet,
    "Phi4MultimodalFeatureExtractor": Phi4,
    "GraniteSpeechFeatureExtractor": Granite,
    "SeamlessM4TFeatureExtractor": SeamlessM4T,
    "ASTFeatureExtractor": AST,
    "SpeechT5FeatureExtractor": SpeechT5,
    "Wav2Vec2FeatureExtractor": Wav2Vec2,
}
# The models that transformers gives Wav2Vec2FeatureExtractor if their files name none, as the oldest do not.
WAVEFORM_MODELS = {
    *("data2vec-audio", "hubert", "sew", "sew-d", "unispeech", "unispeech-sat", "wav2vec2", "wav2vec2-conformer"),
    "wavlm",
}
