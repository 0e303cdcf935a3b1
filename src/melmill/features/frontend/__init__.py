"""Front ends: one general definition, with each model's as data. Numba loads only when rows are first computed."""

import os
from typing import Any

from melmill.errors import SettingError, unknown
from melmill.features.frontend.definition import Definition
from melmill.features.frontend.extractor import FrontEnd
from melmill.features.frontend.presets import PRESETS
from melmill.features.frontend.steps import Filtering
from melmill.features.frontend.tables import warn_of_empty_filters
from melmill.features.settings import with_settings

__all__ = ["Definition", "FrontEnd", "find_definition", "frontend"]


def frontend(name: str | os.PathLike[str], **settings: Any) -> FrontEnd:
    """A model's front end: call it on samples for rows, then `collate` rows into the model's inputs.

    Parameters
    ----------
    name
        A preset, such as "whisper" or "mel" (`melmill features` lists them); "hf:" and a model's name on the
        Hugging Face hub; or a model's folder.
    **settings
        Any field of `Definition`, in place of the preset's value.

    Raises
    ------
    SettingError
        For an unknown name or setting, or a value out of range.

    Examples
    --------
    >>> whisper = melmill.frontend("whisper")
    >>> rows = whisper(np.zeros(16000, np.float32))
    >>> rows.shape, whisper.collate([rows])["input_features"].shape
    ((102, 80), (1, 80, 3000))
    """
    if not settings:
        return FrontEnd(PRESETS[name].definition) if isinstance(name, str) and name in PRESETS else _of_model(name)
    definition = with_settings(find_definition(name), settings, os.fspath(name))
    warn_of_empty_filters(definition.step(Filtering), definition.sample_rate, definition.n_fft)
    return FrontEnd(definition)


def find_definition(name: str | os.PathLike[str]) -> Definition:
    """The definition of a preset, of "hf:" and a model's name, or of a model's folder."""
    return PRESETS[name].definition if isinstance(name, str) and name in PRESETS else _of_model(name).definition


def _of_model(name: str | os.PathLike[str]) -> FrontEnd:
    if isinstance(name, os.PathLike) or name.startswith("hf:") or os.path.isdir(name):
        from melmill.features.frontend.hub import read_model

        return read_model(os.fspath(name))
    hint = f" (for a model on the hub, write 'hf:{name}')" if "/" in name else ""
    raise SettingError(unknown("front end", name, PRESETS) + hint)
