"""A text as the words that are said, each with the ways to say it."""

import heapq
import logging
from collections.abc import Callable, Iterable
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from melmill.corpus.clip import Clip
from melmill.errors import ClipError, SettingError
from melmill.features.pronounce import espeak
from melmill.features.pronounce.dictionary import ARPABET, Phones, cmudict_path, content_hash, read_dictionary
from melmill.features.pronounce.language import is_english, is_foreign
from melmill.features.pronounce.lookup import EnglishLookup, Entry, Lookup, Variants, is_arpabet
from melmill.features.pronounce.marks import strongest_mark
from melmill.features.pronounce.script import letters, lower, speech_of, tokens, unspaced_script
from melmill.features.pronounce.written import spelled_out

ENGLISH, LETTERS = "arpabet", "letters"
_VERSION = 1  # raise it whenever the same text would get other words or phones
_SAMPLE = 1000  # clips that tell a corpus's language
_REMEMBERED = 1 << 17  # words
_LONGEST_COMPARED = 2000  # words; matching them with espeak-ng's takes quadratic time


class PronounceSettings(msgspec.Struct, frozen=True):
    dictionary: Path | None = None  # in the Montreal Forced Aligner's format
    language: str | None = None  # "arpabet", "letters", or one of espeak-ng's for IPA; None takes one of the first two


class Spoken(NamedTuple):
    """One word."""

    label: str  # as a tier shows it
    variants: Variants  # the usual one first
    after: str  # the punctuation and spaces up to the next word

    def mark(self, marks: str) -> str:
        """The strongest of `marks` that follows the word, or ""."""
        return "" if self.after == " " else strongest_mark(self.after, marks)


class Pronouncer:
    """Reads texts. Unless `language` is set, they are English until `for_corpus` or `as_before` says otherwise."""

    def __init__(self, settings: PronounceSettings, found: str = ENGLISH) -> None:
        self.settings = settings
        self.language = (settings.language or found).lower().replace("_", "-")
        self._is_ipa = self.language not in (ENGLISH, LETTERS)
        if self._is_ipa and settings.dictionary:
            raise SettingError(
                f"language={settings.language} takes its phones from espeak-ng, which are not those of a dictionary; "
                "give language= or dictionary=, not both"
            )
        self._sources: dict[str, str] = {}
        if self._is_ipa:
            self._sources["espeak"] = espeak.version(self.language)
        if settings.dictionary:
            self._sources["dictionary"] = content_hash(settings.dictionary)

    def for_corpus(self, clips: Iterable[Clip]) -> "Pronouncer":
        """The pronouncer that suits these clips. A corpus is read one way, so that its phones are one set."""
        sample = heapq.nsmallest(_SAMPLE, (clip for clip in clips if clip.text), key=Clip.lot)
        scripts = [script for clip in sample if (script := unspaced_script(clip.text or ""))]
        if 2 * len(scripts) > len(sample) and not self.settings.dictionary:
            raise SettingError(_needs_dictionary("Japanese" if "Japanese" in scripts else scripts[0]))
        suited = (
            self if self.settings.language else Pronouncer(self.settings, ENGLISH if is_english(sample) else LETTERS)
        )
        if self.settings.dictionary:
            suited.words("")  # a dictionary that cannot be read stops the build, and not each clip
        elif suited.language == LETTERS and not self.settings.language:
            logging.getLogger("melmill").info(
                "The text is not English, so its letters stand for phones; language= or dictionary= gives real ones"
            )
        return suited

    def as_before(self, facts: dict[str, Any]) -> "Pronouncer":
        """The pronouncer that reads as the one that gave `facts` did, as far as the settings allow."""
        return Pronouncer(self.settings, LETTERS if facts["language"] == LETTERS else ENGLISH)

    def facts(self) -> dict[str, Any]:
        """What a store keeps, so that new text can be read as its own was."""
        return {"language": self.language, **self._sources}

    def identity(self) -> dict[str, Any]:
        """All that decides the words and phones."""
        english = {"cmudict": content_hash(cmudict_path())} if self.language == ENGLISH else {}
        return {"version": _VERSION, **self.facts(), **english}

    def words(self, text: str) -> list[Spoken]:
        """The words of a text. It raises `ClipError` for a language or script that it cannot read."""
        text, entries = speech_of(text), self._entries
        if self.language == ENGLISH:
            if not self.settings.language and is_foreign(text):
                raise ClipError(
                    "not English",
                    f"{text[:60]!r} is not in the corpus's language; if the corpus is not English, give its "
                    "language=, or retrain=true to have that judged again; language=arpabet reads this as English",
                )
            text = spelled_out(text)
        elif not self.settings.dictionary and (script := unspaced_script(text)):
            raise ClipError("needs a dictionary", _needs_dictionary(script))
        has_case = not text.isupper()
        words: list[Spoken] = []
        for written, after in tokens(text):
            for label, variants in entries(written, has_case):
                words.append(Spoken(label, variants, ""))
            if words:
                words[-1] = Spoken(words[-1].label, words[-1].variants, words[-1].after + after)
        if self.language == ENGLISH and words and words[-1].label == "a":  # no article ends a text: "Plan A"
            words[-1] = words[-1]._replace(variants=words[-1].variants[::-1])
        return _in_context(words, espeak.phonemise(text, self.language)) if self._is_ipa else words

    def phones(self, texts: Iterable[str]) -> set[str]:
        """Every phone that `words` can give for these texts. With a dictionary, that is all of its own."""
        lookup = self._lookup
        if isinstance(lookup, EnglishLookup):
            return set(ARPABET)
        if self._is_ipa:
            found = (self.words(text) for text in texts if not unspaced_script(text))
            return {phone for words in found for word in words for way in word.variants for phone in way}
        vocabulary: set[str] = set()
        for text in map(speech_of, texts):
            if lookup or not unspaced_script(text):
                vocabulary.update((spelled_out(text) if self.language == ENGLISH else text).split())
        written = {word for piece in vocabulary for word, _ in tokens(piece)}
        if lookup:  # guesses are slow, and hold only the dictionary's phones and what stands for itself
            written = {letter for word in written if lower(word) not in lookup.dictionary.words for letter in word}
        ways = (way for word in written for _, variants in self._entries(word, True) for way in variants)
        return {phone for way in ways for phone in way}.union(lookup.dictionary.phones if lookup else ())

    @cached_property
    def _lookup(self) -> Lookup | None:
        path = self.settings.dictionary
        own = read_dictionary(path, self._sources["dictionary"]) if path else None
        if self.language == ENGLISH and (own is None or is_arpabet(own)):
            return EnglishLookup(own)
        return Lookup(own) if own else None

    @cached_property
    def _entries(self) -> Callable[[str, bool], list[Entry]]:
        lookup = self._lookup

        @lru_cache(_REMEMBERED)
        def entries(written: str, has_case: bool) -> list[Entry]:
            if lookup:
                found = lookup.entries(written, has_case)
            elif self._is_ipa:
                found = [(lower(written).strip("'"), (sum(espeak.phonemise(written, self.language), ()),))]
            else:
                found = [(word, (letters(word),)) for word in lower(written).strip("'").split("-")]
            return [entry for entry in found if entry[1][0]]

        return entries

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name not in ("_lookup", "_entries")}


def _needs_dictionary(script: str) -> str:
    return f"{script} cannot be pronounced from its characters; give dictionary=FILE, in MFA's format"


def _in_context(words: list[Spoken], running: list[Phones]) -> list[Spoken]:
    """Words as espeak-ng says them in their sentence, with weak forms and liaison, wherever its words match them.

    It joins some words and splits numbers, so those stay as they are said alone.
    """
    if len(words) > _LONGEST_COMPARED:
        return words
    alone = [_unstressed(word.variants[0]) for word in words]
    matcher = SequenceMatcher(None, alone, list(map(_unstressed, running)))
    for _, start, end, first, last in matcher.get_opcodes():
        if end - start == last - first:
            for index, way in enumerate(running[first:last], start):
                if _unstressed(way) == alone[index]:
                    words[index] = words[index]._replace(variants=(way,))
                elif abs(len(way) - len(alone[index])) <= 1:
                    words[index] = words[index]._replace(variants=(way, *words[index].variants))
    return words


def _unstressed(phones: Phones) -> Phones:
    return tuple(phone.lstrip("ˈˌ") for phone in phones)
