"""Which of a store's columns an augmentation makes untrue, and their values for the augmented clip."""

import copy
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from msgspec.structs import replace

from melmill.audio.resample import resample
from melmill.errors import SettingError
from melmill.features.catalog import is_front_end, make_feature
from melmill.features.columns import ColumnInfo
from melmill.features.contract import GAINS, AudioInput, Feature
from melmill.features.frontend.feature import FrontEndFeature
from melmill.features.pitch.stream import hop_frames
from melmill.features.request import spell
from melmill.store.align import align
from melmill.store.view import Store

# What an augmentation changes. Noise and rooms leave the voice's own pitch; a user's function may not.
SOUND, PITCH, TIME = "sound", "pitch", "time"

_ALIGNMENTS = ("alignment", "align")
# The features whose values outlast some changes, and the changes that they do not.
_SPOILT_BY = {
    **dict.fromkeys(["phones", "symbols", "characters", "mismatch"], frozenset[str]()),
    **dict.fromkeys(["transcript-text", "transcript-language"], frozenset[str]()),
    **dict.fromkeys(["transcript-confidence", "transcript-disagreement"], frozenset[str]()),
    **dict.fromkeys([*_ALIGNMENTS, "durations", "transcript", "voice"], frozenset([TIME])),
    **dict.fromkeys(["pitch", "symbol-pitch"], frozenset([TIME, PITCH])),
}
_RECOMPUTED = ("audio", "energy", "durations", "symbol-pitch", "symbol-energy")  # quick, and need no model or corpus
_SAME_SOUND = ("channel", "track", "mix", "trim", *GAINS)


def audio_column(store: Store, served: Sequence[str]) -> str | None:
    """The waveform to augment: of those that were read as the served columns were, the best for their rate."""
    infos = store.index.head.features
    wanted = [infos[name] for name in served if name in infos]
    readers = [info.audio for info in wanted if info.audio and (info.feature == "audio" or _is_front_end(info))]

    def merit(name: str) -> tuple[int, int, bool, float]:
        audio = infos[name].audio or AudioInput()
        alike = sum(_shortfall(audio, other) is None for other in readers)
        return alike, readers.count(audio), name in served, audio.sample_rate or math.inf

    return max((name for name, info in infos.items() if info.feature == "audio"), key=merit, default=None)


def missing_audio(store: Store, served: Sequence[str]) -> SettingError:
    readers = (info.audio for name in served if (info := store.features.get(name)) and _is_front_end(info))
    wanted = _audio_request(next(readers, None) or AudioInput())
    return SettingError(f"{store.path} has no audio to augment; run its build again with -f {wanted} added")


class Columns:
    """How to make the `served` columns of a clip whose audio has had some of `changes`.

    `named` are front ends that the store lacks. Making one refuses any column that could be left untrue.
    """

    def __init__(
        self,
        store: Store,
        audio: str,
        served: Sequence[str],
        named: Mapping[str, FrontEndFeature],
        changes: Collection[str],
    ) -> None:
        self.store = copy.copy(store)
        self.store.features = store.index.head.features  # it needs some that are not served
        self.audio, self.named = audio, named
        self.features: dict[str, Feature] = dict(named)
        self.spoilt_by: dict[str, frozenset[str]] = {}
        for name in served:
            if name not in named and not self._can_follow(name, changes):
                rest = [other for other in served if other != name]
                kept = (
                    "" if TIME in changes and self.is_timed(name) else f", or add Keep({name!r}) for its stored values"
                )
                raise SettingError(
                    f"augment: {name} would not be true of the augmented audio, and cannot be made again in the loader;"
                    f" leave it out with features={rest}{kept}"
                )

    def is_timed(self, name: str) -> bool:
        info = self.store.features[name]
        return info.layout.grid is not None or TIME in _SPOILT_BY.get(info.feature, ())

    def _spoilers(self, name: str) -> frozenset[str]:
        if name not in self.spoilt_by:
            info = self.store.features[name]
            if info.given is not None and info.feature in _SPOILT_BY:
                self.spoilt_by[name] = _SPOILT_BY[info.feature]
            elif info.audio or info.feature == "import":
                self.spoilt_by[name] = frozenset([SOUND])
            else:
                self.spoilt_by[name] = frozenset[str]().union(*map(self._spoilers, info.needs))
        return self.spoilt_by[name]

    def _can_follow(self, name: str, changes: Collection[str]) -> bool:
        info = self.store.features[name]
        if self._spoilers(name).isdisjoint(changes):
            return True
        if info.given is None or (info.feature == "pitch" and PITCH in changes):
            return False
        if info.feature in _ALIGNMENTS:
            return True
        if not (_is_front_end(info) or info.feature in (*_RECOMPUTED, "pitch")):
            return False
        if info.audio and (problem := _shortfall(self.store.features[self.audio].audio or AudioInput(), info.audio)):
            raise SettingError(
                f"augment: {name} cannot be made again from {self.audio}, which {problem}; run the build again with"
                f" -f {_audio_request(info.audio)}"
            )
        if not all(self._can_follow(other, changes) for other in info.needs):
            return False
        self._feature(name)
        return True

    def _feature(self, name: str) -> Feature:
        if name not in self.features:
            info = self.store.features[name]
            if _is_front_end(info):
                feature: Feature = FrontEndFeature(self.store.frontend(name).definition)
            else:
                feature = make_feature(info.feature, info.settings)
            if info.feature not in _ALIGNMENTS:
                feature.bind(self._feature)
            feature.audio = info.audio
            if info.feature == "durations":
                feature.prepare(None, "cpu")  # type: ignore[arg-type]  # it does not look at the corpus
            self.features[name] = feature
        return self.features[name]


class Augmented:
    """One clip after `changes`, as a feature sees it."""

    def __init__(
        self, columns: Columns, position: int, samples: np.ndarray, rate: int, speed: Fraction, changes: Collection[str]
    ) -> None:
        self._columns, self._stored, self._speed, self._changes = (
            columns,
            columns.store[position],
            float(speed),
            changes,
        )
        self._samples, self._rate = samples, rate
        self._resampled: dict[tuple[int, str], np.ndarray] = {}
        self._values: dict[str, Any] = {}

    @property
    def seconds(self) -> float:
        return self._stored["seconds"] / self._speed

    def samples(self, audio: AudioInput) -> tuple[np.ndarray, int]:
        key = audio.sample_rate or self._rate, audio.resampler
        if key not in self._resampled:
            self._resampled[key] = resample(self._samples, self._rate, *key)
        return self._resampled[key], key[0]

    def blocks(self, column: str) -> Iterator[np.ndarray]:
        yield self.value(column)

    def value(self, column: str) -> Any:
        if column not in self._values:
            self._values[column] = self._computed(column)
        return self._values[column]

    def _computed(self, column: str) -> Any:
        columns: Any = self._columns
        if column not in columns.named:
            info = columns.store.features[column]
            if columns.spoilt_by[column].isdisjoint(self._changes):
                return self._stored[column]
            if info.feature in _ALIGNMENTS:
                value = self._stored[column]
                times = ("start", "end", "starts", "ends")
                return value | {key: np.divide(value[key], self._speed).tolist() for key in times}
            if info.feature == "pitch":
                return self._pitch(column, info)
        return columns.features[column].compute(self)

    def _pitch(self, column: str, info: ColumnInfo) -> np.ndarray:
        """The stored track, at the new frames and speed. Tracking again would hear the noise."""
        assert info.audio and info.layout.grid
        samples, followed = len(self.samples(info.audio)[0]), self._columns.features.get(info.settings["grid"])
        if isinstance(followed, FrontEndFeature):
            frames = followed.frontend.frame_count(samples)
        else:
            frames = hop_frames(info.settings["hop_length"], samples)
        track = align(self._stored[column], info.layout.grid, "pitch", info.layout.grid.times(frames) * self._speed)
        return track + np.float32(math.log(self._speed)) * (track > 0) if info.settings["log"] else track * self._speed


def _is_front_end(info: ColumnInfo) -> bool:
    return info.given is not None and is_front_end(info.feature)


def _shortfall(waveform: AudioInput, reader: AudioInput) -> str | None:
    """Why a stored waveform is not the sound that another column was made from."""
    for key in _SAME_SOUND:
        if getattr(waveform, key) != getattr(reader, key):
            return f"has {key}={getattr(waveform, key)}, not {getattr(reader, key)}"
    if (waveform.sample_rate or math.inf) < (reader.sample_rate or math.inf):
        return f"is stored at only {waveform.sample_rate} Hz"
    return None


def _audio_request(reader: AudioInput) -> str:
    plain = replace(reader, **{key: getattr(AudioInput(), key) for key in ("sample_rate", *_SAME_SOUND)})
    own = {key: value for key in reader.__struct_fields__ if (value := getattr(reader, key)) != getattr(plain, key)}
    return spell("audio", own | {"dtype": "int16"})
