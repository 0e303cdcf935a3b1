"""Bytes that are too many to hold in memory."""

import io
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any

from xxhash import xxh3_64

from melmill.locations.status import signed

IN_MEMORY = 32 << 20  # a member of a plain file, up to this size, is read whole
MOST_HELD = 128 << 20  # and so is one that would be costly to read again: compressed, or in a bucket
PIECE = 1 << 20
_FIRST_READ, _LARGEST_READ = 1 << 16, 16 << 20  # bytes


class Window(io.RawIOBase):
    """A stretch of a file or an object, as a file. `read_at` is given a position and a count.

    It asks for more at a time while it is read forwards, so that a footer and a whole tar both take few requests.
    """

    def __init__(self, read_at: Callable[[int, int], bytes], start: int, size: int, content: int = 0) -> None:
        self._read_at, self._start, self._position = read_at, start, 0
        self.size, self.content = size, content  # a hash, if that is known
        self._held_from, self._held = 0, b""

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
        at, held = self._position - self._held_from, len(self._held)
        if not 0 <= at < held:
            count = max(len(buffer), min(4 * held, _LARGEST_READ) if 0 <= at <= 2 * held else 0, _FIRST_READ)
            self._held, self._held_from, at = self.read_at(self._position, count), self._position, 0
        data = memoryview(self._held)[at : at + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def read_at(self, position: int, count: int) -> bytes:
        count = min(count, self.size - position)
        return self._read_at(self._start + position, count) if count > 0 else b""

    def whole(self) -> bytes:
        return as_file(self).read(self.size)


class SharedFile:
    """A file, by default a nameless temporary one, that is open while anything refers to it."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self._file = file or tempfile.TemporaryFile()  # noqa: SIM115

    def read_at(self, position: int, count: int) -> bytes:
        return os.pread(self._file.fileno(), count, position)

    def append(self, pieces: Iterator[bytes]) -> Window:
        start = self._file.seek(0, os.SEEK_END)
        size = sum(map(self._file.write, pieces))
        self._file.flush()
        return Window(self.read_at, start, size)

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()


Payload = bytes | Window


def as_file(payload: Payload) -> IO[bytes]:
    """A file of its own, at the start."""
    if isinstance(payload, bytes):
        return io.BytesIO(payload)
    return io.BufferedReader(Window(payload.read_at, 0, payload.size))


def stretch(file: Any, start: int, size: int, content: int = 0) -> Window:
    """Part of a file on a disk, or of one from `as_file`. It stays open when that is closed."""
    whole = file.raw if isinstance(file.raw, Window) else SharedFile(open(os.dup(file.fileno()), "rb", 0))  # noqa: SIM115
    return Window(whole.read_at, start, size, content)


def content_of(file: IO[bytes] | io.BufferedIOBase) -> int:
    """A hash of the rest of a file."""
    checksum = xxh3_64()
    while piece := file.read(PIECE):
        checksum.update(piece)
    return signed(checksum.intdigest())


def pieces(read: Callable[[int], bytes], size: int) -> Iterator[bytes]:
    """Exactly `size` bytes, or EOFError."""
    while size:
        if not (piece := read(min(size, PIECE))):
            raise EOFError
        size -= len(piece)
        yield piece


def take(read: Callable[[int], bytes], size: int) -> Payload:
    """The next `size` bytes of a stream. A decoder must be able to seek, so very many wait in a temporary file."""
    if size > MOST_HELD:
        return SharedFile().append(pieces(read, size))
    held = io.BytesIO()  # which, unlike a join, needs no second copy
    held.writelines(pieces(read, size))
    return held.getvalue()
