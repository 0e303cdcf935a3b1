"""What clips are judged by, as arrays with an item for each row of the index. Each is worked out on first use."""

import copy
import logging
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from melmill.errors import DamageError
from melmill.store.arrays import from_numpy, is_present, to_numpy
from melmill.store.reading import Reading
from melmill.store.records import Value
from melmill.store.tables import VALUE_PREFIX

FEWEST_PEERS = 4  # clips that it takes to tell what is usual for a speaker
_ROWS_AT_ONCE = 4096
_log = logging.getLogger("melmill")


class Findings(NamedTuple):
    """One kind of fault. The other parts mean something only where `mask` is true."""

    mask: np.ndarray
    severity: np.ndarray
    reason: Callable[[int], str]
    at: Callable[[int], float | None] = lambda row: None
    original: Callable[[int], str | None] = lambda row: None


def between(values: np.ndarray, limit: float | np.ndarray, worst: float | np.ndarray) -> np.ndarray:
    """A severity: how far each value lies along the way from `limit` to `worst`."""
    return np.clip((values - limit) / (worst - limit), 0, 1)


class Evidence:
    """The whole of a store, whichever of its clips and features were selected. NaN stands for "not known"."""

    def __init__(self, store: Reading) -> None:
        self.whole = copy.copy(store)
        self.whole.features = store.index.head.features
        self.count = len(store.index.table)
        self.whole.index_rows = np.arange(self.count)
        self.seconds = self.numbers("seconds")
        self.feature_counts = np.sum([np.zeros(self.count, int), *self.whole._present()], axis=0)
        self.measured = is_present(self.column("levels")) & (self.feature_counts > 0)
        self.measured &= ~store.decisions.having("drop")  # so that of two copies, either may be dropped
        self.audible = self.measured & ~self.level("silent")
        self.has_speaker = is_present(self.column("speaker"))

    @property
    def ids(self) -> list[str]:
        return self.whole.ids

    def column(self, name: str) -> pa.Array:
        chunks = self.whole._columns[name]
        return (
            chunks.chunk(0) if chunks.num_chunks == 1 else pa.concat_arrays([pa.nulls(0, chunks.type), *chunks.chunks])
        )

    def numbers(self, name: str) -> np.ndarray:
        return to_numpy(self.column(name))

    def level(self, name: str) -> np.ndarray:
        """A field of `Levels`."""
        return to_numpy(self.column("levels").field(name))

    @cached_property
    def speakers(self) -> np.ndarray:
        """A number for each speaker. Clips without one share a number."""
        return to_numpy(self.column("speaker").dictionary_encode("encode").indices)

    def usual(self, values: np.ndarray) -> float:
        """The median over the store."""
        known = values[~np.isnan(values)]
        return float(np.median(known)) if len(known) >= FEWEST_PEERS else np.nan

    def usual_for_speaker(self, values: np.ndarray) -> np.ndarray:
        """For each clip, the median over its speaker's clips."""
        known = np.flatnonzero(~np.isnan(values))
        ordered = np.append(values[known[np.lexsort((values[known], self.speakers[known]))]], np.nan)
        counts = np.bincount(self.speakers[known], minlength=self.count)
        starts = np.cumsum(counts) - counts
        medians = (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2
        return np.where(counts >= FEWEST_PEERS, medians, np.nan)[self.speakers]

    def values(self, column: str, rows: np.ndarray | None = None) -> Iterator[tuple[int, np.ndarray]]:
        """The row and stored array of each audible clip, or of those among `rows`. Damaged ones are passed over."""
        values, layout = self.column(VALUE_PREFIX + column), self.whole.features[column].layout
        wanted, damaged = is_present(values) & self.audible, 0
        rows = np.flatnonzero(wanted) if rows is None else rows[wanted[rows]]
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = values.take(from_numpy(some := rows[start : start + _ROWS_AT_ONCE]))
            fields = (part.field(field.name).to_pylist() for field in part.type)
            for row, value in zip(some.tolist(), map(Value, *fields), strict=True):
                try:
                    yield row, self.whole._shards.read(column, value, layout)
                except DamageError:
                    damaged += 1
        if damaged:
            _log.warning(f"{column} is damaged in {damaged:,} of the clips and was not judged; run `melmill verify`")

    @cached_property
    def pitch_column(self) -> str | None:
        layouts = {column: info.layout for column, info in self.whole.features.items()}
        return next((column for column, layout in layouts.items() if layout.kind == "pitch" and layout.grid), None)

    @cached_property
    def alignment_column(self) -> str | None:
        features = self.whole.features.items()
        return next((column for column, info in features if info.feature in ("alignment", "align")), None)

    @cached_property
    def pauses(self) -> frozenset[str]:
        """The symbols of the alignment that are not phones."""
        settings = self.whole.features[self.alignment_column].settings if self.alignment_column else {}
        return frozenset(" ~" + settings.get("marks", ""))

    def hertz(self, voiced: np.ndarray) -> np.ndarray:
        """Values of the pitch column in Hz."""
        assert self.pitch_column is not None
        return np.exp(voiced) if self.whole.features[self.pitch_column].facts.get("log") else voiced

    @cached_property
    def pitch(self) -> tuple[np.ndarray, np.ndarray]:
        """Each clip's median pitch in Hz, and the seconds for which it is voiced."""
        medians, frames = np.full(self.count, np.nan), np.zeros(self.count)
        if self.pitch_column is None:
            return medians, frames
        for row, track in self.values(self.pitch_column):
            if count := len(voiced := track[track > 0]):
                voiced.partition(count // 2)
                medians[row], frames[row] = voiced[count // 2], count
        grid = self.whole.features[self.pitch_column].layout.grid
        assert grid is not None and grid.frame_rate is not None
        return self.hertz(medians), frames / grid.frame_rate
