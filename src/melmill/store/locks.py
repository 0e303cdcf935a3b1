"""Who is using a store. These are the kernel's locks, so they die with their process.

Commits need no lock. Locks only turn away a conflicting build and tell when files may be deleted, so on a file
system without them everything works except that nothing is deleted.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from melmill.errors import StoreError
from melmill.store.folder import writing


class Handle:
    """A file descriptor that closes, releasing any lock, when nothing refers to it any more."""

    def __init__(self, path: str | Path, flags: int = os.O_RDONLY) -> None:
        self.descriptor = -1
        self.descriptor = os.open(path, flags, 0o666)

    def close(self, close=os.close) -> None:  # type: ignore[no-untyped-def]  # `os` may be gone at exit
        if self.descriptor >= 0:
            close(self.descriptor)
            self.descriptor = -1

    __del__ = close


def hold_for_reading(root: Path) -> Handle | None:
    """While the result lives, no build or pack deletes a file from the store."""
    with suppress(OSError):
        handle = Handle(root / "read.lock")
        fcntl.flock(handle.descriptor, fcntl.LOCK_SH)
        return handle
    return None


@contextmanager
def without_readers(root: Path) -> Iterator[bool]:
    """Yield whether the store is known to have no readers; if so, new ones wait until the block ends."""
    with _lock_file(root, "read") as descriptor:
        yield bool(_take(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB))


@contextmanager
def hold_for_writing(root: Path, team: str = "", wait: bool = False) -> Iterator[None]:
    """Keep out other writers, except those of the same non-empty `team`: the shards of one build.

    If there are others, raise or else `wait`.
    """
    with _lock_file(root, "read"), _lock_file(root, "write") as descriptor:
        with _lock_file(root, "gate") as gate, writing(root):
            _take(gate, fcntl.LOCK_EX)
            # The gate names the team: on SMB a locked file can be used only through the descriptor that locked it.
            writers = os.pread(gate, os.fstat(gate).st_size, 0)
            if _take(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB)) is not False:
                if writers != team.encode():
                    os.ftruncate(gate, 0)
                    os.pwrite(gate, team.encode(), 0)
            elif not team or writers != team.encode():
                raise StoreError(
                    f"another build or pack is writing to {root}; wait for it to end"
                    + (" (shards of one build must have the same corpus, features and count)" if team else "")
                )
            if team:
                _take(descriptor, fcntl.LOCK_SH)
        yield


@contextmanager
def one_at_a_time(root: Path, name: str) -> Iterator[None]:
    """Wait for any other writer that is in the block of this name."""
    with _lock_file(root, name) as descriptor:
        _take(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def _lock_file(root: Path, name: str) -> Iterator[int]:
    with writing(root):
        handle = Handle(root / f"{name}.lock", os.O_RDWR | os.O_CREAT)
    try:
        yield handle.descriptor
    finally:
        _take(handle.descriptor, fcntl.LOCK_UN)  # a child forked meanwhile would otherwise keep it
        handle.close()


def _take(descriptor: int, operation: int) -> bool | None:
    """True if the lock was taken, False if another holds it, None if the file system has no locks."""
    try:
        fcntl.flock(descriptor, operation)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True
