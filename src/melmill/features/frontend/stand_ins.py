"""The extractors of transformers, with melmill's kernel in place of each one's spectrogram.

Each is a subclass with its parent's name, which is what gets saved and what some processors ask for. Padding, masks and
saving stay the parent's.
"""

import inspect
import warnings
from typing import Any, ClassVar

import numpy as np
import torch
import transformers
from msgspec.structs import replace
from transformers.models.granite_speech import feature_extraction_granite_speech as granite

from melmill.audio.samples import as_samples
from melmill.errors import ClipError, SettingError, unknown
from melmill.features.frontend.extractor import FrontEnd
from melmill.features.frontend.hub import translate
from melmill.tensors import from_tensor

_AUDIO = ("raw_speech", "audio", "audios", "audio_target")  # the arguments that hold samples
_MOST_CHANNELS = 8
_MASKED = {"return_attention_mask": (True,)}
_LONGEST = (True, "longest")


def make(saved: dict[str, Any], truncation: bool | None) -> Any:
    """The stand-in for an extractor with these saved settings."""
    extractor = globals()[saved["feature_extractor_type"]](**saved)
    extractor._truncation = truncation
    return extractor


class _StandIn(transformers.SequenceFeatureExtractor):
    kernel_settings: ClassVar[dict[str, Any]] = {}  # they undo the steps that the parent goes on doing itself
    settled: ClassVar[dict[str, tuple[Any, ...]]] = {}  # arguments that the parent ignores, and what it does anyway
    _truncation: bool | None = None

    def __init__(self, **settings: Any) -> None:
        definition = translate(settings | {"feature_extractor_type": type(self).__name__}, {})
        with warnings.catch_warnings(action="ignore"):  # about the model's own empty filters
            super().__init__(**settings)
        self._given = {key: value for key, value in settings.items() if key not in ("processor_class", "mel_filters")}
        self._rows = FrontEnd(replace(definition, **self.kernel_settings))

    def to_dict(self) -> dict[str, Any]:
        """Some parents leave out a setting that they were given, and would load with its default."""
        own = ("_given", "_rows", "_truncation")
        return self._given | {key: value for key, value in super().to_dict().items() if key not in own}

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        parameters = inspect.signature(super().__call__).parameters
        names = [name for name, parameter in parameters.items() if parameter.kind is not parameter.VAR_KEYWORD]
        options = dict(zip(names[: len(arguments)], arguments, strict=True)) | options
        options = {name: value for name, value in options.items() if value is not None}
        if options.get("sampling_rate", self.sampling_rate) != self.sampling_rate:
            rates = f"{options['sampling_rate']}, {self.sampling_rate}"
            raise SettingError(
                f"sampling_rate={options['sampling_rate']!r}, but the model takes {self.sampling_rate} Hz;"
                f" pass melmill.resample(samples, {rates})"
            )
        for name, value in options.items():
            if name in self.settled and value not in self.settled[name]:
                raise SettingError(f"{type(self).__name__} cannot honour {name}={value!r}; leave it out")
            if name not in (known := [*names, *self.settled, "sampling_rate"]):
                raise SettingError(f"{type(self).__name__}: {unknown('argument', name, known)}")
        options |= {name: _clips(options[name]) for name in _AUDIO if name in options}
        if names[0] in options:
            self._limit(options[names[0]], options)
        return super().__call__(**{name: value for name, value in options.items() if name in names})

    def _longest(self) -> int | None:
        """The samples after which the parent cuts a clip unasked."""
        return None

    def _limit(self, clips: list[np.ndarray], options: dict[str, Any]) -> None:
        if (limit := self._longest()) is None:
            return
        if self._truncation is not None:
            options.setdefault("truncation", self._truncation)
        if not options.keys() & {"truncation", "max_length"}:
            self._check_fit(clips, limit, "truncation=False to keep it whole")

    def _check_fit(self, clips: list[np.ndarray], limit: int, remedy: str) -> None:
        if (longest := max(map(len, clips))) > limit:
            raise ClipError(
                "too long",
                f"a clip lasts {longest / self.sampling_rate:g} s and the model takes {limit / self.sampling_rate:g} s;"
                f" pass {remedy}, or truncation=True (here or to for_transformers) to lose the rest",
            )


def _clips(audio: Any) -> list[np.ndarray]:
    """One clip or a batch, as a list of clips."""
    audio = from_tensor(audio)
    if not isinstance(audio, list | tuple | np.ndarray) or not getattr(audio, "ndim", 1) or not len(audio):
        raise SettingError("the audio must be a clip's samples or a list of clips, and not empty; see melmill.load")
    if isinstance(audio, np.ndarray) and audio.ndim == 2 and audio.shape[1] <= _MOST_CHANNELS:
        raise SettingError(f"audio of shape {audio.shape} has channels, not clips; average them (melmill.load does)")
    return [as_samples(clip) for clip in (audio if np.ndim(from_tensor(audio[0])) else [audio])]


class WhisperFeatureExtractor(_StandIn, transformers.WhisperFeatureExtractor):
    kernel_settings: ClassVar = {"min_samples": 0, "overlapping": False}

    def _longest(self) -> int:
        return self.n_samples

    def _torch_extract_fbank_features(self, waveform: np.ndarray, device: Any = "cpu") -> np.ndarray:
        if str(device) != "cpu" or self.dither or waveform.ndim == 1:
            return super()._torch_extract_fbank_features(waveform, device)
        batch = np.empty((len(waveform), self.feature_size, waveform.shape[1] // self.hop_length), np.float32)
        for target, samples in zip(batch, waveform, strict=True):
            # Of the zeros at the end, one frame stands for all.
            heard = len(samples) - int(np.argmax(samples[::-1] != 0))
            rows = self._rows(samples[: heard + 2 * (self.n_fft + self.hop_length)]).T
            target[:, : rows.shape[1]], target[:, rows.shape[1] :] = rows, rows[:, -1:]
        return batch


class _Gemma(_StandIn):
    kernel_settings: ClassVar = {"overlapping": False, "piece_samples": 0}
    settled: ClassVar = _MASKED

    def _longest(self) -> int:
        return inspect.signature(super(_StandIn, self).__call__).parameters["max_length"].default


class Gemma3nAudioFeatureExtractor(_Gemma, transformers.Gemma3nAudioFeatureExtractor):
    def _extract_spectrogram(self, waveform: np.ndarray, attention_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.asarray(self._rows(waveform.ravel()))
        return rows, attention_mask[:: self.hop_length][: len(rows)].astype(bool)


class Gemma4AudioFeatureExtractor(_Gemma, transformers.Gemma4AudioFeatureExtractor):
    def _extract_spectrogram(self, waveform: np.ndarray, attention_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, first_end = np.asarray(self._rows(waveform.ravel())), self.frame_length - self.frame_length // 2
        return rows, attention_mask[first_end :: self.hop_length][: len(rows)].astype(bool)


class Gemma4UnifiedAudioFeatureExtractor(_StandIn, transformers.Gemma4UnifiedAudioFeatureExtractor):
    settled: ClassVar = _MASKED


class _Counted(_StandIn):
    """These count a clip's samples before they truncate it, so it is cut beforehand."""

    def _limit(self, clips: list[np.ndarray], options: dict[str, Any]) -> None:
        if options.get("truncation") and (limit := options.get("max_length")):
            clips[:] = [clip[: limit + -limit % options.get("pad_to_multiple_of", 1)] for clip in clips]

    def _batch(self, waveform: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(np.stack([self._rows(samples) for samples in waveform]))


class ParakeetFeatureExtractor(_Counted, transformers.ParakeetFeatureExtractor):
    kernel_settings: ClassVar = {"preemphasis": 0.0, "drop_last": False, "normalize": None}
    settled: ClassVar = _MASKED | {"do_normalize": (True,), "return_token_timestamps": (False,)}
    settled |= {"subsampling_factor": tuple(range(1, 65))}  # its processor's own setting, which that passes on

    def _torch_extract_fbank_features(self, waveform: torch.Tensor, device: Any = "cpu") -> torch.Tensor:
        return self._batch(waveform).to(device)


class Phi4MultimodalFeatureExtractor(_Counted, transformers.Phi4MultimodalFeatureExtractor):
    def _torch_extract_fbank_features(self, waveform: torch.Tensor, lengths: Any, device: Any = "cpu") -> torch.Tensor:
        batch = self._batch(waveform)
        for rows, samples in zip(batch, lengths.tolist(), strict=True):
            if samples < lengths.max():  # the parent blanks the first frames that run past a shorter clip
                rows[self._rows.frame_count(samples) : samples // self.hop_length - 1] = 0
        return batch.to(device)


class _Granite(granite.GraniteSpeechFeatureExtractor):
    """Its parent cannot be made or called without torchaudio."""

    def __init__(self, **settings: Any) -> None:
        parameters = inspect.signature(super().__init__).parameters.values()
        s = {each.name: each.default for each in parameters if each.default is not each.empty} | settings
        frames = {key: s.pop(key) for key in ("n_fft", "win_length", "hop_length", "n_mels")}
        s |= {"melspec_kwargs": {"sample_rate": s["sampling_rate"]} | frames}
        transformers.SequenceFeatureExtractor.__init__(self, **{"feature_size": frames["n_mels"]} | s)

    def __call__(self, audios: list[np.ndarray], device: Any = "cpu", return_tensors: Any = None) -> Any:
        batch = {key: torch.from_numpy(value) for key, value in self._rows.collate(map(self._rows, audios)).items()}
        own = {
            "input_features": batch["input_features"].to(device),
            "audio_embed_sizes": batch["audio_embed_sizes"].tolist(),
        }
        return transformers.BatchFeature(batch | own, return_tensors)


class GraniteSpeechFeatureExtractor(_StandIn, _Granite):
    settled: ClassVar = _MASKED | {"padding": _LONGEST, "truncation": (False,)}


class SeamlessM4TFeatureExtractor(_StandIn, transformers.SeamlessM4TFeatureExtractor):
    kernel_settings: ClassVar = {"normalize": None}

    def _extract_fbank_features(self, waveform: np.ndarray) -> np.ndarray:
        return np.asarray(self._rows(waveform))


class ASTFeatureExtractor(_StandIn, transformers.ASTFeatureExtractor):
    kernel_settings: ClassVar = {"scale": 1.0, "offset": 0.0}
    settled: ClassVar = {
        "padding": (True, "max_length"),
        "truncation": (True, False),
        "return_attention_mask": (False,),
    }

    def _limit(self, clips: list[np.ndarray], options: dict[str, Any]) -> None:
        if not options.get("truncation", self._truncation):
            d = self._rows.definition
            self._check_fit(clips, self.max_length * d.hop_length + d.window_length - 1, "shorter clips")

    def _extract_fbank_features(self, waveform: np.ndarray, max_length: int) -> np.ndarray:
        rows = np.asarray(self._rows(waveform))[:max_length]
        return np.pad(rows, ((0, max_length - len(rows)), (0, 0)))


class SpeechT5FeatureExtractor(_StandIn, transformers.SpeechT5FeatureExtractor):
    def _extract_mel_features(self, one_waveform: np.ndarray) -> np.ndarray:
        return np.asarray(self._rows(one_waveform))


class Wav2Vec2FeatureExtractor(_StandIn, transformers.Wav2Vec2FeatureExtractor):
    """It has no spectrogram to replace."""
