"""The bytes of a recording, wherever they come from."""

import io
import os
from bisect import bisect_right
from itertools import accumulate
from typing import IO

from melmill.errors import ClipError, SettingError
from melmill.locations import files
from melmill.locations.names import as_file_path
from melmill.locations.window import Window, as_file

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | Window | IO[bytes]
PARTIAL_FRAME = "it ends in the middle of a frame, so more may be missing"


class Data:
    """A seekable file that starts after any ID3 tags. It has no name, so no library can go by its extension.

    `repairs` gathers phrases for what had to be put right in it.
    """

    def __init__(self, source: Source) -> None:
        self.repairs: list[str] = []
        self._opened: IO[bytes] | None = None
        self._memory: memoryview | None = None
        self._failure: OSError | None = None
        if isinstance(source, str | os.PathLike):
            source = self._opened = files.open_file(as_file_path(source), buffering=0)
        elif isinstance(source, Window):
            source = self._opened = as_file(source)
        try:
            self._file = self._as_file(source)
            self.first = 0  # bytes of tags
            self.size = self._file.seek(0, os.SEEK_END)
            if not self.size:
                raise ClipError("empty", "the file has no bytes; replace or remove it")
            self._skip_tags()
        except BaseException:
            self.close()
            raise

    def _as_file(self, source: bytes | bytearray | memoryview | IO[bytes]) -> IO[bytes]:
        if not isinstance(source, bytes | bytearray | memoryview):
            if not hasattr(source, "read") or isinstance(source, io.TextIOBase):
                kind = type(source).__name__
                raise SettingError(f"audio is read from a path, bytes or a file opened with 'rb', not from {kind}")
            if isinstance(source, io.FileIO | io.BufferedReader) and source.seekable() and source.tell() == 0:
                return source
            source = source.read()  # a pipe, a download, a member of an archive
        content = bytes(source)
        self._memory = memoryview(content)
        return io.BytesIO(content)

    def _skip_tags(self) -> None:
        while (head := self.at(0, 10)).startswith(b"ID3") and (length := tag_size(head)):
            self.require(length)
            self.first += length
            self.size -= length
        if not self.size:
            raise ClipError("empty", "the file holds only a tag; replace or remove it")
        self.head = head

    def at(self, position: int, count: int) -> bytes:
        """Up to `count` bytes from `position`."""
        return bytes(self.view(position, count))

    def view(self, position: int, count: int) -> bytes | memoryview:
        """`at`, without a copy if the bytes are in memory. Neither disturbs `read`."""
        start, count = self.first + min(position, self.size), max(0, min(count, self.size - position))
        if self._memory is not None:
            return self._memory[start : start + count]
        before = self._file.tell()
        self._file.seek(start)
        content = self._file.read(count)
        self._file.seek(before)
        return content

    def require(self, size: int) -> None:
        """Fail unless the file has the `size` bytes that it says it has."""
        if size > self.size:
            raise cut_off(f"the file has {self.first + self.size:,} bytes of at least {self.first + size:,}")

    def rewound(self) -> "Data | IO[bytes]":
        """The file at its start, for a library. Ogg, read in small pieces, goes bare for speed."""
        self.seek(0)
        return self._file if self._memory is not None and not self.first and self.head[:4] == b"OggS" else self

    def descriptor(self) -> int | None:
        """The file at its start, as a descriptor that stays ours, if it has one and no tags come first."""
        if self._opened is not self._file or self.first or not isinstance(self._file, io.FileIO):
            return None
        os.lseek(self._file.fileno(), 0, os.SEEK_SET)
        return self._file.fileno()

    def read(self, count: int) -> bytes:
        """A library would take an error for the end of the file, so that is kept for `check`."""
        try:
            return self._file.read(max(0, min(count, self.size - self.tell())))
        except OSError as error:
            self._failure = error
            return b""

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self.tell(), self.size)[whence]
        if not 0 <= position < self.size + 2**32:  # as a damaged index may ask
            return -1
        return self._file.seek(self.first + position) - self.first

    def tell(self) -> int:
        return self._file.tell() - self.first

    def close(self) -> None:
        if self._opened:
            self._opened.close()


class Splice:
    """Some stretches of a file, as one file."""

    def __init__(self, data: Data, spans: list[range]) -> None:
        self._data, self._spans, self._position = data, spans, 0
        self._ends = list(accumulate(map(len, spans)))

    def read(self, count: int) -> bytes:
        index = bisect_right(self._ends, self._position)
        if index == len(self._spans):
            return b""
        left = self._ends[index] - self._position
        content = self._data.at(self._spans[index].stop - left, min(count, left))
        self._position += len(content)
        return content

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._ends[-1])[whence])
        return self._position

    def tell(self) -> int:
        return self._position


def tag_size(head: bytes) -> int:
    """The size of the ID3 or APE tag that starts with these bytes, or 0."""
    if head.startswith(b"ID3") and len(head) >= 10 and head[3] < 5 and max(head[6:10]) < 128:
        return 10 + (head[6] << 21 | head[7] << 14 | head[8] << 7 | head[9]) + (10 if head[5] & 16 else 0)
    if head.startswith(b"APETAGEX"):
        return 32 + int.from_bytes(head[12:16], "little")
    return 128 if head.startswith(b"TAG") else 0


def note_strays(data: Data, strays: list[range]) -> None:
    """Record that these bytes were passed over."""
    if strays:
        where = f"at byte {data.first + strays[0].start:,}" if len(strays) == 1 else f"in {len(strays):,} places"
        data.repairs.append(f"{sum(map(len, strays)):,} stray bytes {where} were passed over")


def note_partial_frame(data: Data) -> None:
    """Record that a recording which states no length stops abruptly."""
    if PARTIAL_FRAME not in data.repairs:
        data.repairs.append(PARTIAL_FRAME)


def cut_off(evidence: str) -> ClipError:
    """The error for a file that ends too soon."""
    return ClipError("cut off", f"{evidence}; copy or download it again")


def damaged(evidence: str) -> ClipError:
    """The error for a file that is wrong before its end."""
    return ClipError("damaged", f"{evidence}; copy it again, or re-encode what is left of it")
