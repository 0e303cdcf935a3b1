"""A Lhotse CutSet: a manifest with a MonoCut per clip, and a file for each array."""

import gzip
import logging
import struct
from pathlib import Path
from typing import Any

import msgspec

from melmill.errors import ClipError, SettingError, unknown
from melmill.export import Exported
from melmill.export.clips import StoredArray, array_columns, details, each_clip, rate_of
from melmill.export.folder import OutputFolder
from melmill.features.catalog import is_front_end
from melmill.store.view import Store

_FOLDER_CLIPS = 1000
_PCM, _IEEE_FLOAT = 1, 3  # WAV's format tags
_WAV_BYTES = 2**32 - 64
# Lhotse takes a dict with one of these keys for a manifest of its own.
_MANIFEST_KEYS = {"array", "shape", "width", "sources"}


def export(store: Store, folder: OutputFolder, split: str, *, main: str | None = None) -> Exported:
    """Write `SPLIT_cuts.jsonl.gz` and the folder `SPLIT_arrays`.

    The column `main` becomes the cuts' features; by default it is the first that has frames. A waveform at its rate
    becomes their recording, and other columns their custom fields.
    """
    framed = [
        column
        for column, info in store.features.items()
        if info.layout.kind == "frames" and info.layout.grid and info.layout.width and _rate(store, column)
    ]
    if main is not None and main not in framed:
        raise SettingError(f"lhotse: {unknown('column of frames', main, framed)}")
    if not framed and not any(info.layout.kind == "waveform" for info in store.features.values()):
        raise SettingError(f"a cut needs features or audio; add a front end, or -f audio, to {store.path}")
    main = main or next(iter(framed), None)

    kind, draft = _features_type(store, main) if main else "", folder.draft()
    with draft.open("wb") as file, gzip.GzipFile("", "wb", 6, file, mtime=0) as manifest:

        def write_clip(position: int) -> None:
            files = _Files(folder, f"{split}_arrays", position)
            manifest.write(msgspec.json.encode(_cut(store, position, main, kind, files)) + b"\n")
            files.add()

        result = each_clip(store, folder, write_clip)
    folder.add(f"{split}_cuts.jsonl.gz", draft, is_list=True)
    return result


def _features_type(store: Store, column: str) -> str:
    """Lhotse joins, pads and mixes features by the rule of the extractor that their type names.

    Its filter banks all have one rule: add the exponentials. That leaves values from -23 to 88 as they are where cuts
    do not overlap, and would quietly cut off others, such as decibels.
    """
    info = store.features[column]
    if is_front_end(info.feature) and info.settings.get("log") in ("ln", "log10") and not info.settings.get("n_mfcc"):
        return "kaldi-fbank"
    logging.getLogger("melmill").warning(
        f"Lhotse mixes only log filter banks, so CutMix, CutConcatenate and left padding will not take {column};"
        " for those, export a front end such as kaldi or whisper"
    )
    return info.feature


class _Files:
    """One clip's files. They are named by number, since an id can be anything."""

    def __init__(self, folder: OutputFolder, arrays: str, position: int) -> None:
        self._folder, self._arrays, self._home = folder, arrays, folder.root / arrays
        self._stem = f"{position // _FOLDER_CLIPS}/{position}"
        self._drafts: dict[str, Path] = {}

    def npy(self, array: StoredArray) -> dict[str, Any]:
        key = self._write(".npy", array.npy_header(), array)
        return {"storage_type": "numpy_files", "storage_path": str(self._home), "storage_key": key}

    def wav(self, array: StoredArray, rate: int) -> dict[str, Any]:
        if array.nbytes > _WAV_BYTES:
            raise ClipError("too long", "its audio is over the 4 GiB that a WAV file holds; leave audio out with -f")
        # libsndfile would put the time of writing in the header, so no two exports would be the same.
        header = struct.pack("<4sI4s", b"RIFF", 36 + array.nbytes, b"WAVE")
        coding, size = _IEEE_FLOAT if array.dtype.kind == "f" else _PCM, array.dtype.itemsize
        header += struct.pack("<4sIHHIIHH", b"fmt ", 16, coding, 1, rate, size * rate, size, 8 * size)
        header += struct.pack("<4sI", b"data", array.nbytes)
        return {"type": "file", "channels": [0], "source": str(self._home / self._write(".wav", header, array))}

    def add(self) -> None:
        for key, draft in self._drafts.items():
            self._folder.add(f"{self._arrays}/{key}", draft)

    def _write(self, suffix: str, header: bytes, array: StoredArray) -> str:
        key = f"{self._stem}-{len(self._drafts)}{suffix}"
        self._drafts[key] = self._folder.draft()
        with self._drafts[key].open("wb") as file:
            file.write(header)
            array.write(file)
        return key


def _cut(store: Store, position: int, main: str | None, kind: str, files: _Files) -> dict[str, Any]:
    facts = details(store, position)
    id, speaker, text = facts.pop("id"), facts.pop("speaker"), facts.pop("text")
    arrays = {column: StoredArray(store, position, column) for column in array_columns(store)}
    rates = {c: rate_of(store, position, c) for c in arrays if store.features[c].layout.kind == "waveform"}
    lead = main or next(iter(rates))
    rate = _rate(store, main) if main else rates[lead]
    in_step = [c for c in arrays if store.features[c].layout.grid and _in_step(store, position, c, lead)]
    cut: dict[str, Any] = {"id": id, "start": 0, "duration": arrays[lead].rows / rate, "channel": 0}
    if not arrays[lead].rows:
        raise ClipError("too short", f"its {lead} has no rows, and a cut cannot be empty")
    if main:
        array = arrays.pop(main)
        hop = max(1, round(rate / _frame_rate(store, position, main)))
        # Lhotse reads round(duration / hop) frames. Where that is not all of them, the duration gives way, and is
        # whole frames, since rounding would cost one when cuts are joined.
        fits = 2 * abs(array.samples - array.rows * hop) < hop
        cut["duration"] = (array.samples if fits else array.rows * hop) / rate
        cut["features"] = {
            "type": kind,
            "num_frames": array.rows,
            "num_features": array.shape[1],
            "frame_shift": hop / rate,
            "sampling_rate": rate,
            "start": 0,
            "duration": cut["duration"],
            "recording_id": id,
            "channels": 0,
            **files.npy(array),
        }
    if heard := next((column for column in in_step if rates.get(column) == rate), None):
        array = arrays.pop(heard)
        cut["recording"] = {
            "id": id,
            "sources": [files.wav(array, rate)],
            "channel_ids": [0],
            "sampling_rate": rate,
            "num_samples": array.rows,
            "duration": array.rows / rate,
        }
    cut["custom"] = {name: _plain(value) for name, value in facts.items()}
    for column, array in arrays.items():
        stored = files.npy(array) | {"shape": array.shape}
        if column in in_step:
            stored = {"array": stored, "temporal_dim": 0, "frame_shift": 1 / _frame_rate(store, position, column)}
            stored["start"] = 0
        cut["custom"][column] = stored
    supervision = {"id": id, "recording_id": id, "start": 0, "duration": cut["duration"], "channel": 0}
    return cut | {"supervisions": [supervision | {"text": text, "speaker": speaker}], "type": "MonoCut"}


def _rate(store: Store, column: str) -> int:
    audio = store.features[column].audio
    return (audio.sample_rate or 0) if audio else 0


def _frame_rate(store: Store, position: int, column: str) -> float:
    return store.grid(position, column).frame_rate or 0.0


def _in_step(store: Store, position: int, column: str, lead: str) -> bool:
    """Whether the two start at the same point of the clip."""
    return store.trimmed(position, column) == store.trimmed(position, lead)


def _plain(value: Any) -> Any:
    mistakable = isinstance(value, dict) and not _MANIFEST_KEYS.isdisjoint(value)
    return msgspec.json.encode(value).decode() if mistakable else value
