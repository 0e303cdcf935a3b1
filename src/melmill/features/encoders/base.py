"""What the encoders share: a checkpoint, pieces of audio and batches."""

from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

import msgspec
import numpy as np

from melmill.corpus.clip import Corpus
from melmill.errors import ClipError, MelmillError, SettingError
from melmill.extras import require
from melmill.features.contract import AudioInput, Feature, Item, Stream
from melmill.features.encoders.batches import all_outputs, run_in_batches
from melmill.features.encoders.checkpoint import Checkpoint, find_checkpoint, other_copy_error
from melmill.features.encoders.device import check_torch_device
from melmill.features.encoders.loaded import load_once
from melmill.features.encoders.pieces import Cutting, PieceStream

Shape = TypeVar("Shape")

_GPU_BATCH_SECONDS = 240.0  # of audio, padding included; a batch that does not fit is split


class EncoderSettings(msgspec.Struct, frozen=True):
    model: str  # a folder, or a name on the Hugging Face hub


class Encoder(Feature):
    """A network's output for each piece of a clip. A subclass says what goes in, what runs and how pieces join."""

    forkable = False
    model_types: ClassVar[tuple[str, ...]]
    audio: AudioInput
    cutting: Cutting
    shortest: int  # the fewest samples that give a value
    pads_exactly: bool = True  # whether pieces of different lengths may share a batch

    def __init__(self, settings: Any) -> None:
        super().__init__(settings)
        self.audio = AudioInput(16000)
        self._network: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_network": None}

    def describe(self) -> None:
        """Set `layout`, `cutting` and `shortest` from `self.checkpoint`."""
        raise NotImplementedError

    def build(self, checkpoint: Checkpoint) -> Any:
        """Load the network: a function from a list of inputs to a list of arrays."""
        raise NotImplementedError

    def network_input(self, piece: np.ndarray) -> tuple[Any, int]:
        """What the network takes for a piece, and how many samples' worth of work that is."""
        raise NotImplementedError

    def join(self, outputs: list[np.ndarray], lengths: list[int]) -> np.ndarray:
        """A clip's value, from the outputs for its pieces and their lengths in samples."""
        return self.checked(outputs[0] if len(outputs) == 1 else np.concatenate(outputs))

    def prepare(self, corpus: Corpus, device: str) -> None:
        require("encoders", f"running the model {self.settings.model}")
        self.checkpoint = find_checkpoint(self.settings.model)
        # A folder is recorded by its absolute path, which a later build can follow from anywhere.
        self.settings = msgspec.structs.replace(self.settings, model=self.checkpoint.name)
        if (found := self.checkpoint.config.get("model_type")) not in self.model_types:
            raise SettingError(
                f"{self.checkpoint.name} is a model of type {found}; this feature takes {', '.join(self.model_types)}"
            )
        self.describe()
        if (rate := self.checkpoint.preprocessor.get("sampling_rate", self.sample_rate)) != self.sample_rate:
            wanted = f"{self.sample_rate / 1000:g} kHz"
            raise SettingError(f"{self.checkpoint.name} expects audio at {rate} Hz; only {wanted} models are supported")
        self.device = device
        # Batches gain nothing on a CPU, and without them a clip's value is the same to the bit in any company.
        self.batch_seconds = _GPU_BATCH_SECONDS if device != "cpu" and self.pads_exactly else 0.0

    @property
    def sample_rate(self) -> int:
        assert self.audio.sample_rate is not None
        return self.audio.sample_rate

    def shape(self, kind: type[Shape]) -> Shape:
        """The entries of the model's config that `kind`, a Struct, names."""
        try:
            return msgspec.convert(self.checkpoint.config, kind)
        except msgspec.ValidationError as error:
            raise SettingError(
                f"config.json of {self.checkpoint.name} is not as transformers saves it: {error}"
            ) from None

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"model": self.checkpoint.digest, "dtype": self.layout.dtype}

    def facts(self) -> dict[str, Any]:
        return {"weights": self.checkpoint.digest}

    def load(self) -> None:
        if self._network is None:
            self._network = load_once((type(self), self.device, *self.identity().items()), self._load)

    def _load(self) -> Any:
        # On a cluster this is another machine, with a hub cache of its own.
        checkpoint = find_checkpoint(self.checkpoint.name)
        if checkpoint.digest != self.checkpoint.digest:
            raise other_copy_error(checkpoint.name)
        check_torch_device(self.device)
        try:
            return self.build(checkpoint)
        except MelmillError:
            raise
        except Exception as error:  # transformers has no one error for a configuration that it cannot use
            problem = " ".join(str(error).split())
            raise SettingError(f"cannot build {checkpoint.name} ({problem}); check its config.json") from error

    def compute(self, item: Item) -> np.ndarray:
        [value] = self.compute_batch([item])
        if isinstance(value, ClipError):
            raise value
        return value

    def compute_batch(self, items: Sequence[Item]) -> list[Any]:
        values: dict[int, Any] = {}
        clips: dict[int, list[np.ndarray]] = {}
        for index, item in enumerate(items):
            try:
                clips[index] = self._pieces(item.samples(self.audio)[0])
            except ClipError as error:
                values[index] = error
        results = iter(self._results([piece for pieces in clips.values() for piece in pieces]))
        for index, pieces in clips.items():
            try:
                values[index] = self.join(
                    all_outputs([next(results) for _ in pieces]), [len(piece) for piece in pieces]
                )
            except ClipError as error:
                values[index] = error
        return [values[index] for index in range(len(items))]

    def stream(self, sample_rate: int) -> Stream:
        assert self.layout.width is not None
        return PieceStream(
            self.cutting,
            lambda pieces: [self.checked(rows) for rows in self.run(pieces)],
            np.empty((0, self.layout.width), self.layout.dtype),
        )

    def run(self, pieces: list[np.ndarray]) -> list[np.ndarray]:
        """The network's output for each piece of one clip."""
        for piece in pieces:
            self._check_length(piece)
        return all_outputs(self._results(pieces))

    def checked(self, values: np.ndarray) -> np.ndarray:
        if not np.isfinite(values).all():
            raise ClipError("not finite", f"{self.checkpoint.name} gave NaN or infinity; check its weights and audio")
        return np.ascontiguousarray(values, np.float32)

    def _pieces(self, samples: np.ndarray) -> list[np.ndarray]:
        self._check_length(samples)
        pieces, rest = self.cutting.split(samples)
        return [*pieces, rest]

    def _check_length(self, samples: np.ndarray) -> None:
        if len(samples) < self.shortest:
            have, need = (1000 * count / self.sample_rate for count in (len(samples), self.shortest))
            raise ClipError("too short", f"{have:.0f} ms of audio, but {self.checkpoint.name} needs {need:.0f} ms")

    def _results(self, pieces: list[np.ndarray]) -> list[np.ndarray | ClipError]:
        if not pieces:
            return []
        self.load()
        inputs, lengths = zip(*map(self.network_input, pieces), strict=True)
        return run_in_batches(self._network, inputs, lengths, round(self.batch_seconds * self.sample_rate))
