"""Which clip each of a person's decisions belongs to, and the index as readers see it through them."""

import copy
from functools import cached_property
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa

from melmill.corpus.clip import UNCORRECTED
from melmill.features.contract import OWN_TEXT
from melmill.store.arrays import is_present, take, take_cells, to_arrow, to_numpy
from melmill.store.decision_log import CORRECTABLE, Correction, Entry, Verdict, read_log
from melmill.store.head import text_column
from melmill.store.index import Index
from melmill.store.pairing import mixed, pair_off
from melmill.store.records import key_of
from melmill.store.tables import OWN_PREFIX, VALUE_PREFIX, numbers_of

State = Literal["applied", "audio changed", "text changed", "clip gone"]
Cells = dict[int, Any]  # by row of the index


class Decision(msgspec.Struct, gc=False):
    """What a person has decided about a clip."""

    id: str  # the clip's or, if that has gone, the one that it had then
    verdict: Verdict | None
    text: str | None
    speaker: str | None
    state: State  # unless "applied", why it is set aside. With "text changed", only the text is
    time: str


class Decisions:
    """The decisions in the first `size` bytes of their file, or all of them, against the index as it was built."""

    def __init__(self, index: Index, size: int | None = None) -> None:
        self.index = index
        self.history, self.size = read_log(index.root, size)
        self.latest = {entry.decision: entry for entry in self.history}
        self.entries = [entry for entry in reversed(self.latest.values()) if not entry.is_empty]

    @cached_property
    def samples(self) -> np.ndarray:
        """For each row, the hash of its samples; 0 if it has never been decoded."""
        return numbers_of(self.index.table["levels"], "sample_hash")

    @cached_property
    def by_row(self) -> dict[int, Entry]:
        """The decisions that were made about the audio which these rows have."""
        if not self.entries:
            return {}
        audio, serial, key = _hashes(self.entries)
        rows = np.flatnonzero(np.isin(self.samples, audio))
        table, theirs = take(self.index.table.select(["key", "serial", "former_ids"]), rows), self.samples[rows]
        named, places = mixed(theirs, to_numpy(table["key"])), np.full(len(audio), -1)
        pair_off(places, mixed(audio, serial), mixed(theirs, to_numpy(table["serial"])))
        pair_off(places, mixed(audio, key), np.where(is_present(table["former_ids"]), 0, named))
        # When a dropped copy is deleted, its decision must not pass to the one that stays.
        pair_off(places, np.where([entry.has_copies for entry in self.entries], 0, audio), theirs)
        found = zip(np.append(rows, -1)[places].tolist(), self.entries, strict=True)
        return {row: entry for row, entry in found if row >= 0}

    @cached_property
    def aside(self) -> list[tuple[int, Entry]]:
        """The other decisions, each after the row of its clip, whose audio has changed, or -1 if that has gone."""
        placed = {entry.decision for entry in self.by_row.values()}
        if not (entries := [entry for entry in self.entries if entry.decision not in placed]):
            return []
        _, serial, key = _hashes(entries)
        serials = to_numpy(self.index.table["serial"])
        rows = np.flatnonzero((np.isin(serials, serial) | np.isin(self.index.keys, key)) & (self.samples != 0))
        by_serial = dict(zip(serials[rows].tolist(), rows.tolist(), strict=True))
        by_key = dict(zip(self.index.keys[rows].tolist(), rows.tolist(), strict=True))
        found = zip(serial.tolist(), key.tolist(), entries, strict=True)
        return [(by_serial.get(serial, by_key.get(key, -1)), entry) for serial, key, entry in found]

    def having(self, verdict: Verdict) -> np.ndarray:
        """For each row, whether that is its verdict."""
        mask = np.zeros(len(self.index), bool)
        mask[[row for row, entry in self.by_row.items() if entry.verdict == verdict]] = True
        return mask

    def own(self, rows: list[int], name: str) -> Cells:
        """The text or the speaker that the corpus itself gives these rows."""
        replaced = {row: self._replaced[row][name] for row in rows if name in self._replaced.get(row, ())}
        return self._built(rows, name) | replaced

    def heard(self, rows: list[int]) -> Cells:
        """What a recogniser made of them, if anything."""
        if (column := text_column(self.index.head.features)) is None:
            return {}
        values = self.cells(rows, VALUE_PREFIX + column)
        return {row: value["cell"] for row, value in values.items() if value and value["cell"]}

    def cells(self, rows: list[int], name: str) -> Cells:
        """Of a column of the index."""
        return dict(zip(rows, take_cells(self.index.table[name], np.array(rows, int)).to_pylist(), strict=True))

    @cached_property
    def corrected(self) -> dict[str, Cells]:
        """The texts and the speakers that take the place of the corpus's."""
        found = {}
        for name in CORRECTABLE:
            asked = {row: correction for row, entry in self.by_row.items() if (correction := getattr(entry, name))}
            own = self.own(list(asked), name)
            found[name] = {row: each.now for row, each in asked.items() if holds(each, name, own[row])}
        return found

    @cached_property
    def unbuilt(self) -> dict[str, Cells]:
        """The texts and the speakers, a person's or None, that are not those which the last build was given."""
        if not self.entries and not self._replaced:
            return {name: {} for name in CORRECTABLE}
        found = {}
        for name, corrected in self.corrected.items():
            undone = {row: own[name] for row, own in self._replaced.items() if name in own and row not in corrected}
            built = self._built(list(wanted := undone | corrected), name)
            found[name] = {row: cell for row, cell in wanted.items() if cell != built[row]}
        return found

    def listed(self) -> list[Decision]:
        """In the corpus's order, and then those whose audio has changed or gone."""
        return [decision for _, decision in self._described([*sorted(self.by_row.items()), *self.aside])]

    def set_aside(self) -> list[tuple[int, Decision]]:
        """Those that are not applied in full, each after its clip's row, or -1."""
        stale = [(row, entry) for row, entry in self.by_row.items() if entry.text and row not in self.corrected["text"]]
        return self._described([*stale, *self.aside])

    def _described(self, pairs: list[tuple[int, Entry]]) -> list[tuple[int, Decision]]:
        ids, found = self.cells([row for row, _ in pairs if row >= 0], "id"), []
        for row, entry in pairs:
            state: State = "audio changed" if row >= 0 else "clip gone"
            if self.by_row.get(row) is entry:
                state = "text changed" if entry.text and row not in self.corrected["text"] else "applied"
            text, speaker = (each.now if each else None for each in (entry.text, entry.speaker))
            found.append((row, Decision(ids.get(row, entry.id), entry.verdict, text, speaker, state, entry.time)))
        return found

    def as_read(self) -> Index:
        """The index, whose `table` has the corrections, and lacks the values that they have outdated."""
        if not any(self.unbuilt.values()):
            return self.index
        table, texts = self.index.table, self.unbuilt["text"]
        columns = dict(zip(table.column_names, table.columns, strict=True))
        heard = self.heard([row for row, text in texts.items() if not text])
        for name, cells in (self.unbuilt | {"text": texts | heard}).items():
            columns[name] = _with_cells(columns[name], cells)
        for column in self.index.head.features:
            if rows := self._outdated(column):
                columns[VALUE_PREFIX + column] = _without(columns[VALUE_PREFIX + column], list(rows))
        sources = dict.fromkeys(texts) | dict.fromkeys(heard, text_column(self.index.head.features))
        columns["heard"] = _with_cells(columns["heard"], sources)
        seen = copy.copy(self.index)
        vars(seen).pop("values", None)
        seen.table = pa.table(columns)
        return seen

    def _outdated(self, column: str) -> set[int]:
        """The rows whose value was made from another text or speaker, or from a value that was."""
        info = self.index.head.features[column]
        rows = {row for other in info.needs for row in self._outdated(other)}
        if info.reads_text or "text" in info.cells or OWN_TEXT in info.cells:
            rows.update(self.unbuilt["text"])
        if "speaker" in info.cells or info.feature == "alignment":  # where it chooses among a TextGrid's tiers
            values = self.cells(list(self.unbuilt["speaker"]), VALUE_PREFIX + column)
            rows.update(row for row, value in values.items() if value and not value["any_speaker"])
        return rows

    @cached_property
    def _replaced(self) -> Cells:
        """What the corpus said, of the rows that were built with corrections."""
        if (name := OWN_PREFIX + UNCORRECTED) not in self.index.schema.names:
            return {}
        rows = np.flatnonzero(is_present(self.index.table[name]))
        return {row: msgspec.json.decode(cell) for row, cell in self.cells(rows.tolist(), name).items()}

    def _built(self, rows: list[int], name: str) -> Cells:
        """What the last build was given, which for text that a recogniser heard is None."""
        heard = self.cells(rows if name == "text" else [], "heard")
        return {row: None if heard.get(row) else cell for row, cell in self.cells(rows, name).items()}


def holds(correction: Correction, name: str, own: str | None) -> bool:
    """Text that has been rewritten in the corpus may be the better. A speaker changes with a folder's name."""
    return name == "speaker" or not own or own.split() in ((correction.was or "").split(), correction.now.split())


def _hashes(entries: list[Entry]) -> np.ndarray:
    """Of their samples, serials and ids."""
    numbers = [(int(each.samples, 16), int(each.serial, 16), key_of(each.id) % 2**64) for each in entries]
    return np.array(numbers, np.uint64).view(np.int64).T.copy()


def _with_cells(column: pa.ChunkedArray, cells: Cells) -> pa.ChunkedArray:
    if not cells:
        return column
    places = np.arange(len(column))
    places[list(cells)] = len(column) + np.arange(len(cells))
    return take_cells(pa.chunked_array([*column.chunks, to_arrow(list(cells.values()), str)]), places)


def _without(values: pa.ChunkedArray, rows: list[int]) -> pa.ChunkedArray:
    """Null in these rows. The fields stay where they are mapped."""
    absent = ~is_present(values)
    absent[rows] = True
    masks = np.split(absent, np.cumsum([len(chunk) for chunk in values.chunks])[:-1])
    chunks = [
        pa.StructArray.from_arrays(
            [chunk.field(field.name) for field in chunk.type],
            fields=list(chunk.type),
            mask=to_arrow(mask.tolist(), bool),
        )
        for chunk, mask in zip(values.chunks, masks, strict=True)
    ]
    return pa.chunked_array(chunks, values.type)
