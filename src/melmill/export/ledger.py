"""The hidden file in which an output folder's files are listed. It is how a run knows what it may replace."""

import json
import os
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from melmill.errors import ClipError
from melmill.files import below
from melmill.remote import Url
from melmill.store.folder import file_checksum

_PIECE = 1 << 20


class Account(msgspec.Struct):
    """What was made from one source."""

    source: list[str] = []  # as `source_marks` gives it
    clips: dict[str, list[str]] = {}  # by group; a group that a run does not make stays as it is
    files: dict[str, list[int]] = {}  # checksums by name; while a file is being replaced, the old and the new
    is_corpus_split: bool = False  # whether the files are named after a split that the store had


class Ledger(msgspec.Struct, omit_defaults=True):
    accounts: list[Account] = []
    features: dict[str, Any] = {}  # for people: what made each column
    versions: dict[str, tuple[str, int]] = {}  # in a bucket: by name, an object's version and the checksum of that

    def account_of(self, source: list[str]) -> Account:
        return next((known for known in self.accounts if set(known.source) & set(source)), Account())

    def encoded(self) -> bytes:
        return json.dumps(msgspec.to_builtins(self), separators=(",", ":")).encode()


class _Sizes(msgspec.Struct):
    """A ledger's first form, which has only the size of each file or folder."""

    store: str
    sizes: dict[str, list[int]]


def read_ledger(path: Path | Url) -> Ledger:
    """One that cannot be read vouches for nothing, so no file is replaced on its word."""
    with suppress(FileNotFoundError, ValueError, TypeError, ClipError):
        fields = json.loads(path.read_bytes())
        if "sizes" in fields and isinstance(path, Path):
            return Ledger([_by_size(path.parent, msgspec.convert(fields, _Sizes))])
        ledger = msgspec.convert(fields, Ledger)
        for account in ledger.accounts:
            for name in account.files:
                below(Path(), name)
        return ledger
    return Ledger()


def _by_size(root: Path, known: _Sizes) -> Account:
    account = Account([known.store])
    for name, sizes in known.sizes.items():
        top = below(root, name)
        files = [path for path in (top, *top.rglob("*")) if path.is_file()]
        if sum(path.stat().st_size for path in files) in sizes:
            account.files |= {path.relative_to(root).as_posix(): [checksum(path)] for path in files}
    return account


def source_marks(source: Path, root: Path | Url) -> list[str]:
    """A source is known by its place, and by the way to it from the output, since the two may move together.

    A store is also known, wherever it goes, by the moment of its making: the file that marks it is never written again.
    """
    places = [str(source.resolve())]
    places += [os.path.relpath(places[0], root.resolve())] if isinstance(root, Path) else []
    made = (f"made {marker.stat().st_mtime_ns}" for marker in source.glob("melmill-format-*"))
    return [xxhash.xxh3_64_hexdigest(os.fsencode(mark)) for mark in (*places, *made)]


def checksum(path: Path) -> int:
    return file_checksum(path).intdigest()


def is_damaged(path: Path, whole: Path | None) -> bool:
    """Whether a file that has changed was hurt, and not edited. `whole` is the one that would take its place."""
    return (whole is not None and _is_cut_short(path, whole)) or (path.suffix == ".pt" and not _is_torch_file(path))


def _is_cut_short(path: Path, whole: Path) -> bool:
    last = b""
    with path.open("rb") as file, whole.open("rb") as other:
        while piece := file.read(_PIECE):
            if piece != other.read(len(piece)):
                return False
            last = piece[-1:]
    return last != b"\n"  # people delete whole lines


def _is_torch_file(path: Path) -> bool:
    with path.open("rb") as file:
        if file.read(1) == b"\x80":  # the format before archives, which has no checksums
            return True
        try:
            return zipfile.ZipFile(file).testzip() is None
        except Exception:  # a damaged archive can raise nearly anything
            return False
