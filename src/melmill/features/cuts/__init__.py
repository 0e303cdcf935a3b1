"""Features that cut a long recording into clips, and which of them each `--cut` takes."""

from pathlib import Path
from typing import Any

from melmill.errors import SettingError, unknown
from melmill.features.cuts.choice import Limits
from melmill.features.cuts.level import LEVEL
from melmill.features.cuts.pauses import SilenceSettings, SpeechSettings
from melmill.features.request import Request
from melmill.features.settings import with_settings


class _Speech(SpeechSettings, frozen=True):
    """At pauses in speech, leaving out noise and music, and by the turns of an .rttm file (needs the speech extra)."""

    model: Path | None = None  # Silero's silero_vad_16k.safetensors; None takes it from the silero-vad package
    folder_speakers: bool = False  # whether a folder below SOURCE names the one speaker of its recordings


class _Text(Limits, frozen=True):
    """At the sentences of a reading's untimed text, leaving out what does not match (needs the transcript extra)."""

    model: str | None = None  # the Whisper that finds the text in the speech; None is that of `transcript`
    language: str | None = None  # a code such as en or de; None detects it
    folder_speakers: bool = True  # whether a folder below SOURCE names the one speaker of its recordings


class _Silence(SilenceSettings, frozen=True):
    """Where the level falls to the recording's own noise, with no model: for songs and studio takes."""

    folder_speakers: bool = True  # whether a folder below SOURCE names the one speaker of its recordings


CUTS: dict[str, Any] = {"speech": _Speech(), "text": _Text(), "silence": _Silence()}  # and their defaults


def requests_for(cut: Request) -> list[Request]:
    """The features to build on whole recordings. The last is a cutter, whose column is `cuts`.

    For `text` it cuts the pieces to be recognised, which are the same whatever the limits.
    """
    _settings(cut)
    if cut.name == "text":
        # Each piece costs the recogniser as much as the longest, so one goes on past the end of a paragraph.
        return requests_for(Request("speech", {"min_seconds": 0, "max_pause": 5}))
    own = {key: value for key, value in cut.settings.items() if key not in ("model", "folder_speakers")}
    voice = Request("voice", {key: value for key, value in cut.settings.items() if key == "model"})
    return [LEVEL, *[voice] * (cut.name != "silence"), Request(f"cut-{cut.name}", own | {"as": "cuts"})]


def recognition_for(cut: Request) -> Request:
    """The feature that hears the pieces for `text`. Its whole value is in `heard_details`."""
    given = {key: value for key in ("model", "language") if (value := getattr(_settings(cut), key))}
    return Request("transcript", given | {"words": True, "as": "heard"})


def limits_of(cut: Request) -> Limits:
    return Limits(*(getattr(_settings(cut), name) for name in Limits.__struct_fields__))


def longest_seconds(cut: Request) -> float:
    """No clip of this cut is longer."""
    return _settings(cut).max_seconds


def trusts_folders(cut: Request) -> bool:
    """Songs and readings are filed by singer or reader, but videos and podcasts by show, with many voices in each."""
    return _settings(cut).folder_speakers


def _settings(cut: Request) -> Any:
    if cut.name not in CUTS:
        raise SettingError(f"--cut: {unknown('way to cut', cut.name, CUTS)}")
    return with_settings(CUTS[cut.name], cut.settings, f"--cut {cut.name}")
