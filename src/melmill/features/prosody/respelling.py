"""Fitting text to words that spell parts of it another way: numbers in any language, and Chinese in pinyin."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from anyascii import anyascii

_SIGN = "[%‰&$£€¥°+=§〇]"
NUMBER = rf"(?:{_SIGN}\s?)?\d(?:[.,:/'’\s-]?\d)*(?:\s?{_SIGN})?|{_SIGN}"

_INITIAL, _VOWEL = "(?:[zcs]h|[bpmfdtnlgkhjqxrzcsyw])", "[aeiouv]"
_SYLLABLE = re.compile(f"(?:{_INITIAL}?{_VOWEL}{{1,3}}(?:ng?)?r?|r|ng?|h?m)[0-6]?")
_ONSET = re.compile(_INITIAL + _VOWEL)
_LONGEST_SYLLABLE = len("zhuangr1")
_WORDS_PER_DIGIT = 3  # or per sign; "%" is three syllables in Chinese
_WAYS, _MARGIN = 200, 4  # how many ways are kept, and how much stranger than the best, which keeps the work linear


class Way(NamedTuple):
    """One way to fit the text so far."""

    strange: int  # characters that were given another reading than their commonest
    places: tuple[int, ...] | None  # the letters before each run of marks; None if equally good ways disagree


class Fitting:
    """Follows a text through the letters of the aligned words, which end at `ends`, keeping every way that fits."""

    def __init__(self, letters: str, ends: list[int]) -> None:
        self._letters, self._ends, self._word_ends = letters, ends, {0, *ends}
        self._ways = {0: Way(0, ())}  # by the letters that they have used
        self._characters = 0
        self.reached = 0  # the letters that the best way had used when there last was one

    def literal(self, letters: str) -> None:
        """Text that the words must have as it is."""
        self._step((at + len(letters), way) for at, way in self._ways.items() if self._letters.startswith(letters, at))

    def number(self, written: str) -> None:
        """Only its language could say how it is read, so it stands for any few words."""
        self._step((end, way) for at, way in self._ways.items() for end in self._number_ends(at, len(written)))

    def character(self, han: str) -> None:
        """Itself, or one syllable of pinyin."""
        self._characters += 1
        self._step(
            (end, way._replace(strange=way.strange + strange))
            for at, way in self._ways.items()
            for end, strange in self._readings(han, at)
        )

    def mark(self) -> None:
        """A run of marks. It follows a whole word if it can."""
        ways = {at: way for at, way in self._ways.items() if at in self._word_ends} or self._ways
        self._step((at, way if way.places is None else Way(way.strange, (*way.places, at))) for at, way in ways.items())

    @property
    def fits(self) -> bool:
        return bool(self._ways)

    def whole(self) -> Way | None:
        """The best way that uses all the words, unless so many readings are strange that this is another sentence."""
        way = self._ways.get(len(self._letters))
        return way if way and way.strange <= max(1, self._characters // 2) else None

    def _number_ends(self, at: int, digits: int) -> range:
        last = min(bisect_right(self._ends, at) + _WORDS_PER_DIGIT * digits, len(self._ends)) - 1
        return range(at + 1, self._ends[last] + 1)

    def _readings(self, han: str, at: int) -> Iterator[tuple[int, bool]]:
        if self._letters.startswith(han, at):
            yield at + 1, False
        usual = anyascii(han).lower()
        if usual == "er" and re.search("r[0-6]?$", self._letters[max(0, at - 2) : at]):
            yield at, False  # 儿 has merged with the syllable before
        word_end = self._ends[min(bisect_right(self._ends, at), len(self._ends) - 1)]
        for end in range(at + 1, min(at + _LONGEST_SYLLABLE, word_end) + 1):
            if not _SYLLABLE.fullmatch(syllable := self._letters[at:end]):
                continue
            if syllable.rstrip("0123456").replace("v", "u") in (usual, f"{usual}r"):
                yield end, False
            elif end == word_end or syllable[-1].isdigit() or _ONSET.match(self._letters, end):  # not half of one
                yield end, True

    def _step(self, found: Iterator[tuple[int, Way]]) -> None:
        ways: dict[int, Way] = {}
        for at, way in found:
            best = ways.setdefault(at, way)
            if way.strange < best.strange:
                ways[at] = way
            elif way.strange == best.strange and way.places != best.places:
                ways[at] = way._replace(places=None)
        ranked = sorted(ways, key=lambda at: (ways[at].strange, at))[:_WAYS]
        self._ways = {at: ways[at] for at in ranked if ways[at].strange <= ways[ranked[0]].strange + _MARGIN}
        self.reached = ranked[0] if ranked else self.reached
