"""From a definition back to the extractor of transformers that has it."""

from contextlib import suppress
from typing import Any

import msgspec

from melmill.errors import SettingError
from melmill.features.frontend.definition import Definition
from melmill.features.frontend.hub_extractors import EXTRACTORS, Extractor
from melmill.features.frontend.steps import Loading

_BEFORE_EXTRACTING = set(Loading.__struct_fields__) - {"sample_rate"}


def saved_settings(d: Definition, name: str | None) -> dict[str, Any]:
    """What an extractor with exactly this definition would save. `name` is the front end's, for the error."""
    found = [(*_nearest(kind, d), type_name) for type_name, kind in EXTRACTORS.items()]
    unlike, settings, type_name = min(found, key=lambda match: len(match[0]))
    if unlike:
        raise SettingError(
            f"transformers has no extractor for {name or 'this front end'}: the nearest, {type_name}, differs in"
            f" {', '.join(unlike)}. Call the front end and its collate, or start from hf:MODEL"
        )
    return settings | {"feature_extractor_type": type_name}


def _nearest(kind: type[Extractor], d: Definition) -> tuple[list[str], dict[str, Any]]:
    """What still differs, and the settings, once every guess that brings the extractor nearer has been taken."""

    def unlike(settings: dict[str, Any]) -> list[str]:
        extractor = msgspec.convert(settings, kind)
        for refusal in extractor.refusals():
            raise SettingError(refusal)
        return [key for key in d.changes_from(extractor.definition()) if key not in _BEFORE_EXTRACTING]

    best: dict[str, Any] = {}
    for key, value in _guesses(d) * 2:  # one may help only after another
        with suppress(msgspec.ValidationError, SettingError):
            if key in kind.__struct_fields__ and len(unlike(best | {key: value})) < len(unlike(best)):
                best[key] = value
    return unlike(best), best


def _guesses(d: Definition) -> list[tuple[str, Any]]:
    """The extractors' names for a definition's values."""
    guesses = {
        ("sampling_rate",): d.sample_rate,
        ("feature_size", "num_mel_bins", "n_mels"): d.n_mels,
        ("n_fft",): d.n_fft,
        ("win_length",): d.window_length,
        ("hop_length", "audio_samples_per_token"): d.hop_length,
        ("chunk_length",): d.min_samples // d.sample_rate,
        ("max_length",): d.batch_frames,
        ("preemphasis",): d.preemphasis,
        ("fmin", "min_frequency", "mel_min_frequency"): d.fmin,
        ("fmax", "max_frequency", "mel_max_frequency"): d.top_frequency,
        ("do_normalize",): bool(d.normalize),
        ("padding_value",): d.pad_value,
        ("return_attention_mask",): d.mask == "always",
    }
    return [(key, value) for keys, value in guesses.items() for key in keys]
