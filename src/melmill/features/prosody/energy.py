"""The loudness of each of a front end's frames."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from melmill.errors import SettingError
from melmill.features.contract import Feature, Item, Layout, Stream
from melmill.features.frontend.definition import Definition
from melmill.features.frontend.feature import FrontEndFeature
from melmill.features.frontend.tables import log_factor

_BLOCK = 4096  # rows at a time, so that a long clip is never copied whole


class EnergySettings(msgspec.Struct, frozen=True):
    grid: str | None = None  # a front end's column


class Energy(Feature):
    """The Euclidean norm over bands of each frame of grid=COLUMN, with its logarithm undone."""

    defaults = EnergySettings()

    def bind(self, column: Callable[[str], Feature]) -> None:
        if (grid := self.settings.grid) is None:
            raise SettingError("energy: say whose frames to measure, as in -f hifigan -f energy:grid=hifigan")
        if not isinstance(followed := column(grid), FrontEndFeature):
            raise SettingError(f"energy: grid={grid} is not a front end; name a column such as mel or hifigan")
        self.layout = Layout("frames", grid=followed.layout.grid)
        self._definition = d = followed.frontend.definition
        self._bands: FrontEndFeature | None = None
        if d.normalize or d.relative or d.n_mfcc:
            # These rows have lost their level, so the bands are made again without those steps.
            self._definition = msgspec.structs.replace(
                d, normalize=None, relative=False, dynamic_range=None, n_mfcc=0, lifter=0.0, use_energy=False
            )
            self._bands = FrontEndFeature(self._definition)
            self.audio = followed.audio
        else:
            self.needs = (grid,)

    def identity(self) -> dict[str, Any]:
        # Stores of format 1 took all decibels for those of power, so only their other values are made again.
        d = self._definition
        return super().identity() | ({"decibels": d.power} if d.log == "db" and d.power != 2 else {})

    def load(self) -> None:
        if self._bands:
            self._bands.load()

    def compute(self, item: Item) -> np.ndarray:
        if self._bands and self.audio:
            return _norms(self._bands.frontend(item.samples(self.audio)[0]), self._definition)
        return np.concatenate([_norms(block, self._definition) for block in item.blocks(self.settings.grid)])

    def stream(self, sample_rate: int) -> Stream | None:
        return _EnergyStream(self._bands.stream(sample_rate), self._definition) if self._bands else None


class _EnergyStream(Stream):
    def __init__(self, bands: Stream, definition: Definition) -> None:
        self._bands, self._definition = bands, definition

    def push(self, samples: np.ndarray) -> np.ndarray:
        return _norms(self._bands.push(samples), self._definition)

    def finish(self) -> np.ndarray:
        return _norms(self._bands.finish(), self._definition)


def _norms(rows: np.ndarray, d: Definition) -> np.ndarray:
    norms = np.empty(len(rows), np.float32)
    to_ln = 1 / log_factor(d.log, d.power) if d.log else 1.0
    for start in range(0, len(rows), _BLOCK):
        bands = (rows[start : start + _BLOCK] - d.offset) * (to_ln / d.scale)
        if d.log:
            bands = np.exp(bands, out=bands) - d.log_offset
        norms[start : start + _BLOCK] = np.sqrt(np.einsum("ij,ij->i", bands, bands, dtype=np.float64))
    return norms
