"""The features `align` and `mismatch`."""

import heapq
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash

from melmill.corpus.clip import Clip, Corpus
from melmill.errors import ClipError, CorpusError, MelmillError, SettingError
from melmill.features.align.clip import align_clip
from melmill.features.align.frames import FRAME_RATE, SAMPLE_RATE, hear
from melmill.features.align.model import read_model, starting_model
from melmill.features.align.training import Utterance, has_english_phones, train
from melmill.features.contract import AudioInput, Feature, Item, Layout
from melmill.features.pronounce import Pronouncer, PronounceSettings, Spoken
from melmill.features.pronounce.pronouncer import ENGLISH
from melmill.features.prosody.timed import AlignmentFeature, SymbolSettings

# Training takes at most this much of a corpus, and of any one clip.
_SAMPLE_SECONDS, _CLIP_SECONDS, _SAMPLE_CLIPS = 1200, 300, 1000
_LEAST_SECONDS = 20  # for phones other than the starting model's
_JUDGING_SECONDS = 120  # with less of them, a model can learn a wrong transcript by heart


class AlignSettings(SymbolSettings, frozen=True):
    dictionary: Path | None = None  # pronunciations, in the Montreal Forced Aligner's format
    language: str | None = None  # "arpabet", "letters", or one of espeak-ng's for IPA; None takes one of the first two
    model: Path | None = None  # another store, whose model is used in place of training one
    retrain: bool = False  # train again, on the corpus as it is now, and align every clip afresh

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model and self.retrain:
            raise SettingError("model= takes another store's model as it is; give that or retrain=true, not both")


class Align(AlignmentFeature):
    """What alignment gives, from the audio and its text alone, by a model that is trained on the corpus."""

    defaults = AlignSettings()
    settings: AlignSettings
    audio: AudioInput = AudioInput(SAMPLE_RATE)
    reads_text = True
    fits = True

    def __init__(self, settings: AlignSettings) -> None:
        super().__init__(settings)
        self.refit = settings.retrain
        self._borrowed: bytes | None = None

    def prepare(self, corpus: Corpus, device: str) -> None:
        if self.audio.trim:
            raise SettingError("align: its times are those of the whole clip, so it takes no trim")
        if len(corpus.clips) and not any(clip.text for clip in corpus.clips):
            raise CorpusError(
                "no clip has a transcript, which align needs; put each clip's text in a .txt of the same name, "
                "or build from a manifest"
            )
        kept = self.previous.facts if self.previous and not self.settings.retrain else {}
        self._facts = self._borrow(kept) if self.settings.model else {}
        asked = Pronouncer(PronounceSettings(self.settings.dictionary, self.settings.language))
        if self.settings.model:
            self._pronouncer = self._like_the_models(asked, self._facts["pronunciation"])
        elif kept and (before := asked.as_before(kept["pronunciation"])).facts() == kept["pronunciation"]:
            self._pronouncer = before  # a corpus that grows goes on being read as it was
        else:
            self._pronouncer = asked.for_corpus(corpus.clips)
        self._facts["pronunciation"] = self._pronouncer.facts()

    def _like_the_models(self, asked: Pronouncer, theirs: dict[str, Any]) -> Pronouncer:
        """A dictionary may have grown since, and English has the same phones with one or without."""
        if "espeak" in theirs and asked.settings == PronounceSettings():
            asked = Pronouncer(PronounceSettings(language=theirs["language"]))
        pronouncer = asked.as_before(theirs)
        same_source = ("dictionary" in theirs) == bool(self.settings.dictionary) or pronouncer.language == ENGLISH
        if pronouncer.language != theirs["language"] or not same_source:
            raise SettingError(
                f"align: the model in {self.settings.model} was trained on other phones; give the same dictionary= "
                "and language= as that store has, or leave out model="
            )
        return pronouncer

    def _borrow(self, kept: dict[str, Any]) -> dict[str, Any]:
        """The facts of the other store's model. This store has its own copy, so the other may since have gone."""
        assert self.settings.model and self.read_state
        try:
            self._borrowed = self.read_state(self.settings.model)
        except MelmillError:
            if not self.previous or self.previous.settings["model"] != str(self.settings.model):
                raise
            return dict(kept)
        model = xxhash.xxh3_64_hexdigest(self._borrowed)
        return {"pronunciation": read_model(self._borrowed).pronunciation, "model": model}

    def identity(self) -> dict[str, Any]:
        symbols = {name: getattr(self.settings, name) for name in SymbolSettings.__struct_fields__}
        return symbols | {"pronunciation": self._pronouncer.identity(), "model": self._facts.get("model")}

    def facts(self) -> dict[str, Any]:
        return self._facts

    def phones(self, corpus: Corpus) -> set[str]:
        return self._pronouncer.phones(clip.text for clip in corpus.clips if clip.text)

    def sample(self, corpus: Corpus) -> Sequence[Clip]:
        if self.settings.model:
            return []
        with_text = (clip for clip in corpus.clips if clip.text)
        return heapq.nsmallest(_SAMPLE_CLIPS, with_text, key=Clip.lot)

    def fit(self, items: Iterator[Item]) -> bytes:
        if self.settings.model:
            if self._borrowed is None:
                raise SettingError(f"align: {self.settings.model} no longer holds a model; give another, or none")
            return self._borrowed
        utterances, seconds = [], 0.0
        for item in items:
            with suppress(ClipError):  # it fails with the reason when its turn comes
                words = [word.variants for word in self._spoken(item.clip)]
                utterances.append(Utterance(self._frames(item, _CLIP_SECONDS), words))
                seconds += len(utterances[-1].frames) / FRAME_RATE
            if seconds >= _SAMPLE_SECONDS:
                break
        english = has_english_phones(utterances)
        if seconds < _LEAST_SECONDS and not english:
            raise CorpusError(
                f"{int(seconds)} s of transcribed audio is too little to train the aligner on: phones other than "
                f"English's ARPAbet take {_LEAST_SECONDS} s. Add clips, or give align model=OTHER_STORE"
            )
        logging.getLogger("melmill").info(f"Training the aligner on {len(utterances):,} clips ({seconds:,.0f} s)")
        if seconds < _JUDGING_SECONDS and not english:
            logging.getLogger("melmill").warning(
                f"With under {_JUDGING_SECONDS} s of speech the aligner may miss wrong transcripts. Check them by ear, "
                "or give align model=OTHER_STORE"
            )
        return replace(train(utterances, starting_model()), pronunciation=self._pronouncer.facts()).to_bytes()

    def use(self, state: bytes) -> None:
        self._model = read_model(state)

    def compute(self, item: Item) -> dict[str, Any]:
        spoken = self._spoken(item.clip)
        words, mismatch = align_clip(self._model, self._frames(item), spoken)
        marks = [word.mark(self.settings.marks) for word in spoken]
        return self.value(words, marks, item.seconds, "the dictionary") | {"mismatch": mismatch}

    def _spoken(self, clip: Clip) -> list[Spoken]:
        if not (words := self._pronouncer.words(clip.text or "")):
            problem = "has no transcript" if clip.text is None else "has a transcript with no words"
            raise ClipError("no text", f"the clip {problem}, so there is nothing to align; write what is said in it")
        return words

    def _frames(self, item: Item, seconds: float = np.inf) -> np.ndarray:
        samples, rate = item.samples(self.audio)
        samples = samples[: int(min(item.seconds, seconds) * rate)]  # a resampler may round the length up
        if not samples.any():
            raise ClipError("silent", "the audio holds no sound to align the text with; check the recording")
        return hear(samples)


class MismatchSettings(msgspec.Struct, frozen=True):
    alignment: str = "alignment"  # the column that align made


class MismatchScore(Feature):
    """How badly the transcript fits the audio where it fits worst, as align found; over 1 it is probably wrong."""

    defaults = MismatchSettings()
    settings: MismatchSettings
    layout = Layout("scalar", "float64")

    def bind(self, column: Callable[[str], Feature]) -> None:
        name = self.settings.alignment
        if not isinstance(column(name), Align):
            raise SettingError(f"mismatch: alignment={name} must name a column made by -f align, as in alignment=align")
        self.needs = (name,)

    def compute(self, item: Item) -> float:
        return float(item.value(self.settings.alignment)["mismatch"]["score"])
