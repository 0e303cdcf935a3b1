"""What an archive holds. It is kept in the store with the archive's version, so that a rerun need not look inside."""

import codecs
import os
import re
import tempfile
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import msgspec
from xxhash import xxh3_64_hexdigest

from melmill.files import atomic_file
from melmill.locations.names import is_archive, is_audio, is_table

FOLDER = "listings"  # of a store
LARGEST_TEXT = 1 << 30  # bytes of one file that are kept
MOST_TEXT = 4 << 30  # and of one archive
GLIMPSE = 4096  # bytes that tell whether a file is text
_FORMAT = 2  # raise it when the same archive would be listed otherwise
_CREDENTIALS = re.compile(
    rb"://(?:[^/\s\"@]{0,99}:[^\s\"@]{1,200}@|[^\s\"]{0,2000}?[?&][\w-]{0,20}(?i:sig|credential|token|key|secret)\w*=)"
)
_SEARCHED = 1 << 20  # bytes at the start of a gzipped text
_TAIL = 24  # bytes: the length of the texts, and a checksum

stores: deque[Path] = deque(maxlen=8)  # whose listings may be used


class Member(msgspec.Struct, gc=False, array_like=True):
    size: int = 0
    place: int = 0  # where it is in its archive, which orders the members
    mtime: int = 0
    content: int = 0  # a hash, if its bytes passed by when it was listed
    text: int = -1  # where its bytes are in `Contents.texts`
    problem: str = ""  # why it cannot be read
    packing: tuple[int, int, int] | None = None  # in a zip: its method, packed size and CRC
    rate: int = 0  # if it is an array of samples


@dataclass
class Contents:
    version: int = 0
    members: dict[str, Member] = field(default_factory=dict)
    unlisted: dict[str, Member] = field(default_factory=dict)  # by the real names of those that go by others
    passed: dict[str, str] = field(default_factory=dict)  # names that were left out, and why
    fault: tuple[str, str] | None = None  # a cause, and the rest of a sentence about the archive
    starts: list[int] = field(default_factory=list)  # a table's first row in each part, and its length
    texts: memoryview = field(default_factory=lambda: memoryview(b""))
    store: Path | None = None  # one that has it

    @property
    def is_full(self) -> bool:
        """Whether texts may have been left out."""
        return len(self.texts) >= MOST_TEXT

    @property
    def has_credentials(self) -> bool:
        """Whether a text has a URL with a password or a signature, which no store may keep."""
        texts: list[Any] = [self.texts]
        packed = (each for name, each in self.members.items() if each.text >= 0 and name.lower().endswith(".gz"))
        for member in packed:
            with suppress(zlib.error):
                texts.append(zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(self.text(member), _SEARCHED))
        return any(map(_CREDENTIALS.search, texts))

    def text(self, member: Member) -> bytes:
        return bytes(self.texts[member.text : member.text + member.size])

    def save(self, store: Path, key: str) -> None:
        parts: list[dict[str, Any]] = [self.members, self.unlisted, self.passed]
        named = ({os.fsencode(name): each for name, each in part.items()} for part in parts)  # which may not be UTF-8
        body = msgspec.msgpack.encode((self.version, *named, self.fault, self.starts))
        with atomic_file(listing_file(store, key)) as file:
            file.write(self.texts)
            file.write(body)
            file.write(len(self.texts).to_bytes(8) + _checksum(self.texts, body))
        self.store = store

    @classmethod
    def load(cls, store: Path, key: str) -> Self | None:
        """None if the store has none, or a damaged one."""
        with suppress(OSError, ValueError):
            whole = _mapped(listing_file(store, key))
            length = int.from_bytes(whole[-_TAIL:][:8])
            texts, body = whole[:length], whole[length:-_TAIL]
            if _checksum(texts, body) == whole[-_TAIL:][8:]:
                version, members, unlisted, passed, fault, starts = msgspec.msgpack.decode(body, type=_Saved)
                return cls(
                    version, _decoded(members), _decoded(unlisted), _decoded(passed), fault, starts, texts, store
                )
        return None


_Saved = tuple[int, dict[bytes, Member], dict[bytes, Member], dict[bytes, str], tuple[str, str] | None, list[int]]


def _decoded(named: dict[bytes, Any]) -> dict[str, Any]:
    return {os.fsdecode(name): each for name, each in named.items()}


def listing_file(store: Path, key: str) -> Path:
    return store / FOLDER / f"{xxh3_64_hexdigest(os.fsencode(f'{_FORMAT} {key}'))}.bin"


def kept(key: str) -> Contents | None:
    """The listing that the latest store has, of whatever version."""
    return next(filter(None, (Contents.load(store, key) for store in reversed(list(stores)))), None)


def may_be_text(name: str, size: int) -> bool:
    is_hidden = name.startswith(".") or "/." in name  # which no corpus reads, and may hold keys
    return size <= LARGEST_TEXT and not is_hidden and not is_audio(name) and not is_archive(name) and not is_table(name)


def is_text(name: str, start: bytes) -> bool:
    """Whether a file may describe recordings, going by its first bytes."""
    utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    gzipped = name.lower().endswith(".gz") and not is_audio(name[:-3])
    return b"\0" not in start[:GLIMPSE] or utf16 or gzipped or name.lower().endswith((".txt", ".csv", ".tsv"))


class Texts:
    """Gathers bytes outside memory."""

    closed = False  # as Arrow asks of a sink

    def __init__(self) -> None:
        self.size = 0
        self._file: tempfile._TemporaryFileWrapper | None = None

    def write(self, data: bytes) -> None:
        if data:
            self._file = self._file or tempfile.NamedTemporaryFile()  # noqa: SIM115
            self.size += self._file.write(data)

    def finish(self) -> memoryview:
        if self._file is None:
            return memoryview(b"")
        with self._file as file:
            file.flush()
            return _mapped(Path(file.name))


def _mapped(path: Path) -> memoryview:
    """Unlike Python's own, Arrow's map holds no descriptor, and a corpus may have thousands of archives."""
    import pyarrow as pa

    with pa.memory_map(os.fsencode(path)) as file:
        return memoryview(file.read_buffer()).cast("B")


def _checksum(texts: memoryview, body: bytes | memoryview) -> bytes:
    return xxh3_64_hexdigest(xxh3_64_hexdigest(texts).encode() + body).encode()
