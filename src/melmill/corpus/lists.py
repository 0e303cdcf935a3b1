"""Lists with no header: how their cells are parted, and which of them names the audio."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, takewhile

from melmill.corpus.block import Block
from melmill.corpus.columns import find_columns
from melmill.corpus.delimited import LONGEST_LINE, TOP_LINES, Delimited, Header, cells_of
from melmill.corpus.disk import Disk
from melmill.corpus.folder import is_audio, split_extension
from melmill.corpus.hashes import hashes, repeated
from melmill.corpus.locate import count_found
from melmill.corpus.roles import guess_names, kind_of
from melmill.corpus.table import Table
from melmill.corpus.text import Chunks, printable, read_lines, split_name, spread
from melmill.errors import ClipError
from melmill.locations import files

NAME_AND_BAR = re.compile(r"[^|,;\t]+\|")
_NAMES_HEADER = re.compile(r"name|key|(clip|file|audio|recording|sample)[ _]?(id|name)?", re.IGNORECASE)
_WIDEST = 20  # columns that are searched for the audio
_LONGEST_NAME = 20  # characters; a longer sentence is no column's name
_WORD_FILES = (".wrd", ".txt", ".ltr")  # fairseq's transcripts, a line for each row


def parse_list(
    path: str, chunks: Chunks, lines: list[str], given: tuple[str, ...], disk: Disk, skip: int = 0
) -> Table | Header | None:
    """The list, of which `lines` are a sample; or its header, if that has an unusual name for the audio's column."""
    sample = spread([line for line in lines[skip:] if line.strip()])
    if (shape := _shape(path, [line for line in sample if line[0] != "#"] or sample, len(given), disk)) is None:
        return None
    delimiter, width = shape
    file, title = Delimited(chunks, delimiter, width, skip), ""
    for number, cells in file.sample(lines)[:-1]:
        if number >= TOP_LINES or not _is_title(path, cells, width, disk):
            break
        file, title = replace(file, skip=number), lines[number - 1].strip()
    if delimiter == ",":
        file.mend = partial(_rejoined, len(given) if given and find_columns(given).text == given[-1] else 0)
    elif not delimiter:  # a playlist's notes
        file.mend = lambda cells: cells if cells[0][:1] != "#" or is_audio(cells[0]) else []
    found = file.sample(lines)
    rows = [cells for _, cells in found if cells]
    if not (values := _columns(file, rows, _usual_width(rows) if delimiter == "," else width, len(given))):
        return None

    audio, *others = _audio_columns(path, [spread(each) for each in values], disk) or [0]
    headed = len(values[0]) > 1 and _has_header(values, audio, found[0][1])
    if headed and not count_found(path, values[audio][:1], disk):
        names = [each[0] for each in values]
        if not names[audio].endswith("_file_name"):
            if find_columns(tuple(names)).extra == tuple(names):  # none of them says anything
                return parse_list(path, chunks, lines, given, disk, found[0][0])
            names[audio] = "path" if is_audio(values[audio][1]) or find_columns(tuple(names)).id else "id"
        return Header(found[0][0], delimiter, tuple(names))

    table = Table(path, headless=True)
    if title and (delimiter, audio, len(values)) == ("\t", 0, 2) and kind_of(values[1]) == "integer":
        table.corpus = "fairseq"  # whose first line is the folder of the audio
        file.mend = lambda cells: [cells[0].strip() and os.path.join(title, cells[0]), *cells[1:]]
        return table.fill(file, lines, ("path", "samples"), given)
    ljspeech = delimiter == "|" and table.stem == "metadata"
    guess = guess_names(values, audio, delimiter, partial(_distinct_share, file, len(values)), ljspeech=ljspeech)
    table.doubt, table.known, table.sentences = guess.doubt, guess.known, guess.sentences
    if others and (delimiter != "|" or audio or is_audio(values[0][0])):  # else words that are also names of files
        table.doubt = f"any of columns {', '.join(str(index + 1) for index in (audio, *others))} could be the audio"
    table.fill(file, lines, guess.names, given)
    if table.names in (("path", "text"), ("path", "raw_text", "text")) and ljspeech:
        table.corpus = "LJSpeech"
    return table


def add_fairseq_text(table: Table) -> None:
    stem = split_extension(table.path)[0]
    paths = [path for extension in _WORD_FILES if files.is_file(path := stem + extension) and path != table.path]
    if not paths:
        return
    source, letters = table.source, split_name(paths[0])[1] == ".ltr"

    def with_text() -> Iterator[Block]:
        texts, rows, read = chain.from_iterable(read_lines(paths[0])), 0, 0
        for block in source():
            lines = sorted([*block.lines, *(row.line for row in block.bad)])
            said = dict(zip(lines, texts, strict=False))
            cells = [said.get(line, "") for line in block.lines]
            block.cells["text"] = [cell.replace(" ", "").replace("|", " ") for cell in cells] if letters else cells
            rows, read = rows + len(lines), read + len(said)
            yield block
        spare = Counter(bool(text.strip()) for text in texts)
        if read < rows or spare[True]:
            counts = f"{paths[0]} has {read + spare.total()} lines and {table.path} has {rows} rows"
            raise ClipError("malformed file", printable(f"{counts}, so they cannot be paired; make them again"))

    table.source, table.files, table.names, table.sentences = with_text, set(paths), (*table.names, "text"), True


def _whole_column(file: Delimited, width: int, at: int) -> Iterator[str]:
    """The filled cells of a column, for what a sample cannot tell."""
    rows = chain.from_iterable(_fitting(filter(None, rows), width) for _, rows in file.records())
    return filter(None, (cells[at].strip() for cells in rows if at < len(cells)))


def _distinct_share(file: Delimited, width: int, at: int) -> float:
    again = repeated(hashes(_whole_column(file, width, at)))
    return (len(again) - int(again.sum())) / max(1, len(again))


def _fitting(rows: Iterable[list[str]], width: int) -> list[list[str]]:
    least = min(2, width)
    return [row for row in rows if len(row) == width or (len(row) >= least and not "".join(row[width:]).strip())]


def _shape(path: str, sample: list[str], given: int, disk: Disk) -> tuple[str, int] | None:
    """The delimiter under which some column names audio, and the usual number of cells."""
    readings = []
    marks = sorted("\t|;,", key=lambda mark: -sum(mark in line for line in sample))
    spaced = given or 2 + _fields_before_text(sample)
    for delimiter in (*marks, "", " "):
        rows = [cells_of(line[:LONGEST_LINE], delimiter, spaced) for line in sample]
        rows = [cells for cells in rows if len(cells) > 1 or not delimiter]
        if 0 < 3 * len(rows) >= len(sample):
            width = _usual_width(rows)
            values = [[cells[at].strip() for cells in rows if at < len(cells)] for at in range(min(width, _WIDEST))]
            if _names_audio(path, delimiter, values, disk, by_name=False):
                return delimiter, width
            readings.append((delimiter, width, values))
    for delimiter, width, values in readings:
        if _names_audio(path, delimiter, values, disk, by_name=True):
            return delimiter, width
    for delimiter, width, values in readings:  # The audio is not there.
        if any(2 * sum(map(is_audio, each)) >= len(each) for each in values):
            return delimiter, width
    for delimiter, width, _ in readings:
        if (delimiter == "|" and any(map(NAME_AND_BAR.match, sample))) or (width == given and delimiter in marks):
            return delimiter, width
    return None


def _names_audio(path: str, delimiter: str, values: list[list[str]], disk: Disk, *, by_name: bool) -> bool:
    for each in sorted(values, key=lambda each: not is_audio(each[-1])):
        # Any sentence has a first word, so that must name a file on most lines.
        least = len(each) // 2 if delimiter == " " and not is_audio(each[-1]) else 0
        if count_found(path, each, disk, by_name=by_name) > least:
            return True
    return False


def _fields_before_text(sample: list[str]) -> int:
    """How many numbers and file names follow the first word of every line, as in `a 0.0 1.5 some words`."""
    kinds = map(kind_of, zip(*(line.split(None, _WIDEST)[1:] for line in sample), strict=False))
    fields = list(takewhile({"audio", "number", "integer"}.__contains__, kinds))
    return 0 if fields == ["integer"] and len(sample) == 1 else len(fields)


def _usual_width(rows: list[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _is_title(path: str, cells: list[str] | None, width: int, disk: Disk) -> bool:
    filled = [cell.strip() for cell in cells or () if cell.strip()]
    if not cells or not filled or any(map(is_audio, filled)):
        return False
    alone = len(filled) == 1 and (" " in filled[0] or filled[0] == "sep=" or len(cells) < width)
    return (alone or filled[0][0] == "#") and not count_found(path, filled[:1], disk)


def _rejoined(text_last: int, cells: list[str]) -> list[str]:
    """Mend a sentence that nobody quoted, in which each comma has a space after it.

    That is safe where the first comma has none, or after the column `text_last`, counted from 1.
    """
    whole = 2 if len(cells) < 2 or not cells[1].startswith(" ") else text_last or len(cells)
    joined = cells[:whole]
    for cell in cells[whole:]:
        if cell.startswith(" "):
            joined[-1] += "," + cell
        else:
            joined.append(cell)
    return joined


def _columns(file: Delimited, rows: list[list[str]], width: int, given: int) -> list[list[str]]:
    """The values of each column in the rows that fit, less any empty columns at the end."""
    if width < given and any(len(cells) == given for cells in rows):
        width = given
    rows = _fitting(rows, width)
    values = [[row[at].strip() if at < len(row) else "" for row in rows] for at in range(width if rows else 0)]
    while len(values) > max(2, given) and not any(values[-1]) and not any(_whole_column(file, width, len(values) - 1)):
        values.pop()
    return values


def _audio_columns(path: str, values: list[list[str]], disk: Disk) -> list[int]:
    """The columns that best name audio: by its extension and then by the most files that exist."""
    named = [index for index, each in enumerate(values) if 2 * sum(map(is_audio, each)) > len(each)]
    if len(named) == 1:
        return named
    candidates = named or range(min(len(values), _WIDEST))
    found = {index: count_found(path, values[index], disk) for index in candidates if " " not in values[index][-1]}
    if named or not any(found.values()):  # Names seldom have spaces, and searching for sentences takes time.
        found = {index: count_found(path, values[index], disk) for index in candidates}
    if not any(found.values()):
        found = {index: count_found(path, values[index], disk, by_name=True) for index in candidates}
    most = max(found.values())
    best = [index for index, count in found.items() if count == most] if most else named
    return [index for index in best if index == best[0] or values[index] != values[best[0]]]


def _has_header(values: list[list[str]], audio: int, top: list[str] | None) -> bool:
    """Whether the first row, `top`, holds names for the columns."""
    first = [each[0] for each in values]
    if first != [cell.strip() for cell in top or ()][: len(first)] or is_audio(first[audio]):
        return False
    if any(len(cell) > _LONGEST_NAME and kind_of([cell]) == "sentence" for cell in first):
        return False
    columns = find_columns(tuple(first))
    named = columns.text or columns.speaker or _NAMES_HEADER.fullmatch(first[audio])
    return bool(named) or kind_of(values[audio][1:]) == "audio"
