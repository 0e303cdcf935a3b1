"""The rows of a long value, kept on disk while they are being made."""

import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from melmill.store.folder import scratch_name, writing
from melmill.store.locks import Handle
from melmill.store.values import PIECE, checksums, piece_bounds


class Spool:
    """Like an array that can be appended to and sliced by rows. Its file has no name, so a kill leaves nothing."""

    def __init__(self, root: Path, dtype: np.dtype) -> None:
        self._root = root
        self.dtype = dtype
        self.shape: tuple[int, ...] = (0,)
        with writing(root):
            path = scratch_name(root)
            self._handle = Handle(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
            path.unlink()

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def nbytes(self) -> int:
        return len(self) * self._row_bytes

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(len(self))
        array = np.empty((stop - start, *self.shape[1:]), self.dtype)
        flat = array.reshape(-1).view(np.uint8)
        for low in range(0, len(flat), PIECE):
            os.preadv(self._handle.descriptor, [flat[low : low + PIECE].data], start * self._row_bytes + low)
        return array

    def append(self, rows: np.ndarray) -> None:
        if len(rows):
            self.shape = (len(self) + len(rows), *rows.shape[1:])
            self._put(len(self) - len(rows), rows)

    def rewrite(self, change: Callable[[np.ndarray], np.ndarray]) -> None:
        """Replace every piece, in order, by what `change` makes of it."""
        for start, stop in piece_bounds(len(self), self._row_bytes):
            self._put(start, change(self[start:stop]))

    def pieces(self) -> Iterator[np.ndarray]:
        return (self[start:stop] for start, stop in piece_bounds(len(self), self._row_bytes))

    def checksums(self) -> bytes:
        starts = range(0, self.nbytes, PIECE)
        return b"".join(checksums(os.pread(self._handle.descriptor, PIECE, start)) for start in starts)

    @property
    def _row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def _put(self, start: int, rows: np.ndarray) -> None:
        data = np.ascontiguousarray(rows, self.dtype).reshape(-1).view(np.uint8).data
        offset = start * self._row_bytes
        with writing(self._root):
            while data:
                count = os.pwrite(self._handle.descriptor, data, offset)
                data, offset = data[count:], offset + count
