"""From what subtitles show to what is said: captions that roll, grow or light up show the same words many times.

A line can also be said twice, so one repeat proves nothing. Each pattern is undone only where the file keeps to it.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

_FLASH = 0.05  # seconds; YouTube shows a finished line for 10 ms before it scrolls
_PAUSE = 0.5  # seconds between two captions, beyond which the screen was cleared
_FASTEST = 40  # letters a second; three times the usual rate of speech
_RUN = 3  # repeats in a row that prove a passage to roll, in a file that otherwise does not
_LIT = 0.25  # the share of captions that a highlight moves through, in a file that has them
_STARTS = 32  # the most places in a caption from which the next is tried as a repeat
_WORD = re.compile(r"\w+")


class Caption(NamedTuple):
    line: int
    start: float
    end: float
    text: str  # without markup, in its lines
    voices: tuple[str, ...]
    styles: tuple[int, ...] = ()  # where its style changes, counted in letters
    cleared: bool = False  # its top line is blank, as YouTube's is when nothing is carried over

    @property
    def flashes(self) -> bool:
        return self.end - self.start <= _FLASH


def said_once(captions: list[Caption]) -> list[Caption]:
    return without_lingering(_unrolled(_without_highlights(captions)))


def _letters(caption: Caption) -> str:
    return "".join(caption.text.split())  # WhisperX spaces Chinese only while a word is lit


def _without_highlights(captions: list[Caption]) -> list[Caption]:
    """Join the captions that show one sentence while a highlight moves through it."""
    readings = list(_readings(captions))
    lit = _LIT * len(captions) <= sum(len(reading) for reading in readings if _highlight_moves(reading))
    joined = []
    for reading in readings:
        first, lengths = reading[0], (caption.end - caption.start for caption in reading)
        # Where a converter has dropped the highlight, no caption lasts long enough for its words.
        hurried = len(reading) > 2 and median(lengths) * _FASTEST < len(_letters(first))
        if hurried or (lit and any(caption.styles for caption in reading)):
            text = min((caption.text for caption in reading), key=len)
            joined.append(first._replace(end=max(caption.end for caption in reading), text=text))
        else:
            joined += reading
    return joined


def _highlight_moves(reading: list[Caption]) -> bool:
    whole = (0, len(_letters(reading[0])))  # as a voice off the screen is in italics
    return len({caption.styles for caption in reading if not caption.flashes} - {(), whole}) > 1


def _readings(captions: list[Caption]) -> Iterator[list[Caption]]:
    """Runs of captions with the same words. A highlight that goes back to the start begins another."""
    for _, same in groupby(captions, key=lambda caption: (_letters(caption), caption.voices)):
        reading: list[Caption] = []
        reached: tuple[int, ...] = ()
        for caption in same:
            apart = reading and caption.start - reading[-1].end > _PAUSE
            if caption.styles <= reached if caption.styles and reached else apart:
                yield reading
                reading, reached = [], ()
            reading.append(caption)
            reached = caption.styles or reached
        yield reading


class _Repeat(NamedTuple):
    """How a caption opens with the end of the one before."""

    length: int  # in characters; 0 if it does not
    in_line: bool  # its own words follow on the same line
    follows: bool  # the one before was still on the screen
    proof: bool  # of rolling, which the very same words again are not


def _repeats(captions: list[Caption]) -> Iterator[_Repeat]:
    shown, end, flashed = "", 0.0, False
    starts = [0]  # in what is shown: of the lines, and of the words that each caption added
    for caption in captions:
        text, follows = caption.text.replace("\n", " "), bool(shown) and caption.start - end <= _PAUSE
        fits = [len(shown) - start for start in starts if shown and text.startswith(shown[start:])]
        # Chinese and Japanese have no spaces to end a word.
        partial = [n for n in fits if n < len(text) and (text[n] == " " or text[n] >= "\u2e80")]
        whole_lines = [n for n in partial if caption.text[n] == "\n"]
        said_again = text == shown and "\n" not in caption.text and (caption.cleared or not flashed)
        if follows and len(text) in fits and (caption.flashes or not (whole_lines or said_again)):
            length = len(text)
        else:
            length = max(whole_lines or (partial if follows else []), default=0)
        in_line = 0 < length < len(text) and caption.text[length] != "\n"
        chanted = in_line and set(_WORD.findall(text[length:].lower())) == set(_WORD.findall(shown.lower()))
        yield _Repeat(length, in_line, follows, length > 0 and not chanted and (caption.flashes or text != shown))
        gone = len(shown) - length
        kept = [start - gone for start in starts if start >= gone]
        lines = [index + 1 for index, letter in enumerate(caption.text) if letter == "\n"]
        own = len(text) - len(text[length:].lstrip())
        starts = sorted({0, *sorted(start for start in {*kept, *lines, own} if start < len(text))[-_STARTS:]})
        shown, end, flashed = text, caption.end, caption.flashes


def _unrolled(captions: list[Caption]) -> list[Caption]:
    """Leave each caption the words that it adds to the screen."""
    repeats = list(_repeats(captions))
    proofs = [repeat for repeat in repeats if repeat.proof]
    in_line = sum(repeat.in_line for repeat in proofs)
    if grows := in_line > 1 and 4 * in_line > len(proofs):  # else it is chance, as with "Yes" and "Yes we can"
        in_line = 0
    chances = sum(repeat.follows and bool(caption.text) for caption, repeat in zip(captions, repeats, strict=True))
    rolls = 2 * (len(proofs) - in_line) > chances
    runs = [len(list(run)) for _, run in groupby(repeats, key=lambda repeat: repeat.proof)]
    in_run = [length >= _RUN for length in runs for _ in range(length)]

    said: list[Caption] = []
    before = ""
    for caption, repeat, sure in zip(captions, repeats, in_run, strict=True):
        believed = repeat.length and (rolls or (sure and repeat.proof)) and (grows or not repeat.in_line)
        own = caption.text[repeat.length :]
        if not believed:
            if caption.text or not rolls:
                said.append(caption)
        elif repeat.in_line and repeat.length == len(before) and " " not in own.strip():  # typed a word at a time
            said[-1] = said[-1]._replace(end=caption.end, text=said[-1].text + own)
        elif own:
            said.append(caption._replace(text=own.strip(), voices=caption.voices[-1:]))
        elif caption.text == before and "\n" in before and not caption.flashes:  # the same screen, drawn again
            said[-1] = said[-1]._replace(end=caption.end)
        before = caption.text
    return said


def without_lingering(captions: list[Caption]) -> list[Caption]:
    """Where most lines stay on the screen while the next is said, as in YouTube's own formats, end each at the next."""
    lingers = [
        one.start < other.start < one.end - _PAUSE and one.end <= other.end and one.voices == other.voices
        for one, other in pairwise(captions)
    ]
    if sum(lingers) < 2 or 2 * sum(lingers) <= len(lingers):
        return captions
    cut = [
        one._replace(end=other.start) if one.start < other.start < one.end else one for one, other in pairwise(captions)
    ]
    return [*cut, captions[-1]]
