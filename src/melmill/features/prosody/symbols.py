"""A clip's symbols, as text and as ids."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from melmill.corpus.clip import Corpus
from melmill.corpus.text import numbered_lines, read_text
from melmill.corpus.textgrid import tidy
from melmill.errors import ClipError, SettingError
from melmill.features.contract import Feature, Item, Layout
from melmill.features.pronounce.dictionary import ARPABET
from melmill.features.prosody.timed import PADDING, bind_alignment


class PhonesSettings(msgspec.Struct, frozen=True):
    alignment: str = "alignment"  # the column that align or alignment made


class SymbolsSettings(PhonesSettings, frozen=True):
    table: Path | None = None  # a JSON list, or a symbol a line; None gathers the phones from the corpus
    arpabet: bool = False  # insist on English phones with stress, numbered as Daft-Exprt numbers them

    def __post_init__(self) -> None:
        if self.table is not None and self.arpabet:
            raise SettingError("give table=FILE or arpabet=true, not both")


class Phones(Feature):
    """A clip's phones, word boundaries and punctuation, as a list of text."""

    defaults = PhonesSettings()
    layout = Layout("json")

    def bind(self, column: Callable[[str], Feature]) -> None:
        bind_alignment(column, self.settings.alignment, "phones")
        self.needs = (self.settings.alignment,)

    def compute(self, item: Item) -> list[str]:
        return item.value(self.settings.alignment)["symbols"]


class Numbered(Feature):
    """A feature whose values are ids in a table that the store keeps."""

    layout = Layout("sequence", dtype="int32")

    @property
    def known(self) -> list[str]:
        """The store's table. A model may be in training on its ids."""
        return self.previous.facts.get("symbols", []) if self.previous else []

    def number(self, table: list[str]) -> None:
        self.ids = {symbol: id for id, symbol in enumerate(table)}
        # Appending changes no stored id, so the identity stays that of the table which the others were appended to.
        self._numbering = self.previous.facts.get("numbering", self.known) if self.previous else []
        if not self.known or table[: len(self.known)] != self.known:
            # Going back to that very table does change them, so it must be told apart.
            self._numbering = [*table, ""] if table == self._numbering else table

    def identity(self) -> dict[str, Any]:
        return {"symbols": self._numbering}

    def facts(self) -> dict[str, Any]:
        table = list(self.ids)
        return {"symbols": table} | ({} if self._numbering == table else {"numbering": self._numbering})


class Symbols(Numbered):
    """The id of each phone, word boundary and mark, in a table that is given, or that grows with the corpus."""

    defaults = SymbolsSettings()
    settings: SymbolsSettings

    def bind(self, column: Callable[[str], Feature]) -> None:
        self._alignment = bind_alignment(column, self.settings.alignment, "symbols")
        self.needs = (self.settings.alignment,)

    def prepare(self, corpus: Corpus, device: str) -> None:
        reserved = self._alignment.reserved
        if self.settings.table is not None:
            table = _read_table(self.settings.table, reserved)
        else:
            phones = set() if self.settings.arpabet else self._alignment.phones(corpus) - set(reserved)
            # English keeps the same ids whichever of its phones a corpus happens to have.
            table = reserved + (ARPABET if phones.issubset(ARPABET) else sorted(phones))
            if self.known and not self.settings.arpabet:
                table = list(dict.fromkeys([*self.known, *reserved, *sorted(phones)]))
        self.number(table)

    def identity(self) -> dict[str, Any]:
        return {"alignment": self.settings.alignment} | super().identity()

    def compute(self, item: Item) -> np.ndarray:
        symbols = item.value(self.settings.alignment)["symbols"]
        if unknown := sorted(set(symbols) - self.ids.keys()):
            table = self.settings.table or "ARPAbet"
            raise ClipError(
                "unknown phone",
                f"{', '.join(map(repr, unknown))} not in {table}; list every phone in -f symbols:table=FILE, "
                "or gather them from the corpus with plain -f symbols",
            )
        return np.array([self.ids[symbol] for symbol in symbols], np.int32)


def listed_symbols(path: Path, owner: str, from_lines: Callable[[str], list[str]]) -> list[str]:
    try:
        text = read_text(str(path))
        return _json_table(text) if path.suffix.lower() == ".json" else from_lines(text)
    except (ClipError, ValueError, RecursionError) as error:
        raise SettingError(f"{owner}: cannot read the table {path}: {getattr(error, 'detail', error)}") from None


def _read_table(path: Path, reserved: list[str]) -> list[str]:
    """A table's symbols in order. A list of phones alone gets the other symbols put before it."""
    table = [tidy(symbol) or " " for symbol in listed_symbols(path, "symbols", _line_table)]
    if not set(table) - set(reserved):
        raise SettingError(f"symbols: the table {path} has no phones; write one a line")
    if twice := [symbol for symbol, count in Counter(table).items() if count > 1]:
        raise SettingError(f"symbols: the table {path} has {twice[0]!r} twice; remove one")
    if set(table).isdisjoint(reserved):
        return reserved + table
    if table[0] != PADDING or not set(reserved).issubset(table):
        raise SettingError(
            f"symbols: the table {path} must list phones only, or be a JSON list that starts with the padding symbol "
            f"and has all of {json.dumps(reserved, ensure_ascii=False)}"
        )
    return table


def _json_table(text: str) -> list[str]:
    table = json.loads(text)
    table = table.get("symbols") if isinstance(table, dict) else table
    if not isinstance(table, list) or not all(isinstance(symbol, str) for symbol in table):
        raise ValueError('expected a list of symbols, alone or under the key "symbols"')
    return table


def _line_table(text: str) -> list[str]:
    for number, line in numbered_lines(text):
        if len(line.split()) > 1:
            raise ValueError(f"line {number} is {line[:40]!r}; write one symbol a line and nothing else")
    return text.split()
