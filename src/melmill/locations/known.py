"""The archives, tables and objects that have been looked at. Each is seen in one version until `forget` is called."""

import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from melmill.locations import contents, memory
from melmill.locations.container import Container, Origin, let_go
from melmill.locations.names import PACKED, is_archive, is_remote, is_table
from melmill.locations.objects import Buckets
from melmill.locations.status import (
    ChangedError,
    missing,
    stamp,
    unreadable,
    version,
)
from melmill.locations.window import Payload, as_file

DEEPEST = 2  # archives, one within another
NOT_ON_DISK = (FileNotFoundError, NotADirectoryError)


class _Seen:
    def __init__(self) -> None:
        self.buckets = Buckets()
        self.containers: dict[str, Container] = {}
        self.gathered: dict[str, Payload] = {}


seen = _Seen()


def forget() -> None:
    global seen
    seen = _Seen()
    let_go()


def use_listings(store: Path) -> None:
    """Take what a store knows of archives, wherever they have not changed."""
    if list(contents.stores)[-1:] != [store]:
        contents.stores.append(store)


def keep_listings(store: Path, *, only: bool) -> None:
    """Save what has been listed, and with `only` delete the rest."""
    listed = {path: each.listed for path, each in list(seen.containers.items())} | seen.buckets.texts
    for key, each in listed.items():
        if each and each.store != store and (each.members or each.texts) and not each.has_credentials:
            each.save(store, key)
    if only:
        used = {contents.listing_file(store, key) for key in listed}
        for path in set((store / contents.FOLDER).glob("*")) - used:
            path.unlink(missing_ok=True)


def container(path: str) -> Container | None:
    """The archive or table at a path."""
    holder, rest = locate(path + "/")
    return None if rest else holder


def holder_of(path: str) -> Container | None:
    """The innermost archive or table that a path leads into."""
    return locate(path)[0]


def locate(path: str) -> tuple[Container | None, str]:
    """The innermost container that a path leads into, and the rest of the path."""
    holder, start = None, 0
    for found in PACKED.finditer(path):
        if inner := seen.containers.get(path[: found.end()]) or _enter(path[: found.end()], holder):
            holder, start = inner, found.end() + 1
    return holder, path[start:]


def _enter(path: str, outer: Container | None) -> Container | None:
    try:
        origin = _origin(path, outer)
    except (*NOT_ON_DISK, IsADirectoryError):
        return None
    kind: Any
    if is_table(path):
        from melmill.locations.tables import Arrow, Parquet

        kind = Arrow if path.lower().endswith(".arrow") else Parquet
    else:
        from melmill.locations.tars import Tar
        from melmill.locations.zips import Zip

        kind = Zip if path.lower().endswith(".zip") else Tar
    return seen.containers.setdefault(path, kind(origin, outer))


def _origin(path: str, outer: Container | None) -> Origin:
    if outer:
        size = outer.member(name := path[len(outer.origin.path) + 1 :]).size
        if outer.depth >= DEEPEST and is_archive(path):
            raise unreadable(f"archives are read only {DEEPEST} deep, one within another; unpack the outer one")
        opener: Callable[[], Any] = lambda: as_file(outer.fetch(name))  # noqa: E731
        return Origin(path, size, member_stamp(outer, name), opener, outer.origin.check, False)
    if is_remote(path):
        buckets = seen.buckets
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

    return Origin(path, first.st_size, version(*_file_version(first)), lambda: open(path, "rb"), check, True)


def _file_version(status: os.stat_result) -> tuple[int, int, int]:
    """Without the inode, which the machines of a cluster need not agree on."""
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def member_stamp(holder: Container, name: str) -> int:
    return version(holder.origin.version, name)


def look_again(path: str) -> None:
    """Take the present version of an object, or of the archives that a path leads through."""
    holders = [holder_of(path)]
    while holders[-1]:
        holders.append(holders[-1].outer)
    origins = [holder.origin for holder in holders if holder]
    if is_remote(outer := origins[-1].path if origins else path):
        seen.buckets.look_again(outer)
    with suppress(OSError):
        if origins and _origin(outer, None).version == origins[-1].version:
            return
    for origin in origins:
        seen.containers.pop(origin.path, None)


def payload(holder: Container | None, name: str) -> Payload:
    """The bytes of what `locate` has found."""
    if holder is None:
        return seen.buckets.fetch(name) if is_remote(name) else memory.fetch(name)
    gathered = seen.gathered.get(f"{holder.origin.path}/{name}")
    return holder.fetch(name) if gathered is None else gathered
