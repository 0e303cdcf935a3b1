"""An alignment that another program made, with the punctuation of the clip's transcript."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from melmill.corpus.alignment import SLACK, Glance, Tiers, Word, glance, phone_labels, read_tiers, spoken_words, stretch
from melmill.corpus.alignment_files import AlignmentFiles, Match
from melmill.corpus.annotations import read_transcript
from melmill.corpus.clip import UNCORRECTED, Clip, Corpus
from melmill.corpus.text import printable
from melmill.errors import ClipError
from melmill.features.contract import Item
from melmill.features.prosody.timed import AlignmentFeature, SymbolSettings
from melmill.features.prosody.transcript import marks_after

_UNREAD = Glance([], 0)


class AlignmentSettings(SymbolSettings, frozen=True):
    alignments: Path | None = None  # the aligner's output folder; None looks beside the audio, in TextGrid/ and align/
    text: bool = True  # check the words against the transcript, and take its punctuation


class Alignment(AlignmentFeature):
    """Timed phones, word boundaries and punctuation from a TextGrid; trim=alignment cuts a feature to the speech."""

    defaults = AlignmentSettings()
    settings: AlignmentSettings

    def __init__(self, settings: AlignmentSettings) -> None:
        super().__init__(settings)
        self.reads_text = settings.text
        self._read_recording: Callable[[str, str | None], Tiers] | None = None

    def prepare(self, corpus: Corpus, device: str) -> None:
        self.found = AlignmentFiles(corpus, self.settings.alignments)
        self._glanced = "", _UNREAD
        self._read_recording = None

    def identity(self) -> dict[str, Any]:
        return {name: value for name, value in super().identity().items() if name != "alignments"}

    def phones(self, corpus: Corpus) -> set[str]:
        phones: set[str] = set()
        for path in {match.path for match in self.found.matches.values()}:
            with suppress(ClipError):  # its clip fails with the reason when its turn comes
                phones |= phone_labels(path)
        return phones

    def files(self, clip: Clip) -> Sequence[Path]:
        match = self.found.matches.get(clip.id)
        return [Path(path) for path in (match.path, self.settings.text and match.lab) if path] if match else []

    def inputs(self, clip: Clip) -> Any:
        match = self.found.matches.get(clip.id)
        return [clip.speaker, match and match.whole_recording]

    def reads_speaker(self, clip: Clip) -> bool:
        """Only where the file has several people's tiers."""
        return self._glance(clip).people != 1

    def findings(self, clip: Clip) -> Sequence[str]:
        """Labels for silence that a stored value may have taken for phones."""
        return self._glance(clip).foreign_pauses

    def _glance(self, clip: Clip) -> Glance:
        if (match := self.found.matches.get(clip.id)) is None:
            return _UNREAD
        if match.path != self._glanced[0]:  # the clips of one recording come together
            self._glanced = match.path, _UNREAD
            with suppress(ClipError):  # its clip fails with the reason when its turn comes
                self._glanced = match.path, glance(match.path)
        return self._glanced[1]

    def load(self) -> None:
        # The clips of one recording come together, and would each parse the whole of its TextGrid.
        self._read_recording = self._read_recording or lru_cache(maxsize=8)(read_tiers)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_read_recording": None}

    def compute(self, item: Item) -> dict[str, Any]:
        if (match := self.found.matches.get(item.clip.id)) is None:
            raise self.found.missing(item.clip)
        words = spoken_words(self._tiers(match, item), match.path)
        if (end := words[-1].phones[-1].end) > item.seconds + SLACK:
            raise ClipError(
                "audio shorter than alignment",
                f"the speech in {printable(match.path)} ends at {end:g} s and the audio at {item.seconds:.3f} s; "
                "align this audio again",
            )
        return self.value(words, self._marks(words, match, item.clip), item.seconds, printable(match.path))

    def _tiers(self, match: Match, item: Item) -> Tiers:
        if not match.whole_recording:
            return read_tiers(match.path, item.clip.speaker)
        assert self._read_recording is not None
        start = item.clip.start or 0.0
        return stretch(self._read_recording(match.path, item.clip.speaker), start, start + item.seconds, match.path)

    def _marks(self, words: list[Word], match: Match, clip: Clip) -> list[str]:
        labels = [word.label for word in words]
        if not self.settings.text or not labels[0]:
            return [""] * len(words)
        is_corrected = "text" in (clip.extra or {}).get(UNCORRECTED, ())
        # HTK's and Audacity's .lab files hold no text.
        lab = read_transcript(match.lab) if match.lab and not is_corrected else None
        if (text := clip.text if lab is None else lab) is None:
            return [""] * len(words)
        try:
            return marks_after(labels, text, self.settings.marks, aligned_text=lab is not None)
        except ClipError as error:
            source = "the transcript" if lab is None else printable(str(match.lab))
            raise ClipError(error.cause, f"{printable(match.path)} against {source}: {error.detail}") from None
