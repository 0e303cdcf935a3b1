"""Lines of text become cells. One bad row never takes its neighbours with it."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, islice
from typing import NamedTuple

from melmill.corpus.block import BadRow, Block
from melmill.corpus.columns import find_columns
from melmill.corpus.folder import MENTIONS_AUDIO
from melmill.corpus.text import Chunks
from melmill.errors import ClipError

Cells = list[str] | None  # None where a quote is never closed
Record = tuple[int, Cells]  # with its line number

DELIMITERS = "\t,;|"
TOP_LINES = 30  # titles and notes may stand above the header
LONGEST_LINE = 1 << 16  # characters of a line that are looked at to tell what a file is
_NEEDLESS = re.compile(r'(?!\d+\|)[^"|]+(?:\|"[^"|]*")+$')  # a writer that quoted these would quote the name too
_CELL_LINES = 200  # the most lines in one quoted cell


class Header(NamedTuple):
    line: int
    delimiter: str
    names: tuple[str, ...]


def cells_of(line: str, delimiter: str, width: int = 2) -> list[str]:
    """One line, split without regard to the rest of its file. Spaces part no more than `width` cells."""
    if delimiter in ("", " "):
        return line.strip().split(None, width - 1) if delimiter else [line.strip().strip('"')]
    return ('"' in line and _quoted_cells(line, delimiter)) or line.split(delimiter)


def headers_in(number: int, line: str) -> Iterator[Header]:
    """A line as a header, under each delimiter."""
    for delimiter in DELIMITERS:
        yield Header(number, delimiter, tuple(name.strip() for name in cells_of(line[:LONGEST_LINE], delimiter)))


@dataclass
class Delimited:
    """A file whose records, after `skip` lines, mostly have `width` cells."""

    chunks: Chunks
    delimiter: str
    width: int
    skip: int = 0
    header: tuple[str, ...] = ()  # left out wherever it comes again, as in files that were joined
    unquoted: bool = False  # it is known to be written with no quoting
    mend: Callable[[list[str]], list[str]] | None = None

    def sample(self, lines: list[str]) -> list[Record]:
        """The records that are not empty among `lines`, which begin as the file does."""
        found = (record for numbers, rows in self.records([lines]) for record in zip(numbers, rows, strict=True))
        return [(number, cells) for number, cells in found if cells is None or self._is_row(cells)]

    def records(self, chunks: Iterable[list[str]] | None = None) -> Iterator[tuple[range, list[Cells]]]:
        """Line numbers and their cells. The further lines of a quoted cell have none."""
        lines: list[str] = []
        first, skip = self.skip + 1, self.skip
        for more in chain(chunks or self.chunks(), [[]]):
            lines += more[skip:]
            skip = max(0, skip - len(more))
            if (count := len(lines) - (_CELL_LINES if more else 0)) > 0:  # the rest may close a quote
                rows = self._split(lines, count)
                yield range(first, first + len(rows)), [c and self.mend(c) for c in rows] if self.mend else rows
                lines, first = lines[len(rows) :], first + len(rows)

    def block(self, lines: Sequence[int], rows: list[Cells], names: tuple[str, ...], needed: int) -> Block:
        """Give cells their columns' names. Some writers leave off empty cells, so only `needed` must be there."""
        width, suspect, bad = len(names), ("", *self.header[:1]), []
        odd = [at for at, cells in enumerate(rows) if not cells or len(cells) != width or cells[0].strip() in suspect]
        for at in odd:
            cells, rows[at] = rows[at], None
            if cells is None:
                bad.append(BadRow(lines[at], ClipError("malformed row", "a quote is opened and never closed")))
            elif not self._is_row(cells):
                continue
            elif len(cells) < needed or any(map(str.strip, cells[width:])):
                remedy = "fill in the rest" if len(cells) < needed else f"quote any text that holds {self.delimiter!r}"
                error = ClipError("malformed row", f"expected {width} cells and found {len(cells)}; {remedy}")
                row, columns = dict(zip(names, cells, strict=False)), find_columns(names)
                bad.append(BadRow(lines[at], error, row.get(columns.audio or columns.id or "", "").strip()))
            else:
                rows[at] = cells[:width] + [""] * (width - len(cells))
        by_column = list(zip(*filter(None, rows), strict=True)) or [()] * width
        stripped = (list(map(str.strip, column)) for column in by_column)
        return Block(list(compress(lines, rows)) if odd else lines, dict(zip(names, stripped, strict=True)), bad)

    def _is_row(self, cells: list[str]) -> bool:
        return bool("".join(cells).strip()) and tuple(cells) != self.header

    def _split(self, lines: list[str], count: int) -> list[Cells]:
        """The first `count` lines, and any more that their last cell runs into."""
        delimiter, width = self.delimiter, self.width
        if delimiter in ("", " "):
            return [cells_of(line, delimiter, width) for line in lines[:count]]
        rows: list[Cells] = [None if '"' in line else line.split(delimiter) for line in lines[:count]]
        if all(rows):
            return rows
        quoted, done = [at for at, cells in enumerate(rows) if cells is None], 0
        with suppress(csv.Error):
            plain = list(_csv([lines[at] for at in quoted], delimiter))
            if len(plain) == len(quoted) and not self._bare:  # each is a line of its own, and well quoted
                for at, row in zip(quoted, plain, strict=True):
                    rows[at] = row
                return rows
        for at in quoted:
            if at >= done:
                cells, length = self._record(lines, at)
                rows[at : (done := at + length)] = [cells] + [[]] * (length - 1)
        return rows

    def _record(self, lines: list[str], at: int) -> tuple[Cells, int]:
        line, delimiter = lines[at], self.delimiter
        record = _quoted_record(lines, at, delimiter, self.width)
        if record and self._bare and record[1] == 1 and '""' not in line and not line.startswith('"'):
            record = record if len(record[0]) == self.width <= line.count(delimiter) else None
        return record or (None if delimiter not in "|\t" and line.count('"') % 2 else line.split(delimiter), 1)

    @cached_property
    def _bare(self) -> bool:
        """Files with bars or tabs are often written with no quoting at all, so that a quote is part of the text.

        In such a file, a line is unquoted only if it shows the work of a writer.
        """
        if self.unquoted or self.delimiter not in "|\t":
            return self.unquoted
        mark = re.escape(self.delimiter)
        in_text = re.compile(rf'"(?<=[^"{mark}]")[^"{mark}]')  # which a writer that quotes would have doubled
        is_list = self.delimiter == "|" and not self.header
        count = 0
        for line in filter(str.strip, islice(chain.from_iterable(self.chunks()), self.skip, None)):
            if (in_text.search(line) or (is_list and _NEEDLESS.match(line))) if '"' in line else self.delimiter == "|":
                return True
            count += 1
        return self.delimiter == "|" and count < 2


def _csv(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _quoted_record(lines: list[str], first: int, delimiter: str, width: int) -> tuple[list[str], int] | None:
    """The cells of the record that starts at `lines[first]` and its count of lines, or None if it is badly quoted."""
    if cells := _quoted_cells(lines[first], delimiter):
        return cells, 1
    quotes, names_files = lines[first].count('"'), MENTIONS_AUDIO.search(lines[first])
    for last in range(first + 1, min(first + _CELL_LINES, len(lines))):
        line = lines[last]
        # The csv module would let a stray quote swallow the rows after it, up to the next quote.
        start = line.split('"')[0]
        if names_files:
            is_row = line.count(delimiter) >= width - 1 and MENTIONS_AUDIO.search(start) is not None
        else:
            is_row = line.count(delimiter) >= width - 1 and delimiter in start and " " not in start.split(delimiter)[0]
        if quotes % 2 == 0 or is_row:
            break
        quotes += line.count('"')
        if quotes % 2 == 0 and (cells := _quoted_cells("\n".join(lines[first : last + 1]), delimiter)):
            return cells, last + 1 - first
    return None


def _quoted_cells(record: str, delimiter: str) -> list[str] | None:
    if len(record) > csv.field_size_limit():
        csv.field_size_limit(len(record))
    try:
        return next(_csv([record], delimiter))
    except csv.Error:  # which allows spaces before a quoted cell, but not after it
        tight = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', record)
        return None if tight == record else _quoted_cells(tight, delimiter)
