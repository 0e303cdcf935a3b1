"""A store's folder: how it is recognised, and how its files are named and written."""

import errno
import mmap
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash

from melmill.errors import StoreError
from melmill.files import publish, sync, temporary_name
from melmill.remote import local, shown
from melmill.store.direct import DirectFile

FORMAT = 2
STAGES = "stages"  # the folder of the stores that `--cut` keeps its work in
_MARKER = "melmill-format-"  # an empty file, so it appears whole or not at all and has no byte to damage
_LITTER = {".DS_Store", "Thumbs.db", "lost+found"}  # what an "empty" folder or a fresh disk may hold
# Every data file's name ends in the checksum and length of its bytes.
SEALED = re.compile(r"(?:[\w-]+\.)?(?P<checksum>[0-9a-f]{16})-(?P<size>\d+)\.arrow")


def stored_format(root: Path) -> int | None:
    """None if `root` is absent or empty. Raises if it holds anything but a store that this version can read."""
    try:
        names = set(os.listdir(root)) - _LITTER
    except FileNotFoundError:
        return None
    except OSError as error:
        raise StoreError(f"cannot use {root} as a store: {error.strerror}") from None
    if markers := [name for name in names if name.startswith(_MARKER)]:
        version = max(markers).removeprefix(_MARKER)
        if version in map(str, range(1, FORMAT + 1)):
            return int(version)
        raise StoreError(f"{root} has store format {version}, and this melmill reads up to {FORMAT}; upgrade melmill")
    if names:
        raise StoreError(f"{root} is not a melmill store and holds other files; name a store or a new, empty folder")
    return None


def is_store(root: Path) -> bool:
    return stored_format(root) is not None


def marker(root: Path) -> Path:
    return root / f"{_MARKER}{stored_format(root)}"


def set_made(root: Path, made: int) -> None:
    """Give a copy of a store the moment of the original's making, by which it is known for the same."""
    os.utime(marker(root), ns=(made, made))


def set_format(root: Path, version: int) -> None:
    """An earlier melmill must be turned away before the store holds an index that it would take for damaged."""
    if (old := stored_format(root)) != version:
        with writing(root), suppress(FileNotFoundError):  # another shard was quicker
            (root / f"{_MARKER}{old}").rename(root / f"{_MARKER}{version}")
            sync(root)


def users_store(root: Path) -> Path:
    """The store itself or, for a stage, the one that it is in."""
    return root.parent.parent if root.parent.name == STAGES and any(root.parent.parent.glob(f"{_MARKER}*")) else root


def existing_store(path: str | os.PathLike[str]) -> Path:
    root = local(path, f"bring it to a folder first, with: melmill pack {shown(path)} STORE").absolute()
    if not is_store(root):
        raise StoreError(f"there is no store at {root}; make one with: melmill build SOURCE STORE -f FEATURE")
    return root


def create_store(root: Path) -> None:
    if not is_store(root):
        with writing(root):
            root.mkdir(parents=True, exist_ok=True)
            (root / f"{_MARKER}{FORMAT}").touch()
            sync(root)


def remove_empty_store(root: Path, *, keep_folder: bool) -> None:
    """Undo `create_store`. The caller is its only writer, and has committed nothing."""
    with suppress(OSError):
        for folder in ("features", "fitted", "journal", "listings", "tmp"):
            shutil.rmtree(root / folder, ignore_errors=True)
        for path in [*root.glob("*.lock"), root / f"{_MARKER}{FORMAT}"]:
            path.unlink()
        if not keep_folder:
            root.rmdir()


@contextmanager
def writing(root: Path) -> Iterator[None]:
    """Report a failed write as the store's trouble, so that it is never taken for a clip's."""
    try:
        yield
    except OSError as error:
        remedy = "What was finished is kept; put that right and run the command again"
        raise StoreError(f"cannot write to {root}: {error.strerror or error}. {remedy}") from error


def scratch_name(root: Path) -> Path:
    (root / "tmp").mkdir(exist_ok=True)
    return temporary_name(root / "tmp")


def promised(name: str) -> tuple[str, int]:
    """The checksum and length that a data file's name gives."""
    match = SEALED.fullmatch(name.rpartition("/")[2])
    if match is None or name.startswith("/") or "\0" in name or ".." in name.split("/"):
        raise StoreError(f"the index names {name!r}, which is not one of a store's files; build the store again")
    return match["checksum"], int(match["size"])


def file_checksum(path: str | Path) -> xxhash.xxh3_64:
    checksum = xxhash.xxh3_64()
    with open(path, "rb", buffering=0) as file:
        while piece := file.read(1 << 20):
            checksum.update(piece)
    return checksum


def is_intact(root: Path, name: str) -> bool:
    """Whether a data file holds exactly the bytes that its name promises."""
    try:
        return file_checksum(root / name).hexdigest() == promised(name)[0]
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.EIO):
            return False
        raise


class Draft:
    """A data file being written, which Arrow takes for a sink. It has no real name until it is sealed."""

    closed = False

    def __init__(self, root: Path) -> None:
        self.root = root
        self.size = 0
        self.offsets: dict[int, int] = {}  # where stand-ins went, by their addresses
        self._stand_ins: dict[int, Iterable[Any]] = {}
        self._checksum = xxhash.xxh3_64()
        self._path = scratch_name(root)
        self._file = DirectFile(self._path)

    def stand_in(self, size: int, pieces: Iterable[Any]) -> pa.Buffer:
        """A buffer for Arrow to write, in whose place these pieces go. So they are never joined, or held at once."""
        buffer = pa.py_buffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE, mmap.PROT_READ))  # addresses, but no memory
        self._stand_ins[buffer.address] = pieces
        return buffer

    def write(self, data: Any) -> None:
        pieces: Iterable[Any] = [data]
        if isinstance(data, pa.Buffer) and data.address in self._stand_ins:
            self.offsets[data.address], pieces = self.size, self._stand_ins.pop(data.address)
        for piece in pieces:
            view = memoryview(piece).cast("B")
            self._checksum.update(view)
            self._file.write(view)
            self.size += len(view)

    def seal(self, prefix: str) -> str:
        """Make the file durable under its real name, which begins with `prefix`, and return that name."""
        self._file.flush()
        self._file.close()
        name = f"{prefix}{self._checksum.hexdigest()}-{self.size}.arrow"
        path = self.root / name
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
            sync(path.parent.parent)
            sync(self.root)
        publish(self._path, path)
        return name

    def discard(self) -> None:
        self._file.close()
        self._path.unlink(missing_ok=True)
