"""Reading the values of a selection's features, and what they mean."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from melmill.errors import MissingValueError, SettingError
from melmill.features.contract import Grid, Layout
from melmill.features.rows import with_samples
from melmill.store.arrays import is_present, take_cells
from melmill.store.records import Value
from melmill.store.selection import Key, Selection, bounds
from melmill.store.shards import PACKED
from melmill.store.statistics import Statistics, gather
from melmill.store.tables import VALUE_PREFIX, field_of, numbers_of
from melmill.store.upkeep import stored_size
from melmill.store.values import decoded, stored_dtype

if TYPE_CHECKING:
    from melmill.features.frontend import FrontEnd


class Reading(Selection):
    """Clips with their values."""

    @property
    def size(self) -> int:
        """The bytes that the whole store takes."""
        return stored_size(self.index.root)

    def read(self, key: Key, column: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        """`store[key][column][start:stop]`, without reading the rest."""
        row = self._row(key)
        value, layout = self._value(row, column), self.features[column].layout
        if not layout.is_array:
            raise SettingError(f"{column} is not an array; read it whole, as store[key][{column!r}]")
        start, stop, _ = bounds(slice(start, stop)).indices(value.rows)
        return self._shards.read(f"{column} of {self._cell(row, 'id')}", value, layout, start, max(start, stop))

    def grid(self, key: Key, column: str) -> Grid:
        """Where a clip's rows of `column` lie in time, counted from the start of the audio that they were made from."""
        grid = self._info(column).layout.grid
        if grid is None:
            raise SettingError(f"{column} does not run along time; choose a feature that has frames")
        return msgspec.structs.replace(grid, frame_rate=grid.frame_rate or self._cell(self._row(key), "sample_rate"))

    def sample_count(self, key: Key, column: str) -> int:
        """How many samples, at the feature's rate, a clip's value was made from."""
        return self._value(self._row(key), column).samples

    def trimmed(self, key: Key, column: str) -> float:
        """Seconds cut from the start of the clip before `column` was computed."""
        info = self._chosen(self.index.head.features, column)[column]
        if info.audio is None:
            return max((self.trimmed(key, other) for other in info.follows), default=0.0)
        if info.audio.trim is None:
            return 0.0
        whole = copy.copy(self)
        whole.features = self.index.head.features
        return whole._load(self._row(key), info.audio.trim)[info.audio.trim]["start"]

    def shape(self, key: Key, column: str) -> tuple[int, ...]:
        """The shape of a clip's value, without reading it."""
        value = self._value(self._row(key), column)
        return (value.rows, value.width) if value.width else (value.rows,)

    def row_counts(self, column: str) -> np.ndarray:
        """The length of each clip's value, without reading it; 0 where there is none."""
        return self._value_field(column, "rows")

    def byte_counts(self, column: str) -> np.ndarray:
        """The size of each clip's value."""
        cells = self.row_counts(column) * np.maximum(self._value_field(column, "width"), 1)
        narrow = is_present(field_of(self._columns[VALUE_PREFIX + column], "encoding"))[self.index_rows]
        return cells * np.where(narrow, 2, stored_dtype(self._info(column).layout).itemsize)

    def frontend(self, column: str) -> "FrontEnd":
        """The front end that made `column`, for its `collate` or for new audio."""
        from melmill.features.catalog import is_front_end
        from melmill.features.frontend import frontend

        info = self._info(column)
        if info.given is None or not is_front_end(info.feature):
            raise SettingError(f"{column} was made by {info.feature}, which is not a front end")
        return frontend("mel", **info.settings)  # as it was then, whatever its name means today

    def input_name(self, column: str) -> str | None:
        """What models call a front end's rows, such as `input_features`. None for any other column."""
        from melmill.features.catalog import is_front_end

        info = self._info(column)
        return info.settings["batch_key"] if info.given is not None and is_front_end(info.feature) else None

    def sound(self, key: Key, column: str) -> tuple[np.ndarray, int]:
        """A clip's audio, codec tokens or front end's rows as float32 samples, and their rate.

        Rows are given phases by Griffin-Lim, so they sound rougher than they would through a vocoder.
        """
        from melmill.features.sound import is_audible, sound_of

        info, row = self._info(column), self._row(key)
        if not is_audible(info):
            raise SettingError(f"{column} cannot be heard; choose a column of audio, codec tokens or a front end")
        try:
            samples = sound_of(self._load(row, column)[column], info, self.sample_count(key, column))
        except SettingError as error:
            raise SettingError(f"{column}: {error}") from None
        rate = (
            self.grid(key, column).frame_rate
            if info.layout.kind == "waveform"
            else info.audio and info.audio.sample_rate
        )
        return samples, round(rate or 0)

    def symbols(
        self, text: str, column: str | None = None, *, dictionary: str | Path | None = None, language: str | None = None
    ) -> np.ndarray:
        """The ids that a column of `symbols` or `characters` would hold for a new text.

        `dictionary` and `language` are as for `align`, and are needed only where the store cannot tell them.
        """
        from melmill.features.prosody.new_text import ids_of, symbols_column

        return ids_of(text, self.index.head.features, symbols_column(self.features, column), dictionary, language)

    def statistics(self, column: str, *, nonzero: bool | None = None) -> Statistics:
        """A feature's count, mean, std, min and max, overall and per speaker, in one streaming pass.

        `nonzero` leaves zeros out. By default it does so where 0 means "none", as in pitch.
        """
        info = self._info(column)
        if not info.layout.is_array and info.layout.kind != "scalar":
            raise SettingError(f"{column} is not an array, so it has no statistics")
        rows = self.index_rows[is_present(self._columns[VALUE_PREFIX + column])[self.index_rows]]

        def pieces() -> Iterator[tuple[str | None, np.ndarray]]:
            ids, speakers = (take_cells(self._columns[name], rows).to_pylist() for name in ("id", "speaker"))
            for row, id, speaker in zip(rows.tolist(), ids, speakers, strict=True):
                value, label = self._value(row, column), f"{column} of {id}"
                scalar = [np.array([value.cell] * (value.cell is not None), float)] if info.layout.cell_type else None
                for piece in scalar or self._shards.pieces(label, value, info.layout):
                    yield speaker, piece[None] if info.layout.kind == "vector" else piece

        default = info.layout.kind == "pitch" or bool(info.facts.get("nonzero"))
        return gather(pieces(), default if nonzero is None else nonzero)

    def _has(self, row: int, column: str) -> bool:
        return self.index.values[column].has(row)

    def _value(self, row: int, column: str) -> Value:
        self._info(column)
        if (values := self.index.values[column]).has(row):
            return values[row]
        problem = f"it is not up to date; build again with {column} among the features"
        if self._cell(row, "failed_column") == column:
            problem = f"{self._cell(row, 'cause')}: {self._cell(row, 'detail')}"
        remedy = f"Open the store with features=[{column!r}] to get only the clips that have it"
        raise MissingValueError(f"{self._cell(row, 'id')} has no {column}: {problem}. {remedy}")

    def _load(self, row: int, column: str) -> dict[str, Any]:
        """That value, and any others that the same read brings."""
        id, value, layout = self._cell(row, "id"), self._value(row, column), self.features[column].layout
        if layout.cell_type:
            return {column: value.cell}
        if not value.shard.startswith(PACKED):
            return {column: _served(self._shards.read(f"{column} of {id}", value, layout), value, layout)}
        together = {column: (value, layout)}
        for name, info in self.features.items():
            if name != column and self._has(row, name) and (other := self._value(row, name)).shard == value.shard:
                together[name] = other, info.layout
        return {name: _served(a, *together[name]) for name, a in self._shards.read_together(id, together).items()}

    def _value_field(self, column: str, name: str) -> np.ndarray:
        self._info(column)
        return numbers_of(self._columns[VALUE_PREFIX + column], name)[self.index_rows]


def _served(array: np.ndarray, value: Value, layout: Layout) -> Any:
    return with_samples(array, value.samples) if layout.kind == "frames" else decoded(array, layout)
