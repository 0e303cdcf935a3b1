"""SubRip (.srt) and WebVTT (.vtt) files become timed text."""

import html
import re
from itertools import accumulate

from melmill.corpus.captions import Caption, said_once
from melmill.corpus.cues import Cue, checked
from melmill.corpus.seconds import seconds
from melmill.corpus.speaker_tags import with_speakers
from melmill.errors import ClipError

SUBTITLE_EXTENSIONS = (".srt", ".vtt")

_TIMING = re.compile(r"((?:\d+:)?\d+:\d+(?:[.,]\d+)?)\s*-->\s*((?:\d+:)?\d+:\d+(?:[.,]\d+)?)(?:\s|$)")
_MEANT_AS_TIMING = re.compile(r"-?\d+:\d.*->|\d[\d:.,]*\s*-->")
_STYLE = re.compile(r"</?(?:[biuc]|font|span|em|strong)(?:[ .\t][^<>]*)?>|\{\\[^{}]*\}", re.IGNORECASE)
# With a ruby's reading, which spells out the word before it and is not said as well.
_UNSEEN = re.compile(
    r"<r[tp](?:[ .\t][^<>]*)?>(?:[^<]|<(?!/?r[tpu]))*|</?(?:v|lang|ruby|r[btp])(?:[ .\t][^<>]*)?>|<[\d:.]+>",
    re.IGNORECASE,
)
_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?[ \t]([^<>]+)>")
_ENTITY = re.compile(r"&#?\w{1,10};")
_NOT_A_CUE = re.compile(r"(?:NOTE|STYLE|REGION|WEBVTT)(?:\s|$)")


def read_cues(text: str) -> tuple[list[Cue], dict[int, ClipError]]:
    """Each stretch of speech once, and what is wrong at other lines, by their numbers."""
    lines = [line.strip() for line in text.split("\n")]
    webvtt = text.lstrip().startswith("WEBVTT")
    marks = [index for index, line in enumerate(lines) if _is_timing(lines, index, line)]
    captions, errors = [], {}
    for mark, following in zip(marks, [*marks[1:], len(lines)], strict=False):
        try:
            if not (timing := _TIMING.match(lines[mark])):
                raise ClipError("bad time", "expected times such as 00:01:02,500 --> 00:01:04,000")
            body = _body(lines[mark + 1 : following], webvtt, last=following == len(lines))
            captions.append(_caption(mark + 1, seconds(timing[1]), seconds(timing[2]), "\n".join(body)))
        except ClipError as error:
            errors[mark + 1] = error
    return checked(with_speakers(said_once(captions)), errors)


def _is_timing(lines: list[str], index: int, line: str) -> bool:
    """Whether a line is a cue's times, even if mistyped, so that its text is not added to the cue before."""
    if _MEANT_AS_TIMING.match(line):
        return True
    numbered = index > 0 and lines[index - 1].isdigit() and (index == 1 or not lines[index - 2])
    return numbered and (":" in line or "->" in line)


def _body(lines: list[str], webvtt: bool, *, last: bool) -> list[str]:
    """A cue's own lines among those up to the next times: not the next cue's number or name, nor comments."""
    if not last and lines and (lines[-1].isdigit() or (webvtt and len(lines) > 1 and not lines[-2])):
        lines = lines[:-1]
    elif not last and not webvtt and len(lines) > 2 and not lines[-1] and lines[-2].isdigit() and not lines[-3]:
        lines = lines[:-2]  # a file with every line end doubled
    for index, line in enumerate(lines):
        if webvtt and index and not lines[index - 1] and _NOT_A_CUE.match(line):
            return lines[:index]
    return lines


def _caption(line: int, start: float, end: float, marked_up: str) -> Caption:
    voices = tuple(_unescaped(voice).strip() for voice in _VOICE.findall(marked_up))
    pieces = [_unescaped(piece) for piece in _STYLE.split(_UNSEEN.sub("", _BREAK.sub("\n", marked_up)))]
    text = "\n".join(" ".join(words) for row in "".join(pieces).split("\n") if (words := row.split()))
    styles = tuple(accumulate(len("".join(piece.split())) for piece in pieces[:-1]))
    return Caption(line, start, end, text, voices, styles, marked_up.startswith("\n"))


def _unescaped(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
