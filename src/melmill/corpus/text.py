"""Text as corpora hold it: UTF-8 files of any size, and the names of files."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import IO, Any, TypeVar

from melmill.errors import ClipError
from melmill.locations import files
from melmill.locations.names import with_urls

Chunks = Callable[[], Iterable[list[str]]]  # gives the lines of a file from its start, many at a time

LARGEST = 4 << 30  # bytes of text that are held at once: a line, or a file that is one JSON value
HEAD = 1 << 14  # characters that tell what a file is
TOP_ITEMS = 10  # of a manifest, which `spread` keeps together

_SMALL = 1 << 14  # bytes; a file this small is read in one call
_CHUNK = 1 << 18  # characters
_SAMPLED = 100  # lines from the top of a file, and at least as many from the rest
_SPREAD = 50  # items from all over a manifest
_ESCAPED = re.compile("[\udc80-\udcff]")
_UNREADABLE = OSError, EOFError, zlib.error  # the last two are gzip's
_Item = TypeVar("_Item")


def printable(name: str) -> str:
    r"""A file name as valid text. Bytes that are not UTF-8 are spelled out, as in `caf\xe9`."""
    name = with_urls(name)
    return name if name.isascii() else name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def split_name(name: str) -> tuple[str, str]:
    """The stem and extension of a file that may be gzipped, in lower case."""
    return os.path.splitext(name.lower().removesuffix(".gz"))


def unreadable(path: str, error: Exception) -> ClipError:
    return ClipError("unreadable", f"{printable(path)}: {getattr(error, 'strerror', None) or error}")


def read_text(path: str) -> str:
    """The text of a UTF-8 file, gzipped or not, with plain line ends."""
    try:
        text = _read_bytes(path).decode().removeprefix("\ufeff")
    except _UNREADABLE as error:
        raise unreadable(path, error) from None
    except UnicodeDecodeError:
        raise _not_utf8(path) from None
    _check_zeros(path, text)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_lines(path: str) -> Iterator[list[str]]:
    """The same for a file of any size, as lists of lines."""
    try:
        with _open(path, "strict") as file:
            while text := file.read(_CHUNK):
                _check_zeros(path, text)
                _check_zeros(path, rest := file.readline(LARGEST))
                if len(rest) == LARGEST:
                    raise _too_large(path)
                yield (text + rest).removesuffix("\n").split("\n")
    except _UNREADABLE as error:
        raise unreadable(path, error) from None
    except UnicodeDecodeError:
        raise _not_utf8(path) from None


def sample_lines(chunks: Iterable[list[str]]) -> list[str]:
    """The top of a file as it stands, and then lines from all over the rest."""
    top: list[str] = []
    rest: list[str] = []
    wanted, passed, step = _SAMPLED, 0, 1
    for lines in chunks:
        taken = 0
        while wanted and taken < len(lines):
            wanted, taken = wanted - bool(lines[taken].strip()), taken + 1
        top += lines[:taken]
        filled = list(filter(str.strip, lines[taken:]))
        rest += filled[-passed % step :: step]
        passed += len(filled)
        while len(rest) > 2 * _SAMPLED:
            rest, step = rest[::2], 2 * step
    return top + rest


def spread(items: Sequence[_Item]) -> list[_Item]:
    """The first few items of a manifest and some from all over it, to judge the whole by."""
    return [*items[:TOP_ITEMS], *items[TOP_ITEMS :: len(items) // _SPREAD + 1]]


def read_head(path: str) -> str:
    """Enough of a file to tell what it is, whatever its size or encoding."""
    try:
        if files.is_binary(path):
            return "\0\0"
        with _open(path, "replace") as file:
            return file.read(HEAD)
    except _UNREADABLE as error:
        raise unreadable(path, error) from None


def legible(head: str) -> str:
    """The start of a file that may be UTF-16, without its zeros and byte order mark."""
    return head.replace("\0", "").lstrip("\ufffd")


@contextmanager
def _open(path: str, errors: str) -> Iterator[IO[str]]:
    with _open_bytes(path) as file, io.TextIOWrapper(file, "utf-8-sig", errors) as text:
        yield text


@contextmanager
def _open_bytes(path: str) -> Iterator[Any]:
    with files.open_file(path) as file:
        yield gzip.GzipFile(fileobj=file) if _is_gzip(path) else file


def _not_utf8(path: str) -> ClipError:
    line = 1
    with suppress(*_UNREADABLE), _open(path, "surrogateescape") as file:
        while (text := file.readline(_CHUNK)) and not _ESCAPED.search(text):
            line += text.endswith("\n")
    return ClipError("not UTF-8", f"{printable(path)}, line {line}; save the file as UTF-8")


def _check_zeros(path: str, text: str) -> None:
    if "\0" in text:
        raise ClipError("not UTF-8", f"{printable(path)} holds zero bytes, as UTF-16 does; save the file as UTF-8")


def _too_large(path: str) -> ClipError:
    size = f"over {LARGEST / 2**30:g} GiB of text in one piece"
    return ClipError("too large", f"{printable(path)} holds {size}; split it, or give each row a line of its own")


def _is_gzip(path: str) -> bool:
    return path[-3:].lower() == ".gz"


def _read_bytes(path: str) -> bytes | bytearray:
    if not _is_gzip(path) and (small := files.read_if_small(path, _SMALL)) is not None:
        return small
    data, size = bytearray(), files.status(path).size if files.is_file(path) else 0
    with _open_bytes(path) as file:
        while max(size, len(data)) <= LARGEST:
            if not (chunk := file.read(1 << 20)):
                return data
            data += chunk
    raise _too_large(path)


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    # Not splitlines(), which also breaks at separators that are text inside a transcript.
    return numbered([text.split("\n")])


def numbered(chunks: Iterable[list[str]]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(chain.from_iterable(chunks), 1):
        if line := line.strip():
            yield number, line


def keyed_lines(path: str) -> Iterator[tuple[int, str, str]]:
    """The number, first word and remainder of each line, as Kaldi and LibriSpeech write them."""
    for number, line in numbered(read_lines(path)):
        key, *rest = line.split(None, 1)
        yield number, key, rest[0] if rest else ""
