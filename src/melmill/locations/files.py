"""Listing, stamping and reading any location. Errors are `OSError`, as for a file, and a plain file costs no more."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import ContextVar
from typing import IO, Any, NamedTuple

from melmill.locations import contents, known, memory
from melmill.locations.container import Container
from melmill.locations.names import MEMORY, is_remote, outermost
from melmill.locations.status import UNTRUSTED, ChangedError, Status, missing, of_file, stamp
from melmill.locations.window import Payload, as_file, content_of

# Files that are seen as if they had been unpacked: for each folder, the real folder of each name, or None for a folder.
View = dict[str, dict[str, str | None]]
view: ContextVar[View | None] = ContextVar("view", default=None)


class Entry(NamedTuple):
    """As `os.scandir` gives."""

    name: str
    path: str
    folder: bool

    def is_dir(self) -> bool:
        return self.folder

    def is_file(self) -> bool:
        return not self.folder

    def is_symlink(self) -> bool:
        return False


def real(path: str) -> str:
    """Where a file of the present view lies."""
    if seen := view.get():
        folder, _, name = (os.path.normpath(path) if "/." in path else path).rpartition("/")
        if home := seen.get(folder + "/", {}).get(name):
            return home + name
    return path


def resolved(path: str) -> str:
    """Absolute and without links, but for one to an archive, whose name tells what it is."""
    if is_remote(path):
        return os.path.normpath(path)
    whole = os.path.join(os.getcwd(), path, "")
    if (packed := outermost(whole)) != whole and os.path.isfile(packed):
        folder, name = os.path.split(packed)
        return os.path.normpath(os.path.join(os.path.realpath(folder), name) + whole[len(packed) :])
    return os.path.realpath(path)


def _elsewhere(path: str, error: OSError) -> tuple[Container | None, str]:
    """For a path that is not on the disk: its container and member, or None and the path of an object."""
    path = os.path.normpath(path) if "/." in path else path
    holder, name = known.locate(path)
    if holder is None and not is_remote(path) and not path.startswith(MEMORY):
        raise error
    return holder, name


def status(path: str) -> Status:
    try:
        found = os.stat(path := real(path))
    except known.NOT_ON_DISK as error:
        holder, name = _elsewhere(path, error)
        if holder is None:
            return known.seen.buckets.status(name) if is_remote(name) else memory.status(name)
        member, own = holder.member(name), known.member_stamp(holder, name)
        return Status(member.size, member.mtime, own, own, 0 if member.rate else member.content)
    if not stat.S_ISREG(found.st_mode):
        raise OSError(errno.EINVAL, "not a regular file", path)
    return of_file(found)


def stamp_of(path: str) -> int:
    """The `stamp` alone, and one that matches nothing if there is none."""
    try:
        return stamp(os.stat(path))
    except (OSError, ValueError):
        with suppress(OSError, ValueError):
            return status(path).stamp
    return UNTRUSTED


def is_on_disk(path: str) -> bool:
    """Whether a path could be that of a plain file."""
    if is_remote(path) or path.startswith(MEMORY):
        return False
    try:
        return known.locate(path)[0] is None
    except OSError:
        return False


def is_file(path: str) -> bool:
    """It may not be readable."""
    if os.path.isfile(path := real(path)):
        return True
    with suppress(OSError, ValueError):
        holder, name = _elsewhere(path, missing(path))
        return holder.has(name) if holder else bool(status(name))
    return False


def is_folder(path: str) -> bool:
    if os.path.isdir(path) or os.path.join(os.path.normpath(path), "") in (view.get() or ()):
        return True
    with suppress(OSError, ValueError):
        return _names(path) is not None
    return False


def exists(path: str) -> bool:
    """A link counts, wherever it leads."""
    return os.path.lexists(path) or is_file(path) or is_folder(path)


def _names(folder: str) -> dict[str, bool] | None:
    holder, rest = known.locate(folder := os.path.join(os.path.normpath(folder), ""))
    if holder:
        return holder.names(rest)
    return known.seen.buckets.names(folder) if is_remote(folder) else None


def scandir(folder: str) -> AbstractContextManager[Iterable[Any]]:
    top = os.path.join(folder, "")
    seen = (view.get() or {}).get(top, {})
    unpacked = [Entry(name, top + name, home is None) for name, home in seen.items()]
    try:
        if not seen:
            return os.scandir(folder)
        with os.scandir(folder) as entries:
            return nullcontext([*entries, *unpacked])
    except known.NOT_ON_DISK:
        if (names := _names(folder)) is None and not seen:
            raise
    return nullcontext([*(Entry(name, top + name, is_one) for name, is_one in (names or {}).items()), *unpacked])


def list_tree(root: str) -> None:
    """Say that every folder below this one will be listed."""
    if is_remote(root) and known.locate(os.path.join(root, ""))[0] is None:
        known.seen.buckets.list_tree(root)


def files_below(folder: str) -> Iterator[tuple[str, str]]:
    """The folder and name of each file at any depth, as `os.walk` finds them."""
    pending = [folder]
    while pending:
        with suppress(OSError), scandir(folder := pending.pop()) as entries:
            for entry in entries:
                if not entry.is_dir():
                    yield folder, entry.name
                elif not entry.is_symlink():
                    pending.append(f"{folder}/{entry.name}")


def open_file(path: str, buffering: int = -1) -> IO[bytes]:
    """A file that can seek."""
    try:
        return open(path := real(path), "rb", buffering)
    except known.NOT_ON_DISK as error:
        holder, name = _elsewhere(path, error)
    return known.seen.buckets.open(name) if holder is None and is_remote(name) else as_file(known.payload(holder, name))


def read_bytes(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


def read_if_small(path: str, size: int) -> bytes | None:
    """With a transcript for every clip, open() and its extra system calls would double the time to read a corpus."""
    try:
        descriptor = os.open(path := real(path), os.O_RDONLY)
    except known.NOT_ON_DISK as error:
        holder, name = _elsewhere(path, error)
        small = holder and holder.member(name).size < size and holder.fetch(name)
        return small if isinstance(small, bytes) else None
    try:
        return start if len(start := os.read(descriptor, size)) < size else None
    finally:
        os.close(descriptor)


def is_binary(path: str) -> bool:
    """Whether a listing has shown a member not to be text, so that a look at its start is not worth a pass."""
    with suppress(OSError):
        holder, name = known.locate(real(path))
        if holder and holder.part(member := holder.member(name), name) is not None:
            return member.text < 0 and contents.may_be_text(name, member.size) and not holder.contents.is_full
    return False


def fetch(path: str, expected: int) -> Payload:
    """All of what is not a plain file, in the version whose stamp is `expected`."""
    if not _has_stamp(path, expected):
        known.look_again(path)  # a worker may have seen an earlier one
        if not _has_stamp(path, expected):
            raise ChangedError
    return known.payload(*known.locate(path))


def _has_stamp(path: str, expected: int) -> bool:
    """Asked without listing an archive, which may have changed."""
    holder, name = known.locate(path)
    return expected == (known.member_stamp(holder, name) if holder else status(path).stamp)


def has_changed(path: str, size: int, mtime: int) -> bool:
    """For what has been read a little at a time."""
    if (holder := known.holder_of(path)) is None:
        return status(path)[:2] != (size, mtime)
    with suppress(ChangedError):
        holder.origin.check()
        return False
    return True


def content(path: str) -> int:
    """A hash of the bytes."""
    if not is_on_disk(path := real(path)) and (known := status(path).content):
        return known
    with open_file(path, 0) as file:
        return content_of(file)
