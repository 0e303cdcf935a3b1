"""Cutting text of any script into words and letters."""

import re
import unicodedata
from collections.abc import Container
from functools import cache

from melmill.corpus.normal_form import normalised

HAN = "[\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af]"
# Scripts without spaces between words, whose characters say too little of the sound.
_UNSPACED = {
    "Japanese": "[\u3041-\u30fa\u30fc-\u30ff]",
    "Chinese": HAN,
    "Thai": "[\u0e01-\u0e3a\u0e40-\u0e4e]",
    "Lao": "[\u0e80-\u0eff]",
    "Tibetan": "[\u0f40-\u0fbc]",
    "Burmese": "[\u1000-\u103f]",
    "Khmer": "[\u1780-\u17d3]",
}
UNSPACED = re.compile("|".join(_UNSPACED.values()))
_LONGEST_WORD = 24  # characters, in such a script

_SPOKEN_SIGNS = "%‰&$£€¥₹°+=§@"
_PLAIN = str.maketrans("’‘ʼ‐‑", "'''--", "\u00ad\u200c\u200d\u200e\u200f\u2060\ufe0f\ufeff\u0640")
_TAGS = {"comma": ",", "period": ".", "questionmark": "?", "exclamationpoint": "!"}  # GigaSpeech's
_NOISES = "laugh(?:ter|s|ing)?|noise|music|applause|coughs?|breath|sighs?|inaudible|unintelligible|silence|unk|spn"
_NOT_SPEECH = re.compile(rf"</?(\w+)/?>|[\[{{](?:{_NOISES})[\]}}]", re.IGNORECASE)
_SILENT_JAMO = "\u110b"


def speech_of(text: str) -> str:
    """A text in one spelling of its accents and apostrophes, without invisible characters and tags for noises."""
    text = text if text.isascii() else normalised(text.translate(_PLAIN))
    return _NOT_SPEECH.sub(lambda match: _TAGS.get((match[1] or "").lower(), " "), text)


def tokens(text: str) -> list[tuple[str, str]]:
    """Each word or number as it is written, with all that lies between it and the next."""
    pieces = _token_pattern(text.isascii()).split(text)
    return list(zip(pieces[1::2], pieces[2::2], strict=True))


@cache
def _token_pattern(is_ascii: bool) -> re.Pattern[str]:
    # \w leaves out the vowel signs of Indian scripts, and accents that have no composed form.
    marks = "" if is_ascii else "".join(c for c in map(chr, range(0x20000)) if unicodedata.category(c)[0] == "M")
    run = rf"[^\W_]+(?:[{marks}]+[^\W_]*)*" if marks else r"[^\W_]+"
    acronym = r"(?:[A-Za-z]\.){1,9}[A-Za-z]\b"
    return re.compile(rf"({acronym}|'?{run}(?:(?:['-]|(?<=\d)[.,:](?=\d)){run})*'?|[{_SPOKEN_SIGNS}])")


def lower(word: str) -> str:
    return word.replace("İ", "i").lower()


def letters(word: str) -> tuple[str, ...]:
    """A word's letters, digits and signs. Hangul's syllables are taken apart, and an accent stays with its letter."""
    found: list[str] = []
    for character in word:
        if "가" <= character <= "힣":
            found += unicodedata.normalize("NFD", character).replace(_SILENT_JAMO, "")
        elif found and ("\u0300" <= character <= "\u036f" or unicodedata.combining(character) in (7, 9)):
            found[-1] += character  # 7 and 9 are the nukta and the virama, which have no sound of their own
        elif character not in "'-.,:":
            found.append(character)
    return tuple(found)


def unspaced_script(text: str) -> str | None:
    """The name of a script in the text that cannot be read without a dictionary."""
    if text.isascii() or not UNSPACED.search(text):
        return None
    return next(name for name, characters in _UNSPACED.items() if re.search(characters, text))


def cut_into_words(run: str, known: Container[str]) -> list[str]:
    """Text without spaces as known words: with as few characters left over as can be, and then as few words."""
    best = [(0, 0, 0)]  # for each length: characters left over, words, and where the last word starts
    for end in range(1, len(run) + 1):
        starts = [start for start in range(max(0, end - _LONGEST_WORD), end) if run[start:end] in known]
        ways = [(best[start][0], best[start][1] + 1, start) for start in starts]
        best.append(min([*ways, (best[-1][0] + 1, best[-1][1] + 1, end - 1)]))
    words: list[str] = []
    end, was_unknown = len(run), False
    while end:
        word, end = run[best[end][2] : end], best[end][2]
        unknown = word not in known and not re.match(HAN, word)
        words.append(word + words.pop() if unknown and was_unknown else word)  # letters left over make one word
        was_unknown = unknown
    return words[::-1]
