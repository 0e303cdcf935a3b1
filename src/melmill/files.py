"""Writing files so that a crash leaves the old one or the new one, and never outside their folder."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from melmill.errors import ClipError

Folder = TypeVar("Folder", bound=Any)  # a path or a URL
TEMPORARY = f".{'[0-9a-f]' * 16}.tmp"  # a glob for what `temporary_name` gives, and so for what a kill leaves


def user_path(name: str | os.PathLike[str]) -> Path:
    """With `~` read as a shell reads it. `Path.expanduser` raises for `~data/x`, where there is no such user."""
    return Path(os.path.expanduser(name))


def temporary_name(folder: Path) -> Path:
    """A fresh hidden name in `folder`, for something that is not finished yet."""
    return folder / f".{secrets.token_hex(8)}.tmp"


def sync(path: Path) -> None:
    """Force a file's bytes, or a folder's names, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def publish(temporary: Path, path: Path) -> None:
    """Give a finished file its real name, durably."""
    sync(temporary)
    os.replace(temporary, path)
    sync(path.parent)


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_name(path.parent)
    try:
        with temporary.open("wb") as file:
            yield file
        publish(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def below(folder: Folder, name: str) -> Folder:
    """`folder/name` for a name made from a user's id or speaker, refusing one that would lead elsewhere."""
    if "\0" in name or any(part in ("", ".", "..") or len(part.encode()) > 255 for part in name.split("/")):
        raise ClipError("unusable name", f"{name!r} cannot be a file name inside {folder}; change the id or speaker")
    return folder / name
