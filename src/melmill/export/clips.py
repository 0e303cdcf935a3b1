"""Going through a store's clips for an export, a few megabytes at a time."""

import io
import json
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np

from melmill.corpus.clip import Failure
from melmill.errors import ClipError, DamageError, SettingError, StoreError, unknown
from melmill.export import Exported
from melmill.export.folder import OutputFolder
from melmill.store.columns import COUNTS
from melmill.store.values import piece_bounds
from melmill.store.view import Store


def each_clip(store: Store, folder: OutputFolder, write: Callable[[int], bool | None]) -> Exported:
    """Call `write` with every position; it returns False for a clip that was there already.

    A clip that cannot be written is listed, and the rest go on.
    """
    failed, reused = [], 0
    for position, clip in enumerate(store):
        folder.progress(position, len(store))
        try:
            if missing := [column for column in store.features if column not in clip]:
                raise ClipError("missing value", f"it has no {missing[0]}; build again, or choose features with -f")
            reused += write(position) is False
        except ClipError as error:
            failed.append(Failure(clip["id"], error.cause, error.detail))
        except DamageError as error:
            failed.append(Failure(clip["id"], "damaged", str(error)))
    return Exported(len(store) - len(failed) - reused, reused, failed)


def written_ids(store: Store, result: Exported) -> list[str]:
    failed = {failure.id for failure in result.failed}
    return [id for id in store.ids if id not in failed]


def with_only(store: Store, *columns: str) -> Store:
    """Unlike `select`, this keeps the clips that lack a value, so that they are reported."""
    chosen = store.take(np.arange(len(store)))
    chosen.features = {column: store.features[column] for column in columns}
    return chosen


def one_column(store: Store, setting: str, chosen: str | None, features: tuple[str, ...], to_add: str) -> str:
    """The column that a format's `setting` names, or else the one of that name, or the only one of these features."""
    found = [column for column, info in store.features.items() if info.feature in features]
    if not found:
        raise StoreError(f"{store.path} has no {setting} to export; build it again with {to_add}")
    if chosen is not None and chosen not in found:
        raise SettingError(unknown(f"column of {setting}", chosen, found))
    if chosen is None and len(found) > 1 and setting not in found:
        raise SettingError(f"{store.path} has {', '.join(found)}; choose one with --set {setting}=COLUMN")
    return chosen or (setting if setting in found else found[0])


def describe_features(store: Store) -> dict[str, Any]:
    """What made each column, as JSON."""
    return {
        column: {"feature": info.feature, "settings": info.settings, "layout": msgspec.to_builtins(info.layout)}
        | {"facts": info.facts}
        for column, info in store.features.items()
    }


@contextmanager
def all_or_nothing(file: BinaryIO) -> Iterator[None]:
    """Take back what the block appended to `file` if it fails."""
    start = file.tell()
    try:
        yield
    except (ClipError, DamageError):
        file.seek(start)
        file.truncate()
        raise


class StoredArray:
    """One clip's value of one column, not read yet."""

    def __init__(self, store: Store, position: int, column: str) -> None:
        self._store, self._position, self._column = store, position, column
        self.shape = store.shape(position, column)
        self.rows, self.samples = self.shape[0], store.sample_count(position, column)
        self.dtype = np.dtype(store.features[column].layout.dtype)
        self._row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self.nbytes = self.rows * self._row_bytes

    def pieces(self) -> Iterator[np.ndarray]:
        for start, stop in piece_bounds(self.rows, self._row_bytes):
            yield self._store.read(self._position, self._column, start, stop)

    def npy_header(self) -> bytes:
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(
            header, {"descr": self.dtype.str, "fortran_order": False, "shape": self.shape}
        )
        return header.getvalue()

    def write(self, file: BinaryIO) -> None:
        for piece in self.pieces():
            file.write(piece.data)


def array_columns(store: Store) -> list[str]:
    return [column for column, info in store.features.items() if info.layout.is_array]


def rate_of(store: Store, position: int, column: str) -> int:
    """A waveform's sample rate."""
    return round(store.grid(position, column).frame_rate or 0)


def counts_of(store: Store) -> dict[str, str]:
    """The name of each count that gives an array its meaning, and that array's column."""
    kinds = {column: info.layout.kind for column, info in store.features.items()}
    return {f"{column}_{COUNTS[kind]}": column for column, kind in kinds.items() if kind in COUNTS}


def details(store: Store, position: int) -> dict[str, Any]:
    """All of a clip but its arrays, with its length and the counts that give those their meaning."""
    clip, arrays = store[position], array_columns(store)
    facts: dict[str, Any] = {"seconds": float(store.seconds[position])}
    for name, column in counts_of(store).items():
        is_waveform = store.features[column].layout.kind == "waveform"
        facts[name] = rate_of(store, position, column) if is_waveform else store.sample_count(position, column)
    facts = {name: value for name, value in facts.items() if name not in store.features}
    return {name: clip[name] for name in clip if name not in arrays} | facts


def published_speakers(path: Path) -> dict[str, int]:
    with suppress(OSError, ValueError):
        return msgspec.json.decode(path.read_bytes(), type=dict[str, int])
    return {}


def number_speakers(folder: OutputFolder, name: str, speakers: Iterable[str]) -> dict[str, int]:
    """Each speaker's id, which the file `name` lists. A model learns them, so none there is changed or used again."""
    ids = published_speakers(folder.root / name)
    first = max(ids.values(), default=-1) + 1
    ids |= {speaker: id for id, speaker in enumerate(sorted(set(speakers) - ids.keys()), first)}
    folder.write(name, json.dumps(ids, indent=4).encode() + b"\n")
    return ids


def add_shards(folder: OutputFolder, drafts: list[Path], split: str, suffix: str) -> None:
    """Each name carries the count, so that a missing shard shows."""
    folder.claim(f"{split}-{'[0-9]' * 5}-of-{'[0-9]' * 5}{suffix}")
    for number, draft in enumerate(drafts):
        folder.add(f"{split}-{number:05}-of-{len(drafts):05}{suffix}", draft)
