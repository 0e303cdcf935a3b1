"""Reading a store in a bucket. A request takes far longer than its bytes do, so reads are few and go out together."""

import threading
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from melmill import remote
from melmill.errors import DamageError, MissingObjectError
from melmill.features.contract import Layout
from melmill.remote import Range, Url
from melmill.store.catalogue import MEND, read_head
from melmill.store.index import Index, load_index
from melmill.store.item import StoredClip
from melmill.store.mirror import Mirror
from melmill.store.records import Value
from melmill.store.selection import Key, Names
from melmill.store.values import PIECE, ShardReader, row_size
from melmill.store.view import Store

Spans = list[tuple[Range, bytes]]
_GAP = 128 << 10  # unwanted bytes that cost less than another request
_RECENT = 32  # reads that are remembered, and so shards that can be gone through side by side
_thread = threading.local()


def hold(spans: Spans) -> None:
    """Have this thread's reads served from these bytes, in place of those that it held before."""
    _thread.held = {}
    for span in spans:
        _thread.held.setdefault(span[0].url, []).append(span)


def fetch(wanted: Iterable[Range]) -> Spans:
    """These ranges, all at once, with neighbours joined."""
    joined: list[Range] = []
    for one in sorted(wanted):
        if joined and (last := joined[-1]).url == one.url and one.start - last.end <= _GAP and last.size < PIECE:
            joined[-1] = last._replace(end=max(last.end, one.end))
        else:
            joined.append(one)
    with suppress(MissingObjectError):  # reading the value will name it
        return list(zip(joined, remote.read_ranges(joined), strict=True))
    return []


class BucketStore(Store):
    """A store whose `path` is a URL. Its index is on the local disk, and its values are read as they are asked for."""

    _shards: "_BucketShards"

    def __init__(self, url: Url, features: Names = None, checksums: bool = True, catalogue: str = "") -> None:
        self.mirror = Mirror(url, catalogue or read_head(url).catalogue)
        super().__init__(self.mirror.root, features, checksums)

    def _attach(self, root: Path, *rest: Any) -> None:
        super()._attach(self.mirror.root, *rest)
        self.path = self.mirror.url

    def _load_store(self, files: Sequence[str] | None) -> tuple[Index, ShardReader]:
        index = load_index(self.mirror.root, files)
        index.reader = _BucketShards(self.mirror, self._checksums)
        return index, index.reader

    def __getstate__(self) -> tuple:
        return self.mirror, super().__getstate__()

    def __setstate__(self, state: tuple) -> None:
        self.mirror = state[0]
        super().__setstate__(state[1])

    def __getitems__(self, keys: Sequence[Key]) -> list[StoredClip]:
        """How a DataLoader asks for a batch."""
        hold(fetch(self.mirror.keep(one for key in keys for one in self.ranges(key, self.features))))
        return [self[key] for key in keys]

    @property
    def size(self) -> int:
        return sum(member.size for member in self.mirror.catalogue.files.values())

    def ranges(self, key: Key, columns: Iterable[str], start: int = 0, stop: int | None = None) -> list[Range]:
        """What reading these rows of a clip's values would ask for."""
        row, found = self._row(key), []
        for column in columns:
            if self._has(row, column) and (value := self.index.values[column][row]).shard:
                found.append(self._shards.range_of(value, self.index.head.features[column].layout, start, stop))
        return [one for one in found if one.size > 0]


class _BucketShards(ShardReader):
    def __init__(self, mirror: Mirror, check: bool) -> None:
        super().__init__(mirror.root, check)
        self._mirror = mirror
        self._recent: deque[tuple[Range, bytes]] = deque(maxlen=_RECENT)

    def range_of(self, value: Value, layout: Layout, start: int = 0, stop: int | None = None) -> Range:
        step, stop = row_size(value, layout), value.rows if stop is None else min(stop, value.rows)
        low, high = self._extent(start * step, stop * step, value.rows * step)
        return self._range("a value", value.shard, value.offset + low, high - low)

    def read_together(self, id: str, values: Mapping[str, tuple[Value, Layout]]) -> dict[str, np.ndarray]:
        """If the first has been fetched ahead, so has all that is wanted of the others."""
        column, (value, layout) = next(iter(values.items()))
        if self._in_memory(wanted := self.range_of(value, layout)) is not None or self._mirror.has(wanted):
            return {column: self.read(f"{column} of {id}", value, layout)}
        return super().read_together(id, values)

    def _range(self, label: str, shard: str, offset: int, size: int) -> Range:
        if (member := self._mirror.catalogue.files.get(shard)) is None or offset < 0 or offset + size > member.size:
            raise self._damage(label, shard, "does not reach that far")
        return Range(f"{self._mirror.url}/{member.object}", member.offset + offset, member.offset + offset + size)

    def _fetch(self, label: str, shard: str, offset: int, size: int) -> np.ndarray:
        wanted, data = self._range(label, shard, offset, size), np.empty(max(size, 0), np.uint8)
        if (held := self._in_memory(wanted)) is not None:
            data.data[:] = held
        elif size > 0 and not self._mirror.read(wanted, data.data):
            try:
                self._download(wanted, data.data)
            except MissingObjectError:
                problem = "is missing or cut short; if the store has been updated since it was opened, open it again"
                raise self._damage(label, shard, problem) from None
        return data

    def _in_memory(self, wanted: Range) -> memoryview | None:
        for (url, start, _), data in (*getattr(_thread, "held", {}).get(wanted.url, ()), *self._recent):
            if start <= wanted.start and wanted.end <= start + len(data) and url == wanted.url:
                return memoryview(data)[wanted.start - start : wanted.end - start]
        return None

    def _download(self, wanted: Range, into: memoryview) -> None:
        """A read that follows on from an earlier one takes twice as much as that, since more will follow."""
        url, start, end = wanted
        if wanted.size <= PIECE:
            for span in list(self._recent):
                if (last := span[0]).url == url and last.start <= start <= last.end + max(_GAP, last.size):
                    end = max(end, min(start + min(2 * last.size, PIECE), self._mirror.size_of(url)))
                    with suppress(ValueError):  # another thread was quicker
                        self._recent.remove(span)
        parts = [Range(url, at, min(at + PIECE, end)) for at in range(start, end, PIECE)]
        for first in range(0, len(parts), remote.CONNECTIONS):
            some = parts[first : first + remote.CONNECTIONS]
            for part, data in zip(some, remote.read_ranges(some), strict=True):
                if len(data) < len(room := into[part.start - start : part.end - start]):
                    raise MissingObjectError(url)
                room[:] = memoryview(data)[: len(room)]
        self._recent.append((part, data))

    def _damage(self, label: str, shard: str, problem: str) -> DamageError:
        member = self._mirror.catalogue.files.get(shard)
        place = self._mirror.url / (member.object if member else shard)
        return DamageError(f"{label} is damaged: {place} {problem}. To repair it, {MEND}")
