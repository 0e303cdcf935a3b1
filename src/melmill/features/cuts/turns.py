"""Who speaks when, from the .rttm files that diarisers write."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from melmill.corpus.normal_form import normalised
from melmill.corpus.seconds import seconds
from melmill.corpus.text import numbered_lines, printable, read_text
from melmill.errors import ClipError
from melmill.locations import files

_FOLDERS = ("rttm", "rttms")
# SPEAKER recording channel start duration <NA> <NA> name <NA> <NA>, in which people's names and files' have spaces
_TURN = re.compile(r"\S+\s+(.+?)\s+\S+\s+(\S+)\s+(\S+)\s+<?NA>?\s+\S+\s+(.+?)(?:\s+(?:<?NA>?|[\d.]+)){0,2}", re.I)
_OTHER_LINE = re.compile(r"[;#]|(?:SPKR-INFO|SEGMENT|NOSCORE|NO_RT_METADATA|LEXEME|NON-LEX|NON-SPEECH|FILLER)\b", re.I)


class Turn(NamedTuple):
    start: float
    end: float
    speaker: str


class TurnFiles:
    """Finds a recording's turns: in a file of its name, or else in one for many, beside it or in a folder `rttm`."""

    def __init__(self) -> None:
        self._folders: dict[str, tuple[dict[str, str], list[str]]] = {}
        self._last: tuple[object, dict[str, list[Turn]]] = None, {}

    def paths(self, recording: str) -> list[Path]:
        """The files that may hold its turns."""
        own, shared = self._find(recording)
        return [Path(path) for path in ([own] if own else shared)]

    def read(self, recording: str) -> list[Turn] | None:
        """None if no file is about it."""
        own, shared = self._find(recording)
        names = _names(os.path.basename(recording))
        for path in [own] if own else shared:
            turns = self._read(path)
            if own and len(turns) <= 1:  # diarisers often call it "waveform", and people rename files
                return next(iter(turns.values()), [])
            if name := next((name for name in names if name in turns), None):
                return turns[name]
        if own:
            remedy = f"write {os.path.basename(recording)} in the second field of its own"
            raise ClipError("bad turns", printable(f"{own} has turns of several recordings, but not of this; {remedy}"))
        return None

    def _read(self, path: str) -> dict[str, list[Turn]]:
        last, status = self._last, files.status(path)  # a file for thousands of recordings is read once, not by each
        if last[0] != (key := (path, status.outward)):
            last = self._last = key, _read_turns(path)
        return last[1]

    def _find(self, recording: str) -> tuple[str | None, list[str]]:
        folder, name = os.path.split(recording)
        if folder not in self._folders:
            beside, parent = _listed(folder), os.path.dirname(folder)
            homes = [f"{home}/{each}" for home in (parent, folder) for each in _FOLDERS]
            paths = [f"{home}/{file}" for home in homes for file in _listed(home)] + [f"{folder}/{n}" for n in beside]
            found = {_names(os.path.basename(path))[1]: path for path in paths if path.lower().endswith(".rttm")}
            taken = {each for file in beside if found and not file.lower().endswith(".rttm") for each in _names(file)}
            self._folders[folder] = found, [path for stem, path in found.items() if stem not in taken]
        found, shared = self._folders[folder]
        return next((found[each] for each in _names(name) if each in found), None), shared


def _listed(folder: str) -> list[str]:
    with suppress(OSError), files.scandir(folder) as entries:
        return sorted(entry.name for entry in entries if not entry.name.startswith("."))
    return []


def _folded(name: str) -> str:
    return normalised(name).casefold().replace(" ", "_")


def _names(file: str) -> tuple[str, str]:
    return _folded(file), _folded(os.path.splitext(file)[0])


def _read_turns(path: str) -> dict[str, list[Turn]]:
    """By recording."""
    turns = defaultdict(list)
    for number, line in numbered_lines(read_text(path)):
        if _OTHER_LINE.match(line):
            continue
        where, line = f"{printable(path)}, line {number}", " ".join(line.partition(";;")[0].split())
        if len(line) > 1000 or line[:7].upper() != "SPEAKER" or not (found := _TURN.fullmatch(line)):
            form = "SPEAKER recording 1 start duration <NA> <NA> name <NA> <NA>"
            raise ClipError("bad turns", f"{where} is no turn; write it as {form}")
        try:
            start, duration = (seconds(time, decimal_comma=True) for time in found.group(2, 3))
        except ClipError as error:
            raise ClipError("bad turns", f"{where}: {error.detail}") from None
        turns[_folded(os.path.basename(found[1]))].append(Turn(start, start + duration, found[4]))
    return turns


def who_speaks(turns: Sequence[tuple[int, int, str]]) -> Iterator[tuple[int, int, frozenset[str]]]:
    """The stretches in which the same people speak, from the first turn's start to the last one's end."""
    changes: dict[int, Counter[str]] = defaultdict(Counter)
    for start, end, speaker in turns:
        changes[start][speaker] += 1
        changes[end][speaker] -= 1
    speaking, stretches = Counter[str](), []
    for start, end in pairwise(sorted(changes)):
        speaking += changes[start]
        stretches.append((start, end, frozenset(speaking)))
    for speakers, same in groupby(stretches, lambda stretch: stretch[2]):
        group = list(same)
        yield group[0][0], group[-1][1], speakers
