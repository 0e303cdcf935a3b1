"""Recordings of noise and of rooms, read when they are drawn. What is drawn never depends on what is in memory."""

import logging
import math
import os
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from melmill import dsp
from melmill.audio.decode import Decoder
from melmill.audio.resample import resample
from melmill.corpus.folder import walk
from melmill.errors import ClipError, DamageError, SettingError, StoreError
from melmill.files import user_path
from melmill.remote import is_url
from melmill.store.folder import is_store
from melmill.store.reader import open
from melmill.store.view import Store

Source = Store | str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_WHOLE_SECONDS = 30  # a longer recording is read a stretch at a time, and cannot be an impulse response
_DECAY_SECONDS = 2  # a longer response has little of its energy in its second half, even in a cathedral
_MEMORY = 128 << 20  # bytes kept for each source, in each worker
_MARGIN_SECONDS = 0.02  # read on each side of a stretch, for the resampler to settle
_QUIETEST = 1e-15  # an energy below that of one step of 24-bit audio
_DRAWS = 1000


class Sounds:
    """The recordings of folders and files, or of a store. The silent and the unreadable are named once, and left out.

    `prepare` makes what is kept of a whole recording, from its samples and rate: an array, and whatever goes with it.
    """

    def __init__(self, owner: str, source: Source, prepare: Callable[[np.ndarray, int], Any] | None = None) -> None:
        self._owner, self._prepare = owner, prepare
        self._shelf = _shelf(owner, source)
        self._where = self._shelf.where
        self._sizes: dict[int, tuple[int, int] | None] = {}  # samples and rate, or None for one that is left out
        self._kept: OrderedDict[tuple[int, int], Any] = OrderedDict()
        self._bytes = 0
        if not any(self._size(index) and self._is_heard(index) for index in range(len(self._shelf))):
            raise SettingError(f"{owner}: {self._where} holds no usable recording; give a folder of audio, or a store")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": OrderedDict(), "_bytes": 0}

    def whole(self, rate: int, rng: np.random.Generator) -> Any:
        """What `prepare` makes of a random recording."""
        return next(kept for index, _ in self._draws(rng) if (kept := self._whole(index, rate)))

    def stretch(self, count: int, rate: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """`count` samples from a random place in a random recording, not to be changed, and their energy."""
        stretches = (self._stretch(index, share, count, rate) for index, share in self._draws(rng))
        return next((samples, energy) for samples in stretches if samples is not None and (energy := _heard(samples)))

    def _draws(self, rng: np.random.Generator) -> Iterator[tuple[int, float]]:
        for _ in range(_DRAWS):
            which, share = rng.random(2).tolist()
            if self._size(index := int(which * len(self._shelf))):
                yield index, share
        raise SettingError(f"{self._owner}: nearly all of {self._where} is silent or unreadable; give other recordings")

    def _size(self, index: int) -> tuple[int, int] | None:
        if index not in self._sizes:
            try:
                samples, rate = self._sizes[index] = self._shelf.size(index)
                if self._prepare and samples > _WHOLE_SECONDS * rate:
                    self._leave_out(index, f"it lasts over {_WHOLE_SECONDS} s, so it is no impulse response")
            except (ClipError, OSError) as error:
                self._leave_out(index, error)
        return self._sizes[index]

    def _is_heard(self, index: int) -> bool:
        samples, rate = self._sizes[index] or (0, 0)
        return samples > _WHOLE_SECONDS * rate or bool(self._whole(index, rate))

    def _leave_out(self, index: int, why: Any) -> None:
        self._sizes[index] = None
        logging.getLogger("melmill").warning("%s leaves out %s: %s", self._owner, self._shelf.name(index), why)

    def _whole(self, index: int, rate: int) -> Any:
        if (index, rate) in self._kept:
            self._kept.move_to_end((index, rate))
            return self._kept[index, rate]
        _, own_rate = self._sizes[index] or (0, rate)
        try:
            samples = self._shelf.read(index, 0, 2 * _WHOLE_SECONDS * own_rate, seek=False)
        except (ClipError, DamageError, OSError) as error:
            return self._leave_out(index, error)
        if not _heard(samples):
            return self._leave_out(index, "it is silent, or not finite")
        if self._prepare and _is_sustained(samples, own_rate):  # RIRS_NOISES keeps noises among its rooms
            return self._leave_out(index, "it does not die away, so it is no impulse response")
        if self._prepare and own_rate != rate:  # a response may peak at once, and the resampler rings before that
            samples = np.pad(samples, round(_MARGIN_SECONDS * own_rate))
        if not _heard(samples := resample(samples, own_rate, rate)):
            return None
        kept = self._kept[index, rate] = self._prepare(samples, rate) if self._prepare else (samples,)
        self._bytes += kept[0].nbytes
        while self._bytes > _MEMORY:
            self._bytes -= self._kept.popitem(last=False)[1][0].nbytes
        return kept

    def _stretch(self, index: int, share: float, count: int, rate: int) -> np.ndarray | None:
        size, own_rate = self._sizes[index] or (0, rate)
        if size <= _WHOLE_SECONDS * own_rate:
            return (kept := self._whole(index, rate)) and _looped(kept[0], share, count)
        needed = -(-count * own_rate // rate) + (2 * round(_MARGIN_SECONDS * own_rate) if own_rate != rate else 0)
        start = int(share * max(0, size - needed + 1))
        try:
            samples = resample(self._shelf.read(index, start, start + needed, seek=True), own_rate, rate)
        except (ClipError, DamageError, OSError):
            return None  # other stretches may be whole, and to leave them out would depend on what was drawn before
        return _looped(samples, 0.5 if len(samples) >= count else share, count) if len(samples) else None


def _shelf(owner: str, source: Source) -> "_Files | _Stored":
    if isinstance(source, Store):
        return _Stored(owner, source)
    if isinstance(source, str) and is_url(source):
        return _Stored(owner, open(source))
    listed: Any = source if isinstance(source, list | tuple) else [source]
    if not listed or not all(isinstance(each, str | os.PathLike) for each in listed):
        raise SettingError(
            f"{owner}: source={source!r} is not valid; give a folder or a store, or a list of folders and files"
        )
    paths = [user_path(each).resolve() for each in listed]
    return _Stored(owner, paths[0]) if len(paths) == 1 and _is_store(paths[0]) else _Files(owner, paths)


def _is_sustained(samples: np.ndarray, rate: int) -> bool:
    return len(samples) > _DECAY_SECONDS * rate and _heard(samples[len(samples) // 2 :]) > _heard(samples) / 4


def _is_store(path: Path) -> bool:
    try:
        return is_store(path)
    except StoreError:  # it holds other files
        return False


def _looped(samples: np.ndarray, share: float, count: int) -> np.ndarray:
    if len(samples) >= count:
        return samples[int(share * (len(samples) - count + 1)) :][:count]
    start = int(share * len(samples))
    return np.tile(samples, -(-(start + count) // len(samples)))[start : start + count]


def _heard(samples: np.ndarray) -> float:
    """The energy, or 0 for what is silent or not finite."""
    return energy if _QUIETEST < (energy := dsp.mixing.energy(samples)) < math.inf else 0.0


class _Files:
    def __init__(self, owner: str, paths: Sequence[Path]) -> None:
        self.where, files = str(paths[0]) if len(paths) == 1 else f"the list from {paths[0]} on", set[str]()
        for path in paths:
            if not path.exists():
                raise SettingError(f"{owner}: {path} does not exist; give a folder of audio, or a store")
            if len(paths) > 1 and path.is_dir() and _is_store(path):
                raise SettingError(f"{owner}: {path} is a store, which cannot be in a list; give it a step of its own")
            found = [] if path.is_file() else walk(str(path)).folders
            files.update((folder.path + name for folder in found for name in folder.audio) if found else [str(path)])
        self._paths = sorted(files)

    def __len__(self) -> int:
        return len(self._paths)

    def name(self, index: int) -> str:
        return self._paths[index]

    def size(self, index: int) -> tuple[int, int]:
        with Decoder(self._paths[index]) as decoder:
            stated = round((decoder.stated_seconds or 0) * decoder.rate)
            return stated or sum(map(len, decoder.blocks())), decoder.rate

    def read(self, index: int, start: int, stop: int, seek: bool) -> np.ndarray:
        """The first channel: a mix of a room's microphones would be no room's response."""
        if seek:
            import soundfile

            with suppress(soundfile.SoundFileError):
                path = os.fsencode(self._paths[index])
                return soundfile.read(path, stop - start, start, dtype="float32", always_2d=True)[0][:, 0]
        pieces, position = [np.empty(0, np.float32)], 0
        with Decoder(self._paths[index]) as decoder:  # it cannot seek, but reads every format
            for block in decoder.blocks():
                pieces.append(block[max(0, start - position) : stop - position, 0].copy())
                if (position := position + len(block)) >= stop:
                    break
        return np.concatenate(pieces)


class _Stored:
    def __init__(self, owner: str, source: Store | Path) -> None:
        store = source if isinstance(source, Store) else open(source)
        self._column = next((name for name, info in store.features.items() if info.feature == "audio"), "")
        if not self._column:
            raise SettingError(f"{owner}: the store {store.path} has no audio; build it with -f audio")
        self._store, self.where = store.select(features=self._column), str(store.path)

    def __len__(self) -> int:
        return len(self._store)

    def name(self, index: int) -> str:
        return f"{self._store[index]['id']} of {self._store.path}"

    def size(self, index: int) -> tuple[int, int]:
        return self._store.shape(index, self._column)[0], round(self._store.grid(index, self._column).frame_rate or 0)

    def read(self, index: int, start: int, stop: int, seek: bool) -> np.ndarray:
        return self._store.read(index, self._column, start, stop)
