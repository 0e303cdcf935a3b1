"""A store as it lies in a bucket: a small head, which names a catalogue, which says where each of its files is.

The store's files lie end to end in large objects. Only the head is ever written twice.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import xxhash

from melmill import remote
from melmill.errors import ClipError, DamageError, MissingObjectError, StoreError
from melmill.files import atomic_file, below
from melmill.remote import Url

HEAD = "melmill-store.json"
LAYOUT = 1
# The number is the update that sent it, so that no update deletes an object which a later one may want.
OBJECT = re.compile(r"objects/\d{8}-[0-9a-f]{16}\.(bin|json)")
MEND = "run `melmill pack STORE URL` again from the store's folder"
_PIECE = 8 << 20


class BucketHead(msgspec.Struct, frozen=True):
    layout: int
    update: int  # counted from 1
    catalogue: str


class Member(NamedTuple):
    """Where one of the store's files lies."""

    object: str
    offset: int
    size: int
    checksum: str


class Catalogue(msgspec.Struct):
    made: int = 0  # when the store was, by which it is known wherever it goes
    place: str = ""  # a hash of its folder's path
    files: dict[str, Member] = {}
    versions: dict[str, str] = {}  # of the objects in use, as they were sent
    retired: dict[str, float] = {}  # objects that only earlier readers use, and since when


def object_name(update: int, telling: bytes, suffix: str) -> str:
    return f"objects/{update:08}-{xxhash.xxh3_64_hexdigest(telling)}.{suffix}"


def read_head(url: Url, version: str | None = None) -> BucketHead:
    try:
        head = msgspec.json.decode(remote.read(url / HEAD, version=version), type=BucketHead)
    except MissingObjectError:
        raise StoreError(f"there is no store at {url}; put one there with: melmill pack STORE {url}") from None
    except msgspec.MsgspecError:
        raise DamageError(f"{url / HEAD} is damaged; delete it, and {MEND}") from None
    if head.layout != LAYOUT:
        raise StoreError(f"{url} has layout {head.layout}, and this melmill reads {LAYOUT}; upgrade melmill")
    return head


def read_catalogue(url: Url, name: str) -> Catalogue:
    try:
        data = remote.read(url / name)
        if name.endswith(f"-{xxhash.xxh3_64_hexdigest(data)}.json"):
            catalogue = msgspec.json.decode(data, type=Catalogue)
            for file in catalogue.files:
                below(Path(), file)
            if all(map(OBJECT.fullmatch, {*catalogue.retired, *(one.object for one in catalogue.files.values())})):
                return catalogue
    except (MissingObjectError, msgspec.MsgspecError, ClipError):
        pass
    raise DamageError(f"{url / name}, the list of the store's files, is missing or damaged; {MEND}, with --prune")


def pieces(url: Url, name: str, member: Member) -> Iterator[bytes]:
    """A file's bytes. After the last, DamageError if they were not the right ones."""
    checksum, end = xxhash.xxh3_64(), member.offset + member.size
    try:
        for start in range(member.offset, end, _PIECE):
            checksum.update(piece := remote.read(url / member.object, start, min(start + _PIECE, end)))
            yield piece
    except MissingObjectError:
        raise DamageError(f"{url / member.object}, which holds {name}, is missing or cut short; {MEND}") from None
    if checksum.hexdigest() != member.checksum:
        raise DamageError(f"{name} in {url / member.object} does not match its checksum; {MEND}")


def download(url: Url, name: str, member: Member, root: Path) -> None:
    with atomic_file(root / name) as file:
        file.writelines(pieces(url, name, member))
