"""Placing a transcript's punctuation between the aligned words.

Aligners split words in their own ways (`that's`, `l'eau`, `forty-two`, Chinese), so the two sides are compared
letter by letter, and a mark is placed by how many letters come before it.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from os.path import commonprefix

from melmill.corpus.normal_form import normalised
from melmill.errors import ClipError
from melmill.features.pronounce.marks import marks_in
from melmill.features.pronounce.script import HAN, speech_of
from melmill.features.pronounce.written import spelled_out
from melmill.features.prosody.english import clean_english, spell_numbers
from melmill.features.prosody.respelling import NUMBER, Fitting

_OR_NONE = "or do without punctuation by giving alignment the setting text=false"


def marks_after(words: list[str], text: str, marks: str, *, aligned_text: bool = False) -> list[str]:
    """For each word the mark that follows it in `text`, or "".

    `marks` runs from the weakest to the strongest, and a run of them counts as its strongest. `aligned_text` says
    that the text is a .lab file, in which Daft-Exprt takes the first of the final marks and skips bare numbers.
    """
    spelled = [_letters(word) for word in words]
    wanted = "".join(spelled)
    ends = list(accumulate(map(len, spelled)))
    tried = []  # for each reading, the word at which it stops fitting and what it has there
    for reading in _readings(text, aligned_text):
        letters, runs = _split(reading, marks)
        if letters == wanted:
            break
        agreed = len(commonprefix([letters, wanted]))  # noqa: RUF071 (these are not paths)
        tried.append((bisect_right(ends, agreed), _written_at(reading, agreed)))
    else:
        fitting = Fitting(wanted, ends)
        found, stuck = _follow(fitting, text, marks)
        if (way := fitting.whole()) and way.places is not None:
            runs = {}
            for place, run in zip(way.places, found, strict=True):
                runs[place] = runs.get(place, "") + run
        elif (pronounced := _as_pronounced(text, marks, wanted)) is not None:
            runs = pronounced
        elif way:
            raise ClipError(
                "text mismatch",
                f"the aligned words do not show where one number ends and the next begins; spell them out, {_OR_NONE}",
            )
        else:
            tried.insert(1, (bisect_right(ends, fitting.reached), stuck))  # a tie quotes the text, not its English
            raise _mismatch(words, *max(tried, key=lambda pair: pair[0]))
    if aligned_text and len(wanted) in runs:
        runs[len(wanted)] = runs[len(wanted)][0]
    # A word without letters ends where the one before it does, and must not repeat its mark.
    return [max(runs.pop(end, ""), key=marks.index, default="") for end in ends]


def _mismatch(words: list[str], index: int, written: str | None) -> ClipError:
    if index == len(words) and written is None:
        problem = "the aligned pinyin is not a reading of the text"
    else:
        heard = f"has {words[index]!r}" if index < len(words) else "has ended"
        said = "has ended" if written is None else f"has {written[:40]!r}"
        problem = f"at word {index + 1} the alignment {heard} and the text {said}"
    return ClipError("text mismatch", f"{problem}; correct the text, align again, {_OR_NONE}")


def _follow(fitting: Fitting, text: str, marks: str) -> tuple[list[str], str | None]:
    """Take `fitting` through a text. Returns the text's runs of marks, and the piece that did not fit, if any."""
    read_as, text = marks_in(text, marks)
    signs = "|".join(map(re.escape, read_as)) or "(?!)"
    runs = []
    for number, han, run, other in re.findall(
        rf"({NUMBER})|({HAN})|((?:{signs})+)|((?:(?!{HAN})[^\W\d])+)", normalised(text)
    ):
        if number:
            fitting.number(number)
        elif han:
            fitting.character(han)
        elif run:
            fitting.mark()
            runs.append("".join(map(read_as.__getitem__, run)))
        else:
            fitting.literal(_letters(other))
        if not fitting.fits:
            return runs, number or han or other
    return runs, None


def _readings(text: str, aligned_text: bool) -> Iterator[str]:
    """The text as written, then as it may have been given to the aligner. Only one that fits the words is used."""
    yield text
    yield clean_english(text)
    yield spell_numbers(text)
    if aligned_text:
        yield re.sub(r"\b\d+\b", "", text)


def _as_pronounced(text: str, marks: str, wanted: str) -> dict[int, str] | None:
    """The runs of marks, if the words are those that melmill's own aligner makes of the text."""
    splits = (_split(reading, marks) for reading in (speech_of(text), spelled_out(speech_of(text))))
    return next((runs for letters, runs in splits if letters == wanted), None)


def _letters(text: str) -> str:
    """Letters and digits only, without case or accents."""
    return "".join(filter(str.isalnum, normalised(text, "NFKD").casefold().replace("ı", "i")))


def _split(text: str, marks: str) -> tuple[str, dict[int, str]]:
    """The letters of a text, and its runs of marks by the number of letters before them."""
    read_as, text = marks_in(text, marks)
    pieces = re.split(f"([{re.escape(''.join(read_as))}])", text) if marks else [text]
    letters = [_letters(piece) for piece in pieces[::2]]
    runs: dict[int, str] = {}
    for count, mark in zip(accumulate(map(len, letters)), pieces[1::2], strict=False):
        runs[count] = runs.get(count, "") + read_as[mark]
    return "".join(letters), runs


def _written_at(text: str, count: int) -> str | None:
    words = text.split()
    index = bisect_right(list(accumulate(len(_letters(word)) for word in words)), count)
    return words[index] if index < len(words) else None
