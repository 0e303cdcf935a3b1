"""How far two transcripts differ in what was said, rather than in how it is written."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from melmill.features.pronounce.written import spelled_out

UNSPACED = "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
_UNIT = re.compile(rf"{UNSPACED}|(?:(?!{UNSPACED})\S)+")
_ASIDES = re.compile(r"\[[^\[\]]*\]|<[^<>]*>")  # [noise] and <unk> are not said
_OPTIONAL_MARKS = re.compile("[\u0591-\u05c7\u064b-\u065f\u0670\u0640'’ʼ]")  # Hebrew and Arabic vowels; apostrophes
_LONGEST_NUMBER = 8  # units that one number in digits may stand for


def joined(texts: Iterable[str]) -> str:
    """The texts in turn, with a space between where the script has spaces."""
    return re.sub(rf"(?:(?<={UNSPACED})|(?<=[。、，！？]))\n(?={UNSPACED})", "", "\n".join(texts)).replace("\n", " ")


def units(text: str, language: str | None) -> list[str]:
    """Words, or characters in scripts without spaces, with no case or punctuation. English numbers become words."""
    text = _ASIDES.sub(" ", text)
    text = unicodedata.normalize("NFKC", spelled_out(text) if language == "en" else text).casefold()
    text = re.sub(r"(?<=\d)[., ](?=\d{3}\b)", "", _OPTIONAL_MARKS.sub("", text)).replace("i̇", "i").replace("ё", "е")
    return _UNIT.findall("".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in text))


def error_rate(text: str, heard: str, language: str | None) -> float:
    """The edits that turn `text` into `heard`, for each unit of `text`."""
    from rapidfuzz.distance import Levenshtein

    written, said = units(text, language), units(heard, language)
    numbers = {unit: number for number, unit in enumerate({*written, *said})}
    differences: list[tuple[list[str], list[str]]] = [([], [])]
    for step in Levenshtein.opcodes(*([numbers[unit] for unit in side] for side in (written, said))):
        if step.tag == "equal":
            differences.append(([], []))
        else:
            differences[-1][0].extend(written[step.src_start : step.src_end])
            differences[-1][1].extend(said[step.dest_start : step.dest_end])
    errors = sum(max(len(one), len(other)) for one, other in differences if not _may_sound_alike(one, other))
    return errors / max(1, len(written))


def _may_sound_alike(one: Sequence[str], other: Sequence[str]) -> bool:
    """Words that are only spaced otherwise, or digits against a few words: only English numbers are spelled out."""
    if "".join(one) == "".join(other):
        return True
    return any(
        digits and all(map(str.isdecimal, digits)) and 0 < len(words) <= _LONGEST_NUMBER * len(digits)
        for digits, words in ((one, other), (other, one))
        if not any(map(str.isdecimal, words))
    )
