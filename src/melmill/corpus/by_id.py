"""A table of cells for clips that are known by id, from a file or from Python."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import Any

import pyarrow as pa

from melmill.corpus.block import Block
from melmill.corpus.columns import find_columns
from melmill.corpus.delimited import TOP_LINES, Delimited, Header, headers_in
from melmill.corpus.objects import as_json, blocks_of, json_objects, parquet_blocks
from melmill.corpus.sniff import JSON_EXTENSIONS
from melmill.corpus.text import printable, read_lines, sample_lines, split_name
from melmill.errors import ClipError, SettingError

_UNNAMED = re.compile(r"column \d+|Unnamed: \d+|__index_level_\d+__|")  # the middle two are pandas'
_NO_IDS = "no column is called `id`; name the clips as `melmill list` does, under a header such as id,score"


@dataclass
class CellsById:
    source: str  # for messages
    delimiter: str | None = None  # None where cells have types of their own
    ids: list[str] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)  # places of the ids that were given as numbers
    columns: dict[str, tuple[list[int], list[Any]]] = field(default_factory=dict)  # places in `ids`, and their cells

    def add(self, block: Block) -> None:
        if block.bad:
            raise SettingError(f"{self.source}, line {block.bad[0].line}: {block.bad[0].error.detail}")
        if not block.lines:
            return
        if (id_column := block.columns.id) is None:
            raise SettingError(f"{self.source}{f', row {block.lines[0]}' if self.ids else ''}: {_NO_IDS}")
        if None in (ids := block.labels(id_column)):
            raise SettingError(f"{self.source}, row {block.lines[ids.index(None)]}: it has no id; give it one")
        places = range(len(self.ids), len(self.ids) + len(ids))
        self.ids += ids
        self.numbers += compress(places, (type(id) in (int, float) for id in block.cells[id_column]))
        for number, (name, cells) in enumerate(block.cells.items(), 1):
            if not _UNNAMED.fullmatch(name):
                if name != id_column:
                    column = self.columns.setdefault(name.strip(), ([], []))
                    column[0].extend(places)
                    column[1].extend(cells)
            elif number > 1 and not name.startswith("__") and any(cells):  # pandas numbers the rows in the first
                raise SettingError(f"{self.source}: column {number} has cells and no name; name it, or delete it")


def cells_by_id(table: Any) -> CellsById:
    """`table` is as for `melmill.annotate`."""
    is_file = isinstance(table, str | os.PathLike)
    found = CellsById(printable(os.fspath(table)) if is_file else "the table")
    try:
        for block in _from_file(os.fspath(table), found) if is_file else _from_python(table):
            found.add(block)
    except ClipError as error:
        raise SettingError(str(error)) from None
    return found


def _from_file(path: str, found: CellsById) -> Iterable[Block]:
    extension, chunks = split_name(path)[1], partial(read_lines, path)
    if extension == ".parquet":
        return parquet_blocks(path)
    if extension in (".xlsx", ".xls", ".ods"):
        raise SettingError(f"{found.source} is a workbook; save its sheet as CSV, in UTF-8")
    if not os.path.isfile(path):  # a pipe can be read only once
        whole = [lines for chunk in chunks() for lines in chunk]
        chunks = partial(iter, [whole])
    lines = sample_lines(chunks())
    if extension in JSON_EXTENSIONS or re.match(r'[\s\[]*\{\s*"', "".join(lines)):
        return json_objects(path, chunks, lines, lambda: "\n".join(map("\n".join, chunks()))).blocks()
    header = _header(lines, found.source)
    names = tuple(name or f"column {number}" for number, name in enumerate(header.names, 1))
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise SettingError(f"{found.source}, line {header.line}: two columns are called {twice!r}; rename one")
    found.delimiter = header.delimiter
    file = Delimited(chunks, header.delimiter, len(names), header.line, header.names)
    return (file.block(*records, names, 1) for records in file.records())


def _header(lines: Sequence[str], source: str) -> Header:
    """The widest of the top lines that name an id column, since a title may stand above it."""
    possible = (header for number, line in enumerate(lines[:TOP_LINES], 1) for header in headers_in(number, line))
    headers = [header for header in possible if find_columns(header.names).id]
    if not headers:
        raise SettingError(f"{source}: {_NO_IDS}")
    # A row may hold "id" too, as the code of Indonesian.
    first = next((header.line for header in headers if sum(map(bool, header.names)) > 1), headers[0].line)
    return max((header for header in headers if header.line == first), key=lambda header: len(header.names))


def _from_python(table: Any) -> Iterable[Block]:
    try:
        if hasattr(table, "__arrow_c_stream__"):
            table = pa.table(table).to_pydict()
            if "__index_level_0__" in table and not find_columns(tuple(table)).id:
                table["id"] = table.pop("__index_level_0__")
        if isinstance(table, Mapping) and all(isinstance(cells, Mapping) for cells in table.values()):
            table = [{**cells, "id": id} for id, cells in table.items()]
        plain = as_json(table, _plain)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise SettingError(f"cannot read the table: {error}; give each column cells of one plain type") from None
    if isinstance(plain, list) and all(isinstance(row, dict) for row in plain):
        return blocks_of(list(enumerate(plain, 1)))
    if isinstance(plain, dict) and all(isinstance(cells, list) for cells in plain.values()):
        if len(lengths := set(map(len, plain.values()))) > 1:
            raise SettingError(f"the table's columns have {min(lengths)} to {max(lengths)} cells; give each one an id")
        return [Block(range(1, lengths.pop() + 1), plain)]
    forms = "{'id': [...], 'score': [...]}, {ID: {'score': 1}}, a list of dicts, a DataFrame or an Arrow table"
    raise SettingError(f"cannot read a table from this {type(table).__name__}; give a file's path, {forms}")


def _plain(value: Any) -> Any:
    """NumPy's, pandas', torch's and Arrow's values as Python's own."""
    for method in ("tolist", "to_pylist", "to_list", "as_py", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"a cell cannot hold a {type(value).__name__}")
