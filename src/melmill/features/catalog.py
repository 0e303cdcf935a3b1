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
    "quality": "quality:Quality",
    "import": "imported:Imported",
    "transcript": "recognition.feature:Recognition",
    "transcript-text": "recognition.feature:Text",
    "transcript-confidence": "recognition.feature:Confidence",
    "transcript-language": "recognition.feature:Language",
    "transcript-disagreement": "recognition.feature:Disagreement",
    "ppg": "encoders.features:WhisperStates",
    "codec": "encoders.codec:Codec",
    "hubert": "encoders.features:WaveformStates",
    "spk": "encoders.features:SpeakerEmbedding",
}
# Those that another feature or a cut brings along, and that nobody need ask for.
PARTS = tuple(name for name in _CLASSES if name.startswith(("cut-", "transcript-")))


def feature_names() -> list[str]:
    from melmill.features.frontend.presets import PRESETS

    return [*PRESETS, *_CLASSES]


def is_front_end(name: str) -> bool:
    return name not in _CLASSES


def gives_text(request: Request) -> bool:
    return any((each.feature or _feature_class(each.name)).gives_text for each in requests_for(request))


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


def requests_for(request: Request) -> list[Request]:
    """The columns that a user's request stands for: itself, unless its class has `columns` to bring several."""
    if request.feature or is_front_end(request.name) or not hasattr(_feature_class(request.name), "columns"):
        return [request]
    brought = _feature_class(request.name).columns(request.column, request.settings)
    return [Request(name, settings, brought_by=request.column) for name, settings in brought]


def _feature_class(name: str) -> Any:
    return resolve_name(f"melmill.features.{_CLASSES.get(name, 'frontend.feature:FrontEndFeature')}")
