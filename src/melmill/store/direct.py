"""Writing a large file past the page cache, on a thread of its own.

A shard is synced as soon as it is written and not read again by the build. Caching it costs more processor time than
computing it, and pushes the corpus out of memory.
"""

import errno
import fcntl
import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

_CHUNK = 2 << 20
_QUEUED = 8  # chunks. A disk may take no writes while it syncs the file before, and the work must go on meanwhile
_PAGE = 4096  # direct writes need addresses, offsets and lengths that are multiples of this
_DIRECT = getattr(os, "O_DIRECT", 0)


class DirectFile:
    """A new file, written from start to end. What does not fill a chunk, or cannot go direct, is written as usual."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("xb", buffering=0)
        self._chunk, self._used = _aligned_chunk(), 0
        self._thread = ThreadPoolExecutor(1, "melmill writer")
        self._queue: deque[tuple[Future[None], np.ndarray]] = deque()

    def write(self, data: memoryview) -> None:
        rest = np.frombuffer(data, np.uint8)
        while len(rest):
            count = min(len(rest), _CHUNK - self._used)
            self._chunk[self._used : self._used + count] = rest[:count]
            self._used, rest = self._used + count, rest[count:]
            if self._used == _CHUNK:
                self._queue.append((self._thread.submit(self._put, self._chunk, True), self._chunk))
                is_reused = self._queue[0][0].done() or len(self._queue) > _QUEUED
                self._chunk, self._used = self._oldest() if is_reused else _aligned_chunk(), 0

    def flush(self) -> None:
        """Write the rest. Nothing may be written afterwards."""
        while self._queue:
            self._oldest()
        self._put(self._chunk[: self._used], False)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._file.close()

    def _oldest(self) -> np.ndarray:
        """The chunk that has waited longest, once it is written."""
        writing, chunk = self._queue.popleft()
        writing.result()
        return chunk

    def _put(self, data: np.ndarray, direct: bool) -> None:
        while len(data):
            with suppress(OSError):  # not every file system has direct writes
                fcntl.fcntl(self._file, fcntl.F_SETFL, _DIRECT if direct else 0)
            try:
                data = data[os.write(self._file.fileno(), data.data) :]
            except OSError as error:
                if not direct or error.errno != errno.EINVAL:
                    raise
            direct = False  # what is left after a short write is no longer aligned


def _aligned_chunk() -> np.ndarray:
    room = np.empty(_CHUNK + _PAGE, np.uint8)
    return room[-room.ctypes.data % _PAGE :][:_CHUNK]
