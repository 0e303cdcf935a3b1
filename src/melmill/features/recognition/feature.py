"""The feature `transcript`: one recognition, and the columns that are read from it."""

import heapq
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

import msgspec
import numpy as np

from melmill.corpus.clip import Clip, Corpus
from melmill.errors import ClipError, SettingError
from melmill.extras import require
from melmill.features.contract import OWN_TEXT, AudioInput, Feature, Item, Layout, Stream, cell_of
from melmill.features.cuts.voice import Voice
from melmill.features.encoders.checkpoint import other_copy_error
from melmill.features.encoders.device import check_device
from melmill.features.encoders.loaded import load_once
from melmill.features.recognition.disagreement import error_rate
from melmill.features.recognition.engine import Engine, lanes_for
from melmill.features.recognition.listener import Listener, Passage
from melmill.features.recognition.model import DEFAULT_MODEL, SMALLER, find_model, languages
from melmill.features.recognition.windows import RATE, WINDOW, Window, split

_SURVEYED = 8  # clips, from which the corpus's languages are told
_NEAR = 300.0  # seconds into a recording; a later clip is slow to reach
_LARGE = 1.2e9  # bytes of weights: whisper-medium and up


class RecognitionSettings(msgspec.Struct, frozen=True):
    model: str = DEFAULT_MODEL  # Whisper: a name on the Hugging Face hub, or a transformers or CTranslate2 folder
    language: str | None = None  # a code such as en or de; None detects each clip's
    words: bool = False  # also keep each word's start, end and probability
    min_voice: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.5  # below this probability of speech, no text
    precision: Literal["int8", "float32"] = "int8"  # of the weights; float32 is slower and takes four times the memory


class Recognition(Feature):
    """What Whisper hears: the text, which stands in where the corpus has none, its confidence and its language."""

    defaults = RecognitionSettings()
    settings: RecognitionSettings
    layout = Layout("json")
    audio: AudioInput = AudioInput(RATE)
    forkable = False

    def __init__(self, settings: RecognitionSettings) -> None:
        super().__init__(settings)
        self._listener: Listener | None = None
        self._usual: dict[str, float] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_listener": None}

    @staticmethod
    def columns(name: str, settings: Mapping[str, Any]) -> list[tuple[str, dict[str, Any]]]:
        details = f"{name}_details"
        parts = {"text": name} | {part: f"{name}_{part}" for part in ("confidence", "language", "disagreement")}
        read = [(f"transcript-{part}", {"as": column, "details": details}) for part, column in parts.items()]
        return [("transcript", {**settings, "as": details}), *read]

    def prepare(self, corpus: Corpus, device: str) -> None:
        require("transcript", "-f transcript")
        (voice := Voice(Voice.defaults)).prepare(corpus, device)
        self._voice = voice.identity()
        self._model, self._device = find_model(self.settings.model), device
        self.settings = msgspec.structs.replace(self.settings, model=self._model.name)
        self._language = self._chosen_language()
        self.fits = self._language is None
        lane_seconds = 240 if device != "cpu" else 30 if self._model.size > _LARGE else 90
        self.batch_seconds = lanes_for(device)[0] * lane_seconds

    def _chosen_language(self) -> str | None:
        known, asked = languages(self._model.tokens()), self.settings.language
        if asked is None:  # a fine-tuned model may name its own
            own = known[0] if len(known) == 1 else str(self._model.generation["language"]).strip("<|>")
            return own if own in known else None
        if (code := asked.lower().replace("_", "-").partition("-")[0]) not in known:
            raise SettingError(
                f"transcript: {self._model.name} has no language {asked!r}; choose from {', '.join(sorted(known))}"
            )
        return code

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"model": self._model.digest, "language": self._language, "voice": self._voice}

    def facts(self) -> dict[str, Any]:
        return {"weights": self._model.digest}

    def sample(self, corpus: Corpus) -> Sequence[Clip]:
        def rank(clip: Clip) -> tuple[bool, int]:
            return (clip.start or 0) > _NEAR, clip.lot()

        # Of a long clip, only as much as settles its first window.
        clips, most = heapq.nsmallest(_SURVEYED, corpus.clips, key=rank), WINDOW / RATE + 1
        return [
            msgspec.structs.replace(clip, longest=(clip.start or 0) + most)
            if clip.end is None
            else msgspec.structs.replace(clip, end=min(clip.end, (clip.start or 0) + most))
            for clip in clips
        ]

    def fit(self, items: Iterator[Item]) -> bytes:
        windows = [each[0] for each in map(self._windows, items) if not isinstance(each, ClipError)]
        try:
            check_device(self._device)
        except SettingError:  # only a cluster's workers need have the GPU
            return msgspec.json.encode(self._listener_on("cpu").survey(windows))
        return msgspec.json.encode(self._loaded().survey(windows))

    def use(self, state: bytes) -> None:
        self._usual = msgspec.json.decode(state)

    def load(self) -> None:
        self._loaded()

    def _loaded(self) -> Listener:
        self._listener = self._listener or self._listener_on(self._device)
        self._listener.usual = self._usual
        return self._listener

    def _listener_on(self, device: str) -> Listener:
        precision = self.settings.precision

        def load() -> Engine:
            model = find_model(self._model.name)  # on a cluster this is another machine, with files of its own
            if model.digest != self._model.digest:
                raise other_copy_error(model.name)
            if device == "cpu" and model.size > _LARGE:
                logging.getLogger("melmill").warning(
                    f"On a CPU, {model.name} takes some 30 s of a core for each clip, however short."
                    f" --device cuda is far quicker; {SMALLER}"
                )
            return Engine(model, precision, device)

        engine = load_once((Engine, self._model.digest, precision, device), load)
        return Listener(engine, self._language, self.settings.min_voice, self.settings.words)

    def compute(self, item: Item) -> dict[str, Any]:
        [value] = self.compute_batch([item])
        if isinstance(value, ClipError):
            raise value
        return value

    def compute_batch(self, items: Sequence[Item]) -> list[Any]:
        listener, clips = self._loaded(), [self._windows(item) for item in items]
        heard = iter(listener.hear([window for clip in clips if isinstance(clip, list) for window in clip]))
        return [
            listener.value([passage for _ in clip for passage in next(heard)]) if isinstance(clip, list) else clip
            for clip in clips
        ]

    def _windows(self, item: Item) -> list[Window] | ClipError:
        try:
            return split(Window(item.samples(self.audio)[0]), is_last=True)[0]
        except ClipError as error:
            return error

    def stream(self, sample_rate: int) -> Stream:
        return _Hearing(self._loaded(), round(self.batch_seconds * RATE / WINDOW))


class _Hearing(Stream):
    """Hears a long clip a few windows at a time. Its rows are the bytes of the value's JSON."""

    def __init__(self, listener: Listener, at_once: int) -> None:
        self._listener, self._at_once = listener, at_once
        self._rest = Window(np.empty(0, np.float32))
        self._waiting: list[Window] = []
        self._passages: list[Passage] = []

    def push(self, samples: np.ndarray) -> np.ndarray:
        self._take(samples, is_last=False)
        return np.empty(0, np.uint8)

    def finish(self) -> np.ndarray:
        self._take(np.empty(0, np.float32), is_last=True)
        return np.frombuffer(msgspec.json.encode(self._listener.value(self._passages)), np.uint8)

    def _take(self, samples: np.ndarray, is_last: bool) -> None:
        windows, self._rest = split(Window(np.concatenate([self._rest.samples, samples]), self._rest.start), is_last)
        self._waiting += windows
        while len(self._waiting) >= (1 if is_last else self._at_once):
            now, self._waiting = self._waiting[: self._at_once], self._waiting[self._at_once :]
            self._passages += [passage for passages in self._listener.hear(now) for passage in passages]


class PartSettings(msgspec.Struct, frozen=True):
    details: str = "transcript_details"  # the column that holds the recognition


class _Part(Feature):
    """One entry of a recognition's value."""

    defaults = PartSettings()
    settings: PartSettings
    entry: ClassVar[str]

    def bind(self, column: Callable[[str], Feature]) -> None:
        self._recognition, self.needs = column(self.settings.details), (self.settings.details,)
        if not isinstance(self._recognition, Recognition):
            raise SettingError(f"details={self.settings.details} must name a column that -f transcript made")

    def identity(self) -> dict[str, Any]:
        return {}

    def facts(self) -> dict[str, Any]:
        return self._recognition.facts()  # so that a build which does not need it leaves the model alone

    def compute(self, item: Item) -> Any:
        return item.value(self.settings.details)[self.entry]


class Text(_Part):
    """Comes with transcript: the text, which is empty if nothing was said or nothing can be trusted."""

    kind, entry, layout, gives_text = "TranscriptText", "text", Layout("text"), True


class Confidence(_Part):
    """Comes with transcript: the geometric mean of its tokens' probabilities, from 0 to 1."""

    kind, entry, layout = "TranscriptConfidence", "confidence", Layout("scalar", "float64")


class Language(_Part):
    """Comes with transcript: the code of its language."""

    kind, entry, layout = "TranscriptLanguage", "language", Layout("text")


class Disagreement(_Part):
    """Comes with transcript: its word error rate against the corpus's own text, if there is one."""

    kind, layout, cells = "TranscriptDisagreement", Layout("scalar", "float64"), (OWN_TEXT,)

    def compute(self, item: Item) -> float | None:
        if not (text := cell_of(item.clip, OWN_TEXT)):
            return None
        heard = item.value(self.settings.details)
        return round(error_rate(text, heard["text"], heard["language"]), 4)
