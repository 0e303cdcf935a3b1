"""Audio and video to the exact features a speech model expects, in a store that is fast to train from."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that reading a store or printing help never waits for Numba.
_HOMES = {
    "MelmillError": "errors",
    "Resampler": "audio.resample",
    "annotate": "store.annotate",
    "build": "building.build",
    "decide": "store.decide",
    "decisions": "store.decide",
    "feature": "features.function",
    "frontend": "features.frontend",
    "load": "audio.load",
    "open": "store.reader",
    "pitch": "features.pitch",
    "remove": "store.remove",
    "resample": "audio.resample",
}
_MODULES = ("augment", "dialogue", "errors", "export", "report", "review", "torch")
__all__ = [
    "MelmillError",
    "Resampler",
    "annotate",
    "build",
    "decide",
    "decisions",
    "feature",
    "frontend",
    "load",
    "open",
    "pitch",
    "remove",
    "resample",
]

if TYPE_CHECKING:
    from melmill.audio.load import load
    from melmill.audio.resample import Resampler, resample
    from melmill.building.build import build
    from melmill.errors import MelmillError
    from melmill.features.frontend import frontend
    from melmill.features.function import feature
    from melmill.features.pitch import pitch
    from melmill.store.annotate import annotate
    from melmill.store.decide import decide, decisions
    from melmill.store.reader import open
    from melmill.store.remove import remove
else:

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return import_module(f"melmill.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'melmill' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"melmill.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
