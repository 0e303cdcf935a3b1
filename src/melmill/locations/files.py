"""Listing, stamping and reading any location. Errors are `OSError`, as for a file, and a plain file costs no more.

An archive or object is seen in one version from when it is first looked at until `forget` is called.
"""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from xxhash import xxh3_64

from melmill.locations import contents, memory
from melmill.locations.container import Container, Origin, let_go
from melmill.locations.names import MEMORY, PACKED, is_archive, is_remote, is_table, outermost
from melmill.locations.objects import Buckets
from melmill.locations.status import (
    UNTRUSTED,
    ChangedError,
    Status,
    missing,
    of_file,
    signed,
    stamp,
    unreadable,
    version,
)
from melmill.locations.window import PIECE, Payload, SharedFile, as_file

DEEPEST = 2  # archives, one within another
_GATHERED_IN_MEMORY, _GATHERED = 256 << 20, 4 << 30  # bytes
_NOT_ON_DISK = (FileNotFoundError, NotADirectoryError)

# Files that are seen as if they had been unpacked: for each folder, the real folder of each name, or None for a folder.
View = dict[str, dict[str, str | None]]
view: ContextVar[View | None] = ContextVar("view", default=None)


class _Known:
    def __init__(self) -> None:
        self.buckets = Buckets()
        self.containers: dict[str, Container] = {}
        self.gathered: dict[str, Payload] = {}


_known = _Known()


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


def forget() -> None:
    global _known
    _known = _Known()
    let_go()


def use_listings(store: Path) -> None:
    """Take what a store knows of archives, wherever they have not changed."""
    if list(contents.stores)[-1:] != [store]:
        contents.stores.append(store)


def keep_listings(store: Path, *, only: bool) -> None:
    """Save what has been listed, and with `only` delete the rest."""
    listed = {path: each.listed for path, each in list(_known.containers.items())} | _known.buckets.texts
    for key, each in listed.items():
        if each and each.store != store and (each.members or each.texts):
            each.save(store, key)
    if only:
        used = {contents.listing_file(store, key) for key in listed}
        for path in set((store / contents.FOLDER).glob("*")) - used:
            path.unlink(missing_ok=True)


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


def container(path: str) -> Container | None:
    """The archive or table at a path."""
    holder, rest = _holder(path + "/")
    return None if rest else holder


def holder_of(path: str) -> Container | None:
    """The innermost archive or table that a path leads into."""
    return _holder(path)[0]


def _holder(path: str) -> tuple[Container | None, str]:
    """The innermost container that a path leads into, and the rest of the path."""
    holder, start = None, 0
    for found in PACKED.finditer(path):
        if inner := _known.containers.get(path[: found.end()]) or _enter(path[: found.end()], holder):
            holder, start = inner, found.end() + 1
    return holder, path[start:]


def _enter(path: str, outer: Container | None) -> Container | None:
    try:
        origin = _origin(path, outer)
    except (*_NOT_ON_DISK, IsADirectoryError):
        return None
    kind: Any
    if is_table(path):
        from melmill.locations.tables import Arrow, Parquet

        kind = Arrow if path.lower().endswith(".arrow") else Parquet
    else:
        from melmill.locations.tars import Tar
        from melmill.locations.zips import Zip

        kind = Zip if path.lower().endswith(".zip") else Tar
    return _known.containers.setdefault(path, kind(origin, outer))


def _origin(path: str, outer: Container | None) -> Origin:
    if outer:
        size = outer.member(name := path[len(outer.origin.path) + 1 :]).size
        if outer.depth >= DEEPEST and is_archive(path):
            raise unreadable(f"archives are read only {DEEPEST} deep, one within another; unpack the outer one")
        opener: Callable[[], Any] = lambda: as_file(outer.fetch(name))  # noqa: E731
        return Origin(path, size, _member_stamp(outer, name), opener, outer.origin.check, False)
    if is_remote(path):
        buckets = _known.buckets
        found = buckets.status(path)
        return Origin(path, found.size, found.stamp, partial(buckets.open, path), lambda: None, False)
    if not stat.S_ISREG((first := os.stat(path)).st_mode):
        raise missing(path)
    while not stamp(first):  # it could change again, and keep its times
        time.sleep(0.01)

    def check() -> None:
        with suppress(OSError):
            if _file_version(os.stat(path)) == _file_version(first):
                return
        raise ChangedError

    return Origin(path, first.st_size, version(*_file_version(first)), partial(open, path, "rb"), check, True)


def _file_version(status: os.stat_result) -> tuple[int, int, int]:
    """Without the inode, which the machines of a cluster need not agree on."""
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _member_stamp(holder: Container, name: str) -> int:
    return version(holder.origin.version, name)


def _elsewhere(path: str, error: OSError) -> tuple[Container | None, str]:
    """For a path that is not on the disk: its container and member, or None and the path of an object."""
    path = os.path.normpath(path) if "/." in path else path
    holder, name = _holder(path)
    if holder is None and not is_remote(path) and not path.startswith(MEMORY):
        raise error
    return holder, name


def status(path: str) -> Status:
    try:
        found = os.stat(path := real(path))
    except _NOT_ON_DISK as error:
        holder, name = _elsewhere(path, error)
        if holder is None:
            return _known.buckets.status(name) if is_remote(name) else memory.status(name)
        member, own = holder.member(name), _member_stamp(holder, name)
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


def is_quick(path: str) -> bool:
    """Whether a little of a file can be read at little cost."""
    return not is_remote(path) and not turn(path)[0]


def is_on_disk(path: str) -> bool:
    """Whether a path is that of a plain file, going by its name where that will do."""
    if is_remote(path) or path.startswith(MEMORY):
        return False
    try:
        return _holder(path)[0] is None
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
    holder, rest = _holder(folder := os.path.join(os.path.normpath(folder), ""))
    if holder:
        return holder.names(rest)
    return _known.buckets.names(folder) if is_remote(folder) else None


def scandir(folder: str) -> AbstractContextManager[Iterable[Any]]:
    top = os.path.join(folder, "")
    seen = (view.get() or {}).get(top, {})
    unpacked = [Entry(name, top + name, home is None) for name, home in seen.items()]
    try:
        if not seen:
            return os.scandir(folder)
        with os.scandir(folder) as entries:
            return nullcontext([*entries, *unpacked])
    except _NOT_ON_DISK:
        if (names := _names(folder)) is None and not seen:
            raise
    return nullcontext([*(Entry(name, top + name, is_one) for name, is_one in (names or {}).items()), *unpacked])


def list_tree(root: str) -> None:
    """Say that every folder below this one will be listed."""
    if is_remote(root) and _holder(os.path.join(root, ""))[0] is None:
        _known.buckets.list_tree(root)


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
    except _NOT_ON_DISK as error:
        holder, name = _elsewhere(path, error)
    return _known.buckets.open(name) if holder is None and is_remote(name) else as_file(_fetch(holder, name))


def read_bytes(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


def read_if_small(path: str, size: int) -> bytes | None:
    """With a transcript for every clip, open() and its extra system calls would double the time to read a corpus."""
    try:
        descriptor = os.open(path := real(path), os.O_RDONLY)
    except _NOT_ON_DISK as error:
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
        holder, name = _holder(real(path))
        if holder and holder.part(member := holder.member(name), name) is not None:
            return member.text < 0 and contents.may_be_text(name, member.size) and not holder.contents.is_full
    return False


def fetch(path: str, expected: int) -> Payload:
    """All of what is not a plain file, in the version whose stamp is `expected`."""
    if not _has_stamp(path, expected):
        look_again(path)  # a worker may have seen an earlier one
        if not _has_stamp(path, expected):
            raise ChangedError
    return _fetch(*_holder(path))


def _has_stamp(path: str, expected: int) -> bool:
    """Asked without listing an archive, which may have changed."""
    holder, name = _holder(path)
    return expected == (_member_stamp(holder, name) if holder else status(path).stamp)


def look_again(path: str) -> None:
    """Take the present version of an object, or of the archives that a path leads through."""
    holders = [holder_of(path)]
    while holders[-1]:
        holders.append(holders[-1].outer)
    origins = [holder.origin for holder in holders if holder]
    if is_remote(outer := origins[-1].path if origins else path):
        _known.buckets.look_again(outer)
    with suppress(OSError):
        if origins and _origin(outer, None).version == origins[-1].version:
            return
    for origin in origins:
        _known.containers.pop(origin.path, None)


def _fetch(holder: Container | None, name: str) -> Payload:
    if holder is None:
        return _known.buckets.fetch(name) if is_remote(name) else memory.fetch(name)
    gathered = _known.gathered.get(f"{holder.origin.path}/{name}")
    return holder.fetch(name) if gathered is None else gathered


def has_changed(path: str, size: int, mtime: int) -> bool:
    """For what has been read a little at a time."""
    if (holder := holder_of(path)) is None:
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


def content_of(file: IO[bytes]) -> int:
    checksum = xxh3_64()
    while piece := file.read(PIECE):
        checksum.update(piece)
    return signed(checksum.intdigest())


def turn(path: str) -> tuple[str, tuple[int, ...]]:
    """What must be read from its start to reach a path, or "" if nothing; and where in that it lies."""
    run, place = "", tuple[int, ...]()
    with suppress(OSError):
        holder, name = _holder(path)
        while holder:
            member = holder.member(name)
            if (part := holder.part(member, name)) is None:
                break
            run, place = f"{holder.origin.path} {part}", (member.place, *place)
            holder, name = _outside(holder)
    return run, place


def _outside(inner: Container) -> tuple[Container | None, str]:
    return inner.outer, inner.origin.path[len(inner.outer.origin.path) + 1 :] if inner.outer else ""


def has_runs() -> bool:
    """Whether any path that has been looked at may have a turn."""
    return any(each.listed for each in list(_known.containers.values()))


def claim(path: str) -> None:
    """Say that this thread will read a path next. Threads that claim in their turns share one pass."""
    with suppress(OSError):
        holder, name = _holder(path)
        while holder:
            holder.claim(name)
            holder, name = _outside(holder)


def ask_ahead(path: str, pool: Executor) -> None:
    """Start to fetch an object that will soon be read."""
    if is_remote(path) and outermost(path) == path:
        _known.buckets.ask_ahead(path, pool)


@contextmanager
def gathered(paths: Iterable[str]) -> Iterator[None]:
    """Fetch a sample in one pass, so that it can then be read in any order."""
    turns = {path: turn(path) for path in paths} if has_runs() else {}
    held, size, spill = _known.gathered, 0, None
    wanted = sorted((path for path in turns if turns[path][0] and path not in held), key=turns.__getitem__)
    try:
        for path in wanted:
            with suppress(OSError):  # it fails again when it is asked for
                payload = _fetch(*_holder(path))
                size += len(payload) if isinstance(payload, bytes) else payload.size
                if size > _GATHERED:
                    break
                if size > _GATHERED_IN_MEMORY:
                    spill = spill or SharedFile()
                    payload = spill.append(iter(partial(as_file(payload).read, PIECE), b""))
                held[path] = payload
        yield
    finally:
        for path in wanted:
            held.pop(path, None)
