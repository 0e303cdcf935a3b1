"""The local part of a store in a bucket: all but its shards, and a bounded cache of those.

It is a temporary folder, which all of a user's processes on one machine share, and the last of them deletes.
"""

import fcntl
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from melmill import remote
from melmill.errors import MissingObjectError, SettingError, StoreError
from melmill.remote import Range, Url
from melmill.store.catalogue import download, read_catalogue
from melmill.store.contents import is_shard
from melmill.store.folder import set_made, writing
from melmill.store.locks import Handle, one_at_a_time
from melmill.store.records import key_of

BLOCK = 2 << 20  # of an object, in the cache
CACHE_GB = 8.0  # unless MELMILL_CACHE_GB says otherwise
_DISK_SHARE = 0.25  # of the free space, which the cache never passes
_AT_ONCE = 16  # blocks


class Mirror:
    """One update of a store. Unpickling it gives the same update, on any machine."""

    def __init__(self, url: Url, name: str) -> None:
        self.url, self.name, self.catalogue = url, name, read_catalogue(url, name)
        home = Path(tempfile.gettempdir(), f"melmill-{os.getuid()}")
        self.root = home / f"{key_of(url / name) % 2**64:016x}"
        with writing(home):
            weakref.finalize(self, _leave, _enter(self.root), home)
            with one_at_a_time(self.root, "fetch"):
                self._fetch()
            self._sizes: dict[str, int] = {}
            for member in self.catalogue.files.values():
                self._sizes[member.object] = max(self._sizes.get(member.object, 0), member.offset + member.size)
            self._prefix = f"{self.root}/blocks/"
            # A byte for each block, so that all processes know how full the cache is.
            self._tally = Handle(self.root / "tally", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
            self._most = min(_cache_bytes(), shutil.disk_usage(home).free * _DISK_SHARE) // BLOCK

    def __reduce__(self) -> tuple:
        return Mirror, (self.url, self.name)

    def size_of(self, url: str) -> int:
        return self._sizes[url[len(self.url) + 1 :]]

    def read(self, wanted: Range, into: memoryview) -> bool:
        """Fill a buffer from the cache. False if not all of it is there."""
        done = 0
        for url, start, end in self._blocks(wanted):
            first, count = wanted.start + done, min(end, wanted.end) - wanted.start - done
            try:
                with closing(Handle(self._path(url, start))) as file:
                    if os.preadv(file.descriptor, [into[done : done + count]], first - start) < count:
                        return False
            except OSError:
                return False
            done += count
        return True

    def has(self, wanted: Range) -> bool:
        return all(os.access(self._path(url, start), os.F_OK) for url, start, _ in self._blocks(wanted))

    def keep(self, wanted: Iterable[Range]) -> list[Range]:
        """Bring the blocks that these lie in into the cache, while it has room. Returns those that are left out.

        Nothing ever leaves it: under a shuffle every block is as likely to be next, so a swap would gain nothing.
        """
        absent = [one for one in wanted if not self.has(one)]
        blocks = sorted({block for one in absent for block in self._blocks(one) if not self.has(block)})
        with suppress(OSError, MissingObjectError):  # a full disk only costs speed, and a read will name the damage
            for wait in (False, True):  # first those that no other process is fetching
                for at in range(0, len(blocks), _AT_ONCE):
                    self._bring(blocks[at : at + _AT_ONCE], wait)
        return [one for one in absent if not self.has(one)]

    def _bring(self, blocks: list[Range], wait: bool) -> None:
        with ExitStack() as stack:
            claimed: dict[Range, str] = {}
            for block in blocks:  # all processes take them in one order, so none waits for another in a circle
                path = self._path(block.url, block.start)
                if self.has(block) or not (self._has_room() or os.path.exists(f"{path}.part")):
                    continue
                with suppress(BlockingIOError):
                    is_new = not os.path.exists(f"{path}.part")
                    stack.enter_context(_locked(f"{path}.part", os.O_RDWR | os.O_CREAT, wait))
                    if not self.has(block):
                        os.write(self._tally.descriptor, bytes(is_new))
                        claimed[block] = path
            files = [stack.enter_context(open(f"{path}.part", "wb")) for path in claimed.values()]
            remote.copy_ranges(list(claimed), files)
            for path, file in zip(claimed.values(), files, strict=True):
                file.close()
                os.replace(f"{path}.part", path)

    def _has_room(self) -> bool:
        return os.fstat(self._tally.descriptor).st_size < self._most

    def _blocks(self, wanted: Range) -> Iterator[Range]:
        url, first, end = wanted
        starts = range(first - first % BLOCK, end, BLOCK)
        return (Range(url, start, min(start + BLOCK, self.size_of(url))) for start in starts)

    def _path(self, url: str, start: int) -> str:
        return f"{self._prefix}{url.rpartition('/')[2]}-{start // BLOCK}"

    def _fetch(self) -> None:
        files = self.catalogue.files
        absent = [name for name in files if not is_shard(name) and not (self.root / name).exists()]
        first = {files[name]: name for name in reversed(absent)}  # copies are one member
        remote.each(lambda name: download(self.url, name, files[name], self.root), first.values(), 8)
        for name in set(absent).difference(first.values()):
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            os.link(self.root / first[files[name]], self.root / name)
        set_made(self.root, self.catalogue.made)
        (self.root / "blocks").mkdir(exist_ok=True)


def _cache_bytes() -> float:
    text = os.environ.get("MELMILL_CACHE_GB") or CACHE_GB
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise SettingError(f"MELMILL_CACHE_GB={text} is not valid; give a number of gigabytes, or 0 for no cache")


@contextmanager
def _locked(path: str | Path, flags: int = os.O_RDONLY, wait: bool = True) -> Iterator[None]:
    with closing(Handle(path, flags)) as handle:
        fcntl.flock(handle.descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        try:
            yield
        finally:
            fcntl.flock(handle.descriptor, fcntl.LOCK_UN)  # a child forked meanwhile would otherwise keep it


def _enter(root: Path) -> Handle:
    """Make the folder, and hold it."""
    root.parent.mkdir(0o700, exist_ok=True)
    if root.parent.lstat().st_uid != os.getuid():
        raise StoreError(f"{root.parent} belongs to another user; set TMPDIR to a folder of your own")
    with _locked(root.parent):
        _sweep(root.parent)  # what killed processes left
        root.mkdir(exist_ok=True)
        handle = Handle(root)
        fcntl.flock(handle.descriptor, fcntl.LOCK_SH)
        return handle


def _leave(handle: Handle, home: Path) -> None:
    handle.close()
    with suppress(OSError), _locked(home, wait=False):  # the collector may call this from within `_enter`
        _sweep(home)


def _sweep(home: Path) -> None:
    for folder in home.glob("[0-9a-f]" * 16):
        with suppress(OSError), _locked(folder, wait=False):
            shutil.rmtree(folder)
