"""The settings of all steps under their flat names, and what one step demands of another."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec.structs import asdict

from melmill.errors import SettingError
from melmill.features.frontend import steps
from melmill.features.settings import as_typed, differences

Step = TypeVar("Step", bound=msgspec.Struct)

_STEPS = *steps.ROW_STEPS, steps.Batching

# The settings that would change samples, as they must be where there is no spectrum.
_PLAIN = {
    "win_length": None,
    "center": False,
    "snip_edges": True,
    "pad_mode": "constant",
    "input_scale": 1,
    "remove_dc": False,
    "preemphasis": 0,
    "window": "rectangular",
    "n_mels": 0,
    "log": None,
    "scale": 1,
    "offset": 0,
}

if TYPE_CHECKING:  # a Struct cannot really inherit fields from several

    class _Flat(
        steps.Loading,
        steps.Framing,
        steps.Windowing,
        steps.Transform,
        steps.Filtering,
        steps.Compression,
        steps.Cepstrum,
        steps.Levelling,
        steps.Batching,
        frozen=True,
    ): ...

else:
    _FIELDS = [(field.name, field.type, field.default) for step in _STEPS for field in msgspec.structs.fields(step)]
    _Flat = msgspec.defstruct("_Flat", _FIELDS, frozen=True, kw_only=True)


class Definition(_Flat, frozen=True):
    """A front end as data: every setting in `steps.py`. The defaults are the preset `mel`."""

    def step(self, kind: type[Step]) -> Step:
        """The settings of one step alone."""
        return kind(**{name: getattr(self, name) for name in kind.__struct_fields__})

    def changes_from(self, base: "Definition") -> dict[str, Any]:
        """The settings that turn `base` into this."""
        return differences(asdict(self), asdict(base))

    def __post_init__(self) -> None:
        for kind in _STEPS:
            self.step(kind)  # which checks itself
        for conflict in self._conflicts():
            raise SettingError(conflict)

    def _conflicts(self) -> Iterator[str]:
        if self.spectrum and self.window_length > self.n_fft:
            yield f"win_length={self.win_length} is longer than n_fft={self.n_fft}"
        if self.top_frequency > self.sample_rate / 2:
            yield f"fmax={self.fmax:g} is above half of sample_rate={self.sample_rate}; lower it or set fmax=none"
        if self.fmin + 1 > self.top_frequency:
            yield f"fmin={self.fmin:g} must be at least 1 Hz below fmax={self.top_frequency:g}"
        if self.n_mfcc > self.n_mels:
            yield f"n_mfcc={self.n_mfcc} is more than n_mels={self.n_mels}"
        uses_peak = self.dynamic_range is not None or self.relative
        if (self.n_mfcc or uses_peak) and not self.log:
            yield "n_mfcc, dynamic_range and relative need a logarithm; set log"
        if uses_peak and (self.n_mfcc or self.normalize):
            yield "n_mfcc and normalize need dynamic_range=none and relative=false"
        if not self.spectrum:
            needs = [f"{name}={as_typed(value)}" for name, value in _PLAIN.items() if getattr(self, name) != value]
            if needs:
                yield f"spectrum=false cuts the samples into rows of hop_length, and needs {','.join(needs)}"
            if self.normalize and self.hop_length > 1:
                yield "with spectrum=false, normalize needs hop_length=1"

    @property
    def window_length(self) -> int:
        """The samples that a row is made from."""
        return (self.win_length or self.n_fft) if self.spectrum else self.hop_length

    @property
    def top_frequency(self) -> float:
        return self.sample_rate / 2 if self.fmax is None else self.fmax

    @property
    def width(self) -> int:
        """The values in a row."""
        return (self.n_mfcc or self.n_mels or self.n_fft // 2 + 1) if self.spectrum else self.hop_length

    @property
    def looks_beyond_frame(self) -> bool:
        return self.dynamic_range is not None or self.relative or self.normalize is not None

    @property
    def causal(self) -> bool:
        """Whether rows can be final before the clip has ended."""
        return self.scope != "clip" or not self.looks_beyond_frame
