"""Reading a flat store: each clip's samples and log-mel in `NAME.bin`, with a line about each in `NAME.dat`."""

import mmap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import xxhash

from melmill.errors import DamageError, SettingError, StoreError
from melmill.features.columns import ColumnInfo
from melmill.features.contract import AudioInput, Grid, Layout
from melmill.features.settings import settings_dict
from melmill.store.head import Head
from melmill.store.index import Index
from melmill.store.parts import Part
from melmill.store.records import Record, Value
from melmill.store.selection import Names
from melmill.store.tables import to_table
from melmill.store.values import ShardReader
from melmill.store.view import Store

CELL = np.dtype("<f4")
RECIPE_SUFFIX = ".recipe.json"
_PROBES = 16  # clips whose values are looked at to tell the two definitions apart
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**60)]


class Entry(msgspec.Struct, kw_only=True, gc=False):
    """A line of the index, with its keys in their order. Offsets are in bytes."""

    id: str
    audio: str = ""
    sample_rate: Annotated[int, msgspec.Meta(ge=1, le=2**31)]
    duration: float = 0.0
    audio_offset: _Count
    audio_length: _Count
    mel_offset: _Count
    mel_shape: tuple[Annotated[int, msgspec.Meta(ge=1, le=2**31)], _Count]  # bands, then frames
    dtype: Literal["float32"] = "float32"


class Recipe(msgspec.Struct):
    """The front end that made the mels, which the format itself does not record."""

    frontend: str
    settings: dict[str, Any]
    index_checksum: str  # a recipe left beside another program's index is not believed


def find_index(path: Path) -> Path | None:
    """The index of the flat store that `path` names, by either of its files or by its folder."""
    if path.is_file():
        return _sibling(path, ".dat") if path.suffix.lower() in (".dat", ".bin") else None
    indexes = [file for file in sorted(path.glob("[!.]*.[dD][aA][tT]")) if _sibling(file, ".bin").is_file()]
    if len(indexes) > 1:
        raise StoreError(f"{path} holds several flat stores; open one of {', '.join(file.name for file in indexes)}")
    return indexes[0] if indexes else None


def _sibling(path: Path, suffix: str) -> Path:
    spellings = path.with_suffix(suffix), path.with_suffix(suffix.upper())
    return next((file for file in spellings if file.exists()), spellings[0])


class FlatStore(Store):
    """A flat store, with the columns `audio` and `mel` (time first). It has no speakers, text, flags or checksums.

    Attributes
    ----------
    definition : str or None
        The front end that made the mels: that of the recipe beside the store, or else "librosa" or "flat-numpy", as
        their shapes and values show. None if neither fits.
    """

    path: Path

    def _load_store(self, files: Sequence[str] | None) -> tuple[Index, ShardReader]:
        root, blob = self.path, _Blob(_sibling(self.path, ".bin"))
        text = _read(root)
        checksum = xxhash.xxh3_64_hexdigest(text)
        version = [checksum, blob.version]
        if files is not None and files != version:
            raise DamageError(f"{root} has been rewritten since it was opened; open it again")
        entries = _entries(root, text, blob)
        recipe = _recipe(root, checksum) or _classify(entries, blob)
        self.definition = recipe.frontend if recipe else None
        features = _columns(entries, recipe)
        head = Head(source=str(root.parent), columns={"file": "text"}, features=features, done=[0])
        table = to_table(list(map(_record, entries)), head)
        return Index(root, head, [Part([], head, table.column_names, len(table), table)], version), blob

    def select(self, *, flags: Names = None, exclude: Names = None, **filters: Any) -> Store:
        if flags is not None or exclude is not None:
            raise SettingError(
                f"{self.path} is a flat store, which has no flags; build a store from its audio for them"
            )
        return super().select(**filters)


class _Blob(ShardReader):
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            status = path.stat()
            with path.open("rb") as file:
                self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if status.st_size else None
        except OSError as error:
            raise _unreadable(path, error) from None
        self.size = len(self._map or b"")
        self.version = f"{self.size}-{status.st_mtime_ns}"

    def read(self, label: str, value: Value, layout: Layout, start: int = 0, stop: int | None = None) -> np.ndarray:
        # Touching a mapped page past the end of a file kills the process, and the format's own writer truncates.
        if self._map is not None and self._map.size() < self.size:
            raise DamageError(f"{label} is lost: {self.path} has been cut short since it was opened")
        cells = np.frombuffer(self._map or b"", CELL, value.rows * (value.width or 1), value.offset)
        rows = cells.reshape(value.width, value.rows).T if value.width else cells
        return np.array(rows[start:stop], np.float32, order="C")

    def read_together(self, id: str, values: Mapping[str, tuple[Value, Layout]]) -> dict[str, np.ndarray]:
        return {column: self.read(f"{column} of {id}", *value) for column, value in values.items()}


def _unreadable(path: Path, error: OSError) -> StoreError:
    return StoreError(f"cannot read {path}: {error.strerror}; a flat store needs its .dat and .bin side by side")


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            # Other programs' .dat files can be huge, and are told by their start.
            start = file.read(4096)
            return start + file.read() if b"{" in start or not start.strip() else start
    except OSError as error:
        raise _unreadable(path, error) from None


def _entries(path: Path, text: bytes, blob: _Blob) -> list[Entry]:
    try:
        lines = text.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    except UnicodeDecodeError:
        raise StoreError(f"{path} is not UTF-8 text, as the index of a flat store is; save it as UTF-8") from None
    decode = msgspec.json.Decoder(Entry, strict=False).decode
    entries = []
    seen: dict[str, int] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            entry = decode(line)
        except (msgspec.DecodeError, RecursionError) as error:
            raise StoreError(
                f"{path}, line {number}, is not a flat store's record: {error}; mend or remove it"
            ) from None
        if seen.setdefault(entry.id, number) != number:
            raise StoreError(f"{path} has the id {entry.id!r} on lines {seen[entry.id]} and {number}; rename one")
        bands, frames = entry.mel_shape
        end = max(
            entry.audio_offset + CELL.itemsize * entry.audio_length, entry.mel_offset + CELL.itemsize * bands * frames
        )
        if end > blob.size:
            raise DamageError(
                f"{entry.id} ends at byte {end:,}, but {blob.path} has {blob.size:,}: it is cut short, or belongs to"
                f" another index. Restore it, or remove line {number} and those after it from {path.name}"
            )
        entries.append(entry)
    if not entries:
        raise StoreError(f"{path} lists no clips; write the flat store again")
    return entries


def _record(entry: Entry) -> Record:
    samples, (bands, frames) = entry.audio_length, entry.mel_shape
    values = {
        "audio": Value(offset=entry.audio_offset, rows=samples, samples=samples),
        "mel": Value(offset=entry.mel_offset, rows=frames, width=bands, samples=samples),
    }
    extra = {"file": entry.audio}
    seconds = samples / entry.sample_rate
    return Record(entry.id, extra=extra, sample_rate=entry.sample_rate, channels=1, seconds=seconds, values=values)


def _recipe(index: Path, checksum: str) -> Recipe | None:
    path = index.with_suffix(RECIPE_SUFFIX)
    try:
        recipe = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=Recipe)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise StoreError(f"cannot read the recipe {path}: {error}; restore or remove it") from None
    return recipe if recipe.index_checksum == checksum else None


def _classify(entries: list[Entry], blob: _Blob) -> Recipe | None:
    """Every clip's shape must fit a definition. librosa's also puts each clip's loudest cell at 0 dB."""
    from melmill.features.frontend import frontend

    for name in ("librosa", "flat-numpy"):
        made = frontend(name)
        if any(
            e.sample_rate != made.sample_rate or e.mel_shape != (made.width, made.frame_count(e.audio_length))
            for e in entries
        ):
            continue
        probes = entries[:: -(-len(entries) // _PROBES)]
        peaks = (blob.read(e.id, _record(e).values["mel"], Layout("frames")).max() for e in probes)
        if name != "librosa" or all(abs(peak) < 1e-3 for peak in peaks):
            return Recipe(name, settings_dict(made.definition), "")
    return None


def _columns(entries: list[Entry], recipe: Recipe | None) -> dict[str, ColumnInfo]:
    from melmill.features.frontend import frontend

    rates = {entry.sample_rate for entry in entries}
    rate = min(rates) if len(rates) == 1 else None

    def column(feature: str, settings: dict[str, Any], layout: Layout) -> ColumnInfo:
        return ColumnInfo(feature, 1, settings, {}, AudioInput(rate), layout, {}, [], [], False, "flat")

    mel = column("import", {}, Layout("frames"))
    if recipe is not None:
        made = frontend("mel", **recipe.settings)
        mel = column(recipe.frontend, recipe.settings, Layout("frames", width=made.width, grid=made.grid))
    return {"audio": column("audio", {"sample_rate": rate}, Layout("waveform", grid=Grid(rate))), "mel": mel}
