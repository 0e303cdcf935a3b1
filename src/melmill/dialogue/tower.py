"""The audio encoder as a feature. Nothing here imports torch until there is work."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from melmill.dialogue import timeline
from melmill.dialogue.settings import Settings
from melmill.dialogue.timeline import FRAME, HOP, MELS_PER_FRAME, SAMPLE_RATE
from melmill.errors import ClipError, SettingError
from melmill.features.contract import AudioInput, Feature, Grid, Item, Layout
from melmill.features.encoders.batches import all_outputs, run_in_batches
from melmill.features.encoders.checkpoint import file_digest, find_checkpoint, read_json
from melmill.features.frontend import frontend
from melmill.features.settings import recorded
from melmill.files import user_path

CONFIG_FOLDER = "qwen25OmniConfig"
WEIGHTS_FILE = "audiointeraction_ChunkwisedEncoder.pth"
OFFLINE_SECONDS = 20
_BATCH_MELS = 24_000  # four minutes; a batch that does not fit is split


class Model(msgspec.Struct, frozen=True):
    """An encoder's files. `config` is the audio tower's own part of the configuration."""

    whisper: bool
    config: dict[str, Any]
    weights: tuple[Path, ...]


def checkpoint_model(folder: Path) -> Model:
    """The tower in a folder laid out like Audio-Interaction's checkpoint."""
    for path in (folder / CONFIG_FOLDER / "config.json", folder / WEIGHTS_FILE):
        if not path.is_file():
            raise SettingError(f"{path} does not exist; name a whole Audio-Interaction checkpoint, or give --encoder")
    config = read_json(folder / CONFIG_FOLDER / "config.json")
    return _model(str(folder / CONFIG_FOLDER), config, (folder / WEIGHTS_FILE,))


def find_model(name: str) -> Model:
    """A checkpoint's tower, or that of a Qwen2.5-Omni or Whisper model in a folder or on the hub."""
    if ((folder := user_path(name)) / CONFIG_FOLDER).is_dir():
        return checkpoint_model(folder)
    checkpoint = find_checkpoint(name)
    return _model(checkpoint.name, checkpoint.config, checkpoint.weights)


def _model(name: str, config: dict[str, Any], weights: tuple[Path, ...]) -> Model:
    kind = str(config.get("model_type"))
    if kind == "whisper":
        return Model(True, config, weights)
    if kind == "qwen2_5_omni_audio_encoder":
        return Model(False, config, weights)
    if kind not in ("qwen2_5_omni", "qwen2_5_omni_thinker"):
        raise SettingError(f"{name} is a model of type {kind}; the encoder must be Qwen2.5-Omni or Whisper")
    return Model(False, (config.get("thinker_config") or config).get("audio_config") or {}, weights)


class Tower(Feature):
    """A recording's frames, shape (frames, width): chunk by chunk or, offline, as one sequence."""

    forkable = False

    def __init__(self, model: Model, settings: Settings, device: str) -> None:
        super().__init__(settings)
        self.audio: AudioInput = AudioInput(SAMPLE_RATE)
        self.layout = Layout("frames", grid=Grid(SAMPLE_RATE / FRAME, timeline.seconds(1) / 2))
        self._model, self._device = model, device
        self._mel = frontend(
            "dialogue",
            n_mels=model.config.get("num_mel_bins", 80 if model.whisper else 128),
            scope="chunk" if settings.mel_floor == "chunk" else "clip",
            chunk_frames=settings.chunk_size * MELS_PER_FRAME,
        )
        self._network: Any = None

    def identity(self) -> dict[str, Any]:
        return {
            "config": self._model.config,
            "weights": [file_digest(path) for path in self._model.weights],
            "mel": recorded(self._mel.definition),
            "block": None if self.settings.offline else self.settings.chunk_size,
        }

    def load(self) -> None:
        if self._network is None:
            from melmill.dialogue.network import QwenNetwork, WhisperNetwork

            kind = WhisperNetwork if self._model.whisper else QwenNetwork
            self._network = kind(self._model.config, self._model.weights, self._device)

    def compute(self, item: Item) -> np.ndarray:
        samples = item.samples(self.audio)[0]
        blocks = [self._whole(item, samples)] if self.settings.offline else self._chunks(item, samples)
        # Records never share a batch, so that none can move even the last bit of another's values.
        results = run_in_batches(self._network, blocks, [len(block) for block in blocks], _BATCH_MELS)
        return np.concatenate(all_outputs(results))

    def _chunks(self, item: Item, samples: np.ndarray) -> list[np.ndarray]:
        chunks, rest = divmod(len(samples), self.settings.chunk_size * FRAME)
        if rest:
            raise ClipError("changed recording", f"{item.clip.path} is not whole chunks; run the splice step again")
        return np.split(np.asarray(self._mel(samples)), chunks)

    def _whole(self, item: Item, samples: np.ndarray) -> np.ndarray:
        timeline.checked_frames(str(item.clip.path), item.seconds)
        if item.seconds > OFFLINE_SECONDS:
            limit = f"an offline turn may last {OFFLINE_SECONDS} s; shorten it or leave out --offline"
            raise ClipError("too long", f"{item.clip.path} lasts {item.seconds:g} s, and {limit}")
        hops = -(-timeline.sample_count(item.seconds) // HOP)
        return np.asarray(self._mel(np.pad(samples, (0, HOP))[: hops * HOP]))
