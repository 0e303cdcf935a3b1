"""Which stretch of its recording a row means, and which channel."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from melmill.corpus.block import Block, label
from melmill.corpus.columns import Columns, find_columns
from melmill.corpus.seconds import LATEST, after, check_span, seconds
from melmill.corpus.table import Table
from melmill.corpus.text import TOP_ITEMS, unreadable
from melmill.errors import ClipError

_CHANNEL = re.compile(r"(\d{1,4})(\.0)?")  # pandas writes 1.0 in a column that has gaps
_SIDES = {"a": 0, "b": 1, "left": 0, "right": 1, "average": None}

# The words of a column's name, where it has no usual one: which edge, of what, and in which unit.
_EDGES = {
    "start": {"start", "begin", "beg", "onset", "from", "stime", "tstart", "tmin", "xmin", "t0"},
    "end": {"end", "stop", "to", "etime", "tend", "tmax", "xmax", "t1"},
}
_WEAK = {"from", "to", "tmin", "tmax", "xmin", "xmax", "t0", "t1"}  # as verses, years and temperatures are called too
_STRETCHES = {"segment", "seg", "clip", "chunk", "utterance", "utt", "sentence", "turn", "event", "audio"}
_UNITS = (
    dict.fromkeys(("t", "time", "timestamp", "ts", "offset", "in", "s", "sec", "secs", "seconds", "hh", "mm", "ss"), "")
    | dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "_ms")
    | dict.fromkeys(("sample", "samples"), "_sample")
)
_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z0-9]+")
_PROBED = 3  # files whose lengths are compared with a table's times
_SLACK = 0.1  # seconds by which those may differ, through rounding and a codec's padding
_FEWEST_SAMPLES = 20  # units to each second of `duration`, above which they cannot be seconds


def find_times(table: Table) -> None:
    """Know a start and an end by the words in their names and by their cells, or doubt a table that needs them."""
    columns = table.columns
    found = {edge: _edge_columns(table, edge) for edge in _EDGES}
    if columns.start and "offset" in _words(columns.start) and any("onset" in _words(n) for n in found["start"]):
        found["end"], columns = [columns.start], columns._replace(start=None)
    missing = {edge: names for edge, names in found.items() if names and not getattr(columns, edge)}
    weak = not columns.start and not columns.end and all(n[0].strip().lower() in _WEAK for n in missing.values())
    if missing and weak and not _behave_as_times(table, [names[0] for names in missing.values()]):
        missing = {}
    if missing and (columns.start or found["start"]) and (columns.end or found["end"] or columns.duration):
        for edge, names in missing.items():
            if len({frozenset(_words(name)) & _STRETCHES for name in names}) > 1:
                table.doubt = table.doubt or f"any of {', '.join(names)} could be the {edge}"
        table.rename({names[0]: edge + _unit(names[0]) for edge, names in missing.items()})
    elif not (table.given or table.headless or table.doubt) and (name := _needs_times(table)):
        table.doubt = f"several rows give {name!r} a text, and no column is known as their start and end"


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _unit(name: str) -> str:
    words = _words(name)
    return "" if "ss" in words else max(_UNITS.get(word, "") for word in words)  # ELAN's ss.msec is seconds


def _edge_columns(table: Table, edge: str) -> list[str]:
    found = []
    for name in table.columns.extra:
        if len(rest := set(_words(name)) - _STRETCHES - _UNITS.keys()) == 1 and rest <= _EDGES[edge]:
            cells = [cell for block in table.sample for cell in block.cells.get(name, ()) if cell not in ("", None)]
            if 2 * sum(map(_is_time, cells)) > len(cells):
                found.append(name)
    return found


def _is_time(cell: Any) -> bool:
    try:
        seconds(cell, decimal_comma=True)
    except ClipError:
        return False
    return True


def _behave_as_times(table: Table, names: list[str]) -> bool:
    """Whether a file has several rows or the cells have fractions, and some stretch lies within its file."""
    rows = [
        (audio, cells)
        for block in table.sample
        if all(name in block.cells for name in names)
        for audio, *cells in zip(block.audio_names(), *(block.cells[name] for name in names), strict=True)
    ]
    several = len({audio for audio, _ in rows}) < len(rows)
    if not several and not any(re.search(r":|[.,]0*[1-9]", str(cell)) for _, cells in rows for cell in cells):
        return False
    inside = []
    for audio, cells in rows[:_PROBED]:
        with suppress(ClipError):
            length = _header(table.locate(audio))[1] or math.inf
            inside.append(seconds(cells[-1], decimal_comma=True) <= length + _SLACK)
    return any(inside) or not inside


def _needs_times(table: Table) -> str | None:
    """A whole recording that several rows give different texts, if most rows are like that and not by mistake."""
    block = next((block for block in table.sample if block.cells and block.lines), Block((), {}))
    columns, texts = block.columns, defaultdict(set)
    if columns.start or columns.end or columns.channel or not columns.text or not columns.audio:
        return None
    rows = list(zip(block.cells[columns.audio], block.cells[columns.text], strict=True))[:TOP_ITEMS]
    for audio, text in rows:
        texts[str(audio)].add(str(text))
    several = [audio for audio in texts if audio and len(texts[audio]) > 1]
    meant = any(_is_time(block.cells[name][0]) for name in columns.extra)
    return several[0] if meant and 2 * sum(len(texts[audio]) for audio in several) > len(rows) else None


def set_aside_times_of_cut_clips(table: Table) -> None:
    """Where each file is as long as its row's stretch, it was cut already, and the times are those of its source."""
    names = [name for block in table.sample for name in block.audio_names()]
    if not table.columns.start or table.given or len(set(names)) < len(names):
        return
    times, stretches = Times(table), []
    for block in (Block(block.lines, block.cells) for block in table.sample if block.lines):
        paths = block.each(table.locate, block.audio_names())
        spans = enumerate(zip(paths, *times.spans(block, paths)[:2], strict=True))
        stretches += [(p, e - s) for at, (p, s, e) in spans if at not in block.errors and e and s and s > 2 * _SLACK]
    fitting = []
    for path, length in stretches[:_PROBED]:
        with suppress(ClipError):
            fitting.append(abs((_header(path)[1] or math.inf) - length) < _SLACK)
    if fitting and all(fitting):
        table.rename({name: f"source_{name}" for name in (table.columns.start, table.columns.end) if name})


class Times:
    """Reads a table's times. A start and an end are in the unit that their names give, or that `duration` implies."""

    def __init__(self, table: Table) -> None:
        self._decimal_comma = table.delimiter == ";"
        self._rate = lru_cache(1 << 16)(lambda path: _header(path)[0])
        self._unit = ""
        ratios = [ratio for block in table.sample for ratio in self._ratios(block)]
        if ratios and all(980 < ratio < 1020 for ratio in ratios):  # as a duration is rounded
            self._unit = "milliseconds"
        elif ratios and min(ratios) > _FEWEST_SAMPLES:  # not the rate: SpeechBrain may give the whole file's duration
            self._unit = "samples"

    def spans(self, block: Block, paths: list[str]) -> tuple[list[Any], list[Any], list[Any]]:
        """The `start`, `end` and `longest` of each row's clip."""
        columns, cells = block.columns, block.cells
        audio = cells.get(columns.audio or "", ())
        if not columns.start and not columns.end and dict in map(type, audio):  # the times may be inside
            stretches = [each if isinstance(each, dict) else {} for each in audio]
            names = tuple(dict.fromkeys(name for each in stretches for name in each))
            columns, cells = find_columns(names), {name: [each.get(name) for each in stretches] for name in names}
            if "file" in names:  # SpeechBrain's
                columns = columns._replace(samples=columns.samples | {"start", "stop"})
        starts = ends = longest = block.labels(None)
        if columns.start or columns.end:
            starts, ends = (self._column(block, cells, columns, name, paths) for name in (columns.start, columns.end))
            # A duration with no start only describes the file, and is usually rounded. NeMo reads 0 as "to the end".
            if columns.start and columns.duration and None in ends:
                written = zip(cells[columns.duration], starts, ends, strict=True)
                needed = [cell if start is not None and end is None else None for cell, start, end in written]
                lengths = self._column(block, {columns.duration: needed}, columns, columns.duration, paths)
                ends = [after(s, length) if length else e for s, e, length in zip(starts, ends, lengths, strict=True)]
            block.each(check_span, starts, ends)
        if block.columns.audio == "audio_filepath":  # NeMo loads no more than `duration`, if that is a time
            spans = zip(starts, ends, self._durations(block, paths), strict=True)
            longest = [length or None if start is None and end is None else None for start, end, length in spans]
        return starts, ends, longest

    def _ratios(self, block: Block) -> list[float]:
        """How many of the unit of a start and an end make a second, by each row that has whole numbers there."""
        columns, ratios = block.columns, []
        if not (columns.start and columns.end and columns.duration):
            return []
        durations = self._durations(block, [""] * len(block.lines))
        for start, end, duration in zip(block.cells[columns.start], block.cells[columns.end], durations, strict=True):
            with suppress(ValueError, OverflowError):
                if (length := int(str(end)) - int(str(start))) > 0 and duration:
                    ratios.append(length / duration)
        return [] if columns.start in columns.milliseconds | columns.samples else ratios

    def _durations(self, block: Block, paths: list[str]) -> list[Any]:
        """In seconds, and None for one that is no time. No row fails for that."""
        return self._column(Block(block.lines, {}), block.cells, block.columns, block.columns.duration, paths)

    def _column(
        self, block: Block, cells: dict[str, Sequence[Any]], columns: Columns, name: str | None, paths: list[str]
    ) -> list[Any]:
        """In seconds. Rows fail in `block`."""
        if name is None:
            return [None] * len(paths)
        times: list[Any] = _plain_seconds(cells[name]) or block.each(partial(self._time, name, columns), cells[name])
        unit = "" if name == columns.duration else self._unit
        if name in columns.milliseconds or unit == "milliseconds":
            return [time and time / 1000 for time in times]
        if name in columns.samples or unit == "samples":
            return block.each(lambda time, path: None if time is None else time / self._rate(path), times, paths)
        return times

    def _time(self, name: str, columns: Columns, cell: Any) -> float | None:
        if (value := label(cell, name)) is None or (name != columns.start and value in ("-1", "-1.0")):
            return None
        return seconds(value, decimal_comma=self._decimal_comma)


def _plain_seconds(cells: Sequence[Any]) -> list[float] | None:
    """A column in which every cell is simply a time."""
    with suppress(ValueError, TypeError, OverflowError):
        times = list(map(float, cells))
        if min(times) >= 0 and max(times) < LATEST and sum(times) >= 0 and bool not in map(type, cells):  # nor NaN
            return times
    return None


def _header(path: str) -> tuple[int, float | None]:
    """A file's rate and length."""
    from melmill.audio.decode import Decoder

    try:
        with Decoder(path) as decoder:
            return decoder.rate, decoder.stated_seconds
    except FileNotFoundError:
        raise ClipError("missing file", path) from None
    except OSError as error:
        raise unreadable(path, error) from None


def parse_channel(value: str | None) -> int | None:
    if value is None:
        return None
    if number := _CHANNEL.fullmatch(value):
        return int(number[1])
    if value.lower() in _SIDES:
        return _SIDES[value.lower()]
    raise ClipError("bad channel", f"{value!r} is not a channel; count from 0, or rename a column that means otherwise")
