"""The same stretch of time from each of a clip's features."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch.utils.data import Dataset

from melmill.errors import SettingError
from melmill.features.contract import Grid
from melmill.features.rows import with_samples
from melmill.store.item import allow_default_collation
from melmill.store.selection import Key
from melmill.store.view import Store
from melmill.torch.checks import duration, held_out_clips, opened
from melmill.torch.collate import front_ends

if TYPE_CHECKING:
    from melmill.features.frontend import FrontEnd


class _Track(NamedTuple):
    """One clip's rows of one column. A row's time is that of its hop's first sample, as vocoders count it."""

    grid: Grid
    rate: float
    rows: int
    trimmed: float  # seconds cut from the clip's start
    is_waveform: bool

    def time(self, row: int) -> float:
        pieces, row = divmod(row, self.grid.piece_frames) if self.grid.piece_frames else (0, row)
        return pieces * self.grid.piece_seconds + row / self.rate

    def row_beside(self, lead: "_Track", row: int) -> int:
        """The row nearest in time to a row of `lead`. It may lie outside this track."""
        time = lead.time(row)
        if self.is_waveform:  # trimming rounds down to a sample
            return round(time * self.rate) + math.floor(lead.trimmed * self.rate) - math.floor(self.trimmed * self.rate)
        time += lead.trimmed - self.trimmed
        pieces = max(0, int(time / self.grid.piece_seconds + 1e-9)) if self.grid.piece_frames else 0
        return pieces * self.grid.piece_frames + round((time - pieces * self.grid.piece_seconds) * self.rate)


class _Crop(dict[str, Any]):
    """A type of its own, for torch's default collation to know it by."""


allow_default_collation(_Crop)


class Crops(Dataset[dict[str, Any]]):
    """A map-style dataset of one random crop from each clip. Only the crop's rows are read.

    A crop starts and ends on rows of the feature with the lowest frame rate, so mel frames `t` to `t + n` come with
    samples `t * hop` to `(t + n) * hop`. A clip shorter than `seconds` gives all the frames that every feature covers.
    What does not run along time, such as text or a speaker vector, stays whole. `crop_start` is in seconds.

    Parameters
    ----------
    store
        The clips, with the features to crop. If the corpus holds some of them out, choose with `split=`.
    seconds
        A crop's length, which is rounded to whole frames.
    """

    def __init__(self, store: Store, seconds: float) -> None:
        if held := held_out_clips(opened("Crops", store)):  # leaving them out would move a sampler's positions
            raise SettingError(
                f"the corpus keeps some of these clips from training ({held});"
                " crop store.select(split='train'), or another split, or 'all'"
            )
        self.store = store
        self.seconds = duration("crop_seconds", seconds)
        self._columns = [name for name, info in store.features.items() if info.layout.grid]
        self._front_ends = front_ends(store)
        if not self._columns:
            raise SettingError(f"none of {', '.join(store.features)} runs along time, so there is nothing to crop")

    def __len__(self) -> int:
        return len(self.store)

    def __getitem__(self, key: Key) -> dict[str, Any]:
        """A crop drawn with torch's generator, which a DataLoader seeds afresh for each worker and epoch."""
        return self.at(key, torch.rand((), dtype=torch.float64).item())

    def at(self, key: Key, share: float) -> dict[str, Any]:
        """The crop that lies `share` of the way from the clip's first possible crop (0) to its last (1)."""
        start, places = self._place(key, share)
        clip = self.store[key]
        crop = {name: clip[name] for name in clip if name not in places}
        crop |= {column: self._read(key, column, *place) for column, place in places.items()}
        return _Crop(crop, crop_start=start)

    def of(
        self,
        clip: Mapping[str, Any],
        timings: Mapping[str, tuple[Grid, float]],
        fronts: Mapping[str, "FrontEnd"],
        share: float,
    ) -> dict[str, Any]:
        """`at` for a clip that is in memory. `timings` has each column's grid, and the seconds trimmed from it."""
        tracks, crop = {}, dict(clip)
        for column, (grid, trimmed) in timings.items():
            is_waveform = column not in fronts and self.store.features[column].layout.kind == "waveform"
            tracks[column] = _Track(grid, grid.frame_rate or 0, len(clip[column]), trimmed, is_waveform)
        start, places = self._place_in(tracks, share)
        for column, (row, count) in places.items():
            if column in fronts:
                samples = _samples_for(fronts[column], count)
                crop[column] = with_samples(clip[column][row:][: fronts[column].frame_count(samples)], samples)
            else:
                crop[column] = clip[column][row:][:count]
        return _Crop(crop, crop_start=start)

    def rows(self, key: Key, share: float) -> dict[str, tuple[int, int]]:
        """The rows of each column that `at` reads."""
        places = self._place(key, share)[1].items()
        return {column: (start, start + self._rows_for(column, count)) for column, (start, count) in places}

    def _place(self, key: Key, share: float) -> tuple[float, dict[str, tuple[int, int]]]:
        """A crop's start in seconds, and its first row and count in each column."""
        return self._place_in({column: self._track(key, column) for column in self._columns}, share)

    def _place_in(self, tracks: dict[str, _Track], share: float) -> tuple[float, dict[str, tuple[int, int]]]:
        lead = min(tracks.values(), key=lambda track: (track.rate, -track.trimmed))
        rows = range(lead.rows)

        def count(track: _Track, frames: int) -> int:
            return round(frames * track.rate / lead.rate)

        def overruns(start: int, frames: int) -> bool:
            return any(t.row_beside(lead, start) + count(t, frames) > t.rows for t in tracks.values())

        first = bisect_left(rows, True, key=lambda row: all(t.row_beside(lead, row) >= 0 for t in tracks.values()))
        frames = max(1, round(self.seconds * lead.rate))
        if overruns(first, frames):
            frames = max(1, bisect_left(rows, True, key=lambda n: overruns(first, n + 1)))
        stop = max(first + 1, bisect_left(rows, True, lo=first, key=lambda row: overruns(row, frames)))
        start = min(first + int(share * (stop - first)), stop - 1)
        places = {name: (max(0, t.row_beside(lead, start)), count(t, frames)) for name, t in tracks.items()}
        return lead.trimmed + lead.time(start), places

    def _track(self, key: Key, column: str) -> _Track:
        grid, kind = self.store.grid(key, column), self.store.features[column].layout.kind
        assert grid.frame_rate is not None
        rows = self.store.shape(key, column)[0]
        return _Track(grid, grid.frame_rate, rows, self.store.trimmed(key, column), kind == "waveform")

    def _read(self, key: Key, column: str, start: int, count: int) -> Any:
        rows = self.store.read(key, column, start, start + self._rows_for(column, count))
        frontend = self._front_ends.get(column)
        return rows if frontend is None else with_samples(rows, _samples_for(frontend, count))

    def _rows_for(self, column: str, count: int) -> int:
        frontend = self._front_ends.get(column)
        return count if frontend is None else frontend.frame_count(_samples_for(frontend, count))


@lru_cache(1024)
def _samples_for(frontend: "FrontEnd", frames: int) -> int:
    """The length of a clip with that many frames, which `collate` then pads the crop as."""
    lengths = range(1 << 48)
    low, high = (
        bisect_left(lengths, n, hi=2 * (n * frontend.hop_length + 65536), key=frontend.frame_count)
        for n in (frames, frames + 1)
    )
    return max(low, min(frames * frontend.hop_length, high - 1))
