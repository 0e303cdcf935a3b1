"""Pitch and energy for each symbol."""

from collections.abc import Callable
from typing import Any, ClassVar

import msgspec
import numpy as np

from melmill.corpus.clip import Corpus
from melmill.errors import SettingError
from melmill.features.contract import Feature, Item, Layout
from melmill.features.prosody.durations import Durations


class AverageSettings(msgspec.Struct, frozen=True):
    of: str  # the column of frame values
    durations: str = "durations"  # the column of each symbol's frames


class _Average(Feature):
    name: ClassVar[str]
    skips_zeros: ClassVar[bool]
    settings: AverageSettings
    layout = Layout("sequence")

    def bind(self, column: Callable[[str], Feature]) -> None:
        self.needs = (self.settings.of, self.settings.durations)
        self._frames, self._durations = map(column, self.needs)

    def prepare(self, corpus: Corpus, device: str) -> None:
        of, durations = self.needs
        if not isinstance(self._durations, Durations):
            raise SettingError(f"{self.name}: durations={durations} must name a column made by -f durations")
        grid, frames = self._durations.settings.grid, self._frames
        follows = getattr(frames.settings, "grid", None) == grid and frames.layout.grid is not None
        if not follows or (frames.audio and frames.audio.trim != self._durations.trim):
            raise SettingError(
                f"{self.name}: {of} must have a value for each frame that {durations} counts; "
                f"add -f {self.name.removeprefix('symbol-')}:grid={grid}"
            )

    def facts(self) -> dict[str, Any]:
        return {"nonzero": True}

    def compute(self, item: Item) -> np.ndarray:
        return symbol_means(item.value(self.settings.of), item.value(self.settings.durations), self.skips_zeros)


class SymbolPitch(_Average):
    """Mean pitch of each symbol's voiced frames, in the pitch column's unit; 0 if it has none."""

    defaults = AverageSettings("pitch")
    name = "symbol-pitch"
    skips_zeros = True


class SymbolEnergy(_Average):
    """Mean energy of each symbol's frames; 0 if it has none."""

    defaults = AverageSettings("energy")
    name = "symbol-energy"
    skips_zeros = False


def symbol_means(frames: np.ndarray, durations: np.ndarray, skip_zeros: bool) -> np.ndarray:
    """The mean of each symbol's frames, or 0 where there are none to count."""
    owners = np.repeat(np.arange(len(durations)), durations)
    counts = np.bincount(owners, frames != 0, len(durations)) if skip_zeros else durations
    return (np.bincount(owners, frames, len(durations)) / np.maximum(counts, 1)).astype(np.float32)
