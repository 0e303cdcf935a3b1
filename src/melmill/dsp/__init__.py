"""SIMD kernels: arrays in, arrays out, no I/O.

Importing Numba takes longer than a build with nothing to do. So code that such a build imports says
`from melmill import dsp` and calls `dsp.pitch.track(...)`: a module is loaded when it is first named, and is a plain
attribute from then on.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = [
    "convolution",
    "decimate",
    "hmm",
    "jit",
    "layers",
    "levels",
    "loudness",
    "mel_setup",
    "mixing",
    "normalisation",
    "pitch",
    "resample",
]

if TYPE_CHECKING:
    from melmill.dsp import (
        convolution,
        decimate,
        hmm,
        jit,
        layers,
        levels,
        loudness,
        mel_setup,
        mixing,
        normalisation,
        pitch,
        resample,
    )
else:

    def __getattr__(name: str) -> ModuleType:
        if name not in __all__:
            raise AttributeError(f"module 'melmill.dsp' has no attribute {name!r}")
        return import_module(f"melmill.dsp.{name}")
