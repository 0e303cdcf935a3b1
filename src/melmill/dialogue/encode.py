"""Step 3: run the encoder over each recording and save its frames as the trainer loads them."""

import io
from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec.structs import asdict, replace

from melmill.building.sources import content
from melmill.building.task import file_error
from melmill.dialogue.output import FEATURE_FILE
from melmill.dialogue.records import Encoded, Exchange, Record, Spliced
from melmill.dialogue.run import Run
from melmill.dialogue.stored import Stored
from melmill.dialogue.tower import Tower
from melmill.errors import ClipError

R = TypeVar("R", bound=Record)

MODEL_WIDTH = 2048  # of Qwen2.5-3B, on which Audio-Interaction is built


def encode(run: Run, tower: Tower) -> int:
    features = _Features(run, tower)
    spliced = features.compute(run.read_step("splice", Spliced), lambda record: record.concat_wav_path)

    def encode_one(record: Spliced) -> Encoded:
        features.save(record.idx, expected=record.frames)
        return Encoded(**asdict(record), pt_path_dir=features.place(record.idx))

    records = list(run.each("features", spliced, encode_one))
    run.count_emotions(turn for record in records for turn in record.turns)
    return features.finish(records)


def encode_offline(run: Run, tower: Tower) -> int:
    features = _Features(run, tower)
    planned = features.compute(run.read_step("plan", Exchange), lambda record: record.audio_path)

    def encode_one(record: Exchange) -> Exchange:
        if record.audio_path is None:
            return record
        return replace(record, audio_frames=features.save(record.idx), pt_path_dir=features.place(record.idx))

    return features.finish(list(run.each("features", planned, encode_one)))


class _Features:
    """The records' frames, stored under a hash of their audio, so that they follow a record to another line."""

    def __init__(self, run: Run, tower: Tower) -> None:
        self._run, self._tower = run, tower
        self._ids: dict[int, str] = {}
        self._width = MODEL_WIDTH

    def compute(self, records: Sequence[R], audio: Callable[[R], str | None]) -> list[R]:
        """Encode what the store lacks, and return the records whose audio, if they have any, could be read."""
        paths: dict[str, str] = {}

        def name(record: R) -> R:
            if (path := audio(record)) is not None:
                path = str(self._run.folder.current(path))
                self._ids[record.idx] = id = _stored_id(path)
                paths.setdefault(id, path)
            return record

        readable = list(self._run.each("recordings", records, name))
        self._stored = Stored(self._run, "encode", self._tower, paths)
        return readable

    def place(self, idx: int) -> str:
        return str(self._run.folder.root / f"features/{idx}")

    def save(self, idx: int, expected: int | None = None) -> int:
        """Write a record's file and return its number of frames."""
        import torch

        frames = self._stored.read(self._ids[idx])
        if expected not in (None, len(frames)):
            problem = f"it has {len(frames):,} frames and its record {expected:,}"
            raise ClipError("changed recording", f"{problem}; run the splice step again")
        buffer = io.BytesIO()
        torch.save(torch.from_numpy(frames), buffer)
        self._run.folder.write(f"features/{idx}/{FEATURE_FILE}", buffer.getvalue())
        self._width = frames.shape[1]
        return len(frames)

    def finish(self, records: Sequence[Record]) -> int:
        self._run.write_step("encode", records)
        if self._width != MODEL_WIDTH:
            self._run.summary.warnings.append(
                f"the features are {self._width} wide, and must be as wide as the language model that is trained;"
                f" Qwen2.5-3B is {MODEL_WIDTH}"
            )
        return len(records)


def _stored_id(path: str) -> str:
    try:
        return str(content(path))
    except OSError as error:
        raise file_error(path, error) from None
