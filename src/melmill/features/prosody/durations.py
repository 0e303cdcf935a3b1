"""How many of a front end's frames each symbol lasts."""

from collections.abc import Callable
from typing import Annotated

import msgspec
import numpy as np

from melmill.corpus.clip import Corpus
from melmill.errors import ClipError, SettingError
from melmill.features.contract import Feature, Item, Layout
from melmill.features.prosody.timed import bind_alignment


class DurationsSettings(msgspec.Struct, frozen=True):
    grid: str | None = None  # the column whose frames are counted
    alignment: str = "alignment"  # the column that align or alignment made
    # for each phone and each pause between words; 0 suits a grid that is coarser than the phones
    min_frames: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 1


class Durations(Feature):
    """Whole frames for each symbol, which sum to the frame count of grid=COLUMN."""

    defaults = DurationsSettings()
    settings: DurationsSettings
    layout = Layout("sequence", dtype="int32")

    def bind(self, column: Callable[[str], Feature]) -> None:
        if (grid := self.settings.grid) is None:
            raise SettingError("durations: say whose frames to count, as in -f hifigan -f durations:grid=hifigan")
        alignment = bind_alignment(column, self.settings.alignment, "durations")
        self._followed = column(grid)
        self.trim = self._followed.audio.trim if self._followed.audio else None
        if self.trim is None and not alignment.settings.edges:
            raise SettingError(
                f"durations: {grid} is not trimmed, and no symbol holds the silence around the speech; "
                f"give {grid} the setting trim={self.settings.alignment}, or {self.settings.alignment} edges=true"
            )
        self._column = grid
        self.needs = tuple(dict.fromkeys([self.settings.alignment, grid, self.trim or grid]))

    def prepare(self, corpus: Corpus, device: str) -> None:
        grid, audio = self._followed.layout.grid, self._followed.audio
        if grid is None or grid.frame_rate is None or audio is None or audio.sample_rate is None:
            raise SettingError(f"durations: grid={self._column} has no frames of audio; name a front end's column")
        self._grid, self._rate = grid, audio.sample_rate

    def compute(self, item: Item) -> np.ndarray:
        value = item.value(self.settings.alignment)
        starts, ends = np.array(value["starts"]), np.array(value["ends"])
        speech = (starts < ends) & (starts >= value["start"]) & (starts < value["end"])
        window = item.value(self.trim) if self.trim else {"start": 0.0, "end": item.seconds}
        if window["start"] > value["start"] or window["end"] < value["end"] - 1e-9:
            raise ClipError("trimmed speech", f"trim={self.trim} cuts off part of {self.settings.alignment}")
        frames = sum(len(block) for block in item.blocks(self._column))
        centres = np.round(self._grid.times(frames) * self._rate, 4)  # in samples, where ties are exact
        heard = (starts < ends) & (ends > window["start"]) & (starts < window["end"]) | speech
        durations = np.zeros(len(ends), np.int32)
        last_samples = np.floor((ends[heard] - window["start"]) * self._rate)
        durations[heard] = share_frames(centres, last_samples, speech[heard] * self.settings.min_frames)
        return durations


def share_frames(centres: np.ndarray, ends: np.ndarray, least: np.ndarray) -> np.ndarray:
    """How many frames belong to each of a run of spans.

    A frame belongs to the span (start, end] that holds its centre, and frames beyond the run to its first or last
    span. A span with fewer than `least` borrows from those after it, or else from those before.
    """
    owed = np.cumsum(least)
    if owed[-1] > len(centres):
        raise ClipError(
            "too few frames",
            f"its phones and pauses need {owed[-1]} frames and it has {len(centres)}; "
            "use a finer grid, or allow empty phones with min_frames=0",
        )
    totals = np.searchsorted(centres, ends, side="right")
    totals[-1] = len(centres)
    spare = np.clip(np.maximum.accumulate(totals - owed), 0, len(centres) - owed[-1])
    return np.diff(spare + owed, prepend=0)
