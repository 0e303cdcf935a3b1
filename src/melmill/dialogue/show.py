"""One sample's timeline as text."""

import os
from pathlib import Path

import numpy as np

from melmill.dialogue.output import STEP_FILES, read_basis, read_step
from melmill.dialogue.records import Spliced
from melmill.dialogue.settings import MODEL_CHUNK_SIZE
from melmill.dialogue.timeline import seconds
from melmill.errors import SettingError
from melmill.files import user_path

_ROW = 75  # chunks in one row of the strip
_QUOTED = 60  # characters of a reply


def draw_timeline(out: str | os.PathLike[str], idx: int) -> str:
    """The noise, the speech and where each reply lands, for the sample made from the input's zero-based line `idx`.

    It needs only the splice step's file in `out`.
    """
    root = user_path(out)
    basis = read_basis(root)
    if basis and basis.offline:
        raise SettingError(f"{root} holds offline samples, which are one turn each and have no timeline")
    records = read_step(root / STEP_FILES["splice"], "splice", Spliced)
    record = next((record for record in records if record.idx == idx), None)
    if record is None:
        hint = f"; try {min((other.idx for other in records), key=lambda other: abs(other - idx))}" if records else ""
        raise SettingError(f"there is no sample {idx}: line {idx + 1} of the input is absent or blank, or failed{hint}")
    size = basis.chunk_size if basis else MODEL_CHUNK_SIZE
    title = f"Sample {idx} (line {idx + 1}): {seconds(record.frames):.2f} s, {record.frames // size} chunks"
    key = "One mark for each chunk: . noise  # speech  + both  ^ reply  - no reply"
    return "\n".join([f"{title} of {size} frames", key, "", *_strip(record, size), *_events(record, size)])


def _strip(record: Spliced, size: int) -> list[str]:
    lengths = [frames for turn in record.turns for frames in (turn.leading_silence_frames, turn.audio_frames)]
    speaking = np.repeat(np.arange(len(lengths) + 1) % 2, [*lengths, record.tail_silence_frames_actual])
    spoken = np.add.reduceat(speaking, np.arange(0, len(speaking), size))
    sounds = "".join("#" if frames == size else "+" if frames else "." for frames in spoken)
    marks = {
        chunk: "^" if turn.replies else "-" for chunk, turn in zip(record.reply_chunks(size), record.turns, strict=True)
    }
    lines = []
    for start in range(0, len(sounds), _ROW):
        below = "".join(marks.get(chunk, " ") for chunk in range(start, start + _ROW))
        lines += [f"{seconds(start * size):7.2f} s  {sounds[start : start + _ROW]}", f"{'':11}{below}".rstrip()]
    return [*lines, ""]


def _events(record: Spliced, size: int) -> list[str]:
    lines, now = [], 0

    def sound(frames: int, kind: str, source: str) -> None:
        nonlocal now
        lines.append(f"{seconds(now):7.2f} s  {kind:<6}  {seconds(frames):5.2f} s  {source}")
        now += frames

    def noise(frames: int, path: str, start: float) -> None:
        sound(frames, "noise", f"{Path(path).name} from {start:.3f} s")

    for turn, chunk in zip(record.turns, record.reply_chunks(size), strict=True):
        noise(turn.leading_silence_frames, turn.leading_noise_path, turn.leading_noise_start_s)
        sound(turn.audio_frames, "speech", os.path.join(*Path(turn.audio_path).parts[-2:]))
        text = " ".join(turn.assistant.split())
        text = text if len(text) <= _QUOTED else text[: _QUOTED - 3] + "..."
        reply = f"reply in chunk {chunk}, {turn.known_emotion}: {text}"
        lines.append(" " * 11 + (reply if turn.replies else f"no reply in chunk {chunk}"))
    noise(record.tail_silence_frames_actual, record.tail_noise_path, record.tail_noise_start_s)
    return lines
