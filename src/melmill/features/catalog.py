"""Every built-in feature, by name. A feature's module is imported only when it is used."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from melmill.errors import SettingError, unknown
from melmill.features.contract import Feature
from melmill.features.request import Request
from melmill.features.settings import with_settings

# Each class has `defaults`, its settings before the user's; the first line of its docstring describes it.
_CLASSES = {
    "audio": "waveform:Waveform",
    "pitch": "pitch.feature:Pitch",
    "energy": "prosody.energy:Energy",
    "alignment": "prosody.alignment:Alignment",
    "align": "align.feature:Align",
    "mismatch": "align.feature:MismatchScore",
    "phones": "prosody.symbols:Phones",
    "symbols": "prosody.symbols:Symbols",
    "characters": "prosody.characters:Characters",
    "durations": "prosody.durations:Durations",
    "symbol-pitch": "prosody.averages:SymbolPitch",
    "symbol-energy": "prosody.averages:SymbolEnergy",
    "voice": "cuts.voice:Voice",
    "cut-speech": "cuts.pauses:SpeechCuts",
    "cut-silence": "cuts.pauses:SilenceCuts",
    "import": "imported:Imported",
    "ppg": "encoders.features:WhisperStates",
    "hubert": "encoders.features:WaveformStates",
    "spk": "encoders.features:SpeakerEmbedding",
}


def feature_names() -> list[str]:
    from melmill.features.frontend.presets import PRESETS

    return [*PRESETS, *_CLASSES]


def is_front_end(name: str) -> bool:
    return name not in _CLASSES


def gives_text(request: Request) -> bool:
    return (request.feature or _feature_class(request.name)).gives_text


def summaries() -> dict[str, str]:
    """A line about each feature, front ends first."""
    from melmill.features.frontend.presets import PRESETS

    described = {name: _feature_class(name).__doc__.splitlines()[0] for name in _CLASSES}
    return {name: preset.summary for name, preset in PRESETS.items()} | described


def default_settings(name: str) -> Any:
    """The settings that `name` has unless the user changes them."""
    if not is_front_end(name):
        return _feature_class(name).defaults
    from melmill.features.frontend import find_definition

    if name not in feature_names() and not name.startswith("hf:"):
        raise SettingError(unknown("feature", name, feature_names()))
    return find_definition(name)


def make_feature(name: str, settings: Mapping[str, Any]) -> Feature:
    """The feature called `name`, with `settings` over its defaults."""
    return _feature_class(name)(with_settings(default_settings(name), settings, name))


def _feature_class(name: str) -> Any:
    return resolve_name(f"melmill.features.{_CLASSES.get(name, 'frontend.feature:FrontEndFeature')}")
