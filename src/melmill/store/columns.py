"""The store as the table that users see: its columns, and the one rule for their names."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from melmill.corpus.clip import UNCORRECTED
from melmill.features.columns import ColumnInfo
from melmill.store.annotations import Annotations, annotation_names, latest_edition
from melmill.store.arrays import take_cells, to_arrow, to_numpy
from melmill.store.cells import NAMES, CellType
from melmill.store.decisions import Decisions
from melmill.store.index import Index
from melmill.store.tables import OWN_PREFIX, VALUE_PREFIX

Origin = Literal["clip", "corpus", "feature", "annotation", "review", "measurement"]
COUNTS = {"frames": "samples", "waveform": "sample_rate"}  # exports put COLUMN_samples and so on beside these kinds

_CLIP: dict[str, CellType] = {
    "id": "text",
    "path": "text",
    "start": "float",
    "end": "float",
    "seconds": "float",
    "speaker": "text",
    "text": "text",
}
_OF_FILE: dict[str, CellType] = {"format": "text", "sample_rate": "int", "channels": "int", "channel": "int"}
_OF_LEVELS: dict[str, CellType] = {
    "peak": "float",
    "rms_db": "float",
    "bandwidth": "float",
    "clipped_share": "float",
    "silent": "bool",
    "clipped": "bool",
}


class TableColumn(NamedTuple):
    origin: Origin
    given: str  # its name there, which another column may have taken
    type: CellType


class Columns:
    """Every column of one store, whichever of its clips and features are selected."""

    def __init__(self, index: Index, annotations: Annotations, decisions: Decisions) -> None:
        self._index, self.annotations, self.features = index, annotations, index.head.features
        self._decisions = decisions
        self._arrays: dict[str, pa.ChunkedArray] = {}

    @cached_property
    def named(self) -> dict[str, TableColumn]:
        """A name, in any letter case, goes to the first of: the clip, a feature, the corpus, an annotation, and a
        measurement or a verdict. The loser is `extra.NAME`, `measured.NAME` or `review.NAME`.
        """
        head = self._index.head
        kinds = {name: NAMES[kind] for name, info in head.features.items() if (kind := info.layout.cell_type)}
        own = {name: kind for name, kind in head.columns.items() if name != UNCORRECTED}
        clip, features, corpus = _from("clip", _CLIP), _from("feature", kinds), _from("corpus", own)
        added, measured = _from("annotation", self.annotations.types), _from("measurement", _OF_FILE | _OF_LEVELS)
        taken: set[str] = set()
        names = _claim([*clip, *features], taken, "extra.")
        taken |= self.reserved
        names |= _claim([*corpus, *added], taken, "extra.") | _claim(measured, taken, "measured.")
        decided = _from("review", {"verdict": "text"} if self._decisions.history else {})
        names |= _claim(decided, taken, "review.")
        return {names[column]: column for column in [*clip, *corpus, *features, *added, *decided, *measured]}

    @cached_property
    def reserved(self) -> set[str]:
        """In lower case, the names of features, and of what batches and exports put beside them."""
        return {name.lower() for name in _reserved(self.features)}

    @cached_property
    def of_users(self) -> dict[str, TableColumn]:
        """The corpus's further columns and the annotations, which a clip carries into batches and exports."""
        return {name: column for name, column in self.named.items() if column.origin in ("corpus", "annotation")}

    @property
    def await_types(self) -> bool:
        """Whether no build has read the corpus since format 1, in which the cells of a CSV file were all text."""
        table = self._index.table
        return table["serial"].equals(table["key"]) and not to_numpy(table["listed"]).any()

    def find(self, name: str) -> str | None:
        """The column that has this name, in any letter case."""
        return next((own for own in self.named if own.lower() == name.lower()), None)

    def array(self, name: str) -> pa.ChunkedArray:
        """A cell for each row of the index."""
        if name not in self._arrays:
            self._arrays[name] = self._read(self.named[name])
        return self._arrays[name]

    def cell(self, row: int, name: str) -> Any:
        cell = self.array(name)[row].as_py()
        return msgspec.json.decode(cell) if cell and self.named[name].type == "json" else cell

    def table(self, rows: np.ndarray, names: list[str]) -> pa.Table:
        return pa.table([take_cells(self.array(name), rows) for name in names], names)

    def _read(self, column: TableColumn) -> pa.ChunkedArray:
        table, (origin, name, _) = self._index.table, column
        if origin == "annotation":
            return self.annotations.column(name)
        if origin == "review":
            verdicts = self._decisions.having("keep") + 2 * self._decisions.having("drop")
            return take_cells(pa.chunked_array([to_arrow(["keep", "drop"], str)]), verdicts - 1)
        if origin == "feature":
            return _field(table[VALUE_PREFIX + name], "cell")
        if origin == "measurement" and name in _OF_LEVELS:
            return _field(table["levels"], name)
        return table[OWN_PREFIX + name if origin == "corpus" else name]


def columns_of(index: Index) -> Columns:
    """With the annotations and the decisions as they stand today."""
    decisions = Decisions(index)
    return Columns(decisions.as_read(), Annotations(index, latest_edition(index.root)), decisions)


def unreadable_columns(root: Path) -> dict[str, str]:
    """The columns of a store's table that a user's function cannot be given, and why."""
    measured = [prefix + name for name in _OF_FILE | _OF_LEVELS for prefix in ("", "measured.")]
    reasons = dict.fromkeys(measured, "is a measurement, which the build makes beside its features")
    return reasons | dict.fromkeys(annotation_names(root), "is an annotation, which can change without a build")


def _from(origin: Origin, types: Mapping[str, CellType]) -> list[TableColumn]:
    return [TableColumn(origin, name, kind) for name, kind in types.items()]


def _claim(columns: list[TableColumn], taken: set[str], prefix: str) -> dict[TableColumn, str]:
    names = {}
    for column in sorted(columns, key=lambda column: column.given.lower() in taken):
        name = column.given
        while not name or name.lower() in taken:
            name = prefix + name
        taken.add(name.lower())
        names[column] = name
    return names


def _reserved(features: Mapping[str, ColumnInfo]) -> Iterator[str]:
    yield "crop_start"
    for name, info in features.items():
        yield name
        if info.layout.is_array and info.layout.kind != "vector":
            yield f"{name}_lengths"
        if suffix := COUNTS.get(info.layout.kind):
            yield f"{name}_{suffix}"


def _field(structs: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Null wherever the struct is."""
    return structs.flatten()[structs.type.get_field_index(name)]
