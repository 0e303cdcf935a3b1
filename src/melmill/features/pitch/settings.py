"""The settings of pitch."""

from typing import Annotated, Literal

import msgspec

from melmill.errors import SettingError
from melmill.features.settings import ADDED

_RANGES = {"autocorrelation": (45.0, 1100.0), "reaper": (40.0, 500.0)}  # REAPER's is Daft-Exprt's

Hertz = Annotated[float, msgspec.Meta(ge=20, le=4000)]
Interval = Annotated[float, msgspec.Meta(ge=0.001, le=0.1)]  # seconds

# REAPER's own settings, by Daft-Exprt's names, and what pyreaper calls them.
REAPER_SETTINGS = {"f0_interval": "frame_period", "uv_interval": "inter_pulse", "uv_cost": "unvoiced_cost"}


class Tracking(msgspec.Struct, frozen=True):
    """What is measured, and how it is written."""

    method: Literal["autocorrelation", "reaper"] = "autocorrelation"  # melmill's own, or REAPER from its extra
    fmin: Hertz | None = None  # Hz; None is 45, or 40 for REAPER
    fmax: Hertz | None = None  # Hz, at most a third of the rate; None is 1100, or 500 for REAPER
    log: bool = False  # ln(Hz), still 0 where unvoiced
    interpolate: bool = False  # fill unvoiced frames from their voiced neighbours
    sample_rate: Annotated[int, msgspec.Meta(ge=1000, le=768_000)] = 16000  # Hz at which the audio is read
    hop_length: Annotated[int, msgspec.Meta(ge=1, le=768_000)] = 160  # samples from one value to the next
    f0_interval: Annotated[Interval, ADDED] = 0.005  # seconds from one of REAPER's frames to the next
    uv_interval: Annotated[Interval, ADDED] = 0.01  # seconds between the pulses that REAPER supposes in unvoiced sound
    # the higher, the more frames REAPER calls voiced
    uv_cost: Annotated[float, msgspec.Meta(ge=0, le=100), ADDED] = 0.9

    def __post_init__(self) -> None:
        if self.method != "reaper":
            for field in msgspec.structs.fields(self):
                if field.name in REAPER_SETTINGS and getattr(self, field.name) != field.default:
                    raise SettingError(f"{field.name} is a setting of REAPER; add method=reaper, or leave it out")
        fmin, fmax = self.range
        if fmin >= fmax:
            raise SettingError(f"fmin ({fmin:g} Hz) must be below fmax ({fmax:g} Hz)")

    @property
    def range(self) -> tuple[float, float]:
        """The lowest and highest pitch looked for, in Hz."""
        fmin, fmax = _RANGES[self.method]
        return self.fmin or fmin, self.fmax or fmax


class PitchSettings(Tracking, frozen=True):
    """The same for a column, which may follow another."""

    grid: str | None = None  # a front end's column, whose rate and frames replace sample_rate and hop_length

    def __post_init__(self) -> None:
        super().__post_init__()
        unset = Tracking()
        if self.grid is not None and (self.sample_rate, self.hop_length) != (unset.sample_rate, unset.hop_length):
            raise SettingError(f"grid={self.grid} decides sample_rate and hop_length; leave them out, or the grid")
