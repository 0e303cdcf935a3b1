"""One value's bytes: their checksums, and reading them back."""

import os
import struct
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from melmill.errors import DamageError
from melmill.features.contract import Layout
from melmill.store.encodings import served
from melmill.store.folder import promised
from melmill.store.locks import Handle
from melmill.store.records import Value

BLOCK = 32 << 10  # bytes under one checksum; a slice is read to the edges of its blocks
PIECE = 128 * BLOCK  # how much of a long value is in memory at once
OPEN_FILES = 64


def checksums(data: Any) -> bytes:
    """A little-endian XXH3-64 for each block of a flat byte buffer."""
    view = memoryview(data)
    if 0 < len(view) <= BLOCK:
        return xxh3_64_intdigest(view).to_bytes(8, "little")
    sums = [xxh3_64_intdigest(view[start : start + BLOCK]) for start in range(0, len(view), BLOCK)]
    return struct.pack(f"<{len(sums)}Q", *sums)


def stored_dtype(layout: Layout, encoding: str | None = None) -> np.dtype:
    if encoding not in (None, "float16", "int16"):
        raise DamageError(f"the index gives a value the type {encoding!r}; build the store again")
    return np.dtype(encoding or (np.uint8 if layout.kind == "json" else layout.dtype))


def row_size(value: Value, layout: Layout) -> int:
    return (value.width or 1) * stored_dtype(layout, value.encoding).itemsize


def decoded(array: np.ndarray, layout: Layout) -> Any:
    """An array that was read, as its feature gave it."""
    return msgspec.json.decode(array.data) if layout.kind == "json" else array


def piece_bounds(rows: int, row_bytes: int) -> Iterator[tuple[int, int]]:
    """Row ranges of about `PIECE` bytes that cover a value; one empty range for an empty value."""
    step = max(1, PIECE // row_bytes)
    return ((start, min(start + step, rows)) for start in range(0, max(rows, 1), step))


class ShardReader:
    """Reads values from any thread or forked process, keeping a bounded number of files open."""

    def __init__(self, root: Path, check: bool = True) -> None:
        self._root = root
        self._check = check

        @lru_cache(OPEN_FILES)
        def open_shard(name: str) -> Handle:
            promised(name)
            return Handle(root / name)

        self._open = open_shard

    def read(self, label: str, value: Value, layout: Layout, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Rows `start` up to `stop`, which must lie within the value. `label` names it in errors."""
        return served(self.stored(label, value, layout, start, stop), value.encoding)

    def stored(self, label: str, value: Value, layout: Layout, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The same, in the type in which they lie in their shard."""
        step = row_size(value, layout)
        first, last = start * step, (value.rows if stop is None else stop) * step
        low, high = self._extent(first, last, value.rows * step)
        data = self._fetch(label, value.shard, value.offset + low, high - low)
        self._verify(label, value, data, low)
        return _shaped(data, first - low, last - low, value, layout)

    def pieces(self, label: str, value: Value, layout: Layout, as_stored: bool = False) -> Iterator[np.ndarray]:
        for start, stop in piece_bounds(value.rows, row_size(value, layout)):
            yield (self.stored if as_stored else self.read)(label, value, layout, start, stop)

    def read_together(self, id: str, values: Mapping[str, tuple[Value, Layout]]) -> dict[str, np.ndarray]:
        """Values that lie side by side in one shard, in one read."""
        spans = {column: (v.offset, v.offset + v.rows * row_size(v, layout)) for column, (v, layout) in values.items()}
        filled = [span for span in spans.values() if span[0] < span[1]] or [(0, 0)]
        low, high = min(filled)[0], max(filled)[1]
        data = self._fetch(id, next(iter(values.values()))[0].shard, low, high - low)
        arrays = {}
        for column, (value, layout) in values.items():
            part = data[spans[column][0] - low : spans[column][1] - low]
            self._verify(f"{column} of {id}", value, part, 0)
            arrays[column] = served(_shaped(part, 0, len(part), value, layout), value.encoding)
        return arrays

    def _extent(self, first: int, last: int, size: int) -> tuple[int, int]:
        """The bytes of a value that are read for those from `first` up to `last`."""
        return (first - first % BLOCK, min(last + -last % BLOCK, size)) if self._check else (first, last)

    def _fetch(self, label: str, shard: str, offset: int, size: int) -> np.ndarray:
        try:
            handle = self._open(shard)
            if min(offset, size) < 0 or offset + size > _size(shard):
                raise self._damage(label, shard, "does not reach that far")
            data = np.empty(size, np.uint8)
            done = 0
            while done < size:  # one call, unless the value is over 2 GB
                count = os.preadv(handle.descriptor, [data.data[done:]], offset + done)
                if not count:
                    raise self._damage(label, shard, "is cut short")
                done += count
        except OSError as error:
            raise self._damage(label, shard, f"cannot be read ({error.strerror})") from None
        return data

    def _verify(self, label: str, value: Value, data: np.ndarray, position: int) -> None:
        if self._check:
            sums, start = checksums(data), position // BLOCK * 8
            if sums != value.checksums[start : start + len(sums)]:
                raise self._damage(label, value.shard, "does not match its checksum")

    def _damage(self, label: str, shard: str, problem: str) -> DamageError:
        remedy = "run `melmill verify` on the store, then the build again to repair it"
        return DamageError(f"{label} is damaged: {self._root / shard} {problem}; {remedy}")


@lru_cache(4096)
def _size(shard: str) -> int:
    return promised(shard)[1]


def _shaped(data: np.ndarray, start: int, stop: int, value: Value, layout: Layout) -> np.ndarray:
    rows = (stop - start) // row_size(value, layout)
    return np.ndarray((rows, value.width) if value.width else rows, stored_dtype(layout, value.encoding), data, start)
