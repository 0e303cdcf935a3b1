"""A definition as the preset that needs the fewest settings."""

from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from melmill.errors import SettingError
from melmill.features.frontend.presets import PRESETS
from melmill.features.frontend.steps import Batching
from melmill.identify.comparison import Comparison, compare

# These may do nothing to one clip, but will to others.
_LATENT = "lookahead", "min_samples", "piece_samples", "dynamic_range"


def plainest(result: Comparison) -> tuple[str, dict[str, Any], Comparison]:
    """The plainest way to do as well: a preset, its settings, and how well that is."""

    def needed(name: str) -> dict[str, Any]:
        """One clip's array says nothing about batches."""
        changed = result.definition.changes_from(PRESETS[name].definition)
        return {key: value for key, value in changed.items() if key not in Batching.__struct_fields__}

    def tried(name: str, settings: dict[str, Any]) -> Comparison:
        return compare(replace(PRESETS[name].definition, **settings), result.view, result.recording)

    def pruned(name: str, settings: dict[str, Any], spared: tuple[str, ...] = ()) -> dict[str, Any]:
        limit = (*result.rank[:2], (2 if result.matches else 1.01) * result.mean + 1e-7)
        for key in [key for key in settings if key not in spared]:
            fewer = {other: value for other, value in settings.items() if other != key}
            with suppress(SettingError):
                if (without := tried(name, fewer)).rank <= limit and without.frames == result.frames:
                    settings = fewer
        return settings

    # A model's preset has traits that one clip may not show, so it must save several settings to be chosen over mel.
    names = ["mel", *sorted(PRESETS, key=lambda name: len(needed(name)))[:4]]
    options = {name: pruned(name, needed(name), _LATENT) for name in names}
    name = min(options, key=lambda name: len(options[name]) + 3 * (name != "mel"))
    settings = pruned(name, options[name])
    return name, settings, tried(name, settings)
