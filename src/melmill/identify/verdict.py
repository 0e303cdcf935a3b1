"""What was found, as it is told to people."""

from typing import Any

import msgspec

from melmill.features.frontend.presets import PRESETS
from melmill.features.request import spell
from melmill.identify.comparison import Comparison
from melmill.identify.evidence import MIN_FRAMES
from melmill.identify.fitting import INT16

UNRELATED = (
    "The array could not be lined up with the audio. Check that it is a spectrogram of this file, from its start, with"
    f" at least {MIN_FRAMES} frames."
)


class Candidate(msgspec.Struct):
    """A front end, and how far its rows are from the array, in the array's own units."""

    feature: str  # as typed after -f
    matches: bool
    largest_error: float
    mean_error: float
    frames: int
    layout: str
    array_frames: int


class Verdict(msgspec.Struct):
    """What was found. `best` is the closest front end, match or not, unless the array seems unrelated to the audio."""

    shape: tuple[int, ...]
    presets: list[Candidate]  # those of the array's width, closest first
    best: Candidate | None
    notes: list[str]


def candidate(name: str, settings: dict[str, Any], result: Comparison) -> Candidate:
    if result.definition.resampler != PRESETS[name].definition.resampler:
        settings = settings | {"resampler": result.definition.resampler}
    channel = {} if result.recording.channel is None else {"channel": result.recording.channel}
    feature, view = spell(name, settings | channel), result.view
    return Candidate(feature, result.matches, result.largest, result.mean, result.frames, view.layout, view.frames)


def notes_on(result: Comparison) -> list[str]:
    d, view, notes = result.definition, result.view, []
    if not result.matches:
        return [
            "Noise (dither, augmentation), another decoder or resampler, rounding to 16 bits, or a step that melmill"
            " lacks would each explain that."
        ]
    if view.frames > result.frames:
        notes.append(f"The array's last {view.frames - result.frames:,} frames are padding.")
    if view.frames < result.frames:
        notes.append(f"The array is cut off: it has the first {view.frames:,} of {result.frames:,} frames.")
    if d.log and not (d.log_offset or d.normalize or d.n_mfcc) and (view.values == view.values.min()).sum() == 1:
        notes.append("No cell reaches a floor, so this clip cannot confirm it; one that holds digital silence would.")
    if d.offset != round(d.offset, 1) and not any(d.offset == preset.definition.offset for preset in PRESETS.values()):
        notes.append(
            "scale and offset are fitted. If the pipeline takes them from each clip's own values, they hold for this"
            " clip only: try a second one."
        )
    if d.input_scale not in (1, INT16):
        peak = float(abs(result.recording.heard_by(d)).max()) * d.input_scale
        notes.append(
            f"input_scale brings this clip's peak to {peak:.3g}. If the pipeline normalises each clip's level, the"
            " value holds for this clip only: try a second one."
        )
    return notes
