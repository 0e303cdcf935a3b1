"""Bytes that are too many to hold in memory."""

import io
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any

IN_MEMORY = 32 << 20  # a member or object up to this size is read whole
PIECE = 1 << 20


class Window(io.RawIOBase):
    """A stretch of an open file, as a file. Any number may share that one, which closes with the last of them."""

    def __init__(self, file: "SharedFile", start: int, size: int) -> None:
        self._file, self._start, self._position = file, start, 0
        self.size = size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self.size)[whence]) < 0:
            raise OSError("cannot seek before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        count = max(0, min(len(buffer), self.size - self._position))
        data = os.pread(self._file.descriptor, count, self._start + self._position)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def whole(self) -> bytes:
        return as_file(self).read(self.size)


class SharedFile:
    """A file, by default a nameless temporary one, that is open while anything refers to it."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self._file = file or tempfile.TemporaryFile()  # noqa: SIM115
        self.descriptor = self._file.fileno()

    def append(self, pieces: Iterator[bytes]) -> Window:
        start = self._file.seek(0, os.SEEK_END)
        size = sum(map(self._file.write, pieces))
        self._file.flush()
        return Window(self, start, size)

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()


Payload = bytes | Window


def as_file(payload: Payload) -> IO[bytes]:
    """A file of its own, at the start."""
    if isinstance(payload, bytes):
        return io.BytesIO(payload)
    return io.BufferedReader(Window(payload._file, payload._start, payload.size))


def pieces(read: Callable[[int], bytes], size: int) -> Iterator[bytes]:
    """Exactly `size` bytes, or EOFError."""
    while size:
        if not (piece := read(min(size, PIECE))):
            raise EOFError
        size -= len(piece)
        yield piece


def take(read: Callable[[int], bytes], size: int) -> Payload:
    """The next `size` bytes of a stream. A decoder must be able to seek, so many wait in a temporary file."""
    return b"".join(pieces(read, size)) if size <= IN_MEMORY else SharedFile().append(pieces(read, size))
