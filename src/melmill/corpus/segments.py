"""A recording's own list of starts, ends and texts, as JSON, a table or STM."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from statistics import median
from typing import Any, Literal

from melmill.corpus.captions import Caption, without_lingering
from melmill.corpus.columns import Columns, find_columns
from melmill.corpus.cues import Cue, checked
from melmill.corpus.delimited import DELIMITERS, LONGEST_LINE, TOP_LINES, Header, cells_of
from melmill.corpus.seconds import after, seconds
from melmill.corpus.wording import is_sentence
from melmill.errors import ClipError

Row = tuple[int, dict[str, Any]]  # with its line, or its position in a list

LONGEST_WORD = 0.6  # seconds; more than the median word lasts, and less than the median utterance
_LONGEST_SEGMENT = 100  # seconds, on average; as many milliseconds hold no word
_SECONDS_RATE = 0.3  # bytes of text in a unit of time. Speech has about 15 a second
_MILLISECONDS_RATES = (0.002, 0.06)  # which leaves out samples and centiseconds

# Names that are too vague for a manifest's columns, and plain enough beside a start and an end.
_ALIASES = dict.fromkeys(("content", "utterance", "annotation", "dialogue"), "text")
_ALIASES |= {"sttime": "start", "entime": "end", "spkr": "speaker", "speaker_label": "speaker"}
_NO_SPEECH = re.compile(r"ignore_time_segment_in_scoring|\(pause [\d.]+\)", re.IGNORECASE)  # STM's and CORAAL's
_STM_MARKS = re.compile(r"^<[^<>]*,[^<>]*>|<sil>|(?<=\S)\(\d\)|\(\S+-[\d.]+-[\d.]+\S*\)$")  # labels, and TED-LIUM's


class NotSegmentsError(Exception):
    """Why a file's rows cannot cut its recording, and the remedy. It follows the file's name."""


def find_header(head: str) -> Header | None:
    """The line that names a start, an end and a text. With a column of audio, a table is a manifest instead."""
    for number, line in enumerate(head.split("\n", TOP_LINES)[:TOP_LINES], 1):
        for delimiter in () if line[:1].isdigit() else filter(line.__contains__, DELIMITERS):
            names = tuple(map(_usual, cells_of(line[:LONGEST_LINE], delimiter)))
            columns = find_columns(names)
            if columns.start and (columns.end or columns.duration) and columns.text and not columns.audio:
                return Header(number, delimiter, names)
    return None


def has_text_column(head: str) -> bool:
    top = head[:LONGEST_LINE].partition("\n")[0]
    return any(find_columns(tuple(map(_usual, cells_of(top, mark)))).text for mark in DELIMITERS if mark in top)


def _usual(name: str) -> str:
    return _ALIASES.get(name.strip().lower(), name.strip())


def table_rows(text: str, header: Header) -> Iterator[Row]:
    # Between tabs or bars, a quote is part of the text unless the file shows the work of a writer that quotes.
    quoted = header.delimiter in ",;" or re.search('""|^"', text, re.MULTILINE)
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    body = io.StringIO("".join(text.split("\n", header.line)[header.line :]))
    reader = csv.reader(body, delimiter=header.delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if any(map(str.strip, cells[len(header.names) :])):
                raise csv.Error("it has more cells than the header")
            yield header.line + reader.line_num, dict(zip(header.names, cells, strict=False))
    except csv.Error as error:
        line = header.line + reader.line_num
        raise NotSegmentsError(f"cannot be read at line {line} ({error}); correct its quotes") from None


def stm_rows(text: str) -> Iterator[Row]:
    """NIST's `recording channel speaker start end <labels> text`."""
    lines = ((number, line.split(None, 5)) for number, line in enumerate(text.split("\n"), 1))
    rows = [(number, cells) for number, cells in lines if len(cells) == 6 and not cells[0].startswith(";;")]
    if len({cells[0] for _, cells in rows}) > 1:
        raise NotSegmentsError("is about several recordings; give each an .stm of its own")
    for number, (_, _, speaker, start, end, said) in rows:
        yield number, {"speaker": speaker, "start": start, "end": end, "text": _STM_MARKS.sub("", said.strip())}


def cues_of(rows: Iterable[Row], speaker: str | None = None) -> tuple[list[Cue], dict[int, ClipError]]:
    """The rows that have text, and what is wrong with others."""
    said, errors, named_unit = [], {}, False
    for number, written in rows:
        row = _flat(written)
        columns = find_columns(tuple(row))
        text, voice = (_string(row.get(name or "")) for name in (columns.text, columns.speaker))
        if not text or _NO_SPEECH.fullmatch(text):
            continue
        try:
            said.append(Caption(number, *_times(row, columns), text, (voice,) if voice else ()))
            named_unit |= columns.start in columns.milliseconds or ":" in str(row[columns.start or ""])
        except ClipError as error:
            errors[number] = error
    if not named_unit and (unit := _unit(said)) != 1:
        said = [each._replace(start=each.start / unit, end=each.end / unit) for each in said]
    if _are_words([each for each in said if each.start < each.end]):
        raise NotSegmentsError("holds timed labels for single words; put the words alone in a .txt")
    for each in said[:-1]:
        if each.end == math.inf:
            errors[each.line] = ClipError("bad time", "it has no end; add one")
    cues = (
        Cue(line, start, None if end == math.inf else end, text, voices[0] if voices else speaker)
        for line, start, end, text, voices, *_ in without_lingering([each for each in said if each.line not in errors])
    )
    return checked(cues, errors)


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    match row:
        case {"timestamp": [start, end]}:  # transformers'
            row = row | {"start": start, "end": end}
        case {"offsets": {"from": start, "to": end}}:  # whisper.cpp's
            row = row | {"start_ms": start, "end_ms": end}
    return {_usual(name): value for name, value in row.items() if not isinstance(value, list | dict)}


def _string(value: object) -> str:
    return " ".join(str(value).split()) if type(value) in (str, int) else ""


def _times(row: dict[str, Any], columns: Columns) -> tuple[float, float]:
    """An end that is left empty is infinite."""
    if not columns.start or not (last := columns.end or columns.duration):
        raise ClipError("bad time", "it has no `start` and `end`; add them, in seconds")
    if columns.start in columns.samples:
        raise NotSegmentsError("counts its times in samples; write them in seconds")

    def time(name: str) -> float:
        return seconds(str(row[name]).removesuffix("s")) / (1000 if name in columns.milliseconds else 1)

    start = time(columns.start)
    if row[last] in (None, ""):
        return start, math.inf
    return start, time(last) if columns.end else after(start, time(last))


def _unit(said: list[Caption]) -> int:
    """How many of a file's times make a second. Whole numbers may be milliseconds, which the pace of speech shows."""
    timed = [each for each in said if each.start < each.end < math.inf]
    length = sum(each.end - each.start for each in timed)
    if length <= _LONGEST_SEGMENT * len(timed) or any(each.start % 1 or each.end % 1 for each in timed):
        return 1
    if (rate := sum(len(each.text.encode()) for each in timed) / length) > _SECONDS_RATE:
        return 1
    if _MILLISECONDS_RATES[0] < rate < _MILLISECONDS_RATES[1]:
        return 1000
    raise NotSegmentsError("has times in a unit that cannot be told; write them in seconds, as in 12.5")


def _are_words(said: list[Caption]) -> bool:
    single = len(said) > 1 and not any(is_sentence(each.text) for each in said)
    return single and median(each.end - each.start for each in said) < LONGEST_WORD
