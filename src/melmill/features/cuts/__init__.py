"""Features that cut a long recording into clips, and which of them each `--cut` takes."""

from pathlib import Path
from typing import Any

from melmill.errors import SettingError, unknown
from melmill.features.cuts.level import LEVEL
from melmill.features.cuts.pauses import SilenceSettings, SpeechSettings
from melmill.features.request import Request
from melmill.features.settings import with_settings


class _Speech(SpeechSettings, frozen=True):
    model: Path | None = None  # that of `voice`


_SETTINGS: dict[str, Any] = {"speech": _Speech(), "silence": SilenceSettings()}


def requests_for(cut: Request) -> list[Request]:
    """The features to build on whole recordings. The last is the cutter, whose column is `cuts`."""
    _settings(cut)
    own = {key: value for key, value in cut.settings.items() if key != "model"}
    voice = Request("voice", {key: value for key, value in cut.settings.items() if key == "model"})
    return [LEVEL, *[voice] * (cut.name != "silence"), Request(f"cut-{cut.name}", own | {"as": "cuts"})]


def longest_seconds(cut: Request) -> float:
    """No clip of this cut is longer."""
    return _settings(cut).max_seconds


def _settings(cut: Request) -> Any:
    if cut.name not in _SETTINGS:
        raise SettingError(f"--cut: {unknown('way to cut', cut.name, _SETTINGS)}")
    return with_settings(_SETTINGS[cut.name], cut.settings, f"--cut {cut.name}")
