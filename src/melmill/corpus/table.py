"""A table or list that has been understood from a sample, and can be read through."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from melmill.corpus.block import Block
from melmill.corpus.columns import IGNORED, Columns, find_columns
from melmill.corpus.delimited import Delimited
from melmill.corpus.locate import Locator
from melmill.corpus.objects import Objects
from melmill.corpus.roles import KnownList
from melmill.corpus.text import printable, split_name, spread
from melmill.errors import ClipError

_SHOWN = 200  # characters of a row in a message


@dataclass
class Table:
    path: str
    sample: list[Block] = field(default_factory=list)
    source: Callable[[], Iterable[Block]] = tuple
    delimiter: str | None = None  # None where cells have types of their own
    names: tuple[str, ...] = ()  # of its columns
    headless: bool = False
    given: bool = False  # the names are the user's
    doubt: str = ""  # why the names cannot be relied on
    example: str = ""  # a row, as it is written
    sentences: bool = False  # a column holds them, though no usual name says so
    known: KnownList | None = None  # the corpus or toolkit whose columns it has
    corpus: str = ""  # the kind, where that has a name
    lhotse: str = ""  # "recordings", "supervisions" or "cuts"
    objects: Objects = field(init=False, repr=False)  # Lhotse's
    files: set[str] = field(default_factory=set)  # others that were read with it
    names_audio: bool = False  # by its extension or as the stem of a file that exists, and not images, say
    split_only: bool = False  # it only says which clips of a folder are in a split
    locate: Locator = field(init=False, repr=False)

    @property
    def stem(self) -> str:
        return split_name(os.path.basename(self.path))[0]

    @property
    def columns(self) -> Columns:
        return find_columns(self.names)

    @property
    def is_bar_list(self) -> bool:
        return self.headless and self.delimiter == "|"

    @property
    def kind(self) -> str:
        """For people."""
        if self.columns.common_voice:
            return "Common Voice"
        if name := self.corpus or (self.known and self.known.name):
            return name
        if self.headless:
            return "list of " + ("|".join(self.suggestion) if len(self.names) > 1 else "paths")
        roles = zip(("path", "id", "text", "speaker", "start", "end"), self.columns, strict=False)
        present = [role for role, name in roles if name or (role == "text" and self.sentences)]
        return f"table of {', '.join(present) or 'clips'}"

    @property
    def suggestion(self) -> list[str]:
        return [IGNORED if name.startswith("column ") else name for name in self.names]

    @property
    def has_rows(self) -> bool:
        return any(block.lines and block.cells for block in self.sample)

    def values(self, name: str) -> list[str]:
        """The text that the sample has in a column."""
        return [cell for block in self.sample for cell in block.cells.get(name, ()) if isinstance(cell, str)]

    def fill(self, file: Delimited, lines: list[str], names: tuple[str, ...], given: tuple[str, ...]) -> Self:
        """Take the records of a file, of which `lines` are a sample, under the names `given` if there are as many."""
        if len(given) == len(names):
            names, self.given, self.doubt, self.known = given, True, "", None
        optional = {IGNORED, *find_columns(names).extra}
        if self.headless and names[-2:] == ("raw_text", "text"):
            optional = {"text"}
        needed = max((index for index, name in enumerate(names, 1) if name not in optional), default=1)
        found = spread(file.sample(lines))
        block = file.block([number for number, _ in found], [cells for _, cells in found], names, needed)
        self.names, self.delimiter, self.sample = names, file.delimiter, [block]
        self.source = lambda: (file.block(*records, names, needed) for records in file.records())
        self.example = lines[(block.lines or found[0])[0] - 1].strip() if found else ""
        return self

    def edit(self, change: Callable[[Block], object]) -> None:
        """Have every block changed, in the sample and whenever it is read."""

        def changed(blocks: Iterable[Block]) -> Iterator[Block]:
            for block in blocks:
                change(block)
                yield block

        source = self.source
        self.sample, self.source = list(changed(self.sample)), lambda: changed(source())

    def rename(self, new: dict[str, str]) -> Self:
        """Give some columns new names, in place of any other columns that have them."""
        new = dict.fromkeys(new.values(), IGNORED) | new

        def change(block: Block) -> None:
            block.cells = {new.get(name, name): cells for name, cells in block.cells.items()}

        self.names = tuple(new.get(name, name) for name in self.names)
        self.edit(change)
        return self

    def ask_for_columns(self, cause: str, problem: str) -> ClipError:
        row = self.example[:_SHOWN] + "…" * (len(self.example) > _SHOWN)
        remedy = "Name each column, as in --columns path,text,speaker (columns= in Python), with - for one to leave out"
        guess = f". A guess: --columns {','.join(self.suggestion)}" if self.doubt else ""
        return ClipError(cause, printable(f"{self.path}: {problem}. A row is {row!r}. {remedy}{guess}"))
