"""A text as words to be matched, and the places between them where a clip may end."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from anyascii import anyascii

from melmill.features.pronounce.written import spelled_out
from melmill.features.recognition.disagreement import UNSPACED, joined

IN_WORD, WORD, PHRASE, CLAUSE, SENTENCE = range(5)  # what ends at a place

_ENDS = {SENTENCE: r"[.!?…。！？؟।॥։።]|\n\s*\n", CLAUSE: r"[;:；：؛—–―]|--|\s-\s", PHRASE: r"[,，、،()（）]"}
_ABBREVIATION = re.compile(r"[A-Z]|[A-Z][b-df-hj-np-tv-xz]{1,3}|Prof|Capt|Gen|Col|Rev|Mme|Mlle|Sra|vs")
# What belongs to the word after it: « and a speaker's dash with their spaces, or else all after the last space.
_OPENING = re.compile(r"(?<=\s)«\s\S*$|(?<=[.!?…»]\s)[—–-]\s\S*$|(?<=\s)\S*$|(?:[(\[“‘«「『（《〈¿¡]|(?<=[—-])[\"'])*$")
_WORD = re.compile(r"u|[a0]+(?:(?:'|(?<=0)\.(?=0))[a0]+)*")  # in the kinds of its characters
_BROKEN = re.compile(r"(?<=\w-)\r?\n[ \t]*(?=\w)")  # the end of a line inside a word
_LETTERS_A_DIGIT = 10  # that a number may take to say, in a language whose numbers are not spelled out here
_UNPUNCTUATED = 60  # words to a mark; in a text with fewer marks, any word may end a phrase


def word_spans(text: str) -> np.ndarray:
    """Rows of (start, end). In scripts without spaces, each character is a word."""
    kinds = text.translate({ord(each): _kind(each) for each in set(text)})
    return np.fromiter((word.span() for word in _WORD.finditer(kinds)), np.dtype((np.int64, 2)))


@cache
def _kind(character: str) -> str:
    """u is of a script without spaces, 0 a digit and a any other part of a word; ' and . may join two parts."""
    if re.match(UNSPACED, character):
        return "u"
    category = unicodedata.category(character)
    if category[0] in "LMN" or category in ("Sc", "Cf") or character in "%&":
        return "0" if character.isdecimal() else "a"
    return "'" if character in "'’" else "." if character in ".,:" else " "


class Words:
    """Words as plain letters, in which two spellings of one sound are close: Chinese as pinyin, numbers as words."""

    def __init__(self, words: Sequence[str], is_english: bool, probabilities: Sequence[float] = ()) -> None:
        self.probabilities = probabilities  # a recogniser's

        @cache
        def key(word: str) -> str:
            plain = re.sub("[^a-z0-9]", "", anyascii(spelled_out(word) if is_english else word).lower())
            return plain or word

        self.keys = list(map(key, words))
        self.letters = "".join(self.keys)
        self.places = np.cumsum([0, *map(len, self.keys)])  # of each word in `letters`, and of the end
        each = _LETTERS_A_DIGIT // 4 if is_english else _LETTERS_A_DIGIT
        self._leeway = np.cumsum([0, *(0 if word.isalpha() else each * sum(map(str.isdigit, word)) for word in words)])

    def __len__(self) -> int:
        return len(self.keys)

    def between(self, first: int, stop: int) -> str:
        return self.letters[self.places[max(0, first)] : self.places[min(stop, len(self))]]

    def leeway(self, first: int, stop: int) -> int:
        """By how many letters the numbers among these words may be longer when they are read out."""
        return int(self._leeway[stop] - self._leeway[first])


class Text(Words):
    """Place n is before word n."""

    def __init__(self, text: str, is_english: bool) -> None:
        self._text, self._spans = text, word_spans(text)
        spans = self._spans.tolist()
        super().__init__([text[start:end] for start, end in spans], is_english)
        rank = cache(_rank)
        ranks = [
            rank(text[end:after], bool(_ABBREVIATION.fullmatch(text, start, end)), text[after].islower())
            for (start, end), (after, _) in pairwise(spans)
        ]
        self.ends = np.array([SENTENCE, *ranks, SENTENCE], np.int8)  # what ends at each place
        is_bare = np.count_nonzero(self.ends > WORD) - 2 < len(self) // _UNPUNCTUATED
        self.may_end = self.ends >= (WORD if is_bare else PHRASE)  # whether a clip may end there, unless it must

    def written(self, first: int, stop: int) -> str:
        """These words as the text has them, on one line, with the quotes and marks that are theirs."""
        lines = _BROKEN.sub("", self._text[slice(*self.extent(first, stop))]).split("\n")
        return joined(" ".join(line.split()) for line in lines if line.strip())

    def extent(self, first: int, stop: int) -> tuple[int, int]:
        """The range of characters that is `written`."""
        return int(self._parting(first)[1]), int(self._parting(stop)[0])

    def _parting(self, place: int) -> tuple[int, int]:
        """Where the text before a place ends, and where the text after it starts."""
        start = self._spans[place - 1, 1] if place else 0
        end = self._spans[place, 0] if place < len(self) else len(self._text)
        between = self._text[start:end]
        if "\n" in between:  # a row of asterisks is neither's
            return start + between.index("\n"), start + between.rindex("\n")
        if place in (0, len(self)):
            return end, start
        opening = _OPENING.search(between, max(0, len(between) - 20))
        assert opening
        return start + opening.start(), start + opening.start()


def _rank(between: str, is_abbreviation: bool, lower_follows: bool) -> int:
    if is_abbreviation and between in (".", ". ", ".\n"):
        return IN_WORD
    for rank, marks in _ENDS.items():
        if re.search(marks, between):
            return min(rank, CLAUSE) if lower_follows and between.count("\n") < 2 else rank
    if "\n" in between and not lower_follows:  # a line of verse, rather than one that was wrapped
        return PHRASE
    return WORD if not between or any(map(str.isspace, between)) else IN_WORD
